#pragma once

#include <memory>

#include "connectors/kafka/address.h"
#include "log/commons.h"

namespace tailrace::kafka {

// The cluster at that address. If `makes`, its topics are made if need be. It outlives the logs that it gives.
std::shared_ptr<Commons> open_cluster(const Address& address, bool makes);

}  // namespace tailrace::kafka
