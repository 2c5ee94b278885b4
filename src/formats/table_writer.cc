#include <arrow/record_batch.h>
#include <fmt/format.h>
#include <utf8proc.h>

#include "formats/printer.h"
#include "formats/value_types.h"
#include "formats/writers.h"

namespace tailrace::formats {
namespace {

constexpr std::string_view null_marker = "NULL";
constexpr std::string_view absent_marker = "(absent)";
constexpr std::size_t max_held_bytes = std::size_t{1} << 20U;
// A longer cell is printed whole, but does not widen the other rows.
constexpr std::size_t max_column_width = 160;
constexpr utf8proc_int32_t zero_width_joiner = 0x200D;

struct Shown {
    std::string text;
    std::size_t width = 0;  // In a terminal's columns.
};

// Controls, line separators, and the marks that reorder what follows them.
bool drives_the_terminal(utf8proc_int32_t code) {
    return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
           (code >= 0x2066 && code <= 0x2069) || code == 0x200E || code == 0x200F || code == 0x061C;
}

std::string escape(utf8proc_int32_t code) {
    if (code == '\n') return "\\n";
    if (code == '\r') return "\\r";
    if (code == '\t') return "\\t";
    return code < 0x80 ? fmt::format("\\x{:02x}", code) : fmt::format("\\u{:04x}", code);
}

Shown show(std::string_view text) {
    Shown shown;
    utf8proc_int32_t previous = 0;
    while (!text.empty()) {
        const auto* bytes = reinterpret_cast<const std::uint8_t*>(text.data());
        utf8proc_int32_t code = 0;
        const auto decoded = utf8proc_iterate(bytes, std::ssize(text), &code);
        const std::size_t length = decoded < 0 ? 1 : static_cast<std::size_t>(decoded);
        if (decoded < 0 || drives_the_terminal(code)) {
            const std::string escaped = decoded < 0 ? fmt::format("\\x{:02x}", *bytes) : escape(code);
            shown.text += escaped;
            shown.width += escaped.size();
        } else {
            shown.text += text.substr(0, length);
            // Emoji that are joined are drawn as one.
            const bool joined = previous == zero_width_joiner && utf8proc_category(code) == UTF8PROC_CATEGORY_SO;
            if (!joined) shown.width += static_cast<std::size_t>(utf8proc_charwidth(code));
        }
        previous = code;
        text.remove_prefix(length);
    }
    return shown;
}

Shown show(const Printed& cell) {
    if (cell.kind == Printed::Kind::null) return show(null_marker);
    if (cell.kind == Printed::Kind::absent) return show(absent_marker);
    const std::string_view text = cell.text;
    const bool misleading = text.empty() || text == null_marker || text == absent_marker || text.starts_with(' ') ||
                            text.ends_with(' ') || text.starts_with('"');
    return misleading ? show(fmt::format("\"{}\"", text)) : show(text);
}

// Holds rows back to learn how wide the columns are. If later rows widen one, the header is printed again.
class TableWriter final : public RowWriter {
public:
    TableWriter(const RowSchema& schema, WriteBytes out) : out_(std::move(out)) { follow(schema); }

    void write(const Rows& rows) override {
        if (rows->schema() != schema_ && !rows->schema()->Equals(*schema_)) {
            flush();
            follow(rows->schema());
        }
        RowPrinter printer{rows};
        for (std::int64_t row = 0; row < rows->num_rows(); ++row) {
            for (Column& column : columns_) {
                const Shown& cell = held_.emplace_back(show(printer.at(row, column.index)));
                held_bytes_ += sizeof cell + cell.text.size();
                const std::size_t width = std::min(cell.width, max_column_width);
                header_due_ = header_due_ || width > column.width;
                column.width = std::max(column.width, width);
            }
            if (held_bytes_ >= max_held_bytes) flush();
        }
    }

    void flush() override {
        if (!held_.empty()) print();
    }

    void finish() override {
        if (!held_.empty() || !started_) print();
    }

private:
    struct Column {
        int index;
        Shown name;
        bool numeric;
        std::size_t width;
    };

    void follow(const RowSchema& schema) {
        schema_ = schema;
        header_due_ = true;
        columns_.clear();
        const NoteColumns notes = NoteColumns::of(*schema);
        for (int i = 0; i < schema->num_fields(); ++i) {
            if (notes.includes(i)) continue;
            const Shown name = show(schema->field(i)->name());
            columns_.push_back({i, name, is_number(*schema->field(i)->type()), name.width});
        }
    }

    void put(std::string& lines, const Column& column, const Shown& cell) const {
        const bool last = &column == &columns_.back();
        const std::size_t padding = column.width - std::min(column.width, cell.width);
        if (column.numeric) lines.append(padding, ' ');
        lines += cell.text;
        if (!column.numeric && !last) lines.append(padding, ' ');
        lines += last ? "\n" : "  ";
    }

    void print() {
        std::string lines;
        if (header_due_) {
            if (started_) lines += '\n';
            for (const Column& column : columns_) put(lines, column, column.name);
            for (const Column& column : columns_) put(lines, column, {std::string(column.width, '-'), column.width});
        }
        for (std::size_t i = 0; i < held_.size(); ++i) put(lines, columns_[i % columns_.size()], held_[i]);
        held_.clear();
        held_bytes_ = 0;
        header_due_ = false;
        started_ = true;
        out_(lines);
    }

    WriteBytes out_;
    RowSchema schema_;
    std::vector<Column> columns_;
    std::vector<Shown> held_;  // Row after row.
    std::size_t held_bytes_ = 0;
    bool header_due_ = true;
    bool started_ = false;
};

}  // namespace

std::unique_ptr<RowWriter> make_table_writer(const RowSchema& schema, WriteBytes out) {
    return std::make_unique<TableWriter>(schema, std::move(out));
}

}  // namespace tailrace::formats
