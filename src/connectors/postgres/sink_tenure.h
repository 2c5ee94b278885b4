#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "connectors/postgres/sink_ddl.h"
#include "connectors/postgres/sink_statements.h"
#include "pipeline/sink.h"

// What a shaped table asks of the target beyond plain changes. See Tenure.
namespace tailrace::postgres {

// SQL for whether a row is live. `until` is that column.
std::string is_live(const Tenure& tenure, const std::string& until);

// See SinkSession.
void retire_rows(Connection& connection, const Destination& to, Timestamp at, Retiring which);
std::vector<std::optional<LiveVersion>> look_up_versions(Connection& connection, const Destination& to,
                                                         std::span<const Row> rows);
std::optional<std::vector<std::string>> writable_columns(Connection& connection, const TableName& table);

}  // namespace tailrace::postgres
