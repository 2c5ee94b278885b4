#pragma once

#include <filesystem>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "cluster/belongings.h"
#include "control/catalog.h"
#include "control/endpoint.h"
#include "registry/store.h"

namespace tailrace::cluster {

// Takes what a stopped data directory has into a cluster. The caller holds its lock, and calls these in order.
class Move {
public:
    // Before the cluster is mounted at the directory.
    explicit Move(DataDirectory directory);
    [[nodiscard]] Problems what_cannot_move(ResolveAddress resolve) const;

    // Under the mount. Only copy() changes anything. After it, link the directory and call finish_move().
    [[nodiscard]] Problems what_is_taken(const std::stop_token& stop) const;
    void copy(const std::stop_token& stop);

    [[nodiscard]] const std::vector<SourceRecord>& sources() const { return sources_; }

private:
    void judge_source(const SourceRecord& source, ResolveAddress resolve, Problems& problems) const;
    void judge_catalog(Problems& problems) const;
    void copy_log(const std::filesystem::path& key, const std::stop_token& stop) const;

    const DataDirectory directory_;
    std::optional<registry::Store> registry_;  // Nothing if it is empty.
    std::optional<std::string> registry_bytes_;
    std::vector<SourceRecord> sources_;
    std::vector<SinkRecord> sinks_;
    const Belongings belongings_;
};

// Under the mount of a linked directory: gives the cluster the definitions, and sets aside all that it has a copy of.
void finish_move(const DataDirectory& directory);
// Where that is set aside.
inline std::filesystem::path moved_folder(const DataDirectory& directory) { return directory.root() / "moved"; }

}  // namespace tailrace::cluster
