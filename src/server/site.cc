#include "server/site.h"

#include "log/commons.h"
#include "server/connect_api.h"
#include "server/connect_plugins.h"
#include "server/console.h"
#include "server/inbox_api.h"
#include "server/json_api.h"
#include "server/registry_api.h"
#include "server/topics_api.h"
#include "server/views_api.h"

namespace tailrace::server {
namespace {

// Clients of Kafka Connect go by its version to tell which routes there are.
constexpr const char* connect_api_version = "4.0.0";

Response front_page(bool has_connectors, const Request& request) {
    if (request.header("accept").starts_with("text/html,application/xhtml"))
        return {302, {}, {}, {{"Location", "/console/"}}};
    if (!has_connectors) return json_response(Json::object());
    return json_response(
        {{"version", connect_api_version}, {"commit", "tailrace"}, {"kafka_cluster_id", "none"}, {"tailrace", true}});
}

Response no_connectors(const Request& /*request*/) {
    throw refusal(404, "this process does not take connectors",
                  "Start one that does with `tailrace run --listen`, and no --once.");
}

// The registry looks a schema up, and tests one, by POST.
Routes registry_routes(const DataDirectory& directory) {
    const Handler registry = registry_api(directory.root());
    Routes routes{{"POST", "/subjects/*", Role::read, registry}, {"POST", "/compatibility/**", Role::read, registry}};
    for (const std::string first : {"schemas", "subjects", "config", "compatibility", "mode", "contexts"}) {
        routes.push_back({"GET", "/" + first + "/**", Role::read, registry});
        routes.push_back({"*", "/" + first + "/**", Role::admin, registry});
    }
    return routes;
}

// So that what one worker has answered, the next knows. With the brokers away, what was last heard has to do.
void hear_cluster_first(Routes& routes, Commons& commons, fleet::Fleet* fleet) {
    for (Route& route : routes) {
        if (route.needs == Role::none) continue;
        route.handle = [&commons, fleet, handle = std::move(route.handle)](const Request& request) {
            try {
                commons.refresh(std::chrono::milliseconds{500});
                if (fleet != nullptr) fleet->follow_cluster();
            } catch (const Error& error) {
                if (error.kind() != ErrorKind::passing) throw;
            }
            return handle(request);
        };
    }
}

}  // namespace

Routes site_routes(const Services& services) {
    Routes routes{{"GET", "/", Role::none, std::bind_front(&front_page, services.fleet != nullptr)}};
    routes.append_range(control_routes(services));
    routes.append_range(topic_routes(services.directory));
    routes.append_range(view_routes(services));
    routes.append_range(inbox_routes(services.directory));
    routes.append_range(console_routes());
    routes.append_range(registry_routes(services.directory));
    if (services.fleet == nullptr) {
        routes.push_back({"*", "/connectors/**", Role::read, &no_connectors});
    } else {
        routes.append_range(connector_routes(*services.fleet, services.monitor));
        routes.append_range(plugin_routes(*services.fleet));
    }
    if (const CommonPlace place = common_place(services.directory.root()))
        hear_cluster_first(routes, *place.commons, services.fleet);
    return routes;
}

}  // namespace tailrace::server
