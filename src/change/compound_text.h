#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "change/schema.h"

// Arrays and JSON are strings in the log. These are for targets that have types for them.
namespace tailrace {

// What a column's values are, beyond their Arrow type.
struct Content {
    ValueType type;  // Of the elements, for an array.
    bool is_json = false;
    bool is_array = false;

    bool operator==(const Content&) const = default;
    static Content of(const Column& column);
};

using Texts = std::vector<std::optional<std::string>>;

// The elements of `{a,"b c",NULL}`. Nothing if the array has several dimensions, or does not start at 1.
std::optional<Texts> split_array(std::string_view text);
// The inverse.
std::string array_text(std::span<const std::optional<std::string>> elements);

// Appends one field as it stands between the commas of `(a,"b c",)`.
void append_row_field(std::string& out, const std::optional<std::string>& field);

}  // namespace tailrace
