// Every row of a table was written by some change since the table was last empty, so nothing has to hold the rows: the
// first pass notes which versions are ended, and the second lets the others through.
//
//   1 read   id 7, body "long"        ended at 2; its body waits for that change
//   2 update id 7 -> 8, body absent   ended at 4; the body waits again
//   3 insert id 7                     current, since key 7 was last ended at 2
//   4 update id 8, body absent        current, with body "long"
//
// Without a strict key, equal rows are interchangeable, so it is enough to count. A row that is updated from A to B to
// C leaves A at -1 and C at +1: the second pass withholds one inserted A, and lets one update to C through.
//
// Rows that are only ever inserted take no memory either way.
#include "topics/captured_versions.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/error_code.h"

namespace tailrace::captured {
namespace {

using Side = Cell (ShapedBatch::*)(std::size_t, std::size_t) const;

std::vector<std::uint32_t> identity_columns(const TableSchema& table) {
    if (table.key_kind == KeyKind::strict) return table.key;
    std::vector<std::uint32_t> all(table.columns.size());
    std::ranges::iota(all, 0U);
    return all;
}

// A copy keeps the bits of a NaN, and the stream does not.
bool is_nan(const Cell& cell, ValueKind kind) {
    if (cell.state != CellState::value) return false;
    if (kind == ValueKind::float32) return std::isnan(cell.as<float>());
    return kind == ValueKind::float64 && std::isnan(cell.as<double>());
}

const std::string& identify(std::string& identity, const TableSchema& table, std::span<const std::uint32_t> columns,
                            const ShapedBatch& batch, std::size_t row, Side side) {
    identity.clear();
    for (const std::uint32_t column : columns) {
        Cell cell = (batch.*side)(row, column);
        if (is_nan(cell, table.columns[column].type.kind)) cell.bytes = {};
        const auto header = (static_cast<std::uint32_t>(cell.bytes.size()) << 2U) | std::to_underlying(cell.state);
        identity.append(reinterpret_cast<const char*>(&header), sizeof header).append(cell.bytes);
    }
    return identity;
}

bool only_adds(Op op) { return op == Op::read || op == Op::insert; }

Error incomplete(const std::string& topic, std::string_view cause, std::string remedy) {
    return {ErrorKind::needs_person, fmt::format("the current rows of {} cannot be given: {}", topic, cause),
            std::move(remedy), error_code::incomplete_answer};
}

class FirstPass {
public:
    explicit FirstPass(const TableMoment& moment)
        : table_(*moment.schema), columns_(identity_columns(table_)), map_(moment.schema) {}

    void take(Step step) {
        if (step.begins_copy) {
            start_at({step.offset, 0});
            return;
        }
        const ShapedBatch batch{*std::move(step.batch), map_};
        partial_columns_.clear();
        bool has_text = false;
        for (std::size_t column = 0; column < batch.width(); ++column) {
            if (batch.may_have(CellState::absent, column)) partial_columns_.push_back(column);
            has_text |= batch.may_have(CellState::text, column);
        }
        for (std::size_t row = 0; row < batch.size(); ++row) {
            const Change change = batch.change(row);
            if (change.op() == Op::truncate) start_at({step.offset, change.ordinal() + 1});
            if (!history_ || change.op() == Op::truncate) continue;
            // By its key, an update finds the cells that it lacks.
            const bool whole = change.op() == Op::erase || (change.op() == Op::update && is_strict()) ||
                               std::ranges::none_of(partial_columns_, is_absent_in(batch, row));
            history_->may_need_notes |= has_text || !whole;
            if (only_adds(change.op())) continue;
            if (is_strict()) {
                end_version(batch, row, {step.offset, change.ordinal()});
            } else {
                count(batch, row, &ShapedBatch::origin, -1);
                if (change.op() != Op::erase) count(batch, row, &ShapedBatch::cell, 1);
            }
        }
    }

    // Nothing if the table was never seen empty.
    std::optional<History> finish() { return std::move(history_); }

private:
    [[nodiscard]] bool is_strict() const { return table_.key_kind == KeyKind::strict; }
    void start_at(Place place) { history_ = History{.start = place}; }

    static std::function<bool(std::size_t)> is_absent_in(const ShapedBatch& batch, std::size_t row) {
        return [&batch, row](std::size_t column) { return batch.cell(row, column).state == CellState::absent; };
    }

    void end_version(const ShapedBatch& batch, std::size_t row, Place place) {
        History::Key& key = history_->keys[identify(identity_, table_, columns_, batch, row, &ShapedBatch::origin)];
        key.ended = place;
        if (batch.change(row).op() == Op::erase) return;
        for (const std::size_t column : partial_columns_) {
            if (is_absent_in(batch, row)(column) && !std::ranges::contains(key.carried, column)) {
                key.carried.push_back(column);
            }
        }
    }

    void count(const ShapedBatch& batch, std::size_t row, Side side, std::int64_t copies) {
        const auto found =
            history_->balances.try_emplace(identify(identity_, table_, columns_, batch, row, side)).first;
        found->second += copies;
        if (found->second == 0) history_->balances.erase(found);
    }

