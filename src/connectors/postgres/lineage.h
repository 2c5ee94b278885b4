#pragma once

#include <optional>
#include <span>

#include "pipeline/lineage.h"
#include "pipeline/problem.h"

// A sink notes, for each table that it writes, the databases that its rows have come through. The note is the comment
// of an empty view, because any role can read a comment. A source passes it on, and a sink that finds its own database
// in it would close a loop.
namespace tailrace::postgres {

class Connection;

// At a source. Needs no privilege.
Lineage read_lineage(Connection& connection, std::span<const SchemaPtr> tables);

// The name by which a lineage knows this database. A promoted standby keeps it.
std::string lineage_name(Connection& connection);

// Why the table may not be written to the database of that name, if it may not.
std::optional<Problem> loop_through(const std::string& target, const Lineage& lineage, const TableSchema& schema);

// At a target: notes in `view` where `tables`, by their oids here, get their rows.
void write_lineage(Connection& connection, const TableName& view, const Lineage& lineage,
                   const std::map<TableId, std::uint32_t>& tables);

}  // namespace tailrace::postgres
