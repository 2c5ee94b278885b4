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
    CsvTable(std::shared_ptr<const InputFile> file, const CsvLayout& layout, const InputOptions& options)
        : records_(std::move(file), layout.dialect, layout.header_line),
          layout_(layout),
          empty_rows_(options.empty_rows),
          header_is_stated_(options.header_line) {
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
            if (!header_is_stated_ && repeats_the_header()) {
                file().refuse(
                    line(), "the header appears again, as when files are joined",
                    fmt::format("Remove the line, or pass --header-line {} if it is data.", layout_.header_line));
            }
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

    [[nodiscard]] bool repeats_the_header() const {
        return named_.size() > 1 && std::ranges::all_of(named_, [&](std::size_t i) {
                   std::string_view text = records_.fields()[i].text;
                   if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
                   return trimmed(text) == trimmed(layout_.header[i]);
               });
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
    bool header_is_stated_;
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

// As 12,5 and 1,234.5 and 1.234,5 are, and as 1,2,3 is not.
bool is_a_number_with_commas(std::string_view text) {
    if (!text.contains(',')) return false;
    text = trimmed(text);
    if (text.starts_with('-')) text.remove_prefix(1);
    if (text.empty() || text.find_first_not_of("0123456789,.") != std::string_view::npos) return false;
    std::size_t mark = text.find_first_of(",.");
    if (mark == 0 || text.back() < '0') return false;
    for (std::size_t next = 0; (next = text.find_first_of(",.", mark + 1)) != std::string_view::npos; mark = next) {
        if (next != mark + 4) return false;
    }
    return true;
}

// Finds one column's type. Numbers that could be read two ways are refused, or the topic would have text for good.
class ColumnShape {
public:
    ColumnShape(std::optional<char> decimal_mark, bool mark_is_stated)
        : decimal_mark_(decimal_mark), mark_is_stated_(mark_is_stated) {}

    void observe(std::string_view written, std::uint64_t line) {
        const auto text = with_decimal_point(written, decimal_mark_, scratch_);
        if (!mark_is_stated_ && shape_.has_only_numbers() && (!text || is_a_number_with_commas(written))) {
            if (!doubt_) doubt_.emplace(line, written);
        } else if (text) {
            shape_.observe(*text);
        } else {
            shape_.observe_text();
        }
    }

    [[nodiscard]] std::shared_ptr<arrow::DataType> type() const { return doubt_ ? arrow::utf8() : shape_.type(); }

    void require_clear_numbers(const InputFile& file, std::string_view name) const {
        if (!doubt_ || !shape_.has_only_numbers()) return;
        BadValue bad{
            fmt::format("{} is ambiguous: its marks may be for thousands or decimals", excerpt(doubt_->second)),
            "Pass --decimal-mark ',' or '.'. Numbers with any other mark in them are then kept as text."};
        bad.leave(name);
        bad.refuse(file, doubt_->first);
    }

private:
    FieldShape shape_;
    std::optional<char> decimal_mark_;
    bool mark_is_stated_;
    std::optional<std::pair<std::uint64_t, std::string>> doubt_;  // The first such number, and its line.
    std::string scratch_;
};

// A label such as "Total" that is the first text in its column, or that has a gap beside it.
bool looks_like_totals(const CsvTable& table, const std::vector<ColumnShape>& above) {
    const std::string_view first = trimmed(table.field(0).text);
    if (first.size() < 3 || first.size() > 12 || first[0] < 'A') return false;
    const std::string label = lower_case(first.substr(0, first.find(':')));
    if (label != "total" && label != "totals" && label != "grand total" && label != "sum") return false;
    for (std::size_t i = 1; i < above.size(); ++i) {
        if (table.field(i).is_blank()) return true;
    }
    return above[0].type()->id() != arrow::Type::STRING;
}

RowSchema infer_schema(const std::vector<std::string>& header, CsvTable table, const ColumnShape& blank) {
    if (header.size() > max_columns) throw too_many_columns();
    std::set<std::string> seen;
    for (const std::string& name : header) {
        if (!seen.insert(lower_case(trimmed(name))).second) throw repeated_name(name);
    }
    std::vector<ColumnShape> shapes(header.size(), blank);
    bool has_rows = false;
    std::optional<std::uint64_t> totals_line;
    for (; table.next(); has_rows = true) {
        totals_line = has_rows && looks_like_totals(table, shapes) ? std::optional{table.line()} : std::nullopt;
        for (std::size_t i = 0; i < shapes.size(); ++i) {
            if (!table.field(i).is_null()) shapes[i].observe(table.field(i).text, table.line());
        }
    }
    if (totals_line) {
        table.file().refuse(*totals_line, "the last row looks like totals, not data",
                            "Remove it. If it is data, put it earlier or register the topic first.");
    }
    if (!has_rows) {
        throw BadValue{"there is a header but no row, so the columns' types cannot be told",
                       "Publish a file with at least one row, or register the topic first."};
    }
    arrow::FieldVector fields;
    for (std::size_t i = 0; i < shapes.size(); ++i) {
        shapes[i].require_clear_numbers(table.file(), header[i]);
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
    const auto table = [&] { return CsvTable{file, *layout, options}; };
    try {
        if (header.empty()) throw BadValue{"the header has no names", "Add a line of column names."};
        arrow::FieldVector columns = options.columns ? options.columns->fields() : arrow::FieldVector{};
        const ColumnNames known{arrow::Schema{columns}.field_names()};
        const auto is_new = [&](const std::string& name) { return !known.find(name); };
        if (!options.columns || (options.add_columns && std::ranges::any_of(header, is_new))) {
            const RowSchema found =
                infer_schema(header, table(), {layout->decimal_mark, options.decimal_mark.has_value()});
            for (std::size_t i = 0; i < header.size(); ++i) {
                if (!is_new(header[i])) continue;
                columns.push_back(found->fields()[i]);
                header[i] = columns.back()->name();
            }
        }
        const RowSchema schema = match_header(header, arrow::Schema{columns});
        return std::make_unique<CsvRows>(table(), schema, layout->decimal_mark);
    } catch (const BadValue& bad) {
        bad.refuse(*file, layout->header_line);
    }
}

}  // namespace tailrace::formats
