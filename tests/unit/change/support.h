#pragma once

#include <algorithm>
#include <memory>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "change/frame.h"

namespace tailrace {

// A Cell that owns its bytes.
struct OwnedCell {
    CellState state = CellState::null;
    std::string bytes;

    bool operator==(const OwnedCell&) const = default;
};

using Cells = std::vector<OwnedCell>;

inline void PrintTo(const OwnedCell& cell, std::ostream* out) {
    constexpr const char* states[] = {"value ", "NULL", "absent", "text "};
    *out << states[std::to_underlying(cell.state)] << cell.bytes;
}

inline Cells cells_of(const Row& row, std::size_t width) {
    Cells cells(width);
    for (std::size_t i = 0; i < width; ++i) cells[i] = {row[i].state, std::string(row[i].bytes)};
    return cells;
}

inline void fill(std::span<ColumnBuilder> columns, const Cells& cells) {
    for (std::size_t i = 0; i < cells.size(); ++i) {
        switch (cells[i].state) {
            case CellState::value: columns[i].add_bytes(cells[i].bytes); break;
            case CellState::null: columns[i].add_null(); break;
            case CellState::absent: columns[i].add_absent(); break;
            case CellState::text: columns[i].add_text(cells[i].bytes); break;
        }
    }
}

// Table tN, with columns c0, c1 and so on.
inline SchemaPtr make_schema(std::uint64_t id, const std::vector<ValueType>& types,
                             const std::vector<std::uint32_t>& key = {}) {
    TableSchema schema{.id = TableId{id},
                       .name = {"public", "t" + std::to_string(id)},
                       .key_kind = key.empty() ? KeyKind::none : KeyKind::strict,
                       .key = key};
    for (std::uint32_t i = 0; i < types.size(); ++i) {
        schema.columns.push_back({.id = ColumnId{i + 1}, .name = "c" + std::to_string(i), .type = types[i]});
    }
    return std::make_shared<const TableSchema>(std::move(schema));
}

// From a copy of exactly this size, so that the address sanitizer sees any read past the end.
inline Frame decode_frame(std::string_view payload, FrameDecoder& decoder) {
    const std::shared_ptr<char[]> bytes{new char[payload.size()]};
    std::ranges::copy(payload, bytes.get());
    return decoder.decode(bytes, payload.size());
}

inline Frame decode_frame(std::string_view payload) {
    FrameDecoder decoder;
    return decode_frame(payload, decoder);
}

}  // namespace tailrace
