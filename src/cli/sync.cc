#include "control/sync.h"

#include "cli/follow.h"
#include "cli/request.h"

namespace tailrace::cli {

Exit sync_command(const Arguments& arguments) {
    const SyncRequest request = to_request(arguments);
    return follow(arguments, {request.name()},
                  [&](const std::stop_token& stop, const ShowStatus& show) { return run_sync(request, stop, show); });
}

}  // namespace tailrace::cli
