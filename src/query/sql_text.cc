#include "query/sql_text.h"

#include <arrow/util/utf8.h>

#include <algorithm>
#include <format>

#include "base/error_code.h"
#include "base/text.h"

namespace tailrace {
namespace {

constexpr std::string_view spaces = " \t\r\n";

bool take_name(std::string_view& text, const std::vector<std::string>& parts) {
    for (const std::string& part : parts) {
        if (&part != &parts.front()) {
            skip_spaces(text);
            if (!text.starts_with('.')) return false;
            text.remove_prefix(1);
            skip_spaces(text);
        }
        std::optional<std::string> found = take_quoted(text, text.starts_with('\'') ? '\'' : '"');
        if (!found) found = take_word(text);
        if (lower_case(*found) != lower_case(part)) return false;
    }
    return true;
}

}  // namespace

Error invalid_query(std::string message, std::string remedy) {
    return {ErrorKind::usage, std::move(message), std::move(remedy), error_code::invalid_query};
}

void check_sql_text(std::string_view text, std::string_view what, std::size_t max_bytes) {
    if (text.size() > max_bytes) {
        throw invalid_query(std::format("the {} is longer than the limit of {}", what, human_size(max_bytes)),
                            "Shorten it. A long list of values can be published as a topic and joined in a query.");
    }
    if (text.find_first_not_of(spaces) == std::string_view::npos) {
        throw invalid_query(std::format("the {} is empty", what), std::format("Write a {} in SQL.", what));
    }
    arrow::util::InitializeUTF8();
    if (text.contains('\0') || !arrow::util::ValidateUTF8(text)) {
        throw invalid_query(std::format("the {} holds a zero byte or is not UTF-8", what),
                            "Write it in UTF-8, with chr(0) for a zero byte.");
    }
}

std::string quoted_name(std::string_view name) {
    std::string quoted = "\"";
    for (const char c : name) quoted.append(c == '"' ? 2 : 1, c);
    return quoted + '"';
}

bool is_name_character(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '$' ||
           static_cast<unsigned char>(c) >= 0x80;
}

void skip_spaces(std::string_view& text) { text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size())); }

std::optional<std::string> take_quoted(std::string_view& text, char quote) {
    if (!text.starts_with(quote)) return std::nullopt;
    std::string content;
    for (std::size_t i = 1; i < text.size(); ++i) {
        if (text[i] == quote && !text.substr(i + 1).starts_with(quote)) {
            text.remove_prefix(i + 1);
            return content;
        }
        content += text[i];
        if (text[i] == quote) ++i;
    }
    return std::nullopt;
}

std::string_view take_word(std::string_view& text) {
    const std::string_view word{text.begin(), std::ranges::find_if_not(text, is_name_character)};
    text.remove_prefix(word.size());
    return word;
}

std::string replace_names(std::string_view text, std::vector<NameEdit> edits) {
    std::ranges::stable_sort(edits, {}, &NameEdit::at);
    // The parser copies some expressions, such as the operand of a CASE.
    edits.erase(std::ranges::unique(edits, {}, &NameEdit::at).begin(), edits.end());
    std::string edited;
    std::size_t done = 0;
    for (const NameEdit& edit : edits) {
        std::string_view rest = text.substr(std::min(edit.at, text.size()));
        if (edit.at < done || !take_name(rest, edit.parts)) {
            throw invalid_query(
                std::format("the name '{}' is written in a way that is not supported", join(edit.parts, ".")),
                "Write it without escapes or comments inside it, and use only plain spaces in the SQL.");
        }
        edited += std::format("{} {} ", text.substr(done, edit.at - done), edit.replacement);
        done = text.size() - rest.size();
    }
    return edited.append(text.substr(done));
}

std::optional<int> find_column(const std::vector<std::string>& columns, std::string_view name) {
    const bool exact = std::ranges::contains(columns, name);
    const std::string lower = lower_case(name);
    std::optional<int> found;
    for (int i = 0; const std::string& column : columns) {
        if (exact ? column == name : column.size() == name.size() && lower_case(column) == lower) {
            if (found) {
                throw invalid_query(std::format("'{}' could be column '{}' or column '{}'", name,
                                                columns[static_cast<std::size_t>(*found)], column),
                                    "Write the name in the same case as the column.");
            }
            found = i;
        }
        ++i;
    }
    return found;
}

std::optional<Error> unknown_column(std::string_view report, const std::vector<std::string>& columns) {
    constexpr std::size_t most_listed = 20;
    for (const std::string_view opening : {"Referenced column \"", "Referenced table \""}) {
        if (!report.starts_with(opening)) continue;
        report.remove_prefix(opening.size());
        const std::string_view name =
            report.substr(0, std::min(report.find("\" not found"), report.find("\" was not")));
        std::string remedy =
            std::format("Did you mean '{}'? Text goes in single quotes.", nearest(name, columns).value_or(""));
        if (!nearest(name, columns)) {
            remedy = std::format("The columns are {}{}. Text goes in single quotes.",
                                 join(std::span{columns}.first(std::min(columns.size(), most_listed))),
                                 columns.size() > most_listed ? " and others" : "");
        }
        return invalid_query(std::format("there is no column '{}'", name), std::move(remedy));
    }
    return std::nullopt;
}

}  // namespace tailrace
