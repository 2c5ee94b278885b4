#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "control/request.h"

namespace tailrace {

// What the files of docs/configuration.md say, with their references unresolved.
struct Configuration {
    struct Part {
        std::string name;
        std::string place;  // "file:line"
        Definition definition;
        std::vector<std::string> from;  // A sink's sources.
    };

    std::vector<Part> sources;
    std::vector<Part> sinks;
    std::vector<Error> errors;  // With any, the rest is incomplete.
};

// Reads one file, or those of a folder, and goes on past each error to find the rest. Connects to nothing, and resolves
// no reference.
Configuration read_configuration(const std::filesystem::path& path, ResolveAddress resolve);

// One for each source. A reference that cannot be resolved is added to the configuration's errors.
std::vector<SyncRequest> to_requests(Configuration& configuration, const DataDirectory& directory,
                                     ResolveAddress resolve);

}  // namespace tailrace
