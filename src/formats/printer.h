#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/buffer.h"
#include "change/cell_notes.h"
#include "change/rows.h"

// How a cell of any Arrow type is spelt. The table, JSON and CSV differ only in what they put around that.
namespace tailrace::formats {

struct Printed {
    enum class Kind : std::uint8_t {
        null,
        absent,
        literal,  // A number, true or false.
        nested,   // A JSON array or object.
        word,     // A string of ours, such as a date, with nothing in it to escape.
        text,     // Any bytes.
    };

    Kind kind = Kind::null;
    std::string_view text;
};

// Spells one row of a column. The text is valid until the next call.
using Printer = std::move_only_function<Printed(std::int64_t row)>;

// A printer for each column of a batch. Its absent and text cells are printed as such, never as null.
class RowPrinter {
public:
    explicit RowPrinter(const Rows& rows);
    RowPrinter(const RowPrinter&) = delete;
    RowPrinter& operator=(const RowPrinter&) = delete;

    Printed at(std::int64_t row, int column) { return columns_[static_cast<std::size_t>(column)](row); }

private:
    CellNotes notes_;
    std::vector<Printer> columns_;
};

// Bytes that are not UTF-8 become U+FFFD.
void put_json_string(Buffer& out, std::string_view text);
void put_json(Buffer& out, const Printed& cell);

// `"name":` for each. A name that repeats gets a suffix, since a reader of JSON would keep only one of the values.
std::vector<std::string> json_keys(const std::vector<std::string>& names);

}  // namespace tailrace::formats
