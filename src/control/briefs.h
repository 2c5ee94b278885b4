#pragma once

#include <set>
#include <string>
#include <string_view>

#include "control/definition.h"
#include "pipeline/delivery.h"

// In a cluster, a source's worker decides what its sinks do, as on one machine, and each sink's worker does it. They
// keep two notices for each sink, each of which says all that there is to say, so that a lost one costs only time.
namespace tailrace {

struct Brief {
    std::string worker_id;  // The source's. A brief counts only while that has the claim.
    std::string run;        // New each time that the sink is started.
    bool is_halted = false;
    Definition definition;
    Feed feed;  // Without what is the worker's own: its folder, and the later lineage.
    std::set<TableId> paused_tables;
    std::uint64_t retries_wanted = 0;
    std::uint64_t retries_done = 0;  // At the start, as is the progress.
    Progress progress;
};

struct Report {
    std::string worker_id;  // The sink's. Likewise.
    std::string run;
    bool has_ended = false;
    bool has_arrived = false;  // As CaptureDesk means it.
    std::set<TableId> wanted_whole;
    std::uint64_t retries_done = 0;
    Progress progress;
};

inline constexpr const char* briefs_prefix = "briefs/";
std::string brief_key(const std::string& task);
std::string report_key(const std::string& task);

std::string encode_brief(const Brief& brief);
Brief decode_brief(std::string_view bytes);
std::string encode_report(const Report& report);
Report decode_report(std::string_view bytes);

// For PipelineSink::elsewhere: briefs the sink's worker, and passes on its reports, until the sink ends or `stop`.
bool deliver_elsewhere(const Definition& definition, const DeliveryOptions& options, SharedProgress& progress,
                       const std::stop_token& stop);

}  // namespace tailrace
