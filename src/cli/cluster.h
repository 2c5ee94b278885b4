#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/file.h"
#include "cli/commands.h"

namespace tailrace::cli {

// With what its ${env:} and ${file:} references stand for. Throws a usage Error.
std::string resolved_cluster(const std::string& address);

// If the directory is a worker's, its logs and common files are the cluster's from now on.
void mount_cluster(const std::filesystem::path& root);
// Mounts that cluster, whatever the directory says. If `makes`, its topics are made if need be.
void mount_cluster_at(const std::filesystem::path& root, const std::string& address, bool makes);
// Makes it a worker's, durably.
void link_to_cluster(const std::filesystem::path& root, const std::string& address);

// Readies --data and --cluster for a command, for as long as it lives. With --cluster, one that is not a worker gets a
// scratch directory as its --data.
class ClusterAccess {
public:
    ClusterAccess(Arguments& arguments, bool is_worker);
    ClusterAccess(const ClusterAccess&) = delete;
    ClusterAccess& operator=(const ClusterAccess&) = delete;
    ~ClusterAccess();

private:
    std::filesystem::path scratch_;
    std::optional<FileLock> in_use_;  // As a worker's is.
};

bool takes_cluster(std::string_view command);
// Nothing for a command that has no use for a cluster, or sees to it by itself.
std::optional<ClusterAccess> access_for(const std::string& command, Arguments& arguments);

}  // namespace tailrace::cli
