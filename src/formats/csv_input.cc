#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "formats/column_names.h"
#include "formats/csv_layout.h"
#include "formats/inference.h"
#include "formats/numbers.h"
#include "formats/readers.h"
#include "formats/row_builder.h"
#include "formats/scalars.h"
#include "formats/value_types.h"

namespace tailrace::formats {
namespace {

// The rows beneath the header, each with one field for each of its names.
class CsvTable {
public:
    CsvTable(std::shared_ptr<const InputFile> file, const CsvLayout& layout, std::optional<EmptyRows> empty_rows)
        : records_(std::move(file), layout.dialect, layout.header_line), layout_(layout), empty_rows_(empty_rows) {
        records_.next();
        for (std::size_t i = 0; i < layout_.header.size(); ++i) {
            if (!layout_.header[i].empty()) named_.push_back(i);
        }
    }

    bool next() {
        std::optional<std::uint64_t> gap;
        while (records_.next()) {
            const bool fits = has_the_right_width();
            if (records_.is_blank() && !(fits && empty_rows_ == EmptyRows::keep)) {
                gap = gap.value_or(records_.line());
                continue;
            }
            if (!fits) refuse_width();
            if (gap && !empty_rows_ && layout_.header.size() == 1) {
                file().refuse(*gap, "in a single column, an empty line may be a gap or a NULL",
                              "Pass --empty-rows skip or --empty-rows keep.");
            }
            if (named_.size() < records_.fields().size()) require_unnamed_to_be_empty();
            return true;
        }
        return false;
    }

    [[nodiscard]] const CsvField& field(std::size_t column) const { return records_.fields()[named_[column]]; }
    [[nodiscard]] std::uint64_t line() const { return records_.line(); }
    [[nodiscard]] const InputFile& file() const { return records_.file(); }

private:
    // One row alone with a spare empty field is refused: a stray delimiter may have shifted its values.
    [[nodiscard]] bool has_the_right_width() const {
        const std::size_t width = records_.fields().size();
        return width == layout_.padded_width.value_or(layout_.header.size()) || width == named_.back() + 1;
    }

    [[noreturn]] void refuse_width() const {
        const char delimiter = layout_.dialect.delimiter;
        std::string text;
        for (const CsvField& field : records_.fields()) text.append(field.text.substr(0, 100)) += delimiter;
        text.pop_back();
        file().refuse(
            line(),
            fmt::format("{} has {}, but the header on line {} has {}", excerpt(text),
                        counted(records_.fields().size(), "field"), layout_.header_line, layout_.header.size()),
            fmt::format("Give each row one field for each column, and put values that contain {} in double quotes. "
                        "If the header or the delimiter is another, pass --header-line or --delimiter.",
                        excerpt({&delimiter, 1})));
    }

    void require_unnamed_to_be_empty() const {
        const std::vector<CsvField>& fields = records_.fields();
        for (std::size_t i = 0; i < fields.size(); ++i) {
            if ((i < layout_.header.size() && !layout_.header[i].empty()) || trimmed(fields[i].text).empty()) continue;
            file().refuse(line(),
                          fmt::format("field {} is {}, but the header on line {} has no name for it", i + 1,
                                      excerpt(fields[i].text), layout_.header_line),
                          "Name the column or remove it. If the header is on another line, pass --header-line.");
        }
    }

