#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "control/request.h"
#include "fleet/allowance.h"
#include "fleet/roster.h"

// From connectors to the sources and sinks that do what they say. Nothing here connects to anything.
namespace tailrace::fleet {

struct Surroundings {
    DataDirectory directory;
    ResolveAddress resolve = nullptr;
    std::string kafka;
    bool takes_over = false;
    Allowance allowance;
    std::vector<ConnectorConfig> in_files;  // With the worker's file, if there is one.
    std::string worker;                     // This one's name, if the directory is a cluster's.
};

// Where a connector's work is done.
struct Placement {
    std::vector<std::string> sources;  // It is the one of them, or its sink is fed from them.
    std::string sink;                  // A source's is that of its events, if it has one.
    bool is_source = false;
    std::vector<std::string> members;  // The connectors of that sink, in the order of its routes.
    std::vector<std::string> parts;    // The sinks that run for that one: itself, unless it is split.

    [[nodiscard]] bool has_part(const std::string& name) const { return std::ranges::contains(parts, name); }
};

// By connector.
using Faults = std::map<std::string, Error>;

struct Layout {
    std::vector<SyncRequest> requests;
    std::map<std::string, Placement> placements;
    // What is wanted of each of these is not in the requests. What was in effect is, if it has a placement.
    Faults faults;
    Problems warnings;
    std::set<std::string> lapsed;  // What was in effect of these has a fault too, such as a secret that has gone.

    [[nodiscard]] bool has_sink(const std::string& source, const std::string& sink) const;
};

bool is_source_class(const std::string& name);

// What is wrong with one that a request brings, by itself. An Error's code is the key at fault, if that is known.
std::vector<Error> check_alone(const ConnectorConfig& config, const Surroundings& surroundings);

// Where connectors conflict, those that have changed give way. So do those in `refused`.
Layout lay_out(const Connectors& connectors, Faults refused, const Surroundings& surroundings);

}  // namespace tailrace::fleet
