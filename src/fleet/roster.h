#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "control/connector_config.h"

namespace tailrace::fleet {

enum class Wish : std::uint8_t { running, paused, stopped };

struct Connector {
    ConnectorConfig wanted;
    // What was last taken up. It goes on for as long as `wanted` would stop something that works.
    std::optional<ConnectorConfig> in_effect;
    Wish wish = Wish::running;
    bool is_wish_done = true;
    bool copies_again = false;  // When it is next resumed.

    // The rest is how the workers of a cluster tell one another. Each speaks for its own sources.
    std::set<std::string> wish_done_for;
    std::map<std::string, Error> faults;
    std::uint64_t restarts = 0;

    [[nodiscard]] bool is_changed() const { return !in_effect || in_effect->keys != wanted.keys; }
    // It was made paused or stopped, and has not been resumed since.
    [[nodiscard]] bool is_held_back() const { return !in_effect && wish != Wish::running; }
};

using Connectors = std::map<std::string, Connector>;

// The connectors of a server: those of its files, with what requests have added, changed and deleted.
struct Roster {
    Connectors connectors;
    // For each connector of the files that a request has changed or deleted, a digest of what the files said then.
    std::map<std::string, std::string> overridden;
    // Sinks that a request may have left without a connector.
    std::set<std::string> left_sinks;
};

std::string digest_of(const ConnectorConfig& config);

// Of a file and a request, the later wins: a request's change holds until the file is edited. Throws if what is stored
// cannot be read.
Roster load_roster(const std::filesystem::path& path, const std::vector<ConnectorConfig>& in_files);
// The same without a file, and without a word of what is overridden. `path` is for messages.
Roster decode_roster(const std::optional<std::string>& text, const std::filesystem::path& path,
                     const std::vector<ConnectorConfig>& in_files);
std::string encode_roster(const Roster& roster);
// Durable on return.
void save_roster(const std::filesystem::path& path, const Roster& roster);

}  // namespace tailrace::fleet
