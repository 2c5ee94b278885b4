#pragma once

#include <map>
#include <span>
#include <vector>

#include "connectors/postgres/sql.h"
#include "pipeline/cutover_side.h"

namespace tailrace::postgres {

class Connection;

// At a source: the sequences that feed these tables, and those that belong to no table.
std::vector<Sequence> read_sequences(Connection& connection, std::span<const Oid> tables);

// At a target, outside a transaction. `tables` gives the source's id for each of the target's own.
SequencesSet set_sequences(Connection& connection, std::span<const Sequence> at_source,
                           const std::map<Oid, TableId>& tables);

}  // namespace tailrace::postgres
