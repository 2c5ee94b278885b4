#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "change/rows.h"

namespace tailrace {

// A predicate that only compares columns with literals, which is evaluated without DuckDB. Every NOT has been pushed
// down into the comparisons, so NULL can be treated as false throughout.
struct SimpleCondition {
    enum class Kind : std::uint8_t { all, any, compare, is_null, is_not_null };
    // How a value can stand to the literal. NaN is greater than any number, as in DuckDB.
    static constexpr unsigned less = 1, equal = 2, greater = 4;

    Kind kind = Kind::all;
    std::vector<SimpleCondition> parts;

    int column = 0;
    int type_id = 0;       // The column's arrow::Type::type.
    unsigned accepts = 0;  // Of less, equal and greater.
    // The literal, in the member that suits the column.
    std::int64_t integer = 0;
    double real = 0;
    std::string text;
};

// Nothing unless `text` is certain to be valid in DuckDB and to mean the same there.
std::optional<SimpleCondition> parse_simple_condition(std::string_view text, const arrow::Schema& schema);

// Sets each row's flag to 1 if the condition is true for it, and to 0 if not.
void evaluate(const SimpleCondition& condition, const arrow::RecordBatch& rows, std::span<std::uint8_t> flags);

}  // namespace tailrace
