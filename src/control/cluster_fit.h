#pragma once

#include "control/request.h"
#include "pipeline/problem.h"

namespace tailrace {

// What in a request would be wrong or lost once its work moved to another worker. Connects to nothing.
Problems unfit_for_cluster(const SyncRequest& request);

}  // namespace tailrace
