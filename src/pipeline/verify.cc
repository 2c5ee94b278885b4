// A table is compared in three steps, each of which looks only at what the one before could not clear.
//
//   1. Both sides at once sum the hashes of all rows into buckets, by a hash of the key, which no collation affects.
//   2. Both list the keys and hashes in the buckets whose sums differ.
//   3. The keys that differ are judged with the help of the log (verify_rows.cc).
//
// A scan sees one moment however long it takes, and the two start together. So under load it is only the changes that
// were in flight at that moment that spoil a bucket, and not all that are made during the scan.
#include "pipeline/verify.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <future>
#include <mutex>
#include <unordered_map>

#include "base/random.h"
#include "base/text.h"
#include "pipeline/capture_state.h"
#include "pipeline/shape_memory.h"
#include "pipeline/sink_deduper.h"
#include "pipeline/split.h"
#include "pipeline/verify_rows.h"
#include "pipeline/verify_shaped.h"

namespace tailrace {
namespace {

using namespace std::chrono_literals;
using Outcome = TableVerdict::Outcome;
using State = VerifyTarget::Holding::State;

// Smaller buckets would outgrow the servers' caches, and slow the scan.
constexpr std::uint64_t rows_per_bucket = 512;
constexpr std::uint64_t most_buckets = std::uint64_t{1} << 20U;
// These two bound memory: the rows of both sides in one listing, and the keys that are judged together.
constexpr std::uint64_t most_rows_listed = 1'000'000;
constexpr std::size_t most_keys_judged = 10'000;
constexpr int most_attempts = 3;
// A sink that is not running falls behind while other tables are compared.
constexpr auto catch_up_period = 5s;

Problem why_not_compared(State state, const std::string& sink, const std::string& table) {
    if (state == State::paused)
        return Problem::warning("it is paused", fmt::format("Run `tailrace resume {} --table {}`.", sink, table));
    return Problem::warning(
        state == State::copying ? "it is being copied, or waits for that" : "the sink does not have it yet",
        "Verify again when `tailrace status` shows it as consistent.");
}

SchemaPtr without_columns(const SchemaPtr& schema, std::span<const ColumnId> ignored) {
    if (ignored.empty()) return schema;
    auto narrow = std::make_shared<TableSchema>(*schema);
    std::erase_if(narrow->columns, [&](const Column& column) { return std::ranges::contains(ignored, column.id); });
    for (std::uint32_t& index : narrow->key) {
        const Column& column = schema->columns[index];
        const auto found = std::ranges::find(narrow->columns, column.id, &Column::id);
        if (found == narrow->columns.end()) {
            throw Error{ErrorKind::needs_person, fmt::format("the target lacks key column {}", column.name),
                        "Add it there, and copy the table again with `tailrace snapshot`."};
        }
        index = static_cast<std::uint32_t>(found - narrow->columns.begin());
    }
    return narrow;
}

// The source does not know when a row was last changed.
SchemaPtr compared_part(const ShapePlan& plan, std::vector<ColumnId> ignored) {
    for (std::size_t column = 0; column < plan.origins.size(); ++column) {
        if (plan.origins[column].reads_time) ignored.push_back(plan.rows->columns[column].id);
    }
    if (plan.rows->tenure == plan.target->tenure) return without_columns(plan.rows, ignored);
    auto rows = std::make_shared<TableSchema>(*plan.rows);
    rows->tenure = plan.target->tenure;
    return without_columns(rows, ignored);
}

// Shorter first, which puts whole numbers in their order.
bool is_shown_before(const Difference& a, const Difference& b) {
    return std::ranges::lexicographical_compare(a.shown, b.shown, [](const std::string& x, const std::string& y) {
        return x.size() != y.size() ? x.size() < y.size() : x < y;
    });
}

// One attempt at one table.
class Comparison {
public:
    Comparison(const VerifiedSink& sink, const SchemaPtr& logged, const SchemaPtr& compared, const ShapePlan* plan,
               TableVerdict& verdict)
        : sink_(sink),
          verdict_(verdict),
          judge_(sink, logged, compared, plan),
          keeps_deleted_rows_(plan != nullptr && plan->shape->deletes == TableShape::Deletes::ignore) {
        const std::uint64_t rows = std::max(sink.source->open_table(compared), sink.target->open_table(compared));
        const std::string hash = sink.source->native_hash();
        hashing_ = {random_u64() >> 1U,
                    static_cast<std::uint32_t>(std::bit_ceil(std::min(rows / rows_per_bucket, most_buckets))),
                    !hash.empty() && hash == sink.target->native_hash()};
        for (const std::uint32_t column : identifying_columns(*compared))
            verdict_.named_by.push_back(compared->columns[column].name);
    }

