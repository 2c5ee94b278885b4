#pragma once

#include <filesystem>
#include <set>

#include "connectors/cassandra/folder.h"
#include "pipeline/source_options.h"

namespace tailrace::cassandra {

using Folders = std::set<std::filesystem::path>;

Claim claim_on(const std::filesystem::path& folder, const SourceOptions& options);

// Where the source may have a claim. That outlasts both the address and the cell store, and a claim that is forgotten
// keeps every later segment.
Folders claimed_folders(const SourceOptions& options);
void save_claimed_folders(const SourceOptions& options, const Folders& folders);

}  // namespace tailrace::cassandra
