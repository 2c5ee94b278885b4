#include "change/compound_text.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace tailrace {
namespace {

// An array of another type stays a string: its elements may have another delimiter.
constexpr auto element_kinds = std::to_array<std::pair<std::string_view, ValueKind>>({
    {"boolean", ValueKind::boolean},
    {"smallint", ValueKind::int16},
    {"integer", ValueKind::int32},
    {"bigint", ValueKind::int64},
    {"real", ValueKind::float32},
    {"double precision", ValueKind::float64},
    {"numeric", ValueKind::decimal},
    {"date", ValueKind::date},
    {"time without time zone", ValueKind::time},
    {"timestamp without time zone", ValueKind::timestamp},
    {"timestamp with time zone", ValueKind::timestamptz},
    {"interval", ValueKind::interval},
    {"uuid", ValueKind::uuid},
    {"bytea", ValueKind::binary},
    {"text", ValueKind::string},
    {"character varying", ValueKind::string},
    {"character", ValueKind::string},
    {"json", ValueKind::string},
    {"jsonb", ValueKind::string},
});

// From "10,2".
ValueType decimal_or_string(std::string_view modifier) {
    const std::size_t comma = modifier.find(',');
    if (comma == std::string_view::npos) return {};
    const auto precision = parse_number<std::uint8_t>(modifier.substr(0, comma));
    const auto scale = parse_number<std::uint8_t>(modifier.substr(comma + 1));
    if (!precision || !scale || *precision > 38 || *scale > *precision) return {};
    return {ValueKind::decimal, *precision, *scale};
}

bool needs_quotes(std::string_view text, std::string_view special) {
    return text.empty() || std::ranges::any_of(text, [&](char each) {
               return each == ' ' || (each >= '\t' && each <= '\r') || special.contains(each);
           });
}

}  // namespace

Content Content::of(const Column& column) {
    const auto is_json = [](std::string_view name) { return name == "json" || name == "jsonb"; };
    if (!column.source_type.ends_with("[]")) return {column.type, is_json(column.source_type)};
    std::string name = column.source_type.substr(0, column.source_type.size() - 2);
    std::string modifier;
    if (const std::size_t open = name.find('('), close = name.find(')'); open < close && close != std::string::npos) {
        modifier = name.substr(open + 1, close - open - 1);
        name.erase(open, close - open + 1);
    }
    const auto* found = std::ranges::find(element_kinds, name, [](const auto& each) { return each.first; });
    if (found == element_kinds.end()) return {column.type};
    return {found->second == ValueKind::decimal ? decimal_or_string(modifier) : ValueType{found->second}, is_json(name),
            true};
}

std::optional<Texts> split_array(std::string_view text) {
    if (!text.starts_with('{') || text.starts_with("{{") || !text.ends_with('}')) return std::nullopt;
    Texts elements;
    for (std::size_t at = 1; at + 1 < text.size(); ++at) {
        std::optional<std::string>& element = elements.emplace_back();
        if (text[at] != '"') {
            const std::string_view bare = text.substr(at, text.find_first_of(",}", at) - at);
            if (bare != "NULL") element = bare;
            at += bare.size();
            continue;
        }
        element.emplace();
        for (++at; at + 1 < text.size() && text[at] != '"'; ++at) *element += text[text[at] == '\\' ? ++at : at];
        if (++at >= text.size()) return std::nullopt;
    }
    return elements;
}

std::string array_text(std::span<const std::optional<std::string>> elements) {
    std::string text = "{";
    for (const std::optional<std::string>& element : elements) {
        if (text.size() > 1) text += ',';
        if (!element) {
            text += "NULL";
        } else if (needs_quotes(*element, "{},\"\\") || (element->size() == 4 && lower_case(*element) == "null")) {
            text += '"';
            for (const char each : *element) text.append(each == '"' || each == '\\' ? "\\" : "") += each;
            text += '"';
        } else {
            text += *element;
        }
    }
    return text + '}';
}

void append_row_field(std::string& out, const std::optional<std::string>& field) {
    if (!field) return;
    if (!needs_quotes(*field, "(),\"\\")) {
        out += *field;
        return;
    }
    out += '"';
    for (const char each : *field) out.append(each == '"' || each == '\\' ? 2 : 1, each);
    out += '"';
}

}  // namespace tailrace
