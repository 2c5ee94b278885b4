#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "change/rows.h"

namespace tailrace {

enum class OutputFormat : std::uint8_t { table, json, csv, parquet };

struct OutputOptions {
    OutputFormat format = OutputFormat::json;
    bool escape_formulas = false;  // In CSV: keeps a spreadsheet from running text as a formula.
};

// Prints rows. Driven by one thread.
class RowWriter {
public:
    virtual ~RowWriter() = default;
    // The schema may differ from the last one's. A format that cannot follow that throws.
    virtual void write(const Rows& rows) = 0;
    // Hands over what has been written so far, where the format allows it. For when no more is at hand.
    virtual void flush() = 0;
    virtual void finish() = 0;
};

using WriteBytes = std::function<void(std::string_view)>;

// `schema` is that of the first rows, and gives the header even if there are none.
std::unique_ptr<RowWriter> make_row_writer(const OutputOptions& options, const RowSchema& schema, WriteBytes out);

}  // namespace tailrace
