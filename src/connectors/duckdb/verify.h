#pragma once

#include <memory>
#include <stop_token>

#include "connectors/duckdb/address.h"
#include "pipeline/sink.h"
#include "pipeline/sink_options.h"
#include "pipeline/verify_side.h"

namespace tailrace::duckdb {

std::unique_ptr<VerifyTarget> make_verify_target(Address address, SinkOptions options, Feed feed, std::stop_token stop);

}  // namespace tailrace::duckdb
