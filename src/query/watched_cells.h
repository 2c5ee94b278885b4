#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "change/cell_notes.h"

namespace tailrace {

// An absent or text cell that SQL would take for NULL.
struct Doubt {
    std::string_view column;
    Cell cell;

    [[nodiscard]] std::string describe() const;
};

// The cells of a row that a piece of SQL reads, by the names that the note columns give them.
struct WatchedCells {
    std::vector<std::string> names;
    NoteColumns notes;  // Without one that the SQL reads itself.

    [[nodiscard]] std::optional<Doubt> find(const CellNotes& batch, std::int64_t row) const;
};

// The column's own name and, if it is a struct, those of its fields: all of them, or those whose name is in `only`,
// which is in lower case.
std::vector<std::string> cell_names(const arrow::Field& column, const std::vector<std::string>* only = nullptr);

// `description` is a Doubt's. The remedy names the note columns of `schema`.
Error incomplete_answer(std::string_view description, const arrow::Schema& schema);

}  // namespace tailrace
