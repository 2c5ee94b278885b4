#include "cli/request.h"

#include <fmt/format.h>

#include "cli/connectors.h"

namespace tailrace::cli {
namespace {

template <typename Options>
Settings settings_among(std::span<const Setting<Options>> known, const Settings& given) {
    Settings found;
    for (const Setting<Options>& setting : known) {
        if (const auto each = given.find(setting.key); each != given.end()) found.insert(*each);
    }
    return found;
}

}  // namespace

SyncRequest to_request(const Arguments& arguments) {
    if (arguments.name && !is_valid_name(*arguments.name)) {
        throw Error{ErrorKind::usage, "--name cannot be part of a slot's name",
                    fmt::format("Use up to {} lower-case letters, digits and underscores.", longest_name)};
    }
    SyncRequest request =
        request_source(DataDirectory{arguments.data}, arguments.name.value_or(""),
                       {arguments.source, settings_among(source_settings(), arguments.settings)}, &resolve_address);
    const Settings for_sinks = settings_among(sink_settings(), arguments.settings);
    to_sink_options(for_sinks);  // A wrong value is refused even with no target.
    for (const std::string& target : arguments.targets)
        request.targets.push_back(request_target({}, {target, for_sinks}, &resolve_address));
    request.once = arguments.once;
    return request;
}

}  // namespace tailrace::cli
