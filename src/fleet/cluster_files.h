#pragma once

#include <vector>

#include "control/connector_config.h"
#include "control/data_directory.h"

// A cluster keeps the files that a worker was last started with, so that every worker runs the same.
namespace tailrace::fleet {

std::filesystem::path files_path(const DataDirectory& directory);
void store_files(const DataDirectory& directory, const std::vector<ConnectorConfig>& configs);
std::vector<ConnectorConfig> stored_files(const DataDirectory& directory);

}  // namespace tailrace::fleet
