#include "server/connect_api.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error_code.h"
#include "base/text.h"
#include "records/properties.h"
#include "server/connect_configs.h"
#include "server/connect_status.h"
#include "storage/url.h"

namespace tailrace::server {
namespace {

using fleet::ConnectorView;
using fleet::Wish;

const char* type_of(const ConnectorView& view) {
    return fleet::is_source_class(view.connector.wanted.value("connector.class")) ? "source" : "sink";
}

// Each has one task, unless it is stopped.
Json task_ids(const ConnectorView& view) {
    if (view.connector.wish == Wish::stopped) return Json::array();
    return Json::array({{{"connector", view.connector.wanted.name}, {"task", 0}}});
}

Json info_of(const ConnectorView& view) {
    const ConnectorConfig& config = view.connector.wanted;
    return {
        {"name", config.name}, {"config", shown_keys(config.keys)}, {"tasks", task_ids(view)}, {"type", type_of(view)}};
}

Json status_of(const ConnectorView& view, const Reading& reading, const Request& request) {
    const ConnectorState state = state_of(view, reading);
    const std::string trace = state.trouble ? with_remedy({}, state.trouble->message(), state.trouble->remedy()) : "";
    Json connector{{"state", state.connector}, {"worker_id", request.header("host")}, {"version", TAILRACE_VERSION}};
    Json task{{"id", 0}, {"state", state.task}, {"worker_id", request.header("host")}, {"version", TAILRACE_VERSION}};
    if (!trace.empty()) task["trace"] = trace;
    if (state.connector == "FAILED") connector["trace"] = trace;
    return {{"name", view.connector.wanted.name},
            {"connector", connector},
            {"tasks", state.task.empty() ? Json::array() : Json::array({task})},
            {"type", type_of(view)}};
}

Wish initial_wish(const Json& state) {
    const std::string word = state.is_string() ? lower_case(state.get<std::string>()) : "";
    if (state.is_null() || word == "running") return Wish::running;
    if (word == "paused" || word == "stopped") return word == "paused" ? Wish::paused : Wish::stopped;
    throw refusal(400, "initial_state has an unknown value", "Give RUNNING, PAUSED or STOPPED.");
}

// "16/B374D848" as Debezium has it, or null for another kind of position.
Json lsn_in(const std::string& position) {
    const std::vector<std::string> halves = records::split_on(position, '/');
    if (halves.size() != 2 || position.find_first_not_of("0123456789ABCDEF/") != std::string::npos) return {};
    return (std::stoull(halves[0], nullptr, 16) << 32U) | std::stoull(halves[1], nullptr, 16);
}

class ConnectApi {
public:
    ConnectApi(fleet::Fleet& fleet, const Monitor& monitor) : fleet_(fleet), monitor_(monitor) {}

    [[nodiscard]] Response health(const Request& /*request*/) const {
        if (!fleet_.is_ready())
            return json_response({{"status", "starting"}, {"message", "Worker is still starting up."}}, 503);
        return json_response(
            {{"status", "healthy"}, {"message", "Worker has completed startup and is ready to handle requests."}});
    }

    [[nodiscard]] Response list(const Request& request) const {
        const auto expands = [&](const char* what) {
            return std::ranges::contains(request.parameters, decltype(request.parameters)::value_type{"expand", what});
        };
        const std::vector<ConnectorView> views = fleet_.list();
        const Reading reading = monitor_.read();
        Json all = request.parameters.contains("expand") ? Json::object() : Json::array();
        for (const ConnectorView& view : views) {
            const std::string& name = view.connector.wanted.name;
            if (all.is_array()) {
                all.push_back(name);
                continue;
            }
            Json& its = all[name] = Json::object();
            if (expands("status")) its["status"] = status_of(view, reading, request);
            if (expands("info")) its["info"] = info_of(view);
        }
        return json_response(all);
    }

    [[nodiscard]] Response create(const Request& request) const {
        const Json body = parse_body(request);
        const auto member = [&](const char* name) { return body.is_object() ? body.value(name, Json()) : Json(); };
        const std::string name{records::trimmed(member("name").is_string() ? member("name").get<std::string>() : "")};
        check_connector_name(name);
        return store(name, initial_wish(member("initial_state")), [&](const Settings* old) {
            if (old != nullptr)
                throw refusal(409, fmt::format("Connector {} already exists", name), "PUT its config to change it.");
            return keys_from(member("config"));
        });
    }

    [[nodiscard]] Response put_config(const Request& request) const {
        check_connector_name(request.path[1]);
        const Json body = parse_body(request);
        return store(request.path[1], Wish::running, [&](const Settings* /*old*/) { return keys_from(body); });
    }

    [[nodiscard]] Response patch_config(const Request& request) const {
        const Json patch = parse_body(request);
        return store(request.path[1], Wish::running, [&](const Settings* old) {
            if (old == nullptr)
                throw refusal(404, fmt::format("Connector {} not found", request.path[1]), "PUT its config.");
            // Masked, so that it cannot send the old secrets to a new address.
            return keys_from(patch, masked(*old));
        });
    }

