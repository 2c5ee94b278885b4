#pragma once

#include "pipeline/sink.h"
#include "pipeline/sink_options.h"

namespace tailrace::postgres {

class Connection;

// Adds whatever would keep the target from taking these tables. Changes nothing.
void survey_tables(Connection& connection, const SinkOptions& options, const Feed& feed,
                   const std::vector<SchemaPtr>& tables, Problems& problems);

}  // namespace tailrace::postgres
