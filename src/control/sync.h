#pragma once

#include <functional>

#include "control/preflight.h"
#include "control/status.h"
#include "pipeline/pipeline.h"

namespace tailrace {

// Checks the request, and unless that finds a problem, registers and runs its pipeline. `show` is called a few times a
// second, and once at the end.
PipelineOutcome run_sync(const SyncRequest& request, const std::stop_token& stop,
                         const std::function<void(const SourceStatus&)>& show);

}  // namespace tailrace
