#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "change/rows.h"

namespace tailrace {

enum class InputFormat : std::uint8_t { csv, json, parquet };

struct InputOptions {
    std::optional<InputFormat> format;  // By default, told from the name and the contents.
    // The columns that the rows are for. Without them, the types are found from the values.
    RowSchema columns;
};

// The rows of a file, or of standard input if `path` is "-". Input that is a pipe has been read to its end on return.
// What is malformed or ambiguous is an Error that names the line, the value and the fix; next() may throw it too.
std::unique_ptr<RowStream> read_rows(const std::string& path, const InputOptions& options);

}  // namespace tailrace
