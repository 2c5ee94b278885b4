#pragma once

#include <deque>

#include "connectors/postgres/sink_statements.h"

// For a table with a strict key that may lack a row that is changed, or have one that is inserted: one that is being
// copied in chunks, or was never copied. No I/O.
namespace tailrace::postgres {

// What each key ends as. Unlike a NetEffect it assumes nothing of the target: a row that is inserted and then deleted
// is deleted, and a `read` replaces whatever came before it.
struct LastRows {
    std::vector<Row> gone;
    std::vector<RowUpdate> partial;  // With absent cells, so they can only change a row that is there.
    std::vector<Row> whole;

    std::deque<std::vector<Cell>> merged;
};

// `changes` are of one table, in source order, and none truncates or changes a key.
LastRows last_rows(std::span<const Change> changes);

// Needs no unique index, and does not rewrite a row that is already the same.
Statement upsert_rows(const Destination& to, std::span<const Row> rows);
// Deletes those that have the key of one of `rows`, but another value in an identity column.
Statement delete_other_identities(const Destination& to, std::span<const Row> rows);
// Deletes a row under the key that `move` takes, if there is one to move.
Statement delete_row_in_the_way(const Destination& to, const RowUpdate& move);
Statement find_unmoved_row(const Destination& to, const RowUpdate& move);

// Adds to Destination::written_keys.
Statement record_keys(const Destination& to, std::span<const Row> rows);
// Deletes the row that holds the value in `index` that `change` needs, if it is outdated: its key is among
// `rewritten_later`, or the copy that replaces all rows has yet to write it.
Statement delete_outdated_holder(const Destination& to, const UniqueIndex& index, const Change& change,
                                 std::span<const Row> rewritten_later);
// True of a row `t` of the sink's own whose key is not among Destination::written_keys.
std::string is_unwritten(const Destination& to);

}  // namespace tailrace::postgres
