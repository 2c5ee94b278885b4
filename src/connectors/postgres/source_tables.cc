#include "connectors/postgres/source_tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/report.h"
#include "connectors/postgres/errors.h"
#include "connectors/postgres/source_passing_schema.h"
#include "pipeline/table_marks.h"

namespace tailrace::postgres {
namespace {

using namespace std::chrono_literals;

constexpr int most_rounds = 4;
constexpr auto visibility_wait = 20ms;
constexpr auto longest_visibility_wait = 30s;
constexpr auto longest_alteration_wait = 5s;
constexpr int most_spoiled_copies = 5;

constexpr const char* types_digest_query = R"(
SELECT pg_current_snapshot(), sum(hashtext(version)) FROM (
  SELECT concat(oid, ' ', xmin) FROM pg_enum WHERE enumtypid = ANY($1::oid[])
  UNION ALL
  SELECT concat(attnum, ' ', a.xmin) FROM pg_type t JOIN pg_attribute a ON attrelid = typrelid WHERE t.oid = ANY($1::oid[])
) parts (version))";

// A transaction keeps its locks until its commit can be seen.
constexpr const char* alteration_query = R"(
SELECT FROM pg_locks own JOIN pg_locks held USING (virtualtransaction)
WHERE own.transactionid::text = $1 AND own.mode = 'ExclusiveLock' AND own.granted
  AND held.relation = $2 AND held.mode = 'AccessExclusiveLock')";

Lsn position_of(const Recorder& recorder) { return WalPosition::decode(recorder.state().position).lsn; }

}  // namespace

Catalog SourceTables::read(std::optional<TableId> only) {
    const auto wanted = [&](const ListedRelation& listed) {
        return is_of_interest(listed, recorder_.state(), options_);
    };
    return read_catalog(connection_, options_, wanted, only);
}

void SourceTables::adopt(Catalog catalog) {
    catalog_ = std::move(catalog);
    read_alone_.clear();
    for (const auto& [id, table] : catalog_.tables) note_types(table, catalog_.types);
}

// The stream may still send a type that the table no longer has, so none is forgotten.
void SourceTables::note_types(const SourceTable& table, const TypeCatalog& types) {
    std::set<Oid> all_parts;
    for (const Attribute& attribute : table.root().attributes) {
        std::set<Oid> parts;
        types.collect_alterable(attribute.type, parts);
        if (!parts.empty()) type_checks_[table.id()].alterable[attribute.type] = types.labels_in(attribute.type);
        all_parts.merge(parts);
    }
    if (!all_parts.empty()) type_checks_[table.id()].parts = oid_array(all_parts);
}

void SourceTables::record(const Review& review, Lsn seen_at) {
    if (review.halt) throw Error{*review.halt};
    for (const auto& [id, why] : review.suspended) {
        if (!suspended_.insert(id).second) continue;
        report::info(why.message + "; it will be copied again");
        recorder_.mark(mark::TableStale{id, why.message});
    }
    for (const auto& [id, statement] : review.unsafe) {
        if (!recorder_.in_transaction()) recorder_.drain();
        connection_.execute(statement);
        report::warning(
            fmt::format("table {} was unpublished, so that the application can still update and delete in it",
                        recorder_.state().find(id)->schema->name.display()));
    }
    for (const TableId id : review.dropped) timeline_.add_drop(id, seen_at);
    for (const auto& [id, drift] : review.drift) timeline_.add(id, drift, seen_at);
}

void SourceTables::remove(const std::vector<TableId>& tables) {
    if (tables.empty()) return;
    for (const TableId id : tables) {
        timeline_.forget(id);
        recorder_.mark(mark::TableRemoved{id});
    }
    // The last commit may have been of such a table, and may not be sent again.
    WalPosition position = WalPosition::decode(recorder_.state().position);
    position.last_commit = {.lsn = position.lsn};
    if (position.lsn != Lsn{}) recorder_.advance(position.encode());
    recorder_.drain();
}

// A table is defined only from a catalog that shows it published, so that its snapshot comes after the publication.
SourceHealth SourceTables::watch() {
    for (int round = 0; round < most_rounds; ++round) {
        adopt(read());
        Review found = review(catalog_, timeline_.latest(), options_);
        record(found, catalog_.read_at);
        remove(found.removals);
        reach(position_of(recorder_));
        std::erase_if(suspended_, [&](TableId id) { return !found.suspended.contains(id); });
        signal_table_ = found.signal_table;
        if (!found.statements.empty() && found.unsafe.empty()) {
            if (std::optional<Error> held_up = run(found.statements))
                return health_after(std::move(found), std::move(held_up));
        }
        if (!found.statements.empty()) continue;
        for (const Mark& mark : found.admissions) {
            // A partition that was a table in the log, and is one again, waits until its drop is recorded.
            if (recorder_.state().find(table_of(mark).value_or(TableId{})) == nullptr) recorder_.mark(mark);
        }
        if (options_.skip_first_copy) skip_first_copy(recorder_);
        return health_after(std::move(found), std::nullopt);
    }
    return {.held_up =
                Error{ErrorKind::passing, "tables keep being made or altered faster than they can be published"}};
}

