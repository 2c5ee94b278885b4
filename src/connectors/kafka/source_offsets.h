#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "change/cursor.h"
#include "connectors/kafka/partition.h"

namespace tailrace::kafka {

// A position: the next offset to read in each partition. One that is not listed is at its start.
struct Offsets {
    std::map<Partition, std::int64_t> next;
    std::map<std::string, std::string> topic_ids;  // A topic that is made again has another.

    static Offsets decode(const Position& position);
    [[nodiscard]] Position encode() const;
    [[nodiscard]] bool is_before(const Offsets& other) const;
};

}  // namespace tailrace::kafka
