// Two databases that are being written are never at the same point, so no pair of reads can be compared as it is. Nor
// is it enough to wait for a row to hold still, which a counter never does. Instead the log closes the gap:
//
//   1. Read the rows at the source. Say the counter is 40.
//   2. Let the sink catch up, so that it has all that the read saw.
//   3. Read them at the target, with its checkpoint as of the same moment. The counter is 43, before entry 900.
//   4. Apply to the source's rows the logged changes that its read did not see, up to entry 900: 41, 42, 43.
//
// The result is what the target must hold. A cell that no change has written still comes from the source itself, so a
// wrong value is found even in a row that changes all the time.
//
// Where the source cannot say what its read saw, every change since before the read is applied. For a key that comes to
// the same, since the last change wins. Rows without a key are counted, so there one that was touched stays undecided,
// as does a row that moved to its key with a cell absent. Another round reads those again.
#include "pipeline/verify_rows.h"

#include <xxhash.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "change/frame.h"
#include "pipeline/verify_errors.h"
#include "pipeline/verify_shaped.h"

namespace tailrace {
namespace {

using Kind = Difference::Kind;

constexpr int most_rounds = 5;

// Stands for a cell, so that memory does not grow with the size of values.
enum class Digest : std::uint64_t { unknown = 0 };
using Digests = std::vector<Digest>;

Digest digest_of(const Cell& cell) {
    if (cell.state == CellState::absent) return Digest::unknown;
    const std::string_view bytes = cell.state == CellState::null ? std::string_view{} : cell.bytes;
    return Digest{XXH3_64bits_withSeed(bytes.data(), bytes.size(), std::to_underlying(cell.state)) | 1U};
}

Digests digests_of(Row row, std::span<const std::uint32_t> columns) {
    Digests digests;
    digests.reserve(columns.size());
    for (const std::uint32_t column : columns) digests.push_back(digest_of(row[column]));
    return digests;
}

struct Version {
    std::int64_t copies = 0;
    Digests cells;
};

struct Suspect {
    KeyText key;
    std::vector<std::string> shown;
    Version expected;
    Version found;
    bool is_uncertain = false;
};

// By the digests of their identifying cells.
using Suspects = std::map<Digests, Suspect>;

// Files one side's rows under the suspects. They pass through a frame, so that their cells are laid out as the log's.
class Collector final : public FoundRows {
public:
    Collector(SchemaPtr schema, const VerifySource& source, Suspects& suspects, Version Suspect::* side)
        : schema_(std::move(schema)),
          identifying_(identifying_columns(*schema_)),
          all_(schema_->columns.size()),
          source_(source),
          suspects_(suspects),
          side_(side) {
        std::ranges::iota(all_, 0U);
    }

    std::span<ColumnBuilder> add_row(KeyText key, std::size_t bytes) override {
        if (frame_.full()) flush();
        keys_.push_back(std::move(key));
        return frame_.add(schema_, Op::read, bytes).columns();
    }

    void flush() {
        if (keys_.empty()) return;
        const Frame frame = decoder_.decode_copy(frame_.finish_entry({}).view());
        const ChangeBatch& batch = frame.batches.at(0);
        for (std::size_t i = 0; i < batch.size; ++i) file(std::move(keys_[i]), {batch.columns, i});
        keys_.clear();
    }

private:
    void file(KeyText key, Row row) {
        const auto [place, is_new] = suspects_.try_emplace(digests_of(row, identifying_));
        Suspect& suspect = place->second;
        if (is_new) {
            suspect.key = std::move(key);
            for (const std::uint32_t column : identifying_)
                suspect.shown.push_back(source_.show(schema_->columns[column].type, row[column]));
        }
        Version& version = suspect.*side_;
        if (version.copies++ == 0) version.cells = digests_of(row, all_);
    }

