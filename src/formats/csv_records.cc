#include "formats/csv_records.h"

#include <fmt/format.h>

#include <algorithm>

#include "formats/value.h"

namespace tailrace::formats {
namespace {

// Spreadsheets write empty fields out to their last column.
constexpr std::size_t max_fields = 4 * max_columns;
constexpr const char* quote_remedy = "Put the whole value in double quotes, and write each quote inside it twice.";

bool ends_line(char letter) { return letter == '\n' || letter == '\r'; }

}  // namespace

CsvRecords::CsvRecords(std::shared_ptr<const InputFile> file, CsvDialect dialect, std::uint64_t first_line)
    : window_(std::move(file)), dialect_(dialect) {
    while (window_.line() < first_line && (!window_.text().empty() || window_.widen())) window_.pass(1);
}

bool CsvRecords::next() {
    window_.pass(std::exchange(length_, 0));
    if (window_.text().empty() && !window_.widen()) return false;
    window_.finish_line_end();
    if (window_.text().empty() && !window_.widen()) return false;
    while (!split()) window_.widen();
    file().require_utf8(line(), window_.text().substr(0, length_));
    return true;
}

bool CsvRecords::is_blank() const { return std::ranges::all_of(fields_, &CsvField::is_blank); }

bool CsvRecords::split() {
    const std::string_view text = window_.text();
    const auto ends_field = [delimiter = dialect_.delimiter](char letter) {
        return letter == delimiter || ends_line(letter);
    };
    fields_.clear();
    unescaped_.clear();
    unescaped_.reserve(text.size());  // So that the fields that point into it stay valid.
    for (std::size_t at = 0;; ++at) {
        if (fields_.size() == max_fields) too_many_columns().refuse(file(), line());
        if (dialect_.spaced && at > 0 && text.substr(at).starts_with(' ')) ++at;
        std::size_t first = at;
        while (first < text.size() && text[first] == ' ' && dialect_.delimiter != ' ') ++first;
        if (first < text.size() && text[first] == '"') {
            const bool indented = std::exchange(at, first) < first;
            if (!take_quoted(text, at)) return false;
            fields_.back().indented = indented;
            while (at < text.size() && text[at] == ' ' && dialect_.delimiter != ' ') ++at;
            if (at < text.size() && !ends_field(text[at])) {
                const std::string_view shown = text.substr(first, text.find_first_of("\r\n", at) - first);
                file().refuse(
                    line(), fmt::format("field {} goes on after its closing quote: {}", fields_.size(), excerpt(shown)),
                    quote_remedy);
            }
        } else {
            const std::string_view rest = text.substr(at);
            fields_.push_back({{rest.begin(), std::ranges::find_if(rest, ends_field)}});
            at += fields_.back().text.size();
        }
        if (at == text.size() && !window_.reaches_the_end()) return false;
        if (at == text.size() || ends_line(text[at])) {
            length_ = std::min(at + 1, text.size());
            return true;
        }
    }
}

bool CsvRecords::take_quoted(std::string_view text, std::size_t& at) {
    const std::size_t opening = at;
    const std::size_t start = unescaped_.size();
    for (;;) {
        const std::size_t quote = text.find('"', at + 1);
        if (quote == std::string_view::npos) {
            if (!window_.reaches_the_end()) return false;
            file().refuse(line(),
                          fmt::format("the quote in field {} is never closed: {}", fields_.size() + 1,
                                      excerpt(text.substr(opening))),
                          quote_remedy);
        }
        unescaped_.append(text.substr(at + 1, quote - at - 1));
        at = quote + 1;
        if (at == text.size() || text[at] != '"') break;
        unescaped_ += '"';
    }
    fields_.push_back({std::string_view{unescaped_}.substr(start), true});
    return true;
}

}  // namespace tailrace::formats
