#pragma once

#include <optional>

#include "connectors/kafka/log_topic.h"

namespace tailrace::kafka {

// What reads as committed after the last frame that `mark` covers, if anything does. `end` is the end of the frames'
// partition, where no transaction is open.
std::optional<Strays> find_strays(const LogTopic& topic, const LogMark& mark, std::int64_t end,
                                  const std::stop_token& stop);

}  // namespace tailrace::kafka
