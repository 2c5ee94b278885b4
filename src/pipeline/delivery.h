#pragma once

#include <stop_token>
#include <string>

#include "log/log.h"
#include "pipeline/retry.h"
#include "pipeline/sink.h"

namespace tailrace {

struct DeliveryOptions {
    std::string name;
    Feed feed;
    RetryPolicy retry;
};

// The delivery loop: keeps `sink` current from `log`. Once `log_complete` fires it delivers what is left and returns
// true.
bool deliver(const Log& log, Sink& sink, const DeliveryOptions& options, SharedProgress& progress,
             const std::stop_token& log_complete, const std::stop_token& stop);

}  // namespace tailrace
