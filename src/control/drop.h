#pragma once

#include <functional>
#include <string>
#include <vector>

#include "control/data_directory.h"
#include "control/endpoint.h"

namespace tailrace {

// Removes the sink, source or registered topic `name`. False if `confirm` does not agree to the losses that it is
// given.
bool drop(const DataDirectory& directory, const std::string& name, ResolveAddress resolve,
          const std::function<bool(const std::vector<std::string>&)>& confirm);

}  // namespace tailrace
