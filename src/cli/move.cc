#include "cli/move.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/report.h"
#include "base/text.h"
#include "cli/cluster.h"
#include "cli/connectors.h"
#include "cli/signals.h"
#include "cluster/move.h"
#include "control/view_source.h"
#include "log/commons.h"

namespace tailrace::cli {
namespace {

bool stand_in_the_way(const Problems& problems) {
    for (const Problem& problem : problems)
        problem.is_warning() ? report::warning(problem.message, problem.fix()) : report::error(problem.error());
    if (std::ranges::all_of(problems, &Problem::is_warning)) return false;
    report::info("Nothing was moved.");
    return true;
}

void say_what_is_next(const DataDirectory& directory, const std::vector<SourceRecord>& sources) {
    const Catalog catalog{directory.catalog(), Catalog::Access::read};
    for (const SourceRecord& source : sources) {
        if (is_views(source.label) || source.definition.origin == Definition::Origin::file) continue;
        std::vector<std::string> sinks;
        for (const SinkRecord& sink : catalog.sinks_of(source.name)) sinks.push_back(sink.name);
        report::warning(fmt::format("source {} was run by `sync`, which a cluster does not do", source.name),
                        fmt::format("Write it in a file, with the same options and under the same names: source {}{}.",
                                    source.name, sinks.empty() ? "" : ", and sinks " + join(sinks)));
    }
    report::info(fmt::format(
        "{0} is now a worker's. Start it with `tailrace run FILE --cluster ADDRESS --data {0}`.\n"
        "Sources and sinks that came from files or from `sync` wait until a worker is given their files. Those replace "
        "the cluster's files, so give all of them. Applied connectors and views need none.\n"
        "What was copied is kept in {1}: delete that once the cluster runs.",
        directory.root().string(), cluster::moved_folder(directory).string()));
}

}  // namespace

Exit move_command(const Arguments& arguments) {
    const DataDirectory directory{arguments.data};
    if (!directory.exists())
        throw Error{ErrorKind::usage, "there is no data directory " + directory.root().string(), "Check --data."};
    const std::stop_token stop = stop_on_signal(Exit::failed);
    const FileLock lock = directory.lock();
    if (const std::optional<std::string> link = read_whole_file(cluster_link(directory.root()))) {
        if (!link->ends_with(" " + anchor_references(arguments.cluster, {}))) {
            throw Error{ErrorKind::usage, directory.root().string() + " is a worker's already, under another address",
                        "To finish a move that was interrupted, give the same --cluster as then."};
        }
        if (!std::filesystem::exists(cluster::moved_folder(directory)) &&
            !std::filesystem::exists(directory.catalog()) &&
            cluster::Belongings::of(directory) == cluster::Belongings{}) {
            report::info(directory.root().string() + " is a worker's already, and has nothing to move.");
            return Exit::done;
        }
        mount_cluster(directory.root());
        cluster::finish_move(directory);
        say_what_is_next(directory, Catalog{directory.catalog(), Catalog::Access::read}.sources());
        return Exit::done;
    }
    try {
        cluster::Move move{directory};
        if (stand_in_the_way(move.what_cannot_move(&resolve_address))) return Exit::failed;
        mount_cluster_at(directory.root(), arguments.cluster, true);
        if (stand_in_the_way(move.what_is_taken(stop))) return Exit::failed;
        move.copy(stop);
        link_to_cluster(directory.root(), arguments.cluster);
        cluster::finish_move(directory);
        say_what_is_next(directory, move.sources());
        return Exit::done;
    } catch (const Stopped&) {
        report::info("Stopped before the end. Give the same command again to finish.");
        return Exit::failed;
    }
}

}  // namespace tailrace::cli
