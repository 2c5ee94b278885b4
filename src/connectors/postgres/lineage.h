#pragma once

#include <span>

#include "pipeline/lineage.h"

namespace tailrace::postgres {

class Connection;

// At a source. Needs no privilege.
Lineage read_lineage(Connection& connection, std::span<const SchemaPtr> tables);

}  // namespace tailrace::postgres
