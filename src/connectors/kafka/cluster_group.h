#pragma once

#include <memory>
#include <string>

#include "connectors/kafka/cluster_brokers.h"
#include "log/commons.h"

namespace tailrace::kafka {

// A consumer group on an empty topic of the same name, whose partitions are the slots.
std::unique_ptr<Membership> join_group(Brokers& brokers, const std::string& kind, const std::string& worker);

}  // namespace tailrace::kafka
