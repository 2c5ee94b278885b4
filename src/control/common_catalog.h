#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "control/catalog.h"
#include "control/data_directory.h"
#include "log/commons.h"

namespace tailrace {

// The catalog of a cluster: a record for each source with its sinks, which only that source's worker changes.
class CommonCatalog {
public:
    struct Entry {
        std::optional<SourceRecord> source;
        std::map<std::string, SinkRecord> sinks;
    };

    // `path` is where a Catalog would be. Nothing on one machine.
    static std::optional<CommonCatalog> at(const std::filesystem::path& path);

    [[nodiscard]] std::vector<SourceRecord> sources() const;
    [[nodiscard]] std::vector<SinkRecord> sinks() const;
    [[nodiscard]] std::vector<SinkRecord> sinks_of(const std::string& source) const;
    [[nodiscard]] Entry entry(const std::string& source) const;
    // Durable on return.
    void edit(const std::string& source, const std::function<void(Entry&)>& change) const;
    void put_offsets(const std::vector<SinkRecord>& sinks) const;

private:
    CommonCatalog(Commons& commons, DataDirectory directory) : commons_(&commons), directory_(std::move(directory)) {}

    [[nodiscard]] Entry decode(const std::string& source, const Commons::Value& bytes) const;

    Commons* commons_;
    DataDirectory directory_;
};

}  // namespace tailrace
