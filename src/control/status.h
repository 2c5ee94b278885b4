#pragma once

#include <string>
#include <vector>

#include "control/data_directory.h"
#include "control/endpoint.h"
#include "pipeline/progress.h"
#include "views/report.h"

namespace tailrace {

class Catalog;
struct SourceRecord;

struct SinkStatus {
    std::string name;
    std::string label;
    Progress progress;
    std::string worker;  // In a cluster.
};

struct SourceStatus {
    std::string name;
    std::string label;
    bool running = false;
    Progress progress;
    Offset log_end{};
    std::uint64_t disk_bytes = 0;
    std::vector<SinkStatus> sinks;
    std::vector<views::ViewStatus> views;  // Only their own source has any.
    std::string worker;                    // In a cluster.

    [[nodiscard]] std::uint64_t lag_entries(const SinkStatus& sink) const {
        return std::to_underlying(log_end) - std::to_underlying(std::min(sink.progress.offset, log_end));
    }
};

// In all that `status` shows.
bool looks_the_same(const SourceStatus& one, const SourceStatus& other);

std::string_view to_text(Activity activity);
// A sink's tables are copying, consistent or paused; a source's waiting, copying or streaming.
std::string_view to_text(TablePhase phase, bool of_sink);
std::uint64_t total_rows(const Progress& progress);

// What `status --json` prints. The file that a running sync keeps has the same form.
std::string to_json(const std::vector<SourceStatus>& sources);

void save_status(const DataDirectory& directory, const SourceStatus& status);
// As last saved, or blank if the file is missing or torn: nothing depends on it.
SourceStatus load_status(const DataDirectory& directory, const std::string& source);

// Of every source in the directory. One that is not running is asked how much history it holds for us.
std::vector<SourceStatus> read_status(const DataDirectory& directory, ResolveAddress resolve);
SourceStatus read_source_status(const DataDirectory& directory, const Catalog& catalog, const SourceRecord& source,
                                ResolveAddress resolve);

}  // namespace tailrace
