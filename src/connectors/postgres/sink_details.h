#pragma once

#include "connectors/postgres/sink_claims.h"

// A sink's side of `--schema full`. Inside the caller's transaction.
namespace tailrace::postgres {

// Gives the tables that have the source's shape the details that they lack. Returns a warning for each that is left
// out.
Problems add_details(Connection& connection, const Claims& claims, std::vector<TableDetail> details);

// Drops the checks and foreign keys that add_details() made on the table or to it. They could refuse its new copy, or
// other tables' changes meanwhile, and they come back with the details that follow the copy.
void lift_constraints(Connection& connection, const TableName& table);

}  // namespace tailrace::postgres
