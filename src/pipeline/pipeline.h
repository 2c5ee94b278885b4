#pragma once

#include <functional>
#include <stop_token>
#include <vector>

#include "pipeline/capture.h"
#include "pipeline/delivery.h"

namespace tailrace {

struct PipelineSink {
    Sink* sink = nullptr;
    DeliveryOptions options;
    SharedProgress* progress = nullptr;
};

// One source, its log, and the sinks that it feeds.
struct Pipeline {
    Source* source = nullptr;
    Log* log = nullptr;
    CaptureOptions options;
    SharedProgress* progress = nullptr;
    std::vector<PipelineSink> sinks;
};

enum class PipelineOutcome : std::uint8_t { finished, stopped, failed };

// Runs capture and each delivery on a thread of its own, calling `tick` on this one a few times a second. A sink that
// fails stops alone, unless it was the last. When capture ends, the sinks first take what the log has.
PipelineOutcome run_pipeline(const Pipeline& pipeline, const std::stop_token& stop, const std::function<void()>& tick);

}  // namespace tailrace
