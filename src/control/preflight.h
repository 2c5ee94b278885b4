#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "control/catalog.h"
#include "control/request.h"
#include "pipeline/inheritance.h"

namespace tailrace {

struct Finding {
    enum class Place : std::uint8_t { directory, source, target };

    Place place = Place::directory;
    std::string label;  // Of the source or target.
    Problem problem;
    bool can_wait = false;  // A server that was synced before is away, and a sync would wait for it.

    [[nodiscard]] bool blocks() const { return !problem.is_warning() && !can_wait; }
};

struct Preflight {
    std::vector<Finding> findings;
    std::string source_identity;
    Lineage lineage;
    std::optional<SourceRecord> source;      // If it has been run here before.
    std::vector<SinkRecord> sinks;           // One for each target, old or new.
    std::vector<SinkRecord> absent_sinks;    // Of this source, and not asked for now.
    std::optional<Inheritance> inheritance;  // What its log must start with, to stand in for a lost one.

    // The first that keeps the source from starting, or with a label, that target.
    [[nodiscard]] std::optional<Error> refusal(const std::string& target_label = {}) const;
};

enum class Depth : std::uint8_t {
    before_sync,  // The caller holds the directory's lock, if there is a directory. Paused sinks are left alone.
    during_sync,  // The caller is running the source, and is about to start these targets.
    thorough,     // Also reads the whole log.
};

// How long a target's answer is waited for.
enum class Patience : std::uint8_t {
    full,
    brief,  // One that was synced just as it is asked for now counts as away after a moment.
    none,   // The caller has asked them already.
};

// Puts a target's address before each message about it, where a command line has several targets.
void tell_targets_apart(Preflight& preflight);

// Changes nothing, and goes on past each problem to find the rest.
Preflight run_preflight(const SyncRequest& request, Depth depth, const std::stop_token& stop);
Preflight run_preflight_with(Patience patience, const SyncRequest& request, Depth depth, const std::stop_token& stop);

}  // namespace tailrace
