#pragma once

#include <stop_token>

#include "control/order.h"
#include "control/source_run.h"

namespace tailrace {

// Does what the order says, and returns when that is done. See Operator for what each one promises.
void serve_order(SourceRun& run, const Order& order, const std::stop_token& stop);

}  // namespace tailrace
