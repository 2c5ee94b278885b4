#pragma once

#include <sys/types.h>

namespace tailrace {

// getpid() without the system call, for checks on a hot path that this is not a forked child.
pid_t process_id();

}  // namespace tailrace