    CsvRecords records_;
    CsvLayout layout_;
    std::optional<EmptyRows> empty_rows_;
    std::vector<std::size_t> named_;
};

// `text`, with a decimal comma made a point in `scratch`. Nothing if it is a number whose point may not be decimal.
std::optional<std::string_view> with_decimal_point(std::string_view text, std::optional<char> mark,
                                                   std::string& scratch) {
    if (mark == '.') return text;
    const std::optional<Number> number = text.contains('.') ? Number::parse(trimmed(text)) : std::nullopt;
    if (number && (mark || number->could_be_grouped())) return std::nullopt;
    if (!mark) return text;
    std::ranges::replace(scratch.assign(text), ',', '.');
    return Number::parse(trimmed(scratch)) ? scratch : text;
}

RowSchema match_header(const std::vector<std::string>& header, const arrow::Schema& columns) {
    const ColumnNames names{columns.field_names()};
    std::set<std::size_t> seen;
    arrow::FieldVector fields;
    for (const std::string& name : header) {
        const std::size_t column = names.require(name);
        if (!seen.insert(column).second) throw repeated_name(name);
        fields.push_back(columns.fields()[column]);
    }
    return arrow::schema(fields);
}

RowSchema infer_schema(const std::vector<std::string>& header, CsvTable table, std::optional<char> decimal_mark) {
    if (header.size() > max_columns) throw too_many_columns();
    std::set<std::string> seen;
    for (const std::string& name : header) {
        if (!seen.insert(lower_case(trimmed(name))).second) throw repeated_name(name);
    }
    std::vector<FieldShape> shapes(header.size());
    std::string scratch;
    bool has_rows = false;
    for (; table.next(); has_rows = true) {
        for (std::size_t i = 0; i < shapes.size(); ++i) {
            if (table.field(i).is_null()) continue;
            const auto text = with_decimal_point(table.field(i).text, decimal_mark, scratch);
            text ? shapes[i].observe(*text) : shapes[i].observe_text();
        }
    }
    if (!has_rows) {
        throw BadValue{"there is a header but no row, so the columns' types cannot be told",
                       "Publish a file with at least one row, or register the topic first."};
    }
    arrow::FieldVector fields;
    for (std::size_t i = 0; i < shapes.size(); ++i) {
        fields.push_back(arrow::field(std::string{trimmed(header[i])}, shapes[i].type()));
    }
    return arrow::schema(fields);
}

class CsvRows final : public RowStream {
public:
    CsvRows(CsvTable table, const RowSchema& schema, std::optional<char> decimal_mark)
        : table_(std::move(table)), builder_(schema), decimal_mark_(decimal_mark), values_(schema->fields().size()) {
        for (const auto& field : schema->fields()) {
            columns_.push_back({field.get(), has_empty_value(*field->type()), is_number(*field->type())});
        }
    }

    [[nodiscard]] RowSchema schema() const override { return builder_.schema(); }

    Rows next() override {
        try {
            while (!builder_.full() && table_.next()) {
                for (std::size_t i = 0; i < columns_.size(); ++i) values_[i] = value_of(table_.field(i), columns_[i]);
                builder_.add_fields(values_);
            }
        } catch (const BadValue& bad) {
            bad.refuse(table_.file(), table_.line());
        }
        return builder_.take();
    }

private:
    struct Column {
        const arrow::Field* field;
        bool may_be_empty;
        bool numeric;
        std::string scratch;
    };

    Value value_of(const CsvField& field, Column& column) const {
        if (column.may_be_empty ? field.is_null() : trimmed(field.text).empty()) return {};
        if (!column.numeric) return {Value::Kind::field, field.text};
        if (const auto text = with_decimal_point(field.text, decimal_mark_, column.scratch)) {
            return {Value::Kind::field, *text};
        }
        BadValue bad = misfit(field.text, *column.field->type(), "the point may mark thousands or decimals",
                              "Leave out separators between thousands. For decimal points, pass --decimal-mark '.'.");
        bad.leave(column.field->name());
        bad.refuse(table_.file(), table_.line());
    }

    CsvTable table_;
    RowBuilder builder_;
    std::optional<char> decimal_mark_;
    std::vector<Column> columns_;
    std::vector<Value> values_;
};

}  // namespace

std::unique_ptr<RowStream> read_csv(const std::shared_ptr<const InputFile>& file, const InputOptions& options) {
    const std::optional<CsvLayout> layout = find_csv_layout(file, options);
    if (!layout) refuse_empty(*file);
    std::vector<std::string> header = layout->header;
    std::erase(header, "");
    const auto table = [&] { return CsvTable{file, *layout, options.empty_rows}; };
    try {
        if (header.empty()) throw BadValue{"the header has no names", "Add a line of column names."};
        const RowSchema schema = options.columns ? match_header(header, *options.columns)
                                                 : infer_schema(header, table(), layout->decimal_mark);
        return std::make_unique<CsvRows>(table(), schema, layout->decimal_mark);
    } catch (const BadValue& bad) {
        bad.refuse(*file, layout->header_line);
    }
}

}  // namespace tailrace::formats
