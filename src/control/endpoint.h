#pragma once

#include <functional>
#include <memory>
#include <string>

#include "pipeline/sink.h"
#include "pipeline/sink_options.h"
#include "pipeline/source.h"
#include "pipeline/source_options.h"

namespace tailrace {

// An address that a connector has understood.
struct Endpoint {
    std::string secret_address;
    std::string label;  // Safe to show. Two addresses with one label are taken for the same database.
    std::string database;
    std::function<std::unique_ptr<Source>(SourceOptions)> make_source;
    std::function<std::unique_ptr<Sink>(SinkOptions)> make_sink;
};

// Passed in by the one layer that knows the connectors. Throws a usage Error for an address that none takes.
using ResolveAddress = Endpoint (*)(const std::string&);

}  // namespace tailrace