    [[nodiscard]] Response info(const Request& request) const { return json_response(info_of(named(request))); }
    [[nodiscard]] Response config(const Request& request) const {
        return json_response(info_of(named(request))["config"]);
    }
    [[nodiscard]] Response status(const Request& request) const { return json_response(status_named(request)); }

    [[nodiscard]] Response remove(const Request& request) const {
        fleet_.remove(request.path[1]);
        return no_content();
    }

    [[nodiscard]] Response wish(Wish wanted, const Request& request) const {
        fleet_.set_wish(request.path[1], wanted);
        return no_content(wanted == Wish::stopped ? 204 : 202);
    }

    [[nodiscard]] Response restart(const Request& request) const {
        const auto is_set = [&](const char* flag) { return lower_case(request.parameter(flag)) == "true"; };
        if (!is_set("onlyFailed") || state_of(named(request), monitor_.read()).task == "FAILED")
            fleet_.restart(request.path[1]);
        return is_set("includeTasks") || is_set("onlyFailed") ? json_response(status_named(request), 202)
                                                              : no_content();
    }

    [[nodiscard]] Response tasks(const Request& request) const {
        const ConnectorView view = named(request);
        Json all = Json::array();
        for (const Json& id : task_ids(view))
            all.push_back({{"id", id}, {"config", shown_keys(view.connector.wanted.keys)}});
        return json_response(all);
    }

    [[nodiscard]] Response task_status(const Request& request) const {
        const Json all = status_named(request)["tasks"];
        if (request.path[3] != "0" || all.empty()) throw unknown_task(request);
        return json_response(all[0]);
    }

    [[nodiscard]] Response restart_task(const Request& request) const {
        if (task_ids(named(request)).empty() || request.path[3] != "0") throw unknown_task(request);
        fleet_.restart(request.path[1]);
        return no_content();
    }

    [[nodiscard]] Response topics(const Request& request) const {
        return json_response({{request.path[1], {{"topics", fleet_.topics(request.path[1])}}}});
    }

    // They are found anew each time, so there is nothing to forget.
    [[nodiscard]] Response reset_topics(const Request& request) const {
        static_cast<void>(named(request));
        return no_content(202);
    }

    [[nodiscard]] Response offsets(const Request& request) const {
        const ConnectorView view = named(request);
        Json all = Json::array();
        for (const SourceStatus& source : monitor_.read().sources) {
            if (view.placement && !view.connector.copies_again &&
                std::ranges::contains(view.placement->sources, source.name))
                add_offsets(view, *view.placement, source, all);
        }
        return json_response({{"offsets", all}});
    }

    [[nodiscard]] Response reset_offsets(const Request& request) const {
        expect_stopped(request);
        fleet_.reset(request.path[1]);
        return json_response({{"message", "The offsets for this connector have been reset successfully"}});
    }

    [[nodiscard]] Response alter_offsets(const Request& request) const {
        expect_stopped(request);
        throw refusal(500,
                      fmt::format("Failed to modify offsets for connector {} because it doesn't support external "
                                  "modification of offsets",
                                  request.path[1]),
                      "That would skip or repeat changes. DELETE them to have its tables copied again.");
    }

    // How `plan` tells whether a secret has changed, without being shown it.
    [[nodiscard]] Response compare(const Request& request) const {
        const Json body = parse_body(request);
        if (!body.is_object() || !body.contains("connectors") || !body["connectors"].is_object())
            throw refusal(400, "connectors must be an object", "See /api/v1/openapi.json.");
        Json differing = Json::object();
        for (const auto& each : body["connectors"].items()) {
            const ConnectorConfig has = fleet_.find(each.key()).connector.wanted;
            for (const auto& [key, value] : keys_from(each.value())) {
                if (!has.keys.contains(key) || has.value(key) != value) differing[each.key()].push_back(key);
            }
        }
        return json_response({{"differing", differing}});
    }

private:
    [[nodiscard]] ConnectorView named(const Request& request) const { return fleet_.find(request.path[1]); }

    // The status is read second, so that it is never older than the placement.
    [[nodiscard]] Json status_named(const Request& request) const {
        const ConnectorView view = named(request);
        return status_of(view, monitor_.read(), request);
    }

    static Error unknown_task(const Request& request) {
        return refusal(404, fmt::format("Unknown task: {}-{}", request.path[1], request.path[3]),
                       "A connector's one task is 0.");
    }

    void expect_stopped(const Request& request) const {
        if (named(request).connector.wish == Wish::stopped) return;
        throw refusal(400, "Connectors must be in the STOPPED state before their offsets can be modified.",
                      fmt::format("PUT /connectors/{}/stop first.", request.path[1]));
    }

