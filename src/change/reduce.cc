// A row is followed from the key under which the target has it (its origin) to where it ends, whatever keys it takes
// in between. "The last change for each key wins" would be wrong twice over:
//
//   update 1 -> 2 with b absent       b lives only in the target's row 1, so deleting 1 and inserting 2 loses it.
//   insert 1 with b, update 1, b absent    the last change alone has no b to insert.
#include "change/reduce.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "change/row_bytes.h"

namespace tailrace {
namespace {

enum class Existed : std::uint8_t { no, yes, unknown };

struct TrackedRow {
    Row origin;
    Row row;
    Existed existed = Existed::no;
    bool origin_was_left = false;  // By a row that moved, so what the target has there is that row.
    bool deleted = false;
};

class Reducer {
public:
    Reducer(const TableSchema& schema, std::size_t changes, NetEffect& effect) : schema_(schema), effect_(effect) {
        rows_.reserve(changes);
        by_key_.reserve(changes);
    }

    void add(const Change& change) {
        switch (change.op()) {
            case Op::read:
            case Op::insert:
                rows_.push_back({.row = change.row()});
                place(rows_.size() - 1);
                break;
            case Op::update: write(change, Existed::yes); break;
            case Op::upsert: write(change, Existed::unknown); break;
            case Op::erase: {
                const auto found = find(change.row(), Existed::yes);
                rows_[found->second].deleted = true;
                by_key_.erase(found);
                vacated_ = true;
                break;
            }
            case Op::truncate: fail_invariant("a truncate was left among the changes to reduce");
        }
    }

    void finish() {
        for (const TrackedRow& tracked : rows_) {
            const bool stays = !tracked.deleted && (!vacated_ || tracked.existed == Existed::no ||
                                                    same_key(schema_, tracked.origin, tracked.row));
            const bool leaves_origin = !stays && tracked.existed != Existed::no && !tracked.origin_was_left;
            if (leaves_origin) note_reuse(tracked);
            if (leaves_origin && (tracked.deleted || tracked.existed == Existed::unknown))
                effect_.deletes.push_back(tracked.origin);
            if (tracked.deleted) continue;
            if (tracked.existed == Existed::no) {
                effect_.inserts.push_back(tracked.row);
            } else if (tracked.existed == Existed::yes) {
                effect_.updates.push_back({tracked.origin, tracked.row, !stays});
            } else {
                check(!leaves_origin || !has_absent_cell(schema_, tracked.row),
                      "a partial upsert cannot be followed to another key");
                effect_.upserts.push_back(tracked.row);
            }
        }
    }

private:
    using Index = std::unordered_map<std::string, std::size_t>;

    const std::string& key_of(const Row& row) {
        key_.clear();
        check(!lacks_any(row, schema_.key), "a change lacks its key");
        append_cell_bytes(key_, row, schema_.key);
        return key_;
    }

    // The row now under this key. One not met before is the target's.
    Index::iterator find(const Row& key, Existed otherwise) {
        const auto [found, is_new] = by_key_.try_emplace(key_of(key), rows_.size());
        if (is_new)
            rows_.push_back({.origin = key, .row = key, .existed = otherwise, .origin_was_left = left_.contains(key_)});
        return found;
    }

    void place(std::size_t index) {
        check(by_key_.try_emplace(key_of(rows_[index].row), index).second, "two rows share a strict key");
    }

    void write(const Change& change, Existed otherwise) {
        const std::size_t known = rows_.size();
        const auto found = find(change.origin(), otherwise);
        const std::size_t index = found->second;
        TrackedRow& tracked = rows_[index];
        tracked.row = index < known ? carry_over(tracked.row, change) : change.row();
        if (changes_key(change)) {
            left_.insert(found->first);
            by_key_.erase(found);
            vacated_ = true;
            place(index);
        }
    }

    Row carry_over(const Row& earlier, const Change& change) {
        const Row later = change.row();
        if (std::ranges::none_of(change.batch->columns, &ColumnView::has_absent)) return later;
        std::vector<Cell>* cells = nullptr;
        for (std::size_t column = 0; column < schema_.columns.size(); ++column) {
            if (later[column].state != CellState::absent || earlier[column].state == CellState::absent) continue;
            if (cells == nullptr) {
                cells = &effect_.merged.emplace_back(schema_.columns.size());
                for (std::size_t each = 0; each < cells->size(); ++each) (*cells)[each] = later[each];
            }
            (*cells)[column] = earlier[column];
        }
        return cells != nullptr ? Row{cells->data()} : later;
    }

    void note_reuse(const TrackedRow& left) {
        const auto successor = by_key_.find(key_of(left.origin));
        if (successor == by_key_.end()) return;
        effect_.reuses_keys = true;
        if (!left.deleted && rows_[successor->second].existed == Existed::yes) effect_.chains_keys = true;
    }

    const TableSchema& schema_;
    NetEffect& effect_;
    std::vector<TrackedRow> rows_;
    Index by_key_;  // Rows that are not deleted, by their present key.
    std::unordered_set<std::string> left_;
    std::string key_;
    bool vacated_ = false;
};

}  // namespace

bool same_key(const TableSchema& schema, const Row& left, const Row& right) {
    return std::ranges::all_of(schema.key, [&](std::uint32_t column) { return left[column] == right[column]; });
}

bool has_absent_cell(const TableSchema& schema, const Row& row) {
    return std::ranges::any_of(std::views::iota(0UZ, schema.columns.size()),
                               [&](std::size_t column) { return row[column].state == CellState::absent; });
}

NetEffect reduce(std::span<const Change> changes) {
    NetEffect effect;
    std::size_t first = 0;
    bool only_inserts = true;
    for (std::size_t i = 0; i < changes.size(); ++i) {
        if (changes[i].op() == Op::truncate) {
            effect.truncated = only_inserts = true;
            first = i + 1;
        } else if (!adds_a_row(changes[i])) {
            only_inserts = false;
        }
    }
    changes = changes.subspan(first);
    if (only_inserts) {
        effect.inserts.reserve(changes.size());
        for (const Change& change : changes) effect.inserts.push_back(change.row());
        return effect;
    }
    const TableSchema& schema = changes.front().schema();
    check(schema.key_kind == KeyKind::strict, "only strict keys reduce");
    Reducer reducer{schema, changes.size(), effect};
    for (const Change& change : changes) {
        check(change.schema().version == schema.version, "changes of two schema versions were reduced together");
        reducer.add(change);
    }
    reducer.finish();
    return effect;
}

}  // namespace tailrace
