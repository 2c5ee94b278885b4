#pragma once

#include <deque>
#include <span>
#include <vector>

#include "change/batch.h"

namespace tailrace {

struct RowUpdate {
    Row origin;  // Holds the key under which the row stood before.
    Row row;     // An absent cell keeps the value that it had.
    bool key_changed = false;
};

// What a run of changes does to one table. Applied in the order of the members, each list as one set operation, it
// leaves what the changes would have left one by one. Rows point into the changes' batches and into `merged`.
struct NetEffect {
    bool truncated = false;
    std::vector<Row> deletes;
    std::vector<RowUpdate> updates;
    std::vector<Row> upserts;
    std::vector<Row> inserts;

    // A row ends under a key that another row had before. That is safe only if the lists are applied in order.
    bool reuses_keys = false;
    // That other row moved as well. The updates must then happen at once, which a unique index may not allow.
    bool chains_keys = false;

    std::deque<std::vector<Cell>> merged;
};

// `changes` are in source order, and of one table and schema version, whose key is strict.
NetEffect reduce(std::span<const Change> changes);

// True if both rows have exactly the same key.
bool same_key(const TableSchema& schema, const Row& left, const Row& right);
bool has_absent_cell(const TableSchema& schema, const Row& row);

inline bool changes_key(const Change& change) {
    return change.has_before() && !same_key(change.schema(), change.origin(), change.row());
}

inline bool adds_a_row(const Change& change) { return change.op() == Op::insert || change.op() == Op::read; }

}  // namespace tailrace
