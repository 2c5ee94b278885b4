#pragma once

#include <map>
#include <span>
#include <vector>

#include "change/mark.h"
#include "pipeline/problem.h"

// What `--schema full` adds to a table: indexes, constraints, defaults and sequences.
namespace tailrace::postgres {

class Connection;

// At a source, outside a transaction. Waits for no lock for long.
std::vector<TableDetail> read_details(Connection& connection, std::span<const TableId> tables);

// At a target, inside the caller's transaction: creates those that `tables` lack. Returns a warning for each that could
// not be made.
Problems create_details(Connection& connection, std::span<const TableDetail> details,
                        const std::map<TableId, TableName>& tables);

}  // namespace tailrace::postgres
