#pragma once

#include "cli/commands.h"

namespace tailrace::cli {

// It mounts the cluster itself.
Exit move_command(const Arguments& arguments);

}  // namespace tailrace::cli
