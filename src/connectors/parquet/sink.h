#pragma once

#include <memory>

#include "connectors/parquet/address.h"
#include "pipeline/sink.h"
#include "pipeline/sink_options.h"

namespace tailrace::parquet_log {

// It takes only tables that are shaped as changelogs, and appends their rows.
std::unique_ptr<Sink> make_sink(Address address, const SinkOptions& options);

}  // namespace tailrace::parquet_log
