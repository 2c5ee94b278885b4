#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "change/cursor.h"
#include "control/data_directory.h"

namespace tailrace::cluster {

// What a data directory has on its own disk, even once a cluster is mounted there, apart from its SQLite files. Paths
// are relative to it.
struct Belongings {
    using Files = std::map<std::filesystem::path, std::string>;

    std::vector<std::string> sources;  // Those that have a log.
    // The folders of the registered topics' logs, and where each ends.
    std::map<std::filesystem::path, Offset> topic_logs;
    Files places;                                   // Groups' cursors, sinks' ledgers, and what the views need.
    Files definitions;                              // Of topics, views and connectors. Workers act on these.
    std::vector<std::filesystem::path> group_keys;  // Of `dedupe`.

    bool operator==(const Belongings&) const = default;

    static Belongings of(const DataDirectory& directory);
    // The folders of all its logs.
    [[nodiscard]] std::vector<std::filesystem::path> logs() const;
};

}  // namespace tailrace::cluster
