#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/report.h"
#include "control/catalog.h"
#include "control/data_directory.h"
#include "control/endpoint.h"
#include "control/settings.h"

namespace tailrace {

// What the user asked of `sync` or `check`.
struct SyncRequest {
    DataDirectory directory;
    Endpoint source;
    std::vector<Endpoint> targets;
    SourceSettings settings;
    bool name_was_given = false;
    SinkOptions sink_options;
    bool once = false;
    // Is given each problem that keeps a sync from starting.
    std::function<void(const Error&)> on_refusal = report::error;
};

struct Finding {
    enum class Place : std::uint8_t { directory, source, target };

    Place place = Place::directory;
    std::string label;  // Of the source or target.
    Problem problem;
    bool can_wait = false;  // A server that was synced before is away, and a sync would wait for it.
};

struct Preflight {
    std::vector<Finding> findings;
    std::string source_identity;
    Lineage lineage;
    std::vector<SinkRecord> sinks;         // One for each target, old or new.
    std::vector<SinkRecord> absent_sinks;  // Of this source, and not asked for now.
};

enum class Depth : std::uint8_t {
    before_sync,  // The caller holds the directory's lock, if there is a directory.
    thorough,     // Also reads the whole log.
};

// Changes nothing, and goes on past each problem to find the rest.
Preflight run_preflight(const SyncRequest& request, Depth depth, const std::stop_token& stop);

}  // namespace tailrace