    void compare_all() {
        auto at_target = std::async(std::launch::async, [&] { return sink_.target->sum_buckets(hashing_); });
        const std::vector<BucketSum> source = sink_.source->sum_buckets(hashing_);
        const std::vector<BucketSum> target = at_target.get();
        for (const BucketSum& sum : source) verdict_.source_rows += sum.rows;
        for (const BucketSum& sum : target) verdict_.target_rows += sum.rows;

        for (std::size_t bucket = 0; bucket < source.size() && !has_enough();) {
            std::vector<bool> wanted(source.size());
            std::uint64_t rows = 0;
            for (; bucket < source.size() && rows < most_rows_listed; ++bucket) {
                wanted[bucket] = source[bucket] != target[bucket];
                if (wanted[bucket]) rows += source[bucket].rows + target[bucket].rows;
            }
            if (rows > 0) judge(differing_keys(wanted));
        }
        conclude();
    }

    void compare_keys(std::span<const KeyText> keys) {
        judge(keys);
        conclude();
    }

private:
    [[nodiscard]] bool has_enough() const { return verdict_.differences.size() > most_keys_named; }

    // A row's hash covers its key, so equal rows cancel out, and usually soon: both sides scan in much the same order.
    std::vector<KeyText> differing_keys(const std::vector<bool>& wanted) {
        struct Unmatched {
            ListedRow row;
            std::int64_t surplus = 0;
        };
        std::mutex mutex;
        std::unordered_map<std::uint64_t, Unmatched> unmatched;
        const auto list = [&](VerifySide& side, std::int64_t sign) {
            side.list_buckets(hashing_, wanted, [&](ListedRow row) {
                const std::scoped_lock lock{mutex};
                const auto place = unmatched.try_emplace(row.hash).first;
                place->second.surplus += sign * static_cast<std::int64_t>(row.copies);
                place->second.row = std::move(row);
                if (place->second.surplus == 0) unmatched.erase(place);
            });
        };
        auto at_target = std::async(std::launch::async, [&] { list(*sink_.target, 1); });
        list(*sink_.source, -1);
        at_target.get();

        std::vector<KeyText> keys;
        for (auto& [hash, each] : unmatched) {
            if (keeps_deleted_rows_ && each.surplus > 0) continue;
            if (!each.row.key_has_null) {
                keys.push_back(std::move(each.row.key));
            } else if (!has_enough()) {
                verdict_.differences.push_back({.kind = Difference::Kind::extra,
                                                .shown = std::move(each.row.key),
                                                .copies = static_cast<std::uint64_t>(std::abs(each.surplus))});
            }
        }
        std::ranges::sort(keys);
        keys.erase(std::ranges::unique(keys).begin(), keys.end());
        return keys;
    }

    void judge(std::span<const KeyText> keys) {
        while (!keys.empty() && !has_enough()) {
            const std::span<const KeyText> some = keys.first(std::min(keys.size(), most_keys_judged));
            for (Difference& found : judge_.judge(hashing_, {some.begin(), some.end()})) {
                if (!keeps_deleted_rows_ || found.kind != Difference::Kind::extra)
                    verdict_.differences.push_back(std::move(found));
            }
            keys = keys.subspan(some.size());
        }
    }

