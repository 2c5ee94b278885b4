#include "control/request.h"

#include "control/dedupe_settings.h"
#include "control/endpoint_roles.h"
#include "control/shape_settings.h"
#include "control/source_readers.h"
#include "control/split_sink.h"
#include "control/view_source.h"
#include "log/commons.h"

namespace tailrace {

SyncRequest request_source(const DataDirectory& directory, const std::string& name, const Definition& definition,
                           ResolveAddress resolve) {
    const Definition plain = definition.resolved();
    const bool is_of_views = name == views::source_name && is_views(definition.secret_address);
    SyncRequest request{directory, resolve, definition,
                        is_of_views ? views_endpoint(directory) : resolve(plain.secret_address)};
    require_source(request.endpoint);
    // A later command may be run in another folder.
    if (request.endpoint.anchored_at && plain.secret_address == definition.secret_address)
        request.definition.secret_address = request.endpoint.anchored_at({});
    request.name_was_given = !name.empty();
    request.settings = to_source_settings(name.empty() ? name_from(request.endpoint.database) : name, plain.settings);
    request.settings.source.folder = directory.source(request.name());
    // A spool has the stream as the source sent it, and would be lost with a worker's disk.
    if (request.settings.source.concealment.empty() && !common_place(directory.root()))
        request.settings.source.spool = directory.spool(request.name());
    if (!is_of_views) request.settings.capture.row_store = directory.row_store(request.name());
    link_readers(request);
    return request;
}

TargetRequest request_target(const std::string& name, const Definition& definition, ResolveAddress resolve) {
    const Definition plain = definition.resolved();
    TargetRequest request{name, definition, resolve(plain.secret_address), to_sink_options(plain.settings)};
    require_target(request.endpoint);
    if (request.endpoint.is_changelog) request.options.shapes = to_changelog_shapes(plain.settings);
    if (plain.settings.contains(views_key)) narrow_to_views(request, plain.settings.at(views_key));
    spread_dedupe(request);
    if (!request.endpoint.sends_events && !request.options.events.empty() && !name.empty()) {
        throw Error{ErrorKind::usage, request.options.events.begin()->first + " is for Kafka, NATS and webhooks",
                    "Leave it out."};
    }
    // A later command may be run in another folder.
    if (request.endpoint.anchored_at && plain.secret_address == definition.secret_address)
        request.definition.secret_address = request.endpoint.anchored_at({});
    take_share(request);
    return request;
}

}  // namespace tailrace
