#include "control/cluster_fit.h"

#include <fmt/format.h>

namespace tailrace {
namespace {

constexpr std::string_view run_alone = "Run it on one machine, with a data directory of its own and no --cluster";

void judge_source(const SyncRequest& request, Problems& problems) {
    const std::string& label = request.endpoint.label;
    if (label.starts_with("cassandra:")) {
        problems.push_back({fmt::format("source {} cannot run in a cluster: Cassandra's cell store and its agents' "
                                        "segments are on one worker's disk, and changes would be lost with it",
                                        request.name()),
                            fmt::format("{}.", run_alone)});
    }
    if (label.starts_with("sqlite:")) {
        problems.push_back({fmt::format("source {} cannot run in a cluster: an SQLite file is safe to use only from "
                                        "the machine that writes it",
                                        request.name()),
                            fmt::format("{}.", run_alone)});
    }
    if (!request.settings.archive.empty()) {
        problems.push_back({fmt::format("source {} has an archive, which a cluster's log cannot have", request.name()),
                            "Remove `archive`. A longer `retention` keeps the history in Kafka."});
    }
    if (request.settings.compact_after) {
        problems.push_back(
            {fmt::format("source {} has compact_after, but a cluster's log cannot be compacted", request.name()),
             "Remove `compact_after`. `retention` limits the log's size."});
    }
}

void judge_target(const Endpoint& target, Problems& problems) {
    if (target.label.starts_with("duckdb:")) {
        problems.push_back({fmt::format("target {} cannot be written by a cluster: a DuckDB file belongs to one "
                                        "process, and no other could take it from a worker that hangs",
                                        target.label),
                            fmt::format("{}, or write Iceberg tables on S3, which DuckDB reads.", run_alone)});
    }
    const bool is_lake = target.label.starts_with("iceberg:") || target.label.starts_with("parquet:");
    if (is_lake && !target.local_paths.empty()) {
        problems.push_back(Problem::warning(
            fmt::format("target {} is a local folder, and any worker may come to write it", target.label),
            "Mount one shared disk at that path on every worker, or write to S3."));
    }
}

}  // namespace

Problems unfit_for_cluster(const SyncRequest& request) {
    Problems problems;
    judge_source(request, problems);
    for (const TargetRequest& target : request.targets) judge_target(target.endpoint, problems);
    return problems;
}

}  // namespace tailrace
