#pragma once

#include <filesystem>
#include <string>

#include "cli/commands.h"

namespace tailrace::cli {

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
};

}  // namespace tailrace::cli
