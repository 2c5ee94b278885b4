#include "base/report.h"
#include "cli/connectors.h"
#include "cli/follow.h"
#include "control/configuration.h"
#include "control/sync.h"

namespace tailrace::cli {

Exit run_command(const Arguments& arguments) {
    if (arguments.listen) {
        throw Error{ErrorKind::usage, "--listen is not supported yet",
                    "Leave it out. Commands such as `tailrace status` reach the process through its data directory."};
    }
    Configuration configuration = read_configuration(arguments.file, &resolve_address);
    std::vector<SyncRequest> requests;
    if (configuration.errors.empty())
        requests = to_requests(configuration, DataDirectory{arguments.data}, &resolve_address);
    for (const Error& error : configuration.errors) report::error(error);
    if (!configuration.errors.empty()) return Exit::usage;
    std::vector<std::string> names;
    for (SyncRequest& request : requests) {
        request.once = arguments.once;
        names.push_back(request.name());
    }
    return follow(arguments, names, [&](const std::stop_token& stop, const ShowStatus& show) {
        return run_sources(requests, stop, show);
    });
}

}  // namespace tailrace::cli
