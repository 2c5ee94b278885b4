#pragma once

#include "connectors/postgres/sink_ddl.h"

// Defining a table that several sinks write to.
namespace tailrace::postgres {

// Until the transaction ends, no other sink defines a table that it shares.
void take_turn_to_define(Connection& connection);
// For a table that shares its columns: adds those that it lacks, and under `owns` widens one that still has the type of
// `before`.
void add_shared_columns(Connection& connection, Definer& definer, const TableSchema& schema, const TableSchema* before);
// What must fit the table as it is now, since the rest will be added.
TableSchema without_missing_columns(TableSchema schema, const TargetTable& table);

}  // namespace tailrace::postgres
