#include <fmt/format.h>

#include <algorithm>

#include "base/random.h"
#include "base/report.h"
#include "base/text.h"
#include "cli/cluster.h"
#include "cli/connectors.h"
#include "cli/request.h"
#include "connectors/kafka/cluster_check.h"
#include "control/cluster_fit.h"
#include "control/configuration.h"
#include "control/preflight.h"
#include "control/view_editor.h"
#include "control/view_source.h"
#include "log/commons.h"

namespace tailrace::cli {
namespace {

// Every line, since a table's name may hold a line break.
std::string as_comment(std::string_view text) {
    std::string comment = "-- ";
    for (const char letter : printable(text)) comment += letter == '\n' ? "\n-- " : std::string(1, letter);
    return comment + "\n";
}

// The script is run on one database: the source. A target's fixes are there to be read.
std::string as_script(const std::vector<Finding>& findings) {
    std::string script;
    for (const auto& [place, label, problem, can_wait] : findings) {
        script += as_comment(problem.message);
        if (problem.sql.empty() || place == Finding::Place::target) {
            script += as_comment(problem.fix());
        } else {
            script += as_comment(problem.remedy) + problem.sql + "\n";
        }
        script += "\n";
    }
    return script;
}

std::string as_list(const std::vector<Finding>& findings) {
    std::string list;
    for (const Finding& finding : findings) {
        list += with_remedy(finding.problem.is_warning() ? "warning" : "problem", finding.problem.message,
                            finding.problem.fix());
    }
    return list;
}

// False if any is more than a warning.
bool print_findings(const std::vector<Finding>& findings, const Arguments& arguments) {
    report::output(arguments.sql ? as_script(findings) : as_list(findings));
    const auto problems =
        std::ranges::count_if(findings, [](const Finding& finding) { return !finding.problem.is_warning(); });
    if (problems > 0) {
        report::info(fmt::format("Found {}.", counted(static_cast<std::uint64_t>(problems), "problem")));
    } else {
        const char* ready = arguments.cluster.empty() ? "Ready to sync." : "Ready for workers.";
        report::info(arguments.offline ? "The files are in order." : ready);
    }
    return problems == 0;
}

// An address has a scheme, a user or a keyword.
bool names_files(const std::string& argument) {
    std::error_code ignored;
    if (argument.ends_with(".duckdb")) return false;
    const bool is_address = argument.find_first_of(":@=") != std::string::npos;
    return !is_address || std::filesystem::exists(argument, ignored);
}

std::vector<Finding> inspect_all(const std::vector<SyncRequest>& requests) {
    std::vector<Finding> findings;
    for (const SyncRequest& request : requests) {
        for (Finding& finding : run_preflight(request, Depth::thorough, {}).findings) {
            // Files are checked before the restart that is to take them up.
            if (finding.problem == request.directory.in_use_problem()) continue;
            std::string part = request.name();
            for (const TargetRequest& target : request.targets) {
                if (finding.place == Finding::Place::target && target.endpoint.label == finding.label)
                    part = target.name;
            }
            if (finding.place != Finding::Place::directory) finding.problem.message.insert(0, part + ": ");
            if (!std::ranges::contains(findings, finding.problem, &Finding::problem))
                findings.push_back(std::move(finding));
        }
    }
    return findings;
}

// `findings` are earlier warnings.
Exit check_files(const Arguments& arguments, std::vector<Finding> findings = {}) {
    if (!arguments.targets.empty() || !arguments.settings.empty() || !arguments.debezium.empty()) {
        throw Error{ErrorKind::usage, "the first argument is not an address, and a file takes no targets or options",
                    "Write an address as postgres://user@host:5432/database, or put the options in the file."};
    }
    const ViewEditor editor{DataDirectory{arguments.data}, &resolve_address, {}};
    Configuration configuration =
        read_configuration(arguments.source, &resolve_address, arguments.kafka, editor.read().names());
    std::vector<SyncRequest> requests;
    if (configuration.errors.empty() && (!arguments.offline || arguments.take_over)) {
        continue_connectors(configuration, DataDirectory{arguments.data}, arguments.take_over);
        if (!arguments.offline) requests = to_requests(configuration, DataDirectory{arguments.data}, &resolve_address);
    }
    if (configuration.errors.empty() && !configuration.views.empty())
        editor.take_files(configuration,
                          arguments.offline ? views::World{.is_complete = false} : editor.world(requests), false);
    findings.reserve(findings.size() + configuration.warnings.size() + configuration.errors.size());
    for (const Problem& warning : configuration.warnings) findings.push_back({.problem = warning});
    if (!configuration.errors.empty() || arguments.offline) {
        for (const Error& error : configuration.errors) findings.push_back({.problem = Problem::from(error)});
        return print_findings(findings, arguments) ? Exit::done : Exit::usage;
    }
    if (arguments.name)
        std::erase_if(requests, [&](const SyncRequest& each) { return each.name() != *arguments.name; });
    if (requests.empty()) throw Error{ErrorKind::usage, "--name is not a source of the files", "Give one that is."};
    if (arguments.sql) std::erase_if(requests, [](const SyncRequest& each) { return is_views(each.endpoint.label); });
    if (arguments.sql && requests.size() > 1) {
        throw Error{ErrorKind::usage, "a script is for one database, and the files have several sources",
                    "Choose one with --name."};
    }
    // The preflight sees to this where there is a cluster already.
    for (const SyncRequest& request : requests) {
        if (arguments.cluster.empty() || common_place(arguments.data)) break;
        for (const Problem& problem : unfit_for_cluster(request)) findings.push_back({.problem = problem});
    }
    findings.append_range(inspect_all(requests));
    return print_findings(findings, arguments) ? Exit::done : Exit::failed;
}

Exit check_with_cluster(Arguments arguments) {
    if (!names_files(arguments.source) || !arguments.targets.empty() || arguments.offline) {
        throw Error{ErrorKind::usage,
                    arguments.offline ? "--offline asks no cluster" : "a cluster runs files, not addresses",
                    "Write `tailrace check [FILE|DIR] --cluster kafka://broker:9092`."};
    }
    const std::string secret_address = resolved_cluster(arguments.cluster);
    const Problems problems = kafka::check_cluster(secret_address, {});
    std::vector<Finding> findings;
    findings.reserve(problems.size());
    for (const Problem& problem : problems) findings.push_back({.problem = problem});
    if (arguments.source.empty() || std::ranges::any_of(findings, &Finding::blocks))
        return print_findings(findings, arguments) ? Exit::done : Exit::failed;
    // The files are held to what the cluster has, which for a new one is what an unmade directory has.
    std::optional<ClusterAccess> access;
    if (kafka::cluster_exists(secret_address, {})) {
        access.emplace(arguments, false);
    } else {
        arguments.data = std::filesystem::temp_directory_path() / ("tailrace-" + random_hex(16));
    }
    return check_files(arguments, std::move(findings));
}

}  // namespace

Exit check_command(const Arguments& arguments) {
    if (!arguments.cluster.empty()) return check_with_cluster(arguments);
    if (arguments.source.empty())
        throw Error{ErrorKind::usage, "SOURCE is required",
                    "Give a database's address, a file or a folder, or --cluster."};
    if (names_files(arguments.source)) return check_files(arguments);
    if (arguments.offline || arguments.take_over || !arguments.kafka.empty())
        throw Error{ErrorKind::usage,
                    arguments.offline ? "--offline is for files" : "--kafka and --take-over are for files",
                    "Give a YAML file or a folder, or leave it out."};
    Preflight preflight = run_preflight(to_request(arguments), Depth::thorough, {});
    tell_targets_apart(preflight);
    return print_findings(preflight.findings, arguments) ? Exit::done : Exit::failed;
}

}  // namespace tailrace::cli
