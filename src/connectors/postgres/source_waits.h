#pragma once

#include <stop_token>

#include "connectors/postgres/source_catalog.h"

namespace tailrace::postgres {

// See ChunkReader::wait_out_transactions(). Names a transaction that keeps it waiting.
void wait_out_transactions(Connection& connection, const SourceTable& table, bool all_running, bool on_standby,
                           const std::stop_token& stop);

}  // namespace tailrace::postgres