    const SchemaPtr schema_;
    const std::vector<std::uint32_t> identifying_;
    std::vector<std::uint32_t> all_;
    const VerifySource& source_;
    Suspects& suspects_;
    Version Suspect::* const side_;
    FrameBuilder frame_;
    FrameDecoder decoder_;
    std::vector<KeyText> keys_;
};

bool interrupts(const Mark& mark) {
    return std::holds_alternative<mark::TableStale>(mark) || std::holds_alternative<mark::TableAltered>(mark) ||
           std::holds_alternative<mark::TableRemoved>(mark) || std::holds_alternative<mark::TableDropped>(mark) ||
           std::holds_alternative<mark::CopyBegun>(mark) || std::holds_alternative<mark::ChunksBegun>(mark);
}

// Brings what is expected of the suspects forward through the log.
class Replay {
public:
    Replay(const TableSchema& logged, const TableSchema& compared, Sees sees, Suspects& suspects)
        : logged_(logged), has_key_(compared.key_kind == KeyKind::strict), sees_(std::move(sees)), suspects_(suspects) {
        for (const Column& column : compared.columns) {
            const auto found = std::ranges::find(logged.columns, column.id, &Column::id);
            compared_.push_back(static_cast<std::uint32_t>(found - logged.columns.begin()));
        }
        for (const std::uint32_t column : identifying_columns(compared)) identifying_.push_back(compared_[column]);
    }

    void run(const Log& log, const std::string& sink, Offset begin, Offset end, const ShapePlan* plan) {
        if (begin >= end) return;
        const std::unique_ptr<LogReader> reader = log.read_from(begin);
        FrameDecoder decoder;
        for (Offset reached = begin; reached < end;) {
            const std::optional<StoredFrame> stored = reader->next();
            if (!stored) throw Error{ErrorKind::passing, "the target's checkpoint is past the end of the log"};
            if (stored->ends_entry) reached = next(stored->offset);
            const Frame frame = decoder.decode(stored->bytes, stored->size, logged_.id);
            if (frame.is_for(sink)) apply(frame, plan);
        }
    }

private:
    void apply(const Frame& frame, const ShapePlan* plan) {
        const std::vector<Column>& columns = plan != nullptr ? plan->source->columns : logged_.columns;
        for (const ChangeBatch& logged : frame.batches) {
            const bool same_columns = std::ranges::equal(
                logged.schema->columns, columns, [](auto& a, auto& b) { return a.id == b.id && a.type == b.type; });
            if (!same_columns) throw changed_while_compared();
            const std::optional<ChangeBatch> batch = plan != nullptr ? as_mirrored(*plan, logged) : logged;
            if (!batch) throw changed_while_compared();
            for (std::size_t i = 0; i < batch->size; ++i) apply(Change{&*batch, i});
        }
        for (const Mark& mark : frame.marks) {
            if (table_of(mark) == logged_.id && interrupts(mark)) throw changed_while_compared();
        }
    }

    void apply(const Change& change) {
        if (change.op() == Op::read) throw changed_while_compared();
        if (sees_ && sees_(change.transaction())) return;
        if (change.op() == Op::truncate) {
            for (auto& [identity, suspect] : suspects_) suspect.expected.copies = 0;
        } else if (has_key_) {
            apply_by_key(change);
        } else {
            if (change.op() != Op::insert) count(change.origin(), -1);
            if (change.op() != Op::erase) count(change.row(), 1);
        }
    }

    void apply_by_key(const Change& change) {
        const Digests from = digests_of(change.origin(), identifying_);
        Digests to = digests_of(change.row(), identifying_);
        for (std::size_t i = 0; i < to.size(); ++i) {
            if (to[i] == Digest::unknown) to[i] = from[i];
        }
        Suspect* const left = find(from);
        const bool stays = change.op() != Op::erase && from == to;
        if (left != nullptr && !stays) left->expected.copies = 0;
        Suspect* const written = change.op() != Op::erase ? find(to) : nullptr;
        if (written == nullptr) return;
        Digests cells = digests_of(change.row(), compared_);
        if (stays && change.op() != Op::insert && written->expected.copies > 0) {
            for (std::size_t i = 0; i < cells.size(); ++i) {
                if (cells[i] == Digest::unknown) cells[i] = written->expected.cells[i];
            }
        }
        written->expected = {1, std::move(cells)};
    }

    void count(Row row, int step) {
        Suspect* const suspect = find(digests_of(row, identifying_));
        if (suspect == nullptr) return;
        suspect->expected.copies += step;
        if (!sees_) suspect->is_uncertain = true;
    }

