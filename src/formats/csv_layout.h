#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/csv_records.h"
#include "formats/input.h"

namespace tailrace::formats {

// Where the table is in a CSV file, and how it is written.
struct CsvLayout {
    CsvDialect dialect;
    std::uint64_t header_line = 1;
    std::vector<std::string> header;  // Empty for a field that is blank.
    // The fields in every row, where each has more than the header, as when a delimiter ends it.
    std::optional<std::size_t> padded_width;
    // Nothing if the file could as well have a point between thousands.
    std::optional<char> decimal_mark;
};

// Looks at the first rows, and refuses what they leave open. Nothing if the file has only blank ones.
std::optional<CsvLayout> find_csv_layout(const std::shared_ptr<const InputFile>& file, const InputOptions& options);

}  // namespace tailrace::formats
