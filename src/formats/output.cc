// JSON Lines and CSV, which are written a row at a time, and the choice between all the formats.

#include "formats/output.h"

#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include "base/error.h"
#include "formats/printer.h"
#include "formats/value_types.h"
#include "formats/writers.h"

namespace tailrace {
namespace formats {
namespace {

using Kind = Printed::Kind;

// Hands over whole lines, a good many at a time.
class LineWriter : public RowWriter {
public:
    explicit LineWriter(WriteBytes out) : out_(std::move(out)) {}

    void write(const Rows& rows) final {
        if (rows->schema() != row_schema) follow(rows->schema());
        RowPrinter printer{rows};
        for (std::int64_t row = 0; row < rows->num_rows(); ++row) {
            put_row(printer, row);
            lines.put('\n');
            if (lines.size() >= std::size_t{64} << 10U) flush();
        }
    }

    void flush() final {
        if (lines.size() > 0) out_(lines.view());
        lines.clear();
    }

    void finish() final { flush(); }

protected:
    void follow(const RowSchema& schema) {
        row_schema = schema;
        notes = NoteColumns::of(*schema);
        columns.clear();
        std::vector<std::string> names;
        for (int i = 0; i < schema->num_fields(); ++i) {
            if (notes.text == i) continue;
            columns.push_back(i);
            names.push_back(schema->field(i)->name());
        }
        name_columns(names);
    }

    RowSchema row_schema;
    NoteColumns notes;
    std::vector<int> columns;  // Those that are printed.
    Buffer lines;

private:
    virtual void name_columns(const std::vector<std::string>& names) = 0;
    virtual void put_row(RowPrinter& printer, std::int64_t row) = 0;

    WriteBytes out_;
};

class JsonWriter final : public LineWriter {
public:
    using LineWriter::LineWriter;

private:
    void name_columns(const std::vector<std::string>& names) override { keys_ = json_keys(names); }

    void put_row(RowPrinter& printer, std::int64_t row) override {
        lines.put('{');
        const std::size_t start = lines.size();
        for (std::size_t i = 0; i < columns.size(); ++i) {
            const Printed cell = printer.at(row, columns[i]);
            if (cell.kind == Kind::absent || (cell.kind == Kind::null && notes.absent == columns[i])) continue;
            if (lines.size() > start) lines.put(',');
            lines.append(keys_[i]);
            put_json(lines, cell);
        }
        lines.put('}');
    }

    std::vector<std::string> keys_;
};

bool looks_like_a_formula(std::string_view text) {
    const std::size_t first = text.find_first_not_of(" \n");
    return first != std::string_view::npos && std::string_view{"=+-@\t\r"}.contains(text[first]);
}

// Other programs' delimiters are quoted too, so that no reader can take the file for one of theirs.
bool needs_quotes(std::string_view text) {
    if (text.empty() || text.front() == ' ' || text.back() == ' ' || text.starts_with("\xEF\xBB\xBF")) return true;
    return std::ranges::any_of(text, [](char letter) {
        return letter == ',' || letter == '"' || letter == '\n' || letter == '\r' || letter == ';' || letter == '\t' ||
               letter == '|';
    });
}

class CsvWriter final : public LineWriter {
public:
    CsvWriter(const RowSchema& schema, bool escape_formulas, WriteBytes out)
        : LineWriter(std::move(out)), escape_formulas_(escape_formulas) {
        follow(schema);
    }

private:
    void name_columns(const std::vector<std::string>& names) override {
        if (names_ && names != *names_) refuse_changed_columns("CSV");
        if (names_) return;
        names_ = names;
        for (const std::string& name : names) {
            if (&name != names.data()) lines.put(',');
            put_field(name);
        }
        lines.put('\n');
    }

    void put_row(RowPrinter& printer, std::int64_t row) override {
        const std::size_t start = lines.size();
        for (std::size_t i = 0; i < columns.size(); ++i) {
            if (i > 0) lines.put(',');
            const Printed cell = printer.at(row, columns[i]);
            if (cell.kind == Kind::literal) {
                lines.append(cell.text);
            } else if (cell.kind != Kind::null && cell.kind != Kind::absent) {
                put_field(cell.text);
            }
        }
        if (lines.size() - start < columns.size()) mark_row_of_nulls(start);
    }

    // Readers skip a row with nothing in it. "" keeps it, in a column where that cannot be taken for a value.
    void mark_row_of_nulls(std::size_t start) {
        const auto column =
            std::ranges::find_if(columns, [&](int i) { return !has_empty_value(*row_schema->field(i)->type()); });
        if (column == columns.end()) return;
        lines.append(",,");
        std::fill_n(lines.data() + start + (column - columns.begin()), 2, '"');
    }

    void put_field(std::string_view text) {
        const bool neutralise = escape_formulas_ && looks_like_a_formula(text);
        if (!neutralise && !needs_quotes(text)) return lines.append(text);
        lines.append(neutralise ? "\"'" : "\"");
        for (const char letter : text) {
            if (letter == '"') lines.put('"');
            lines.put(letter);
        }
        lines.put('"');
    }

    bool escape_formulas_;
    std::optional<std::vector<std::string>> names_;
};

}  // namespace

void refuse_changed_columns(std::string_view format) {
    throw Error{ErrorKind::needs_person, fmt::format("the columns have changed, which {} cannot follow", format),
                "Run the command again to get the new columns, or use --format json."};
}

}  // namespace formats

std::unique_ptr<RowWriter> make_row_writer(const OutputOptions& options, const RowSchema& schema, WriteBytes out) {
    switch (options.format) {
        case OutputFormat::table: return formats::make_table_writer(schema, std::move(out));
        case OutputFormat::json: return std::make_unique<formats::JsonWriter>(std::move(out));
        case OutputFormat::csv:
            return std::make_unique<formats::CsvWriter>(schema, options.escape_formulas, std::move(out));
        case OutputFormat::parquet: return formats::make_parquet_writer(schema, std::move(out));
    }
    fail_invariant("unknown output format");
}

}  // namespace tailrace
