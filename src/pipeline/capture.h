#pragma once

#include <stop_token>
#include <string>

#include "log/log.h"
#include "pipeline/retry.h"
#include "pipeline/source.h"

namespace tailrace {

struct CaptureOptions {
    std::string name;
    bool once = false;  // End when everything committed before the start is in the log.
    unsigned copy_workers = 2;
    RetryPolicy retry;
};

// The capture loop: copies and follows `source` into `log`. True if it reached the end that `once` asks for.
bool capture(Source& source, Log& log, const CaptureOptions& options, SharedProgress& progress,
             const std::stop_token& stop);

}  // namespace tailrace
