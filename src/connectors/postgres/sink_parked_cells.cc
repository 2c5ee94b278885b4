#include "connectors/postgres/sink_parked_cells.h"

#include <fmt/format.h>

#include "base/encoding.h"
#include "connectors/postgres/value_input.h"
#include "connectors/postgres/value_output.h"

namespace tailrace::postgres {
namespace {

constexpr std::uint64_t cells_format = 1;

enum class Image : std::uint8_t { row, before, both };

void encode_cell(Encoder& out, Image image, ColumnId column, bool has_value, std::string_view text) {
    out.number(image);
    out.number(column);
    out.number(has_value);
    out.string(text);
}

void encode_image(Encoder& out, Image image, const TableSchema& schema, const Row& row) {
    Buffer text;
    for (std::size_t index = 0; const Column& column : schema.columns) {
        const Cell cell = row[index++];
        if (cell.state == CellState::absent) continue;
        text.clear();
        if (cell.state != CellState::null) write_text(text, column.type, cell);
        encode_cell(out, image, column.id, cell.state != CellState::null, text.view());
    }
}

void add_image(std::span<ColumnBuilder> columns, const TableSchema& schema, const ParkedCells::Image& image) {
    for (std::size_t index = 0; ColumnBuilder& column : columns) {
        const auto found = image.find(schema.columns[index++].id);
        if (found == image.end()) {
            column.add_absent();
        } else if (found->second) {
            add_value_text(column, *found->second);
        } else {
            column.add_null();
        }
    }
}

std::string json_string(std::string_view text) {
    std::string quoted = "\"";
    for (const char letter : text) {
        if (static_cast<unsigned char>(letter) < ' ') {
            quoted += fmt::format("\\u{:04x}", static_cast<int>(letter));
            continue;
        }
        if (letter == '"' || letter == '\\') quoted += '\\';
        quoted += letter;
    }
    return quoted + '"';
}

}  // namespace

std::string encode_cells(const TableSchema& schema, const Row& row, const std::optional<Row>& before) {
    Buffer bytes;
    Encoder out{bytes};
    out.number(cells_format);
    encode_image(out, Image::row, schema, row);
    if (before) encode_image(out, Image::before, schema, *before);
    return std::string(bytes.view());
}

std::string encode_backfill(const Column& column) {
    Buffer bytes;
    Encoder out{bytes};
    encode_cell(out, Image::both, column.id, column.backfill == Backfill::value, column.backfill_text);
    return std::string(bytes.view());
}

ParkedCells decode_cells(std::string_view bytes) {
    Decoder in{bytes};
    in.expect_version(cells_format, "a parked change");
    ParkedCells cells;
    while (in.remaining() > 0) {
        const Image image = in.choice(Image::both);
        const auto column = in.number<ColumnId>();
        const bool has_value = in.choice(true);
        std::optional<std::string> text = in.string();
        if (!has_value) text.reset();
        if (image == Image::before || (image == Image::both && !cells.before.empty())) cells.before[column] = text;
        if (image != Image::before) cells.row[column] = std::move(text);
    }
    return cells;
}

void add_change(FrameBuilder& frame, const SchemaPtr& schema, Op op, const ParkedCells& cells) {
    BatchBuilder& batch = frame.add(schema, op, 0);
    add_image(batch.columns(), *schema, cells.row);
    if (!cells.before.empty()) add_image(batch.add_before(), *schema, cells.before);
}

std::string row_as_json(const TableSchema& schema, const ParkedCells& cells) {
    std::string members;
    for (const Column& column : schema.columns) {
        const auto found = cells.row.find(column.id);
        if (found == cells.row.end()) continue;
        append_item(members, json_string(column.name) + ":" + (found->second ? json_string(*found->second) : "null"),
                    ",");
    }
    return "{" + members + "}";
}

}  // namespace tailrace::postgres
