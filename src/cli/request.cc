#include "cli/request.h"

#include <fmt/format.h>

#include "base/text.h"
#include "cli/connectors.h"

namespace tailrace::cli {
namespace {

std::string to_name(const Arguments& arguments, const Endpoint& source) {
    if (!arguments.name) return name_from(source.database);
    if (is_valid_name(*arguments.name)) return *arguments.name;
    throw Error{ErrorKind::usage, "--name cannot be part of a slot's name",
                fmt::format("Use up to {} lower-case letters, digits and underscores.", longest_name)};
}

}  // namespace

SyncRequest to_request(const Arguments& arguments) {
    SyncRequest request{.directory = DataDirectory{arguments.data}, .source = resolve_address(arguments.source)};
    for (const std::string& target : arguments.targets) request.targets.push_back(resolve_address(target));
    request.settings = to_source_settings(to_name(arguments, request.source), arguments.settings);
    request.settings.source.spool = request.directory.spool(request.settings.source.name);
    request.name_was_given = arguments.name.has_value();
    request.sink_options = to_sink_options(arguments.settings);
    request.once = arguments.once;
    return request;
}

}  // namespace tailrace::cli
