#pragma once

#include <arrow/result.h>

#include <source_location>
#include <utility>

namespace tailrace {

// For Arrow calls that can fail only for want of memory or through a mistake of ours.
void must(const arrow::Status& status, std::source_location where = std::source_location::current());

template <typename T>
T must(arrow::Result<T> result, std::source_location where = std::source_location::current()) {
    if (!result.ok()) must(result.status(), where);
    return std::move(result).ValueUnsafe();
}

// Registers Arrow's compute functions. Call before using one; only the first call costs anything.
void load_arrow_kernels();

}  // namespace tailrace
