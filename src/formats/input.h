#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "change/rows.h"

namespace tailrace {

enum class InputFormat : std::uint8_t { csv, json, parquet };

// What a row of CSV with nothing in it is: a gap in the table, or a row of NULLs.
enum class EmptyRows : std::uint8_t { skip, keep };

struct InputOptions {
    std::optional<InputFormat> format;  // By default, told from the name and the contents.
    // The columns that the rows are for. Without them, the types are found from the values.
    RowSchema columns;
    bool add_columns = false;  // A name that `columns` lacks is not refused, but has its type found too.

    // The rest settle what a file leaves open. Messages call each by its flag: --header-line, and so on.
    std::string encoding;                      // As iconv names it. By default UTF-8, or UTF-16 where it shows.
    std::string delimiter;                     // One ASCII character, or "tab".
    std::optional<char> decimal_mark;          // '.' or ','.
    std::optional<std::uint64_t> header_line;  // From 1. What is above it is ignored.
    std::optional<EmptyRows> empty_rows;       // By default skipped, but refused amid a single column.

    std::function<void(const std::string&)> on_note;  // Is told of lines that were passed over. May be empty.
};

// The rows of a file, or of standard input if `path` is "-". Input that is a pipe has been read to its end on return.
// What is malformed or ambiguous is an Error that names the line, the value and the fix; next() may throw it too.
std::unique_ptr<RowStream> read_rows(const std::string& path, const InputOptions& options);

// As read_rows(), but each call of the result reads them from the start.
std::function<std::unique_ptr<RowStream>()> open_rows(const std::string& path, const InputOptions& options);

}  // namespace tailrace
