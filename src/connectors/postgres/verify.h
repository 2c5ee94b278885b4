#pragma once

#include <memory>
#include <stop_token>

#include "connectors/postgres/address.h"
#include "pipeline/sink.h"
#include "pipeline/sink_options.h"
#include "pipeline/source_options.h"
#include "pipeline/verify_side.h"

// Neither connects before it is used, and neither writes.
namespace tailrace::postgres {

std::unique_ptr<VerifySource> make_verify_source(Address address, SourceOptions options, std::stop_token stop);
std::unique_ptr<VerifyTarget> make_verify_target(Address address, SinkOptions options, Feed feed, std::stop_token stop);

}  // namespace tailrace::postgres
