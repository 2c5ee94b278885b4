#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "control/data_directory.h"
#include "query/predicate.h"
#include "topics/topic.h"

// A caller's SQL runs in a Worker. DuckDB's own limit does not count what a single expression allocates, and its
// interrupt does not reach into one, so in the server's process `repeat('x', 2e9)` could take the pipelines down.
namespace tailrace::server {

// As TopicStore::sql(). The answer has no cursor.
ChangeAnswer confined_query(const DataDirectory& directory, const std::string& query,
                            const std::optional<std::string>& as_of, std::stop_token stop);

// As prepare_topic_predicate(). Once `interrupt` has thrown, the predicate is of no further use.
std::unique_ptr<Predicate> confined_predicate(std::string_view text, const RowSchema& schema, Interrupt interrupt);

// Mounts the cluster of a data directory, if it has one.
using MountCluster = void (*)(const std::filesystem::path&);
// The main() of a worker.
int serve_confined_sql(MountCluster mount);

}  // namespace tailrace::server
