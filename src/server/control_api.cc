#include "server/control_api.h"

#include <algorithm>
#include <cmath>

#include "control/names.h"
#include "control/operator.h"
#include "control/steering.h"
#include "server/connect_status.h"
#include "server/json_api.h"
#include "server/metrics.h"
#include "server/views_api.h"

namespace tailrace::server {
namespace {

double to_thousandths(double value) { return std::round(value * 1000) / 1000; }

Response get_session(const Request& request) {
    return json_response({{"version", TAILRACE_VERSION}, {"role", request.role == Role::admin ? "admin" : "read"}});
}

Response get_status(const Services& services, const Request& /*request*/) {
    const Reading reading = services.monitor.read();
    Json status = Json::parse(to_json(reading.sources));
    for (Json& source : status["sources"]) source["rate"] = to_thousandths(reading.flow(source["name"]).rate);
    for (Json& sink : status["sinks"]) sink["rate"] = to_thousandths(reading.flow(sink["source"], sink["name"]).rate);
    return json_response(status);
}

Response get_series(const Services& services, const Request& request) {
    const std::optional<std::vector<Point>> series = services.monitor.series(request.parameter("name"));
    if (!series) throw refusal(404, "there is no source or sink of that name", "/api/v1/status lists them.");
    Json points = Json::array();
    for (const Point& point : *series) {
        points.push_back({{"time", point.unix_seconds},
                          {"rate", to_thousandths(point.rate)},
                          {"lag_seconds", to_thousandths(point.lag_seconds)},
                          {"wal_held_bytes", point.held_bytes ? Json(*point.held_bytes) : Json()}});
    }
    return json_response({{"step_seconds", Monitor::step.count()}, {"points", std::move(points)}});
}

Response steer(const Services& services, Order::Kind kind, const Request& request) {
    const Fields fields{request, {"name", "tables"}};
    if (fields.texts("tables").empty() &&
        pause_or_resume_view(services, fields.required_text("name"), kind == Order::Kind::pause, request))
        return no_content();
    Operator control{services.directory, services.resolve, request.stop};
    for (const Order& order : orders_to(kind, services.directory, fields.required_text("name"), fields.texts("tables")))
        control.give(order);
    return no_content();
}

// A table may be named as its topic is, with its source in front.
std::string cut_source_from(std::vector<std::string>& tables, const DataDirectory& directory) {
    for (const SourceRecord& source : tables.empty() ? std::vector<SourceRecord>{} : sources_named(directory, {})) {
        const std::string prefix = source.name + ".";
        const auto is_topic = [&](const std::string& table) {
            return table.starts_with(prefix) && table.find('.', prefix.size()) != std::string::npos;
        };
        if (!std::ranges::all_of(tables, is_topic)) continue;
        for (std::string& table : tables) table.erase(0, prefix.size());
        return source.name;
    }
    return {};
}

Response post_snapshot(const Services& services, const Request& request) {
    const Fields fields{request, {"source", "sink", "tables"}};
    // An unset variable must not widen it to everything.
    const auto given = [&](const std::string& name) { return fields.text(name) ? fields.required_text(name) : ""; };
    std::vector<std::string> tables = fields.texts("tables");
    const std::string source = fields.text("source") ? given("source") : cut_source_from(tables, services.directory);
    Operator control{services.directory, services.resolve, request.stop};
    for (const auto& [name, ids] : tables_to_copy(services.directory, source, given("sink"), tables))
        control.copy(name, {ids, given("sink")}, false);
    return no_content();
}

Response shown_verification(const Verifications::State& state, int status) {
    const char* ended = state.result ? "done" : "failed";
    return json_response(
        {{"id", state.id},
         {"sink", state.sink},
         {"state", state.is_running() ? "running" : ended},
         {"result", state.result ? Json::parse(*state.result) : Json()},
         {"error",
          state.failure ? Json{{"message", state.failure->message()}, {"remedy", state.failure->remedy()}} : Json()}},
        status);
}

Response post_verification(const Services& services, const Request& request) {
    const Fields fields{request, {"sink", "repair"}};
    const std::string sink = fields.required_text("sink");
    sinks_named(services.directory, sink);  // Throws if there is none.
    return shown_verification(services.verifications.start(sink, fields.flag("repair")), 202);
}

Response get_verification(const Services& services, const Request& request) {
    return shown_verification(services.verifications.find(request.path.back()), 200);
}

// A pipeline that has failed does not make it unready: the server is then needed most.
Response get_readiness(const Services& services, const Request& /*request*/) {
    const bool is_ready = services.fleet != nullptr ? services.fleet->is_ready()
                                                    : !services.runs_sources || services.monitor.has_been_told();
    return json_response({{"status", is_ready ? "ready" : "starting"}}, is_ready ? 200 : 503);
}

Response get_metrics(const Services& services, const Request& /*request*/) {
    const Reading reading = services.monitor.read();
    return {200,
            to_metrics(reading, services.fleet != nullptr ? count_states(services.fleet->list(), reading)
                                                          : std::map<std::string, std::size_t>{}),
            "text/plain; version=0.0.4; charset=utf-8"};
}

}  // namespace

Routes control_routes(const Services& services) {
    return {{"GET", "/healthz", Role::none, [](const Request&) { return json_response({{"status", "alive"}}); }},
            {"GET", "/readyz", Role::none, std::bind_front(&get_readiness, services)},
            {"GET", "/metrics", Role::read, std::bind_front(&get_metrics, services)},
            {"GET", "/api/v1/session", Role::read, &get_session},
            {"GET", "/api/v1/status", Role::read, std::bind_front(&get_status, services)},
            {"GET", "/api/v1/series", Role::read, std::bind_front(&get_series, services)},
            {"POST", "/api/v1/pause", Role::admin, std::bind_front(&steer, services, Order::Kind::pause)},
            {"POST", "/api/v1/resume", Role::admin, std::bind_front(&steer, services, Order::Kind::resume)},
            {"POST", "/api/v1/snapshot", Role::admin, std::bind_front(&post_snapshot, services)},
            {"POST", "/api/v1/verifications", Role::admin, std::bind_front(&post_verification, services)},
            {"GET", "/api/v1/verifications/*", Role::read, std::bind_front(&get_verification, services)}};
}

}  // namespace tailrace::server