// Postgres 13 keeps sending a partition's changes as it did when the connection first saw it.
SourceHealth SourceTables::health_after(Review review, std::optional<Error> held_up) {
    SourceHealth health{.warnings = std::move(review.warnings), .held_up = std::move(held_up)};
    health.stream_is_outdated = std::exchange(partitions_changed_, false) && catalog_.version < 14;
    for (Problem& refusal : review.refusals) {
        refusal.message = "not captured: " + refusal.message;
        health.warnings.push_back(std::move(refusal));
    }
    for (auto& [id, why] : review.suspended) {
        if (health.held_up) {
            health.warnings.push_back(std::move(why));
        } else {
            health.held_up = why.error();
        }
    }
    return health;
}

bool SourceTables::catalog_is_due() const {
    return partitions_changed_ || (!timeline_.empty() && timeline_.is_due(position_of(recorder_)));
}

// A wait for a lock holds up the stream, and ALTER TABLE's holds up the application behind it too. So waits are short,
// and one that runs out is returned, to be tried again at the next look.
std::optional<Error> SourceTables::run(const std::vector<std::string>& statements) {
    for (const std::string& statement : statements) {
        // A second is enough for autovacuum to give way.
        const char* timeout = statement.starts_with("ALTER TABLE") ? "200ms" : "1500ms";
        try {
            connection_.execute(fmt::format("SET LOCAL lock_timeout = '{}'; {}", timeout, statement));
        } catch (const Error& error) {
            const std::string message = fmt::format("{:.200}: {}", statement, error.message());
            if (error.code() != sqlstate::lock_not_available && !is_about_missing_object(error)) {
                throw Error{error.kind(), message, error.remedy(), error.code()};
            }
            return Error{ErrorKind::passing, message, error.remedy()};
        }
    }
    return std::nullopt;
}

// A publication must be older than every change that is decoded with it, which holds once one of its tables is copied,
// or from the snapshot that copies it.
std::vector<std::string> SourceTables::streamed_publications(bool with_waiting_tables) const {
    std::vector<std::string> names{publication_name(options_)};
    const bool with_inserts = std::ranges::any_of(recorder_.state().tables, [&](const auto& table) {
        return (table.second.in_log || with_waiting_tables) && table.second.schema->inserts_only;
    });
    if (with_inserts && options_.manage_publication) names.push_back(inserts_publication(names[0]));
    return names;
}

void SourceTables::follow_all() {
    adopt(read());
    for (const auto& [id, known] : timeline_.latest().tables) {
        if (known.in_log) record(review_table(catalog_, known), catalog_.read_at);
    }
}

void SourceTables::follow_one(TableId id) {
    Catalog part = read(id);
    if (const std::optional<CapturedTable> known = timeline_.latest(id))
        record(review_table(part, *known), part.read_at);
    read_alone_[id] = part.visibility;
    if (part.tables.contains(id)) note_types(catalog_.tables[id] = std::move(part.tables.at(id)), part.types);
}

bool SourceTables::has_seen(TableId id, std::uint32_t xid) const {
    return (read_alone_.contains(id) ? read_alone_.at(id) : catalog_.visibility).sees(xid);
}

// A commit can be streamed before others can see it, as while it waits for a synchronous standby. We wait for that only
// when it has altered the table or the catalog cannot explain the message, because the standby might be us.
SchemaPtr SourceTables::schema_for(const RelationMessage& message, std::uint32_t xid, bool fresh) {
    std::optional<TableId> owner = timeline_.owner_of(message.oid);
    // A standby's snapshot does not list the transactions that it cannot see.
    if (fresh && owner && (catalog_.on_standby || !has_seen(*owner, xid))) {
        follow_one(*owner);
        if (!has_seen(*owner, xid) && !catalog_.on_standby) await_alteration(*owner, message.oid, xid);
    }
    const auto deadline = Clock::now() + longest_visibility_wait;
    for (bool first = true;; first = false) {
        owner = timeline_.owner_of(message.oid);
        if (owner && timeline_.align(*owner, message)) return recorder_.state().find(*owner)->schema;
        if (!owner && (!fresh || recorder_.state().find(TableId{message.oid}) != nullptr)) return nullptr;
        if (catalog_.visibility.sees(xid) || (catalog_.on_standby && !first))
            return owner ? unexplained(*owner, message) : nullptr;
        if (Clock::now() > deadline) {
            throw Error{ErrorKind::passing,
                        fmt::format("transaction {} was streamed, but is still not visible at the source", xid),
                        "It may be waiting for a synchronous standby."};
        }
        if (!first) sleep_for(visibility_wait, stop_);
        follow_all();
    }
}

