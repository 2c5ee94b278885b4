#pragma once

#include <stop_token>
#include <string>

#include "pipeline/problem.h"

// Neither creates or changes anything. An address that cannot be read throws a usage Error.
namespace tailrace::kafka {

// Brokers out of reach, missing rights, and settings that would lose data. Kafka tells of the rights to read, write and
// delete a topic only once it exists.
Problems check_cluster(const std::string& address, const std::stop_token& stop);
// Only the rights on, and the settings of, the topics that exist.
Problems check_cluster_topics(const std::string& address, const std::stop_token& stop);
// Whether a worker has ever started there. Throws if Kafka does not say.
bool cluster_exists(const std::string& address, const std::stop_token& stop);

}  // namespace tailrace::kafka
