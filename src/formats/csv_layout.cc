// A wrong guess here loses rows or publishes a heading as one. So a line is skipped as a title only on evidence, and
// without evidence the first line is the header, which makes a file with a title fail as ragged.

#include "formats/csv_layout.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "formats/column_names.h"
#include "formats/iso8601.h"
#include "formats/numbers.h"
#include "formats/scalars.h"

namespace tailrace::formats {
namespace {

constexpr std::size_t sample_rows = 64;
constexpr std::size_t sample_bytes = std::size_t{1} << 20U;

// As opposed to a name.
bool is_value(std::string_view text) {
    text = trimmed(text);
    return Number::parse(text) || parse_moment(text) || parse_boolean(text);
}

bool is_filled(std::string_view text) { return !trimmed(text).empty(); }

// One that is not blank.
struct Row {
    std::uint64_t line = 0;
    bool follows_a_gap = false;
    std::vector<std::string> cells;
    std::size_t extent = 0;  // Up to the last cell that is filled.
    bool spaced = false;

    [[nodiscard]] std::size_t filled() const {
        return static_cast<std::size_t>(std::ranges::count_if(cells, is_filled));
    }
    [[nodiscard]] bool has_values() const { return std::ranges::any_of(cells, is_value); }
};

// The first rows, as they would be with one delimiter.
struct Sample {
    char delimiter = ',';
    std::vector<Row> rows;
    std::exception_ptr failure;  // What cut it short.
    std::size_t header = 0;
    bool names_match = false;  // Every name in the header is one of the topic's.

