#pragma once

#include "control/status.h"

namespace tailrace {

// As read_source_status(), but it asks the source nothing.
SourceStatus read_saved_status(const DataDirectory& directory, const Catalog& catalog, const SourceRecord& source);
// In a cluster, those that their workers have refused from the start, so that the catalog does not have them.
std::vector<SourceStatus> read_refusals(const DataDirectory& directory, const Catalog& catalog);
// In a cluster, fills in the worker of the source and of each sink.
void name_workers(const DataDirectory& directory, SourceStatus& status);

}  // namespace tailrace
