#pragma once

#include <cstdint>
#include <string>

#include "pipeline/table_filter.h"

namespace tailrace {

// What to do with a table whose updates and deletes would not say which row they touched.
enum class KeylessPolicy : std::uint8_t { refuse, skip, insert_only, full };

struct SourceOptions {
    std::string name;
    TableFilter tables;
    KeylessPolicy keyless = KeylessPolicy::refuse;
};

}  // namespace tailrace
