#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

// SQL as characters: what can be done before, or without, DuckDB's parser.
namespace tailrace {

inline constexpr std::size_t max_predicate_bytes = std::size_t{64} << 10U;
inline constexpr std::size_t max_query_bytes = std::size_t{1} << 20U;
inline constexpr int max_sql_nesting = 128;  // Of operators, calls and subqueries.

Error invalid_query(std::string message, std::string remedy);

// Refuses text that is blank, too long or not UTF-8. `what` is "predicate" or "query".
void check_sql_text(std::string_view text, std::string_view what, std::size_t max_bytes);

std::string quoted_name(std::string_view name);

bool is_name_character(char c);
void skip_spaces(std::string_view& text);
// Each takes what it returns off the front of `text`, and undoes the quoting.
std::optional<std::string> take_quoted(std::string_view& text, char quote);
std::string_view take_word(std::string_view& text);

// Replaces the dotted name `parts`, which the parser found at byte `at`.
struct NameEdit {
    std::size_t at;
    std::vector<std::string> parts;
    std::string replacement;
};

// Editing the text leaves the rest of it exactly as written. Printing an edited parse tree would not: DuckDB prints
// the double 5e0 as the decimal 5.0.
std::string replace_names(std::string_view text, std::vector<NameEdit> edits);

// The column that `name` means: the one spelt so, or else the only one that differs from it just in case.
// Throws if that leaves several.
std::optional<int> find_column(const std::vector<std::string>& columns, std::string_view name);

// If `report` is DuckDB's for an unknown column, the same in our words.
std::optional<Error> unknown_column(std::string_view report, const std::vector<std::string>& columns);

}  // namespace tailrace
