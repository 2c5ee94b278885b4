#pragma once

#include "log/log.h"

namespace tailrace {

// Reads every retained frame and the last restart point, throwing on damage. The log may be in use.
void verify_log(const Log& log);

}  // namespace tailrace
