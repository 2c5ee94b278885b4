#include "change/cell_notes.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/array_nested.h>
#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>

namespace tailrace {
namespace {

constexpr const char* role_key = "tailrace.cells";

std::shared_ptr<arrow::DataType> absent_type() { return arrow::list(arrow::utf8()); }
std::shared_ptr<arrow::DataType> text_type() { return arrow::map(arrow::utf8(), arrow::utf8()); }

template <typename Array>
std::shared_ptr<Array> unless_all_null(const arrow::RecordBatch& rows, std::optional<int> column) {
    if (!column || rows.column_data(*column)->GetNullCount() == rows.num_rows()) return nullptr;
    return std::static_pointer_cast<Array>(rows.column(*column));
}

// Where `name` is among the items of one row of `list`.
std::optional<std::int64_t> find(const arrow::ListArray& list, const arrow::Array& names, std::int64_t row,
                                 std::string_view name) {
    if (list.IsNull(row)) return std::nullopt;
    for (std::int64_t item = list.value_offset(row); item < list.value_offset(row + 1); ++item) {
        if (static_cast<const arrow::StringArray&>(names).GetView(item) == name) return item;
    }
    return std::nullopt;
}

}  // namespace

std::shared_ptr<arrow::Field> absent_cells_field(std::string name) {
    return arrow::field(std::move(name), absent_type(), arrow::key_value_metadata({role_key}, {"absent"}));
}

std::shared_ptr<arrow::Field> text_cells_field(std::string name) {
    return arrow::field(std::move(name), text_type(), arrow::key_value_metadata({role_key}, {"text"}));
}

NoteColumns NoteColumns::of(const arrow::Schema& schema) {
    NoteColumns columns;
    for (int i = 0; i < schema.num_fields(); ++i) {
        const arrow::Field& field = *schema.field(i);
        if (!field.HasMetadata()) continue;
        const std::string role = field.metadata()->Get(role_key).ValueOr("");
        if (role == "absent" && field.type()->Equals(absent_type())) columns.absent = i;
        if (role == "text" && field.type()->Equals(text_type())) columns.text = i;
    }
    return columns;
}

CellNotes::CellNotes(const arrow::RecordBatch& rows, const NoteColumns& columns)
    : absent_(unless_all_null<arrow::ListArray>(rows, columns.absent)),
      text_(unless_all_null<arrow::MapArray>(rows, columns.text)) {}

bool CellNotes::empty(std::int64_t row) const {
    return (!absent_ || absent_->IsNull(row)) && (!text_ || text_->IsNull(row));
}

Cell CellNotes::at(std::int64_t row, std::string_view column) const {
    if (absent_ && find(*absent_, *absent_->values(), row, column)) return {CellState::absent, {}};
    const auto item = text_ ? find(*text_, *text_->keys(), row, column) : std::nullopt;
    if (!item) return {};
    return {CellState::text, static_cast<const arrow::StringArray&>(*text_->items()).GetView(*item)};
}

}  // namespace tailrace
