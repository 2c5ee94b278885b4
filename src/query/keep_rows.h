#pragma once

#include <cstdint>
#include <span>

#include "change/rows.h"

namespace tailrace {

// The rows whose flag is 1 rather than 0: `rows` itself if that is all of them, and null if it is none. Arrow's filter
// kernel lacks some types; this takes every one.
Rows keep_rows(const Rows& rows, std::span<const std::uint8_t> flags);

}  // namespace tailrace
