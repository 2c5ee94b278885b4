#include "cli/cluster.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/random.h"
#include "base/report.h"
#include "connectors/kafka/cluster.h"
#include "connectors/kafka/cluster_check.h"
#include "control/data_directory.h"
#include "control/definition.h"
#include "log/commons.h"

namespace tailrace::cli {
namespace {

// The format, then the address with its references unresolved.
constexpr std::string_view link_opening = "1 ";

constexpr std::array<std::string_view, 6> commands_for_one_machine{"sync",     "restore", "agent",
                                                                   "generate", "plan",    "apply"};

constexpr std::size_t longest_worker_name = 100;

void check_worker_options(const Arguments& arguments, bool is_in_cluster) {
    if (!is_in_cluster && (!arguments.worker.empty() || !arguments.state_copy.empty()))
        throw Error{ErrorKind::usage, "--worker and --state-copy are for a cluster", "Give --cluster too."};
    if (is_in_cluster && arguments.once)
        throw Error{ErrorKind::usage, "a cluster's worker does not end by itself",
                    "Leave --once out. `tailrace verify` waits for a sink."};
    const auto is_visible = [](char letter) { return letter > ' ' && letter <= '~'; };
    if (arguments.worker.size() > longest_worker_name || !std::ranges::all_of(arguments.worker, is_visible))
        throw Error{ErrorKind::usage, "--worker is not a name", "Give one word of up to 100 ASCII characters."};
}

bool has_pipelines(const DataDirectory& directory) {
    return real_file_system().size_of(directory.catalog()) || !real_file_system().list(directory.topics()).empty();
}

void expect_no_pipelines(const DataDirectory& directory) {
    if (real_file_system().size_of(cluster_link(directory.root())) || !has_pipelines(directory)) return;
    throw Error{ErrorKind::usage,
                fmt::format("data directory {} has been run on one machine", directory.root().string()),
                "Bring it into the cluster with `tailrace move --cluster ADDRESS`, or give another --data."};
}

// Its brokers may change. Another name is more likely a slip, and would make a cluster that wants the same slots.
void expect_same_cluster(const DataDirectory& directory, const std::string& address) {
    const std::string link = read_whole_file(cluster_link(directory.root())).value_or("");
    std::string before;
    try {
        if (link.starts_with(link_opening))
            before = kafka::Address{resolved_cluster(link.substr(link_opening.size()))}.cluster;
    } catch (const Error&) {
        return;  // Its references have gone.
    }
    if (before.empty() || before == kafka::Address{resolved_cluster(address)}.cluster) return;
    throw Error{ErrorKind::usage, fmt::format("{} is a worker's of cluster {}", directory.root().string(), before),
                "Check ?cluster= in the address. To join another, delete that directory: it is only a cache."};
}

void expect_safe_topics(const std::filesystem::path& root) {
    const std::string address = read_whole_file(cluster_link(root)).value_or("").substr(link_opening.size());
    for (const Problem& problem : kafka::check_cluster_topics(resolved_cluster(address), {})) {
        if (problem.severity == Problem::Severity::blocking) throw problem.error();
        report::warning(problem.message, problem.remedy);
    }
}

}  // namespace

std::string resolved_cluster(const std::string& address) {
    std::string plain = Definition{address, {}, Definition::Origin::file}.resolved().secret_address;
    if (kafka::Address::recognises(plain)) return plain;
    throw Error{ErrorKind::usage, "--cluster is not a Kafka address", "Write it as kafka://broker:9092."};
}

void mount_cluster(const std::filesystem::path& root) {
    if (std::error_code unreadable; !std::filesystem::exists(cluster_link(root), unreadable)) return;
    const std::string link = read_whole_file(cluster_link(root)).value_or("");
    if (!link.starts_with(link_opening)) {
        throw Error{ErrorKind::needs_person, fmt::format("{} cannot be read", cluster_link(root).string()),
                    "Upgrade tailrace, or give --cluster."};
    }
    mount_cluster_at(root, link.substr(link_opening.size()), false);
}

void mount_cluster_at(const std::filesystem::path& root, const std::string& address, bool makes) {
    mount_commons(root, kafka::open_cluster(kafka::Address{resolved_cluster(address)}, makes));
}

void link_to_cluster(const std::filesystem::path& root, const std::string& address) {
    make_private_directories(root);
    replace_file_durably(cluster_link(root), std::string{link_opening} + anchor_references(address, {}));
}

ClusterAccess::ClusterAccess(Arguments& arguments, bool is_worker) {
    if (arguments.cluster.empty()) {
        mount_cluster(arguments.data);
        if (is_worker && common_place(cluster_link(arguments.data))) expect_safe_topics(arguments.data);
        return;
    }
    if (!is_worker) arguments.data = std::filesystem::temp_directory_path() / ("tailrace-" + random_hex(16));
    const DataDirectory directory{arguments.data};
    expect_no_pipelines(directory);
    if (directory.in_use()) throw directory.in_use_problem().error();
    expect_same_cluster(directory, arguments.cluster);
    mount_cluster_at(arguments.data, arguments.cluster, is_worker);
    link_to_cluster(arguments.data, arguments.cluster);
    if (is_worker) {
        expect_safe_topics(arguments.data);
        return;
    }
    scratch_ = arguments.data;
    in_use_ = directory.lock();
}

ClusterAccess::~ClusterAccess() {
    std::error_code ignored;
    if (!scratch_.empty()) std::filesystem::remove_all(scratch_, ignored);
}

bool takes_cluster(std::string_view command) { return !std::ranges::contains(commands_for_one_machine, command); }

// `check` says itself what is wrong with a cluster, and `move` needs the directory as it is.
std::optional<ClusterAccess> access_for(const std::string& command, Arguments& arguments) {
    std::error_code ignored;
    const bool is_linked = std::filesystem::exists(cluster_link(arguments.data), ignored);
    if ((command == "erase" || command == "compact") && (is_linked || !arguments.cluster.empty())) {
        throw Error{ErrorKind::usage, fmt::format("a cluster has no {}, since Kafka rewrites nothing", command),
                    "Lower the `retention` until the changes have been freed, or drop their source or topic."};
    }
    if ((command == "sync" || command == "restore") && is_linked) {
        throw Error{ErrorKind::usage, arguments.data + " is a worker's directory, and a cluster has no " + command,
                    "Use `tailrace run`, or give another --data."};
    }
    if (!takes_cluster(command)) return std::nullopt;
    if (command.empty() || command == "move" || command == "completion" ||
        (command == "check" && !arguments.cluster.empty()))
        return std::nullopt;
    if (command == "run" && is_linked && has_pipelines(DataDirectory{arguments.data})) {
        throw Error{ErrorKind::needs_person,
                    fmt::format("the move of {} into its cluster has not finished", arguments.data),
                    "Give the same `tailrace move` again."};
    }
    if (command == "run") check_worker_options(arguments, is_linked || !arguments.cluster.empty());
    return std::optional<ClusterAccess>{std::in_place, arguments, command == "run"};
}

}  // namespace tailrace::cli
