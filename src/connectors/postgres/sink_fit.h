#pragma once

#include <string_view>

#include "connectors/postgres/sink_table.h"
#include "pipeline/problem.h"

// Whether a table that exists at the target can be a true copy. No I/O.
namespace tailrace::postgres {

// Both types as format_type() prints them.
bool holds_every_value(std::string_view target_type, const Column& source);

bool has_key_index(const TargetTable& table, const TableSchema& schema);

// `role` is ours, for the remedies.
Problems check_fit(const TargetTable& table, const TableSchema& schema, std::string_view role);

}  // namespace tailrace::postgres