    void conclude() {
        std::vector<Difference>& differences = verdict_.differences;
        const auto is_sure = [](const Difference& each) { return each.kind != Difference::Kind::undecided; };
        const auto undecided = std::ranges::partition(differences, is_sure);
        std::ranges::sort(differences.begin(), undecided.begin(), is_shown_before);
        std::ranges::sort(undecided, is_shown_before);
        if (!undecided.empty()) {
            verdict_.notes.push_back(
                Problem::warning("undecided rows never held still, or a commit at the source was waiting for a standby",
                                 "Verify again."));
        }
        verdict_.outcome = differences.empty()            ? Outcome::equal
                           : is_sure(differences.front()) ? Outcome::different
                                                          : Outcome::undecided;
        verdict_.has_more = has_enough();
        if (verdict_.has_more) differences.resize(most_keys_named);
    }

    const VerifiedSink& sink_;
    TableVerdict& verdict_;
    RowJudge judge_;
    const bool keeps_deleted_rows_;
    Hashing hashing_;
};

class Verifier {
public:
    explicit Verifier(const VerifiedSink& sink) : sink_(sink) { refresh(); }

    [[nodiscard]] std::vector<SchemaPtr> tables() const {
        std::vector<SchemaPtr> tables;
        tables.reserve(state_.tables.size());
        for (const auto& [id, table] : state_.tables) {
            if (shape_of(*table.schema)) tables.push_back(table.schema);
        }
        std::ranges::sort(tables, {}, &TableSchema::name);
        return tables;
    }

    // All rows, unless there are `keys`. Trouble with the table stays in its verdict, and trouble with the sink does
    // not.
    TableVerdict compare(const SchemaPtr& table, std::span<const KeyText> keys = {}) {
        if (catch_up_.due()) sink_.catch_up();
        for (int attempt = 1;; ++attempt) {
            std::optional<Error> failure;
            try {
                return try_compare(table, keys);
            } catch (const Error& error) {
                if (error.kind() == ErrorKind::bug) throw;
                failure = error;
            }
            refresh();
            if (failure->kind() == ErrorKind::passing && attempt < most_attempts) continue;
            return {.schema = table,
                    .notes = {Problem::warning(failure->message(),
                                               failure->remedy().empty() ? "Verify again." : failure->remedy())}};
        }
    }

    void repair(TableVerdict& verdict) {
        if (verdict.schema->inserts_only) return;
        std::vector<KeyText> keys;
        keys.reserve(verdict.differences.size());
        for (const Difference& difference : verdict.differences) keys.push_back(difference.key);
        std::vector<KeyText> at_source;
        if (const std::optional<ShapePlan> plan = plan_of(verdict.schema); plan && plan->has_source_key) {
            for (const KeyText& key : keys) at_source.push_back(source_key_of(*plan, key).value_or(KeyText{}));
        }
        if (verdict.has_more || std::ranges::contains(at_source, KeyText{})) at_source.clear();
        if (at_source.empty()) keys.clear();
        sink_.copy({.tables = {verdict.schema->id}, .sink = sink_.name, .keys = at_source});
        refresh();

        TableVerdict after = compare(verdict.schema, keys);
        if (after.outcome == Outcome::equal) {
            verdict.outcome = Outcome::repaired;
            verdict.notes = std::move(after.notes);
        } else {
            after.source_rows = verdict.source_rows;
            after.target_rows = verdict.target_rows;
            verdict = std::move(after);
        }
        if (verdict.outcome == Outcome::different) {
            verdict.notes.push_back(
                Problem::warning("the repair did not make it equal",
                                 "Look for parked changes, and for triggers or other writers at the target."));
        } else if (keys.empty()) {
            verdict.notes.push_back(Problem::warning("the whole table was copied again"));
        }
    }

private:
    void refresh() {
        sink_.catch_up();
        catch_up_.postpone(catch_up_period);
        state_ = CaptureState::read(*sink_.log);
        if (!sink_.shapes.is_plain()) at_target_ = sink_.state().value_or(SinkState{}).tables;
    }

