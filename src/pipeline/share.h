#pragma once

#include <cstdint>

namespace tailrace {

// Which part of a split sink this is. See pipeline/split.h.
struct Share {
    // From coarse to fine.
    enum class By : std::uint8_t { none, table, key };

    By by = By::none;
    unsigned parts = 0;
    unsigned part = 0;  // From 1. Zero in the sink as the user wrote it.

    bool operator==(const Share&) const = default;
};

}  // namespace tailrace
