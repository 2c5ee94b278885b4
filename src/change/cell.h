#pragma once

#include <cstdint>
#include <string_view>

#include "base/buffer.h"

namespace tailrace {

enum class CellState : std::uint8_t {
    value,
    null,
    absent,  // Not sent, because it did not change or is not part of the key.
    text,    // A value that the column's Arrow type cannot hold, as the source wrote it.
};

// A view of one cell. The bytes of a value are in Arrow's layout, except that a boolean takes a whole byte.
struct Cell {
    CellState state = CellState::null;
    std::string_view bytes;

    bool operator==(const Cell&) const = default;

    template <typename T>
    [[nodiscard]] T as() const {
        return load<T>(bytes.data());
    }
};

__extension__ using Int128 = __int128;

struct IntervalValue {
    std::int32_t months;
    std::int32_t days;
    std::int64_t nanoseconds;
};

}  // namespace tailrace
