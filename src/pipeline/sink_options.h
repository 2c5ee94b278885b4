#pragma once

#include <cstdint>

namespace tailrace {

// How much of a table's definition a sink creates.
enum class SchemaPolicy : std::uint8_t {
    keys,  // Columns, the types that they need, and the key.
    none,
};

struct SinkOptions {
    SchemaPolicy schema = SchemaPolicy::keys;
};

}  // namespace tailrace
