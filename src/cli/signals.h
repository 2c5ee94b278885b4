#pragma once

#include <stop_token>

#include "cli/commands.h"

namespace tailrace::cli {

// A token that SIGINT and SIGTERM fire. Call once, before any thread starts. If the process has not ended a few seconds
// later, or on a second signal, it exits with `status` where it stands, which loses nothing.
std::stop_token stop_on_signal(Exit status);

}  // namespace tailrace::cli