// Some DDL, such as dropping a key under REPLICA IDENTITY FULL, does not show in the stream's description of the table.
void SourceTables::await_alteration(TableId id, Oid relation, std::uint32_t xid) {
    if (std::exchange(awaited_xid_, xid) != xid) awaited_until_ = Clock::now() + longest_alteration_wait;
    while (!connection_.query(alteration_query, {std::to_string(xid), std::to_string(relation)}).empty()) {
        if (Clock::now() > awaited_until_) {
            spoil(id, "it may have been altered by a commit that is slow to show");
            return;
        }
        sleep_for(visibility_wait, stop_);
    }
    follow_one(id);
}

// A copy begins only once the stream has caught up with the catalog, so one shape should not spoil many.
SchemaPtr SourceTables::unexplained(TableId id, const RelationMessage& message) {
    const CapturedTable& known = *recorder_.state().find(id);
    if (could_be_spoilt(id) && ++spoiled_copies_[{id, shape_of(message)}] > most_spoiled_copies) {
        throw unfollowed_change(known.schema->name,
                                "keeps arriving with other columns or another key than the catalog shows");
    }
    spoil(id, "it had other columns or another key for a while");
    // Any of its columns may be a concealed one under another name.
    if (!known.schema->concealed.empty() || options_.concealment.concerns(known.schema->name)) return nullptr;
    return passing_schema(connection_, *known.schema, message);
}

// A copy that has yet to begin will be from later than the stream is now.
bool SourceTables::could_be_spoilt(TableId id) const {
    return !recorder_.state().find(id)->needs_copy || recorder_.state().job_under_way(id) != nullptr;
}

void SourceTables::spoil(TableId id, const std::string& why) {
    if (!could_be_spoilt(id)) return;
    report::info(fmt::format("{} will be copied again: {}", recorder_.state().find(id)->schema->name.display(), why));
    recorder_.mark(mark::TableStale{id, why});
}

void SourceTables::check_partition(TableId id, Oid partition) {
    if (timeline_.owner_of(partition) != id) spoil(id, "it had another partition for a while");
}

// Only a label that was written after the transaction can have had another text then. Where there is one, the value
// must be plainly made of the others.
void SourceTables::check_labels(TableId id, Oid type, std::string_view text, std::uint32_t xid) {
    const TypeCheck& types = type_checks_.at(id);
    const Labels& labels = types.alterable.at(type);
    const auto is_later = [&](const Labels::value_type& label) {
        return static_cast<std::int32_t>(label.second - xid) > 0 && has_seen(id, label.second);
    };
    const auto is_earlier_label = [&](std::string_view word) {
        const auto [first, last] = labels.equal_range(word);
        return first != last && std::none_of(first, last, is_later);
    };
    if (is_earlier_label(text) || std::ranges::none_of(labels, is_later)) return;
    const auto is_plain_element = [&](auto element) {
        const std::string_view word{element};
        return word == "NULL" || is_earlier_label(word);
    };
    const bool is_array = text.starts_with('{') && text.ends_with('}') && !text.contains('"');
    if (is_array && std::ranges::all_of(std::views::split(text.substr(1, text.size() - 2), ','), is_plain_element))
        return;
    spoil(id, "an enum label may have been renamed");
}

bool SourceTables::sends_whole_rows(TableId id) const {
    const auto found = catalog_.tables.find(id);
    return found != catalog_.tables.end() && found->second.root().identity == 'f' &&
           found->second.row_filter().empty() &&
           std::ranges::all_of(found->second.leaves(), [](const Relation* leaf) { return leaf->identity == 'f'; });
}

bool SourceTables::is_alterable(TableId id, Oid type) const {
    return type_checks_.contains(id) && type_checks_.at(id).alterable.contains(type);
}

void SourceTables::check_types(TableId id, std::uint32_t xid) {
    TypeCheck& types = type_checks_.at(id);
    if (has_seen(id, xid) || types.checked.sees(xid)) return;
    const Result result = connection_.query(types_digest_query, {types.parts});
    Fields fields = result.first();
    types.checked = Visibility::parse(fields.text());
    if (const std::string digest = fields.text(); std::exchange(types.digest, digest) != digest) follow_one(id);
}

// A publication through the root names just that.
bool SourceTables::are_all_of(TableId id, const std::vector<Oid>& relations) const {
    const auto is_among = [&](Oid oid) { return std::ranges::contains(relations, oid); };
    if (is_among(static_cast<Oid>(std::to_underlying(id)))) return true;
    return std::ranges::all_of(Note::decode(recorder_.state().find(id)->note).relations,
                               [&](const auto& each) { return each.second.file == 0 || is_among(each.first); });
}

}  // namespace tailrace::postgres
