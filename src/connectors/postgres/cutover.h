#pragma once

#include <memory>
#include <stop_token>

#include "connectors/postgres/address.h"
#include "pipeline/cutover_side.h"
#include "pipeline/sink.h"
#include "pipeline/sink_options.h"

namespace tailrace::postgres {

std::unique_ptr<CutoverSource> make_cutover_source(const Address& address, const std::stop_token& stop);
std::unique_ptr<CutoverTarget> make_cutover_target(const Address& address, SinkOptions options, Feed feed,
                                                   const std::stop_token& stop);

}  // namespace tailrace::postgres