    const TableSchema& table_;
    std::vector<std::uint32_t> columns_;
    ColumnMap map_;
    std::optional<History> history_;
    std::vector<std::size_t> partial_columns_;  // Those of this batch that may have an absent cell.
    std::string identity_;
};

}  // namespace

History History::read(const TableMoment& moment, const std::stop_token& stop) {
    if (moment.schema->inserts_only) {
        throw incomplete(moment.topic, "only its inserts are captured, not its updates and deletes",
                         fmt::format("Select from changes('{}') for the rows as they were inserted.", moment.topic));
    }
    if (moment.needs_copy) {
        throw incomplete(moment.topic, "its table is being copied, or is waiting for a copy",
                         "Let `tailrace sync` finish the copy, then ask again. `tailrace status` shows how far it is.");
    }
    FirstPass pass{moment};
    TableFeed feed{moment, moment.log->begin()};
    while (std::optional<Step> step = feed.next_before_end(stop)) pass.take(*std::move(step));
    std::optional<History> history = pass.finish();
    if (!history) {
        throw incomplete(
            moment.topic, "retention has freed its table's copy",
            fmt::format("Query the source or a target, or read the changes that remain with `tailrace tail "
                        "{} --from {}`. A longer --retain-age and --retain-size keep a copy for longer.",
                        moment.topic, std::to_underlying(moment.log->begin())));
    }
    history->moment = moment;
    return *std::move(history);
}

Cell CurrentBatch::cell(std::size_t row, std::size_t column) const {
    const Cell own = batch.cell(row, column);
    if (own.state != CellState::absent) return own;
    const auto found = carried.find({row, column});
    return found != carried.end() ? found->second.view() : own;
}

CellColumn CurrentBatch::column(std::size_t column) const {
    CellColumn whole = batch.column(column);
    if (rows.size() == batch.size() && !batch.may_have(CellState::absent, column)) return whole;
    return {.at = [this, column](std::size_t index) { return cell(rows[index], column); }};
}

CurrentRows::CurrentRows(std::shared_ptr<const History> history, std::stop_token stop)
    : history_(std::move(history)),
      stop_(std::move(stop)),
      feed_(history_->moment, history_->start.offset),
      map_(history_->moment.schema),
      identity_columns_(identity_columns(map_.present())),
      balances_left_(history_->balances.size()) {}

std::optional<CurrentBatch> CurrentRows::next() {
    const bool strict = map_.present().key_kind == KeyKind::strict;
    while (std::optional<Step> step = feed_.next_before_end(stop_)) {
        if (step->begins_copy) continue;
        CurrentBatch current{{*std::move(step->batch), map_}};
        for (std::size_t row = 0; row < current.batch.size(); ++row) {
            const Place place{step->offset, current.batch.change(row).ordinal()};
            if (place < history_->start) continue;
            if (strict ? stays_by_key(current, row, place) : stays_by_count(current.batch, row)) {
                current.rows.push_back(row);
            }
        }
        if (!current.rows.empty()) return current;
    }
    if (balances_left_ != 0 || !ending_.empty()) fail_to_add_up();
    return std::nullopt;
}

bool CurrentRows::stays_by_key(CurrentBatch& current, std::size_t row, Place place) {
    if (history_->keys.empty()) return true;
    const auto key_of = [&](Side side) -> const History::Key* {
        const auto found =
            history_->keys.find(identify(identity_, map_.present(), identity_columns_, current.batch, row, side));
        return found != history_->keys.end() ? &found->second : nullptr;
    };
    const Op op = current.batch.change(row).op();
    if (!only_adds(op)) {
        const History::Key* origin = key_of(&ShapedBatch::origin);
        auto earlier = ending_.extract(origin);
        if (!earlier && op != Op::upsert) fail_to_add_up();
        if (op == Op::erase) return false;
        for (std::size_t i = 0; earlier && i < earlier.mapped().size(); ++i) {
            const std::size_t column = origin->carried[i];
            if (current.batch.cell(row, column).state != CellState::absent) continue;
            current.carried.emplace(std::pair{row, column}, std::move(earlier.mapped()[i]));
        }
    }
    const History::Key* key = key_of(&ShapedBatch::cell);
    if (key == nullptr || key->ended <= place) return true;
    const auto [waiting, is_new] = ending_.try_emplace(key);
    if (!is_new) fail_to_add_up();
    for (const std::size_t column : key->carried) {
        const Cell cell = current.cell(row, column);
        waiting->second.push_back({cell.state, std::string(cell.bytes)});
    }
    // A hot row with a large value must not leave a copy of it for each of its changes.
    current.carried.erase(current.carried.lower_bound({row, 0}), current.carried.end());
    return false;
}

bool CurrentRows::stays_by_count(const ShapedBatch& batch, std::size_t row) {
    const Change change = batch.change(row);
    if (change.op() == Op::erase) return false;
    const bool added = only_adds(change.op());
    if (!added && !change.has_before()) fail_to_add_up();
    if (balances_left_ == 0) return added;
    const auto found =
        history_->balances.find(identify(identity_, map_.present(), identity_columns_, batch, row, &ShapedBatch::cell));
    if (found == history_->balances.end() || (found->second < 0) != added) return added;
    std::int64_t& settled = settled_[&found->second];
    if (settled == std::abs(found->second)) return added;
    if (++settled == std::abs(found->second)) --balances_left_;
    return !added;
}

void CurrentRows::fail_to_add_up() const {
    throw incomplete(history_->moment.topic, "the log has a change that does not fit the rows before it",
                     "Have the table copied again: run `tailrace sync` once with --exclude for it, then without.");
}

}  // namespace tailrace::captured