    [[nodiscard]] std::span<const Row> body() const {
        return std::span{rows}.subspan(std::min(header + 1, rows.size()));
    }
    [[nodiscard]] std::size_t width() const { return rows.empty() ? 0 : rows[header].cells.size(); }
};

bool all_have_width(std::span<const Row> rows, std::size_t width) {
    return std::ranges::all_of(rows, [&](const Row& row) { return row.cells.size() == width; });
}

Sample take_sample(const std::shared_ptr<const InputFile>& file, char delimiter, std::uint64_t first_line) {
    Sample sample{.delimiter = delimiter};
    try {
        CsvRecords records{file, {delimiter}, first_line};
        bool gap = false;
        for (std::size_t bytes = 0; sample.rows.size() < sample_rows && bytes < sample_bytes && records.next();) {
            if (records.is_blank()) {
                gap = true;
                continue;
            }
            Row& row = sample.rows.emplace_back(records.line(), std::exchange(gap, false));
            row.spaced = records.fields().size() > 1;
            for (const CsvField& field : records.fields()) {
                const bool indented = field.quoted ? field.indented : field.is_null() || field.text.starts_with(' ');
                row.spaced = row.spaced && (indented || row.cells.empty());
                row.cells.emplace_back(field.is_blank() ? "" : field.text);
                if (is_filled(field.text)) row.extent = row.cells.size();
                bytes += field.text.size();
            }
            row.spaced = row.spaced && row.extent > 1;
        }
    } catch (const Error&) {
        sample.failure = std::current_exception();
    }
    return sample;
}

std::size_t known_names(const Row& row, const ColumnNames& names) {
    return static_cast<std::size_t>(
        std::ranges::count_if(row.cells, [&](const std::string& cell) { return is_filled(cell) && names.find(cell); }));
}

// The first row that is mostly the topic's names, if all above it are too narrow to be rows of the table.
bool find_header_by_names(Sample& sample, const ColumnNames& names) {
    std::size_t widest_above = 0;
    for (std::size_t i = 0; i < sample.rows.size(); ++i) {
        const Row& row = sample.rows[i];
        const std::size_t known = known_names(row, names);
        const bool set_apart = row.filled() > widest_above || (widest_above == 1 && row.follows_a_gap);
        if (known * 2 > row.filled() && set_apart) {
            sample.header = i;
            sample.names_match = known == row.filled();
            return true;
        }
        if (known * 2 > row.filled()) return false;
        widest_above = std::max(widest_above, row.filled());
    }
    return false;
}

// As opposed to the name or a value of a table with one column.
bool reads_as_a_title(const Row& row) {
    return row.cells.size() > 1 || trimmed(row.cells.front()).find_first_of(" :") != std::string_view::npos;
}

// The first of the widest rows, if it is all names, and a gap or the values beneath it show that it is the header.
void find_header_by_shape(Sample& sample) {
    const auto widest = std::ranges::max_element(sample.rows, {}, &Row::extent);
    if (widest == sample.rows.begin() || widest->filled() < widest->extent || widest->has_values()) return;
    const std::span above{sample.rows.begin(), widest};
    const std::span below{widest + 1, sample.rows.end()};
    const auto wide_rows = std::ranges::count_if(above, [](const Row& row) { return row.filled() > 1; });
    const bool lone_titles = wide_rows == 0;
    // The lines above may be a table of their own.
    if (wide_rows > 1) return;
    if (lone_titles && !reads_as_a_title(above.front()) && (above.size() > 1 || !widest->follows_a_gap)) return;
    const bool values_below = !below.empty() && below.front().has_values();
    if (lone_titles ? widest->follows_a_gap || values_below : widest->follows_a_gap && values_below) {
        sample.header = above.size();
    }
}

// How well a delimiter explains the file. Higher is better.
int plausibility(const Sample& sample) {
    const std::span<const Row> body = sample.body();
    const bool regular =
        !sample.failure && (all_have_width(body, sample.width()) || all_have_width(body, sample.width() + 1));
    if (sample.width() > 1) return sample.names_match ? 6 : regular ? 4 : 3;
    if (sample.names_match) return 5;
    // A title, perhaps, above a table.
    if (body.size() > 1 && body[0].cells.size() > 1 && all_have_width(body, body[0].cells.size())) return 2;
    return sample.rows.empty() ? 0 : 1;
}

std::string delimiter_name(char delimiter) { return delimiter == '\t' ? "tab" : fmt::format("'{}'", delimiter); }

Sample best_sample(std::vector<Sample> samples, const InputFile& file) {
    std::ranges::stable_sort(samples, std::greater{},
                             [](const Sample& sample) { return std::pair{plausibility(sample), sample.width()}; });
    if (samples.size() > 1 && plausibility(samples[0]) == 4 && plausibility(samples[1]) == 4 &&
        samples[0].header == samples[1].header) {
        const std::string one = delimiter_name(samples[0].delimiter);
        const std::string other = delimiter_name(samples[1].delimiter);
        file.refuse(samples[0].rows[samples[0].header].line, fmt::format("the delimiter could be {} or {}", one, other),
                    fmt::format("Pass --delimiter {} or --delimiter {}.", one, other));
    }
    return std::move(samples.front());
}

// With no names to go by, the first row may be data, and the second may be the real header or a row of units.
void require_a_clear_header(const Sample& sample, const InputFile& file) {
    const Row& header = sample.rows[sample.header];
    const std::string remedy =
        fmt::format("Pass --header-line with the line that names the columns; {} if that is right.", header.line);
    if (const auto value = std::ranges::find_if(header.cells, is_value); value != header.cells.end()) {
        file.refuse(header.line,
                    fmt::format("the header has {}, which looks like a value, not a name", excerpt(*value)),
                    "Add a line of column names. " + remedy);
    }
    const std::span<const Row> body = sample.body();
    if (body.size() < 2 || header.extent < 2 || body[0].has_values()) return;
    for (std::size_t i = 0; i < body[0].extent; ++i) {
        const auto has_value = [i](const Row& row) { return i < row.cells.size() && is_value(row.cells[i]); };
        if (is_filled(body[0].cells[i]) && std::ranges::all_of(body.subspan(1), has_value)) {
            file.refuse(body[0].line,
                        fmt::format("this may be a second heading, since it has {} above a column of values",
                                    excerpt(body[0].cells[i])),
                        "Remove it if it is a row of units. " + remedy);
        }
    }
}

bool shows_a_decimal_point(const Row& row) {
    return std::ranges::any_of(row.cells, [](const std::string& cell) {
        const std::optional<Number> number = Number::parse(trimmed(cell));
        return number && number->fraction && number->is_plain() && !number->could_be_grouped();
    });
}

char parse_delimiter(const std::string& text) {
    if (lower_case(text) == "tab" || text == "\\t") return '\t';
    if (text.size() == 1 && text[0] > 0 && !std::string_view{"\"\r\n"}.contains(text[0])) return text[0];
    throw Error{ErrorKind::usage, fmt::format("{} cannot be a delimiter", excerpt(text)),
                "Give one ASCII character, such as ';', or the word tab."};
}

// Excel's "sep=;" on the first line.
std::optional<char> stated_delimiter(const InputFile& file) {
    const std::string head = file.head(8);
    const std::string_view line = std::string_view{head}.substr(0, head.find_first_of("\r\n"));
    if (line.size() != 5 || lower_case(line.substr(0, 4)) != "sep=") return std::nullopt;
    return parse_delimiter(std::string{line.back()});
}

}  // namespace

std::optional<CsvLayout> find_csv_layout(const std::shared_ptr<const InputFile>& file, const InputOptions& options) {
    const std::optional<char> stated = stated_delimiter(*file);
    std::string delimiters = stated ? std::string{*stated} : ",;\t|";
    if (!options.delimiter.empty()) delimiters = {parse_delimiter(options.delimiter)};

    const ColumnNames names{options.columns ? options.columns->field_names() : std::vector<std::string>{}};
    std::vector<Sample> samples;
    for (const char delimiter : delimiters) {
        Sample& sample =
            samples.emplace_back(take_sample(file, delimiter, options.header_line.value_or(stated ? 2 : 1)));
        if (sample.rows.empty()) continue;
        if (options.header_line) {
            sample.names_match = known_names(sample.rows[0], names) == sample.rows[0].filled();
        } else if (!find_header_by_names(sample, names)) {
            find_header_by_shape(sample);
        }
    }
    const bool blank =
        std::ranges::any_of(samples, [](const Sample& sample) { return sample.rows.empty() && !sample.failure; });
    if (blank && options.header_line)
        file->refuse(*options.header_line, "there is no header here", "Correct --header-line.");
    if (blank) return std::nullopt;
    Sample sample = best_sample(std::move(samples), *file);
    if (sample.rows.empty()) std::rethrow_exception(sample.failure);
    if (!options.columns && !options.header_line) require_a_clear_header(sample, *file);

    const Row& header = sample.rows[sample.header];
    if (sample.header > 0 && options.on_note) {
        options.on_note(
            fmt::format("Skipped {} above the header, on line {}.", counted(sample.header, "title line"), header.line));
    }
    const std::span<const Row> body = sample.body();
    CsvLayout layout{{sample.delimiter, header.spaced}, header.line, header.cells, std::nullopt, options.decimal_mark};
    if (body.size() > 1 && body[0].cells.size() > header.cells.size() && all_have_width(body, body[0].cells.size())) {
        layout.padded_width = body[0].cells.size();
    }
    // Semicolons are what spreadsheets write where the comma is the decimal mark.
    if (!layout.decimal_mark && (sample.delimiter != ';' || std::ranges::any_of(body, shows_a_decimal_point))) {
        layout.decimal_mark = '.';
    }
    return layout;
}

}  // namespace tailrace::formats
