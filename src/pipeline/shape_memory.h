#pragma once

#include <cstdint>
#include <string>

#include "pipeline/shape.h"
#include "pipeline/sink.h"

namespace tailrace {

// What a sink with shapes must remember of a table. The target keeps it as the table's note, so it commits with the
// rows.
struct ShapeMemory {
    // Stored by number: append only.
    enum class Copy : std::uint8_t { none, whole, all_rows, some_rows };

    // Of the shape under which the target's table was filled.
    std::string entry;
    std::uint64_t digest = 0;
    std::string as;
    TableShape::Mode mode = TableShape::Mode::mirror;

    SchemaPtr source;  // Null only if the target has no record of a table that was never shaped.
    std::string note;  // The source's.

    bool copied = false;
    Copy copy = Copy::none;  // That is under way.
    bool adopted = false;
    bool has_rows_kept = false;      // See mark::RowsKept: said of that copy, and not taken back since.
    bool is_copied_again = false;    // That copy is not a changelog's first.
    bool follows_meanwhile = false;  // It takes changes even while it waits for a copy.
    bool is_unfit = false;           // It needs a copy of all its rows, which the sink must ask for.
    // Added to a changelog's offsets, so that they go on rising when a new or restored log starts further back.
    std::uint64_t offset_base = 0;
    bool has_met_partial_row = false;  // One came from another part's share without all its cells.

    [[nodiscard]] std::string encode() const;
    [[nodiscard]] static bool is_in(const SinkState::Table& table);
    // Also of a table that was never shaped.
    static ShapeMemory of(const SinkState::Table& table);
    // The table as the log knows it.
    [[nodiscard]] SinkState::Table unshaped(const SinkState::Table& table) const;
};

SinkState unshaped(SinkState state);

}  // namespace tailrace
