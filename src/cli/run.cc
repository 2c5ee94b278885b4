#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error_code.h"
#include "base/report.h"
#include "cli/connectors.h"
#include "cli/follow.h"
#include "cli/signals.h"
#include "control/cluster_fit.h"
#include "control/configuration.h"
#include "control/sync.h"
#include "control/view_editor.h"
#include "control/view_source.h"
#include "fleet/cluster_files.h"
#include "fleet/fleet.h"
#include "log/common_files.h"
#include "log/commons.h"
#include "pipeline/state_copy.h"

namespace tailrace::cli {
namespace {

std::string worker_name(const Arguments& arguments) {
    std::array<char, 256> host{};
    if (!arguments.worker.empty()) return arguments.worker;
    return gethostname(host.data(), host.size() - 1) == 0 && host[0] != 0 ? host.data() : "worker";
}

// Like the files, it holds for the whole cluster until a worker is started with another.
void store_state_copy(const DataDirectory& directory, const std::string& address) {
    if (address.empty()) return;
    if (address != "none") check_state_copy_address(address);
    common::write(directory.root() / "state-copy", address != "none" ? common::Contents{address} : std::nullopt);
}

// Files that have any are not stored, and the cluster goes on as it was.
std::vector<Error> refusals_of_cluster(const std::vector<SyncRequest>& requests) {
    std::vector<Error> errors;
    for (const SyncRequest& request : requests) {
        for (const Problem& problem : unfit_for_cluster(request)) {
            if (!problem.is_warning()) errors.push_back(problem.error());
        }
    }
    return errors;
}

// A worker without them would take work from those that can do it.
void expect_secrets_of(const std::vector<ConnectorConfig>& stored) {
    for (const ConnectorConfig& config : stored) {
        try {
            if (config.is_own()) std::ignore = Definition{{}, config.keys, Definition::Origin::file}.resolved();
        } catch (const Error& error) {
            throw error.within(fmt::format("{}, in the cluster's file {}", config.name, config.file.string()));
        }
    }
}

Exit serve_fleet(const Arguments& arguments, std::span<const std::filesystem::path> files) {
    std::vector<Error> errors;
    std::vector<ConnectorConfig> configs = read_connector_configs(files, &resolve_address, errors);
    for (const ConnectorConfig& config : configs) {
        const ConnectorConfig& first = *std::ranges::find(configs, config.name, &ConnectorConfig::name);
        if (&first == &config || !first.is_connector() || !config.is_connector()) continue;
        errors.emplace_back(
            ErrorKind::usage,
            fmt::format("{}: the name {} is also used in {}", config.file.string(), config.name, first.file.string()),
            "Give each connector its own.");
    }
    for (const Error& error : errors) report::error(error);
    if (!errors.empty()) return Exit::usage;
    const DataDirectory directory{arguments.data};
    const bool is_worker = static_cast<bool>(common_place(directory.root()));
    if (is_worker) {
        store_state_copy(directory, arguments.state_copy);
        if (!files.empty()) fleet::store_files(directory, configs);
        configs = fleet::stored_files(directory);
        if (files.empty()) expect_secrets_of(configs);
    }
    const std::stop_token signalled = stop_on_signal(Exit::done);
    fleet::Fleet fleet{{directory,
                        &resolve_address,
                        arguments.kafka,
                        arguments.take_over,
                        {arguments.allowed_variables, {std::from_range, arguments.allowed_paths}},
                        std::move(configs),
                        is_worker ? worker_name(arguments) : ""}};
    return follow_with(&fleet, signalled, arguments, {}, [&](const std::stop_token& stop, const ShowStatus& show) {
        fleet.run(stop, show);
        return PipelineOutcome::stopped;
    });
}

void warn_of_left_out_views(const views::Definitions& stored, const Configuration& files) {
    for (const views::ViewDefinition& view : stored.views) {
        if (view.origin != views::ViewDefinition::Origin::file || files.has_view(view.name) ||
            (files.sources.empty() && files.views.empty()))
            continue;
        report::warning(fmt::format("view {} is not in the files, and goes on", view.name),
                        fmt::format("If it is gone for good, run `tailrace drop {}`.", view.name));
    }
}

}  // namespace

Exit run_command(const Arguments& arguments) {
    const bool serves = (arguments.listen && !arguments.once) || common_place(arguments.data);
    const DataDirectory directory{arguments.data};
    const ViewEditor editor{directory, &resolve_address, {}};
    const std::vector<std::string> stored_views = editor.read().names();
    if (arguments.file.empty() && !serves && stored_views.empty())
        throw Error{ErrorKind::usage, "FILE is required",
                    "Give one, or --listen to start with none and apply them later."};
    const std::vector<std::filesystem::path> files =
        arguments.file.empty() ? std::vector<std::filesystem::path>{} : configuration_files(arguments.file);
    if (serves && files.empty()) return serve_fleet(arguments, {});
    Configuration configuration =
        arguments.file.empty() ? Configuration{}
                               : read_configuration(arguments.file, &resolve_address, arguments.kafka, stored_views);
    if (serves && configuration.errors.size() == 1 && configuration.errors[0].code() == error_code::not_found)
        configuration.errors.clear();
    // A server says them as it takes the connectors up.
    for (const Problem& warning : serves&& configuration.errors.empty() ? Problems{} : configuration.warnings)
        report::warning(warning.message, warning.remedy);
    if (configuration.errors.empty()) continue_connectors(configuration, directory, arguments.take_over);
    std::vector<SyncRequest> requests;
    if (configuration.errors.empty()) requests = to_requests(configuration, directory, &resolve_address);
    if (common_place(directory.root())) configuration.errors.append_range(refusals_of_cluster(requests));
    if (configuration.errors.empty() && editor.differs_from(configuration))
        editor.take_files(configuration, editor.world(requests), true);
    for (const Error& error : configuration.errors) report::error(error);
    if (!configuration.errors.empty()) return Exit::usage;
    warn_of_left_out_views(editor.read(), configuration);
    if (serves) return serve_fleet(arguments, files);
    if (requests.empty()) requests.push_back(request_views(directory, &resolve_address));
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
