#pragma once

#include <string>

#include "control/endpoint.h"

namespace tailrace::cli {

Endpoint resolve_address(const std::string& address);

}  // namespace tailrace::cli