    void add_offsets(const ConnectorView& view, const fleet::Placement& placement, const SourceStatus& source,
                     Json& into) const {
        if (placement.is_source) {
            if (source.progress.position.encoded.empty()) return;
            const std::string prefix = view.connector.wanted.value("topic.prefix");
            const std::string position = source.progress.position.display();
            into.push_back({{"partition", {{"server", prefix.empty() ? source.name : prefix}}},
                            {"offset", {{"lsn", lsn_in(position)}, {"position", position}}}});
            return;
        }
        std::optional<Offset> least;
        for (const SinkStatus& sink : source.sinks) {
            if (placement.has_part(sink.name))
                least = std::min(least.value_or(sink.progress.offset), sink.progress.offset);
        }
        if (!least) return;
        for (const std::string& topic : fleet_.topics(view.connector.wanted.name, source.name)) {
            into.push_back({{"partition", {{"kafka_topic", topic}, {"kafka_partition", 0}}},
                            {"offset", {{"kafka_offset", std::to_underlying(*least)}}}});
        }
    }

    [[nodiscard]] Settings checked(const std::string& name, Settings keys) const {
        if (keys.try_emplace("name", name).first->second != name) {
            throw refusal(400,
                          fmt::format("Connector name configuration ({}) doesn't match connector name in the URL ({})",
                                      keys.at("name"), name),
                          "Give the same name in both.");
        }
        if (!keys.contains("connector.class"))
            throw refusal(400, "Connector config contains no connector type", "Add connector.class.");
        const std::vector<Error> errors = fleet_.check({name, keys});
        if (errors.empty()) return keys;
        std::string message =
            fmt::format("Connector configuration is invalid and contains the following {} error(s):", errors.size());
        for (const Error& error : errors) message += fmt::format("\n{}. {}", error.message(), error.remedy());
        throw refusal(400, message, errors.front().remedy());
    }

    [[nodiscard]] Response store(const std::string& name, Wish at_first,
                                 const std::function<Settings(const Settings*)>& make) const {
        const bool is_new = fleet_.put(name, at_first, [&](const Settings* old) {
            Settings keys = checked(name, with_secrets_restored(make(old), old));
            if (old != nullptr && fleet::is_source_class(old->at("connector.class")) !=
                                      fleet::is_source_class(keys.at("connector.class")))
                throw refusal(400, "a source cannot become a sink, nor a sink a source",
                              "Give the new one another name.");
            return keys;
        });
        Response response = json_response(info_of(fleet_.find(name)), is_new ? 201 : 200);
        if (is_new) response.headers.emplace_back("Location", "/connectors/" + storage::percent_encoded(name));
        return response;
    }

    fleet::Fleet& fleet_;
    const Monitor& monitor_;
};

}  // namespace

Routes connector_routes(fleet::Fleet& fleet, const Monitor& monitor) {
    const auto to = [api = ConnectApi{fleet, monitor}](auto member, auto... first) -> Handler {
        return std::bind_front(member, api, first...);
    };
    return {{"GET", "/health", Role::none, to(&ConnectApi::health)},
            {"GET", "/connectors", Role::read, to(&ConnectApi::list)},
            {"POST", "/connectors", Role::admin, to(&ConnectApi::create)},
            {"GET", "/connectors/*", Role::read, to(&ConnectApi::info)},
            {"DELETE", "/connectors/*", Role::admin, to(&ConnectApi::remove)},
            {"GET", "/connectors/*/config", Role::read, to(&ConnectApi::config)},
            {"PUT", "/connectors/*/config", Role::admin, to(&ConnectApi::put_config)},
            {"PATCH", "/connectors/*/config", Role::admin, to(&ConnectApi::patch_config)},
            {"GET", "/connectors/*/status", Role::read, to(&ConnectApi::status)},
            {"PUT", "/connectors/*/pause", Role::admin, to(&ConnectApi::wish, Wish::paused)},
            {"PUT", "/connectors/*/resume", Role::admin, to(&ConnectApi::wish, Wish::running)},
            {"PUT", "/connectors/*/stop", Role::admin, to(&ConnectApi::wish, Wish::stopped)},
            {"POST", "/connectors/*/restart", Role::admin, to(&ConnectApi::restart)},
            {"GET", "/connectors/*/tasks", Role::read, to(&ConnectApi::tasks)},
            {"GET", "/connectors/*/tasks/*/status", Role::read, to(&ConnectApi::task_status)},
            {"POST", "/connectors/*/tasks/*/restart", Role::admin, to(&ConnectApi::restart_task)},
            {"GET", "/connectors/*/topics", Role::read, to(&ConnectApi::topics)},
            {"PUT", "/connectors/*/topics/reset", Role::admin, to(&ConnectApi::reset_topics)},
            {"GET", "/connectors/*/offsets", Role::read, to(&ConnectApi::offsets)},
            {"DELETE", "/connectors/*/offsets", Role::admin, to(&ConnectApi::reset_offsets)},
            {"PATCH", "/connectors/*/offsets", Role::admin, to(&ConnectApi::alter_offsets)},
            {"POST", "/api/v1/connectors/compare", Role::admin, to(&ConnectApi::compare)}};
}

}  // namespace tailrace::server
