#pragma once

#include <memory>

#include "connectors/duckdb/address.h"
#include "pipeline/sink.h"
#include "pipeline/sink_options.h"

namespace tailrace::duckdb {

std::unique_ptr<Sink> make_sink(Address address, SinkOptions options);

}  // namespace tailrace::duckdb
