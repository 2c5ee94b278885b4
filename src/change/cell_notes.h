#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "change/cell.h"
#include "change/rows.h"

namespace arrow {
class Field;
class ListArray;
class MapArray;
}  // namespace arrow

// Arrow has no absent or text cell. In Rows each is null, and is named in one of two further columns, so that it need
// not pass for NULL. A field of a struct column, such as the old image, is named "column.field".
namespace tailrace {

// list<utf8>: the row's absent cells. Null where it has none.
std::shared_ptr<arrow::Field> absent_cells_field(std::string name);
// map<utf8, utf8>: the row's text cells, with their text. Null where it has none.
std::shared_ptr<arrow::Field> text_cells_field(std::string name);

// Where those two are in a schema. They are known by their metadata, since a table may use any name.
struct NoteColumns {
    std::optional<int> absent;
    std::optional<int> text;

    static NoteColumns of(const arrow::Schema& schema);
    [[nodiscard]] bool includes(int column) const { return absent == column || text == column; }
};

// Says what the null cells of one batch stand for.
class CellNotes {
public:
    CellNotes(const arrow::RecordBatch& rows, const NoteColumns& columns);

    // True if every null in the batch, or in the row, is a NULL.
    [[nodiscard]] bool empty() const { return !absent_ && !text_; }
    [[nodiscard]] bool empty(std::int64_t row) const;
    // An absent cell, a text cell whose bytes are valid as long as the batch, or else a null one.
    [[nodiscard]] Cell at(std::int64_t row, std::string_view column) const;

private:
    std::shared_ptr<arrow::ListArray> absent_;
    std::shared_ptr<arrow::MapArray> text_;
};

}  // namespace tailrace
