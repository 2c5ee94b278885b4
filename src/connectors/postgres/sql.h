#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "change/schema.h"

// Users' text enters SQL only through these, or as a parameter.
namespace tailrace::postgres {

using Oid = unsigned int;

// Where a sink keeps its checkpoints, unless it is given another schema. Never captured.
inline constexpr std::string_view bookkeeping_schema = "tailrace";
// Nor is a table in any schema whose comment starts with this.
inline constexpr std::string_view bookkeeping_comment = "tailrace bookkeeping: ";

inline std::string doubled(std::string_view text, char quote) {
    std::string quoted(1, quote);
    for (const char letter : text) quoted.append(letter == quote ? 2 : 1, letter);
    return quoted + quote;
}

inline std::string quote(std::string_view identifier) { return doubled(identifier, '"'); }
inline std::string quote(const TableName& name) { return quote(name.schema) + "." + quote(name.table); }

// Every connection has standard_conforming_strings on.
inline std::string literal(std::string_view text) { return doubled(text, '\''); }

// The text of an oid[] parameter.
template <typename Range>
std::string oid_array(const Range& oids) {
    std::string text = "{";
    for (const Oid oid : oids) text += (text.size() > 1 ? "," : "") + std::to_string(oid);
    return text + "}";
}

// Adds `item` to a list that may be empty.
inline void append_item(std::string& list, std::string_view item, std::string_view separator = ", ") {
    if (!list.empty()) list += separator;
    list += item;
}

}  // namespace tailrace::postgres
