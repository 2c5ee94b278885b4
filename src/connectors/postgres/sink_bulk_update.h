#pragma once

#include <span>
#include <vector>

#include "connectors/postgres/sink_statements.h"

// Many updates of a table with a simple key cost the server a fifth less in the key's order, and a fifth less again if
// each statement walks the index once and joins by hashing, rather than probing it for each row.
namespace tailrace::postgres {

// Of a list that update_rows() takes.
bool suits_bulk_update(const Destination& to, std::span<const RowUpdate> updates);

void sort_by_key(const Destination& to, std::vector<RowUpdate>& updates);

// To be run with enable_nestloop off.
Statement update_in_bulk(const Destination& to, std::span<const RowUpdate> updates);

}  // namespace tailrace::postgres
