#include "control/request.h"

namespace tailrace {

SyncRequest request_source(const DataDirectory& directory, const std::string& name, const Definition& definition,
                           ResolveAddress resolve) {
    const Definition plain = definition.resolved();
    SyncRequest request{directory, resolve, definition, resolve(plain.secret_address)};
    request.name_was_given = !name.empty();
    request.settings = to_source_settings(name.empty() ? name_from(request.endpoint.database) : name, plain.settings);
    request.settings.source.spool = directory.spool(request.name());
    return request;
}

TargetRequest request_target(const std::string& name, const Definition& definition, ResolveAddress resolve) {
    const Definition plain = definition.resolved();
    return {name, definition, resolve(plain.secret_address), to_sink_options(plain.settings)};
}

}  // namespace tailrace
