#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "control/data_directory.h"
#include "topics/subscription.h"

namespace tailrace {

// The tables that the sources of a data directory capture, as listed at one moment.
class CapturedTables {
public:
    explicit CapturedTables(const DataDirectory& directory) : CapturedTables(directory, std::nullopt) {}
    // The relations of one source all stand at its log's present end, so that a join sees whole transactions.
    static CapturedTables for_query(const DataDirectory& directory, const std::stop_token& stop) {
        return {directory, stop};
    }

    [[nodiscard]] const std::vector<TopicHandle>& all() const { return tables_; }
    // By its whole name, or any ending of that. Throws if there are several.
    [[nodiscard]] std::optional<TopicHandle> find(const std::string& name) const;
    // Each name that find() takes, or calls ambiguous.
    [[nodiscard]] std::vector<std::string> endings() const;

private:
    CapturedTables(const DataDirectory& directory, const std::optional<std::stop_token>& query_stop);

    std::vector<TopicHandle> tables_;
};

}  // namespace tailrace
