#pragma once

#include <string>
#include <vector>

#include "control/catalog.h"
#include "control/data_directory.h"
#include "pipeline/capture_state.h"

// Finds what the user has named. A name that names nothing is a usage Error.
namespace tailrace {

// All of them, if `name` is empty.
std::vector<SourceRecord> sources_named(const DataDirectory& directory, const std::string& name);
std::vector<SinkRecord> sinks_named(const DataDirectory& directory, const std::string& name);

// As of the log's end.
CaptureState captured_state(const DataDirectory& directory, const std::string& source);

// The captured tables that `patterns` match, for each of the sources that has any. Every pattern must match one.
std::map<std::string, std::vector<TableId>> tables_named(const DataDirectory& directory,
                                                         const std::vector<std::string>& sources,
                                                         const std::vector<std::string>& patterns);

// "<directory> has no <kind> named <name>", with the names that it has.
Error unknown_name(const DataDirectory& directory, std::string_view kind, const std::string& name,
                   std::vector<std::string> names);

}  // namespace tailrace
