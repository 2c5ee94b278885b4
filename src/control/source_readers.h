#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "control/configuration.h"

// A source with `split` has readers: further sources, with no tables and no sinks, that poll its shards for it.
namespace tailrace {

bool is_reader(std::string_view label);

// Tells a source where its readers are, or a reader its source. Throws a usage Error for one that cannot be split.
void link_readers(SyncRequest& request);
// For the source's request. Throws a usage Error if the files leave a reader no name.
std::vector<SyncRequest> request_readers(const SyncRequest& source, const Configuration& configuration);

// The names of those in the catalog, whether or not they are still wanted.
std::vector<std::string> readers_of(const DataDirectory& directory, const std::string& source);

}  // namespace tailrace
