#pragma once

#include <functional>
#include <vector>

#include "control/order.h"
#include "control/request.h"
#include "control/status.h"
#include "pipeline/pipeline.h"

// The three ways to run sources. Each takes the data directory's lock, checks what it is given, and serves the control
// socket meanwhile.
namespace tailrace {

using ShowStatus = std::function<void(const std::vector<SourceStatus>&)>;

// Unless the checks find a problem, registers and runs the pipeline. `show` is called a few times a second, and once at
// the end, with the sources that are running.
PipelineOutcome run_sync(const SyncRequest& request, const std::stop_token& stop, const ShowStatus& show);

// As run_sync(), for as long as any of the sources has something to do. A problem that the checks find stops only the
// source or sink that has it. All requests are for one directory.
PipelineOutcome run_sources(const std::vector<SyncRequest>& requests, const std::stop_token& stop,
                            const ShowStatus& show);

// Runs one source until the order is done, or throws. The caller holds the lock.
void run_errand(const SyncRequest& request, const Order& order, const std::stop_token& stop);

}  // namespace tailrace
