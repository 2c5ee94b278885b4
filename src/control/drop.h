#pragma once

#include <functional>
#include <string>
#include <vector>

#include "control/data_directory.h"
#include "control/endpoint.h"

namespace tailrace {

// Removes the sink or source `name`, if `confirm` agrees to the losses that it is given. False if it did not.
bool drop(const DataDirectory& directory, const std::string& name, ResolveAddress resolve,
          const std::function<bool(const std::vector<std::string>&)>& confirm);

}  // namespace tailrace