    Suspect* find(const Digests& identity) {
        const auto found = suspects_.find(identity);
        return found != suspects_.end() ? &found->second : nullptr;
    }

    const TableSchema& logged_;
    const bool has_key_;
    const Sees sees_;
    Suspects& suspects_;
    std::vector<std::uint32_t> compared_;  // Both are indexes into the log's columns.
    std::vector<std::uint32_t> identifying_;
};

std::optional<Difference> difference_of(Suspect suspect, const TableSchema& schema) {
    Difference difference{Kind::undecided, std::move(suspect.key), std::move(suspect.shown)};
    if (suspect.is_uncertain) return difference;
    if (const std::int64_t surplus = suspect.found.copies - suspect.expected.copies; surplus != 0) {
        difference.kind = surplus > 0 ? Kind::extra : Kind::missing;
        difference.copies = static_cast<std::uint64_t>(std::abs(surplus));
        return difference;
    }
    if (suspect.found.copies == 0 || schema.key_kind != KeyKind::strict) return std::nullopt;
    for (std::size_t i = 0; i < schema.columns.size(); ++i) {
        const Digest expected = suspect.expected.cells[i];
        if (expected == Digest::unknown || expected == suspect.found.cells[i]) continue;
        difference.kind = Kind::changed;
        difference.columns.push_back(schema.columns[i].name);
    }
    if (difference.kind == Kind::changed || std::ranges::contains(suspect.expected.cells, Digest::unknown))
        return difference;
    return std::nullopt;
}

}  // namespace

std::vector<std::uint32_t> identifying_columns(const TableSchema& schema) {
    if (schema.key_kind == KeyKind::strict) return schema.key;
    std::vector<std::uint32_t> all(schema.columns.size());
    std::ranges::iota(all, 0U);
    return all;
}

RowJudge::RowJudge(const VerifiedSink& sink, SchemaPtr logged, SchemaPtr compared, const ShapePlan* plan)
    : sink_(sink),
      logged_(std::move(logged)),
      compared_(std::move(compared)),
      plan_(plan),
      replay_from_(sink.log->end()) {}

// A commit can be in the log before the source shows it. So the replay may start only at an entry that stood in the log
// before the source was last seen to show all that it had committed.
std::vector<Difference> RowJudge::judge(const Hashing& hashing, std::vector<KeyText> keys) {
    std::vector<Difference> differences;
    for (int round = 1; !keys.empty(); ++round) {
        const Offset logged = sink_.log->end();
        const bool visible = sink_.source->wait_for_commits();
        std::vector<Difference> found = judge_once(hashing, std::exchange(keys, {}), visible);
        if (visible) replay_from_ = logged;
        for (Difference& difference : found) {
            if (difference.kind == Kind::undecided && round < most_rounds) {
                keys.push_back(std::move(difference.key));
            } else {
                differences.push_back(std::move(difference));
            }
        }
    }
    return differences;
}

std::vector<Difference> RowJudge::judge_once(const Hashing& hashing, std::span<const KeyText> keys,
                                             bool commits_are_visible) {
    Suspects suspects;
    Collector at_source{compared_, *sink_.source, suspects, &Suspect::expected};
    Sees sees = sink_.source->read_rows(hashing, keys, at_source);
    at_source.flush();

    sink_.catch_up();

    Collector at_target{compared_, *sink_.source, suspects, &Suspect::found};
    const Offset checkpoint = sink_.target->read_rows(hashing, keys, at_target);
    at_target.flush();

    Replay{*logged_, *compared_, std::move(sees), suspects}.run(*sink_.log, sink_.name, replay_from_, checkpoint,
                                                                plan_);

    std::vector<Difference> differences;
    for (auto& [identity, suspect] : suspects) {
        std::optional<Difference> difference = difference_of(std::move(suspect), *compared_);
        if (!difference) continue;
        if (!commits_are_visible) *difference = {Kind::undecided, difference->key, difference->shown};
        differences.push_back(std::move(*difference));
    }
    return differences;
}

}  // namespace tailrace
