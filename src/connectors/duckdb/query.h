#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "change/rows.h"
#include "connectors/duckdb/address.h"

namespace tailrace::duckdb {

// Runs one SELECT, which can read the file and nothing else. It waits for its turn, and keeps it until the last row.
std::unique_ptr<RowStream> run_query(const Address& address, const std::string& sql, const std::stop_token& stop);

}  // namespace tailrace::duckdb
