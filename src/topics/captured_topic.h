#pragma once

#include <memory>
#include <string>
#include <vector>

#include "change/schema.h"
#include "topics/topic.h"

namespace tailrace {

// A captured table: its source's log, narrowed to that table.
struct CapturedTopic {
    TableName table;
    std::vector<std::string> key;  // The names of its key's columns, if it has a key.
    std::shared_ptr<Topic> topic;  // Named <source>.<schema>.<table>.
};

// One for each table that the log captures now, in order of name.
std::vector<CapturedTopic> captured_topics(const std::string& source, const std::shared_ptr<const Log>& log);

}  // namespace tailrace
