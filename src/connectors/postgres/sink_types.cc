#include "connectors/postgres/sink_types.h"

#include <fmt/format.h>

#include <algorithm>

#include "connectors/postgres/sql.h"

namespace tailrace::postgres {
namespace {

// The first of `wanted` that stands outside quotes and parentheses.
std::size_t find_outside(std::string_view text, char wanted) {
    char open_quote = '\0';
    int depth = 0;
    for (std::size_t at = 0; at < text.size(); ++at) {
        const char letter = text[at];
        if (open_quote != '\0') {
            if (letter == open_quote) open_quote = '\0';
        } else if (letter == '\'' || letter == '"') {
            open_quote = letter;
        } else if (letter == '(' || letter == ')') {
            depth += letter == '(' ? 1 : -1;
        } else if (letter == wanted && depth == 0) {
            return at;
        }
    }
    return text.size();
}

// A body reads ENUM ('a', 'b') or (a integer, b numeric(4,2)).
std::vector<std::string_view> items_of(std::string_view body) {
    std::vector<std::string_view> items;
    body.remove_prefix(body.find('(') + 1);
    for (body.remove_suffix(1); !body.empty();) {
        items.push_back(body.substr(0, find_outside(body, ',')));
        body.remove_prefix(std::min(items.back().size() + 2, body.size()));
    }
    return items;
}

std::string_view field_name(std::string_view field) { return field.substr(0, find_outside(field, ' ')); }
std::string_view field_type(std::string_view field) { return field.substr(find_outside(field, ' ')); }

std::string alter(const TypeDefinition& type) { return "ALTER TYPE " + quote(TableName{type.schema, type.name}); }

}  // namespace

std::vector<std::string> add_labels(const TypeDefinition& theirs, const TypeDefinition& ours) {
    const std::vector<std::string_view> present = items_of(theirs.body);
    const std::vector<std::string_view> wanted = items_of(ours.body);
    std::vector<std::string> statements;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
        if (std::ranges::contains(present, wanted[i])) continue;
        std::string place;
        if (i > 0) {
            place = fmt::format(" AFTER {}", wanted[i - 1]);
        } else if (!present.empty()) {
            place = fmt::format(" BEFORE {}", present[0]);
        }
        statements.push_back(fmt::format("{} ADD VALUE IF NOT EXISTS {}{};", alter(ours), wanted[i], place));
    }
    return statements;
}

std::optional<std::string> alter_fields(const TypeDefinition& theirs, const TypeDefinition& ours, bool may_drop) {
    const std::vector<std::string_view> present = items_of(theirs.body);
    const std::vector<std::string_view> wanted = items_of(ours.body);
    std::string sql;
    std::size_t next = 0;
    for (const std::string_view field : present) {
        if (next < wanted.size() && wanted[next] == field) {
            ++next;
            continue;
        }
        if (std::ranges::contains(wanted, field_name(field), field_name)) return std::nullopt;
        const bool renamed = next < wanted.size() && field_type(wanted[next]) == field_type(field) &&
                             !std::ranges::contains(present, field_name(wanted[next]), field_name);
        if (renamed) {
            sql += fmt::format("{} RENAME ATTRIBUTE {} TO {};", alter(ours), field_name(field),
                               field_name(wanted[next++]));
        } else if (may_drop) {
            sql += fmt::format("{} DROP ATTRIBUTE {};", alter(ours), field_name(field));
        } else {
            return std::nullopt;
        }
    }
    for (; next < wanted.size(); ++next) sql += fmt::format("{} ADD ATTRIBUTE {};", alter(ours), wanted[next]);
    return sql;
}

}  // namespace tailrace::postgres
