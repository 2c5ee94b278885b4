#pragma once

#include <deque>
#include <span>
#include <vector>

#include "change/reduce.h"

// Net effects for a target that changes no row in place, but only removes rows and appends them.
namespace tailrace {

// Of a table with a strict key. First each successor takes its absent cells from the row at its origin. Then the rows
// of the removed keys go, and then the others are added.
struct Rewrite {
    bool truncated = false;
    std::vector<Row> removed;  // Each key once.
    std::vector<Row> inserts;
    // One that has absent cells and no row at its origin is passed over. The others replace any row of their key.
    std::vector<RowUpdate> successors;
    bool is_exact = true;  // The target has a row of each removed key, and no other key that is written.

    std::deque<std::vector<Cell>> merged;
};

// `changes` are as for reduce().
Rewrite rewrite_exactly(std::span<const Change> changes);
// For a target that may lack rows, or have them already, as during a chunked copy.
Rewrite rewrite_leniently(std::span<const Change> changes);

// Of a table without a strict key.
struct Recount {
    struct Copies {
        Row row;
        std::size_t count = 0;
    };
    // What has become of one copy of a removed row.
    struct Successor {
        Row row;
        std::size_t removed = 0;  // An index.
        std::size_t copy = 0;     // From 1.
    };

    bool truncated = false;
    std::vector<Copies> removed;  // Each row once.
    std::vector<Row> inserts;
    std::vector<Successor> successors;
};

Recount recount(std::span<const Change> changes);

}  // namespace tailrace
