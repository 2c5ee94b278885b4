#include "query/watched_cells.h"

#include <arrow/type.h>

#include <algorithm>
#include <format>

#include "base/error_code.h"
#include "base/text.h"

namespace tailrace {

std::string Doubt::describe() const {
    if (cell.state == CellState::absent) return std::format("a value of '{}' that the source did not send", column);
    constexpr std::size_t most_shown = 80;
    std::string_view shown = cell.bytes.substr(0, most_shown);
    const auto continues = [&] { return (static_cast<unsigned char>(cell.bytes[shown.size()]) & 0xC0U) == 0x80; };
    while (!shown.empty() && shown.size() < cell.bytes.size() && continues()) shown.remove_suffix(1);
    return std::format("the value '{}{}' of '{}', which the column's type cannot hold", shown,
                       shown.size() < cell.bytes.size() ? "..." : "", column);
}

std::optional<Doubt> WatchedCells::find(const CellNotes& batch, std::int64_t row) const {
    if (batch.empty(row)) return std::nullopt;
    for (const std::string& name : names) {
        if (const Cell cell = batch.at(row, name); cell.state != CellState::null) return Doubt{name, cell};
    }
    return std::nullopt;
}

std::vector<std::string> cell_names(const arrow::Field& column, const std::vector<std::string>* only) {
    std::vector<std::string> names{column.name()};
    if (column.type()->id() != arrow::Type::STRUCT) return names;
    for (const auto& field : column.type()->fields()) {
        // A name with a colon may be one that duck::distinct_names made for this field.
        const auto means_field = [lower = lower_case(field->name())](const std::string& name) {
            return name == lower || name.starts_with(lower + ':');
        };
        if (only == nullptr || std::ranges::any_of(*only, means_field)) {
            names.push_back(std::format("{}.{}", column.name(), field->name()));
        }
    }
    return names;
}

Error incomplete_answer(std::string_view description, const arrow::Schema& schema) {
    const NoteColumns notes = NoteColumns::of(schema);
    std::vector<std::string> conditions;
    for (const std::optional<int> column : {notes.absent, notes.text}) {
        if (column) conditions.push_back(schema.field(*column)->name() + " IS NULL");
    }
    const std::string_view narrower =
        description.contains("did not send")
            ? "A delete sends only the key: add `_op <> 'delete'`, or set REPLICA IDENTITY FULL at the source. "
            : "";
    return {ErrorKind::needs_person, std::format("the answer turns on {}", description),
            std::format("{}The condition `{}` leaves out every row that has such a cell, in any column.", narrower,
                        join(conditions, " AND ")),
            error_code::incomplete_answer};
}

}  // namespace tailrace
