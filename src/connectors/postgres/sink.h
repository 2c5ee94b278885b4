#pragma once

#include <memory>

#include "connectors/postgres/address.h"
#include "pipeline/sink.h"
#include "pipeline/sink_options.h"

namespace tailrace::postgres {

std::unique_ptr<Sink> make_sink(Address address, SinkOptions options);

}  // namespace tailrace::postgres