    [[nodiscard]] ShapePtr shape_of(const TableSchema& table) const {
        const auto found = at_target_.find(table.id);
        return find_shape(sink_.shapes, table, found != at_target_.end() ? ShapeMemory::of(found->second).entry : "");
    }

    // Nothing while the target's table is not in that shape.
    [[nodiscard]] std::optional<ShapePlan> plan_of(const SchemaPtr& table) const {
        const ShapePtr shape = shape_of(*table);
        if (!shape) return std::nullopt;
        if (shape->digest() == 0) return plan_shape(shape, table);
        const auto found = at_target_.find(table->id);
        if (found == at_target_.end() || ShapeMemory::of(found->second).digest != shape->digest()) return std::nullopt;
        return plan_shape(shape, table, site_of(found->second.schema));
    }

    TableVerdict try_compare(const SchemaPtr& listed, std::span<const KeyText> keys) {
        const CapturedTable* table = state_.find(listed->id);
        if (table == nullptr)
            return {.schema = listed, .notes = {Problem::warning("it is no longer captured", "Verify again.")}};
        const SchemaPtr& schema = table->schema;
        const std::string name = schema->name.display();
        const std::optional<ShapePlan> plan = plan_of(schema);
        const VerifyTarget::Holding holding = plan ? sink_.target->holding(*plan->target) : VerifyTarget::Holding{};
        if (holding.state != State::current)
            return {.schema = schema, .notes = {why_not_compared(holding.state, sink_.name, name)}};
        if (plan->is_changelog()) {
            return {.schema = schema,
                    .outcome = Outcome::skipped,
                    .notes = {Problem::warning("it is a changelog, which the source has nothing to compare with")}};
        }

        if (can_have_repeats(*plan->shape, *schema)) {
            return {.schema = schema,
                    .outcome = Outcome::skipped,
                    .notes = {
                        Problem::warning("it has `dedupe`, and the source cannot say which of its rows were repeats")}};
        }

        TableVerdict verdict{.schema = schema};
        const bool is_shaped = plan->shape->digest() != 0 || !schema->concealed.empty();
        ShapedSource shaped{*sink_.source, *plan};
        VerifiedSink sides = sink_;
        if (is_shaped) sides.source = &shaped;
        Comparison comparison{sides, plan->rows, compared_part(*plan, holding.ignored), is_shaped ? &*plan : nullptr,
                              verdict};
        if (keys.empty()) {
            comparison.compare_all();
        } else {
            comparison.compare_keys(keys);
        }
        for (const Column& column : plan->rows->columns) {
            if (!std::ranges::contains(holding.ignored, column.id)) continue;
            verdict.undelivered.push_back(column.name);
            verdict.notes.push_back(
                Problem::warning(fmt::format("column {} is not delivered, and was not compared", column.name)));
        }
        if (schema->inserts_only && verdict.outcome != Outcome::equal) {
            verdict.notes.push_back(Problem::warning(
                "only its inserts are captured, so each update or delete at the source leaves a difference",
                fmt::format("--repair leaves it alone. To make it equal, run `tailrace snapshot {} --sink {}`.", name,
                            sink_.name)));
        }
        return verdict;
    }

    const VerifiedSink& sink_;
    CaptureState state_;
    std::map<TableId, SinkState::Table> at_target_;  // Only with shapes.
    Interval catch_up_{catch_up_period};
};

}  // namespace

std::vector<TableVerdict> verify(const VerifiedSink& sink, Repair repair) {
    Verifier verifier{sink};
    std::vector<TableVerdict> verdicts;
    for (const SchemaPtr& table : verifier.tables()) {
        TableVerdict& verdict = verdicts.emplace_back(verifier.compare(table));
        if (repair == Repair::yes && !verdict.differences.empty()) verifier.repair(verdict);
    }
    return verdicts;
}

}  // namespace tailrace
