#include "change/rewrite.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <ranges>
#include <string>
#include <unordered_map>

#include "base/error.h"
#include "change/row_bytes.h"

namespace tailrace {
namespace {

std::string joined_cells(const Row& row, std::span<const std::uint32_t> columns) {
    check(!lacks_any(row, columns), "a change lacks a cell that finds its row");
    return cell_bytes(row, columns);
}

// Leaves the changes that follow the last truncate, and returns whether there is one.
bool cut_at_truncate(std::span<const Change>& changes) {
    const auto last = std::ranges::find_last(changes, Op::truncate, &Change::op);
    if (last.empty()) return false;
    changes = changes.last(last.size() - 1);
    return true;
}

class LenientRewriter {
public:
    LenientRewriter(const TableSchema& schema, Rewrite& rewrite) : schema_(schema), rewrite_(rewrite) {}

    void add(const Change& change) {
        const std::size_t from = place_of(change.origin());
        if (change.op() == Op::erase) {
            vacate(from);
            return;
        }
        const Place was = places_[from];
        const RowUpdate next{was.holder ? was.holder->origin : change.origin(),
                             was.holder ? filled(change.row(), was.holder->row) : change.row()};
        const std::size_t to = change.has_before() ? place_of(change.row()) : from;
        if (to != from) vacate(from);
        const bool is_new = was.holder ? was.is_new : was.is_cleared;
        const bool is_whole = !has_absent_cell(schema_, next.row);
        if (is_new && !is_whole) return;
        places_[to] = {places_[to].key, next, places_[to].is_cleared || is_whole, is_new};
    }

    void finish() {
        for (const Place& place : places_) {
            if (place.is_cleared) rewrite_.removed.push_back(place.key);
            if (place.holder && place.is_new) rewrite_.inserts.push_back(place.holder->row);
            if (place.holder && !place.is_new) rewrite_.successors.push_back(*place.holder);
        }
    }

private:
    struct Place {
        Row key;
        std::optional<RowUpdate> holder;
        bool is_cleared = false;  // Of the row that the target has there.
        bool is_new = false;      // The holder comes from no row of the target's.
    };

    std::size_t place_of(const Row& key) {
        const auto [found, is_new] = by_key_.try_emplace(joined_cells(key, schema_.key), places_.size());
        if (is_new) places_.push_back({key});
        return found->second;
    }

    void vacate(std::size_t place) {
        places_[place].holder.reset();
        places_[place].is_cleared = true;
    }

    Row filled(const Row& row, const Row& earlier) {
        if (!has_absent_cell(schema_, row)) return row;
        std::vector<Cell>& cells = rewrite_.merged.emplace_back(schema_.columns.size());
        for (std::size_t column = 0; column < cells.size(); ++column)
            cells[column] = row[column].state == CellState::absent ? earlier[column] : row[column];
        return Row{cells.data()};
    }

    const TableSchema& schema_;
    Rewrite& rewrite_;
    std::vector<Place> places_;
    std::unordered_map<std::string, std::size_t> by_key_;
};

}  // namespace

Rewrite rewrite_exactly(std::span<const Change> changes) {
    if (std::ranges::contains(changes, Op::upsert, &Change::op)) return rewrite_leniently(changes);
    NetEffect effect = reduce(changes);
    for (const RowUpdate& update : effect.updates) effect.deletes.push_back(update.origin);
    return {.truncated = effect.truncated,
            .removed = std::move(effect.deletes),
            .inserts = std::move(effect.inserts),
            .successors = std::move(effect.updates),
            .merged = std::move(effect.merged)};
}

Rewrite rewrite_leniently(std::span<const Change> changes) {
    Rewrite rewrite{.truncated = cut_at_truncate(changes), .is_exact = false};
    if (changes.empty()) return rewrite;
    LenientRewriter rewriter{changes.front().schema(), rewrite};
    for (const Change& change : changes) rewriter.add(change);
    rewriter.finish();
    return rewrite;
}

Recount recount(std::span<const Change> changes) {
    Recount counted{.truncated = cut_at_truncate(changes)};
    if (std::ranges::all_of(changes, adds_a_row)) {
        for (const Change& change : changes) counted.inserts.push_back(change.row());
        return counted;
    }
    std::vector<std::uint32_t> columns(changes.front().schema().columns.size());
    std::ranges::iota(columns, 0U);
    std::unordered_map<std::string, std::size_t> removed;
    std::vector<std::optional<Recount::Successor>> added;  // One that is new has no copy.
    std::unordered_map<std::string, std::vector<std::size_t>> added_by_row;
    const auto take = [&](const Row& row) {
        std::string bytes = joined_cells(row, columns);
        if (const auto own = added_by_row.find(bytes); own != added_by_row.end() && !own->second.empty()) {
            const std::size_t index = own->second.back();
            own->second.pop_back();
            return *std::exchange(added[index], std::nullopt);
        }
        const auto [found, is_new] = removed.try_emplace(std::move(bytes), counted.removed.size());
        if (is_new) counted.removed.push_back({row});
        return Recount::Successor{row, found->second, ++counted.removed[found->second].count};
    };
    for (const Change& change : changes) {
        Recount::Successor next = adds_a_row(change) ? Recount::Successor{} : take(change.origin());
        if (change.op() == Op::erase) continue;
        next.row = change.row();
        added_by_row[joined_cells(next.row, columns)].push_back(added.size());
        added.emplace_back(next);
    }
    for (const std::optional<Recount::Successor>& each : added) {
        if (each && each->copy == 0) counted.inserts.push_back(each->row);
        if (each && each->copy != 0) counted.successors.push_back(*each);
    }
    return counted;
}

}  // namespace tailrace
