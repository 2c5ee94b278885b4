#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "pipeline/verify.h"

namespace tailrace::cli {

// What `verify` found of one sink and one of its sources.
struct SinkVerdict {
    std::string sink;
    std::string source;
    std::vector<TableVerdict> tables;
    std::optional<Error> failure;  // It could not be compared at all.

    [[nodiscard]] bool is_right() const;
};

// A line for each table, and one for each of its first differences.
std::string to_text(std::span<const TableVerdict> tables);
std::string to_json(std::span<const SinkVerdict> sinks);

}  // namespace tailrace::cli
