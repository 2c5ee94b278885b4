#include "connectors/mysql/sink_types.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "base/text.h"
#include "connectors/mysql/sql.h"

namespace tailrace::mysql::target {
namespace {

using enum ColumnType::Family;

constexpr std::uint32_t bytes_per_character = 4;
constexpr std::uint32_t key_bytes_max = 3072;
constexpr std::uint32_t row_bytes_max = 64'000;
// InnoDB keeps a row within half a page, but for those columns that could be longer than 255 bytes.
constexpr std::uint32_t page_bytes_max = 7'600;
constexpr std::uint32_t longest_in_page = 255;
constexpr std::uint32_t pointer_bytes = 21;
constexpr std::uint32_t decimal_digits_max = 65;
constexpr std::uint32_t decimal_scale_max = 30;
constexpr std::uint32_t longest_interval = 80;
constexpr std::size_t name_characters_max = 64;
constexpr std::size_t columns_max = 1017;
const ColumnType any_text{long_text, 4};
const ColumnType any_bytes{long_binary, 4};

// What stands in the brackets of `name(..)`.
std::optional<std::string_view> modifier_of(std::string_view type, std::string_view name) {
    if (!type.starts_with(name) || !type.substr(name.size()).starts_with('(') || !type.ends_with(')'))
        return std::nullopt;
    return type.substr(name.size() + 1, type.size() - name.size() - 2);
}

// Of a number with a fixed scale, even if it is too wide for Arrow.
std::optional<ColumnType> as_decimal(const Column& column) {
    if (column.type.kind == ValueKind::decimal) return ColumnType{decimal, column.type.precision, column.type.scale};
    const std::optional<std::string_view> modifier = modifier_of(column.source_type, "numeric");
    if (!modifier || !modifier->contains(',')) return std::nullopt;
    const auto precision = parse_number<std::uint32_t>(modifier->substr(0, modifier->find(',')));
    const auto scale = parse_number<std::uint32_t>(modifier->substr(modifier->find(',') + 1));
    return precision && scale ? std::optional{ColumnType{decimal, std::max(*precision, *scale), *scale}} : std::nullopt;
}

ColumnType mapped_type(const Column& column) {
    switch (column.type.kind) {
        case ValueKind::boolean: return {.family = integer, .length = 1, .is_boolean = true};
        case ValueKind::int16: return {integer, 2};
        case ValueKind::int32: return {integer, 4};
        case ValueKind::int64: return {integer, 8};
        case ValueKind::float32: return {floating, 4};
        case ValueKind::float64: return {floating, 8};
        case ValueKind::date: return {date};
        case ValueKind::time: return {time, 0, 6};
        case ValueKind::timestamp:
        case ValueKind::timestamptz: return {datetime, 0, 6};
        case ValueKind::interval: return {varying_text, longest_interval};
        case ValueKind::uuid: return {fixed_text, 36};
        case ValueKind::binary: return any_bytes;
        case ValueKind::decimal:
        case ValueKind::string: break;
    }
    if (const std::optional<ColumnType> number = as_decimal(column)) return *number;
    // MySQL would trim the padding of a char(n).
    for (const std::string_view name : {"character varying", "character"}) {
        if (const auto length = parse_number<std::uint32_t>(modifier_of(column.source_type, name).value_or("")))
            return {varying_text, *length};
    }
    return any_text;
}

ColumnType available_type(const Column& column, const Server& server) {
    ColumnType type = native_type_of(column).value_or(mapped_type(column));
    switch (type.family) {
        case floating: type.scale = 0; break;  // Its values have been rounded once already.
        case decimal: return type.length <= decimal_digits_max && type.scale <= decimal_scale_max ? type : any_text;
        case json: return server.is_mariadb ? any_text : type;
        case vector: return server.version >= (server.is_mariadb ? 110'700 : 90'000) ? type : any_bytes;
        case uuid:
        case inet4:
        case inet6:
            if (server.is_mariadb && server.version >= 101'000) break;
            return type.family == uuid ? mapped_type(column) : ColumnType{varying_text, 45};
        default: break;
    }
    return type;
}

bool is_bytes(const ColumnType& type) { return type.family >= fixed_binary && type.family <= long_binary; }
bool is_apart_from_row(const ColumnType& type) {
    return type.family == long_text || type.family == long_binary || type.family == json || type.family == geometry;
}
bool has_length(const ColumnType& type) { return (type.is_text() || is_bytes(type)) && !is_apart_from_row(type); }

// No less than a value takes in a row or a key.
std::uint32_t bytes_of(const ColumnType& type) {
    if (is_apart_from_row(type)) return pointer_bytes;
    if (has_length(type) || type.family == vector) return type.length * (is_bytes(type) ? 1 : bytes_per_character);
    if (type.family == decimal) return (type.length / 2) + 2;
    return type.family >= uuid ? 16 : 8;
}

// The parts that are too long share what the others leave.
void fit_key(const TableSchema& schema, std::vector<ColumnType>& types) {
    const auto need = [&](std::uint32_t column) {
        return is_apart_from_row(types[column]) ? UINT32_MAX : bytes_of(types[column]);
    };
    std::vector<std::uint32_t> parts = schema.key;
    std::ranges::stable_sort(parts, {}, need);
    std::uint32_t room = key_bytes_max;
    for (auto left = static_cast<std::uint32_t>(parts.size()); const std::uint32_t column : parts) {
        ColumnType& type = types[column];
        if (const std::uint32_t share = room / left--; need(column) > share) {
            type = is_bytes(type) ? ColumnType{varying_binary, share}
                                  : ColumnType{varying_text, share / bytes_per_character};
        }
        room -= bytes_of(type);
    }
}

// The widest columns leave the row, until the rest fit.
void fit_row(const TableSchema& schema, std::vector<ColumnType>& types, std::uint32_t room,
             std::uint32_t (*size_of)(const ColumnType&)) {
    std::uint64_t total = 0;
    std::vector<std::uint32_t> movable;
    for (std::uint32_t column = 0; column < types.size(); ++column) {
        total += size_of(types[column]) + 2;
        if (has_length(types[column]) && size_of(types[column]) > pointer_bytes &&
            !std::ranges::contains(schema.key, column))
            movable.push_back(column);
    }
    std::ranges::stable_sort(movable, {}, [&](std::uint32_t column) { return size_of(types[column]); });
    for (; total > room && !movable.empty(); movable.pop_back()) {
        ColumnType& type = types[movable.back()];
        total -= size_of(type) - pointer_bytes;
        type = is_bytes(type) ? any_bytes : any_text;
    }
}

std::uint32_t bytes_in_page(const ColumnType& type) {
    return bytes_of(type) > longest_in_page ? pointer_bytes : bytes_of(type);
}

// Empty if MySQL takes it.
std::string_view fault_in_name(std::string_view name) {
    const auto starts_character = [](char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80; };
    if (std::cmp_greater(std::ranges::count_if(name, starts_character), name_characters_max))
        return "is longer than 64 characters";
    if (std::ranges::any_of(name, [](char byte) { return static_cast<unsigned char>(byte) >= 0xF0; }))
        return "has a character beyond U+FFFF";
    return name.ends_with(' ') ? "ends in a space" : "";
}

}  // namespace

std::optional<ColumnType> native_type_of(const Column& column) {
    std::optional<ColumnType> type = ColumnType::of(column);
    if (type && (type->value_type() != column.type || type->portable_sql() != column.source_type)) type.reset();
    return type;
}

std::vector<ColumnType> wanted_types(const TableSchema& schema, const Server& server) {
    std::vector<ColumnType> types;
    types.reserve(schema.columns.size());
    for (const Column& column : schema.columns) types.push_back(available_type(column, server));
    fit_key(schema, types);
    fit_row(schema, types, row_bytes_max, bytes_of);
    fit_row(schema, types, page_bytes_max, bytes_in_page);
    return types;
}

std::string type_definition(const ColumnType& type, const Server& server, std::string_view collation) {
    if (!type.is_text() && !type.has_labels()) return type.sql();
    return fmt::format("{} COLLATE {}", type.sql(), collation.empty() ? server.exact_collation() : collation);
}

bool is_large(const ColumnType& type) { return is_apart_from_row(type) || type.family == vector; }

bool can_hold(const ColumnType& type, const Column& column) {
    const ValueKind kind = column.type.kind;
    const std::optional<ColumnType> native = native_type_of(column);
    const bool is_native = native && native->family == type.family;
    const bool is_integer = kind == ValueKind::int16 || kind == ValueKind::int32 || kind == ValueKind::int64;
    const std::optional<ColumnType> number = as_decimal(column);
    switch (type.family) {
        case fixed_text:
        case varying_text:
        case long_text: return true;
        case integer: return is_integer || kind == ValueKind::boolean || (number && number->scale == 0);
        case decimal: return is_integer || (number && number->scale <= type.scale);
        case floating:
            if (type.scale != 0) return native == type;
            return kind == ValueKind::float32 || (kind == ValueKind::float64 && type.length == 8);
        case bit: return is_native ? native->length == type.length : kind == ValueKind::boolean && type.length == 1;
        case date: return kind == ValueKind::date;
        case time: return kind == ValueKind::time || kind == ValueKind::interval;
        case datetime:
        case timestamp: return kind == ValueKind::timestamp || kind == ValueKind::timestamptz;
        case fixed_binary:
        case varying_binary:
        case long_binary: return kind == ValueKind::binary;
        case enumeration: return kind == ValueKind::string;
        case set:
            return is_native &&
                   (type.keeps_values_of(*native) || native->keeps_values_of(type) || type.sql().contains('?'));
        case json: return is_native || column.source_type == "jsonb";
        case uuid: return kind == ValueKind::uuid;
        case year:
        case geometry:
        case vector:
        case inet4:
        case inet6: break;
    }
    return is_native;
}

Problems check_definable(const TableSchema& schema) {
    const std::string table = schema.name.display();
    const std::string remedy = "Change that with the sink's `tables`, or leave the table out with --exclude.";
    if (schema.columns.empty() || schema.columns.size() > columns_max) {
        return {{fmt::format("table {} has {}, and InnoDB takes from 1 to {}", table,
                             counted(schema.columns.size(), "column"), columns_max),
                 remedy}};
    }
    Problems problems;
    const auto check_name = [&](const std::string& name) {
        if (const std::string_view fault = fault_in_name(name); !fault.empty())
            problems.push_back(
                {fmt::format("table {}: MySQL refuses {}, which {}", table, quote(name), fault), remedy});
    };
    check_name(schema.name.schema);
    check_name(schema.name.table);
    std::map<std::string, std::string> seen;
    for (const Column& column : schema.columns) {
        check_name(column.name);
        const auto [earlier, is_new] = seen.try_emplace(lower_case(column.name), column.name);
        if (is_new) continue;
        problems.push_back({fmt::format("columns {} and {} of table {} collide in MySQL, which ignores their case",
                                        quote(earlier->second), quote(column.name), table),
                            remedy});
    }
    return problems;
}

std::optional<Problem> check_column(const TableSchema& schema, std::uint32_t column, const TargetTable& table,
                                    const TargetColumn& there, const Server& server) {
    const Column& given = schema.columns[column];
    const std::string subject = fmt::format("column {} of target table {}", quote(there.name), table.name.display());
    const auto fix = [&](const ColumnType& type) {
        return fmt::format("ALTER TABLE {} MODIFY {} {} {};", quote(table.name), quote(there.name),
                           type_definition(type, server), there.is_nullable ? "NULL" : "NOT NULL");
    };
    if (!there.type || !can_hold(*there.type, given)) {
        return Problem{fmt::format("{} is {}, which would change the source's values of {}", subject, there.type_sql,
                                   given.source_type),
                       "Run at the target:", fix(wanted_types(schema, server)[column])};
    }
    if (schema.key_kind != KeyKind::strict || !std::ranges::contains(schema.key, column) ||
        given.type.kind != ValueKind::string || !there.type->is_text() || there.compares_exactly())
        return std::nullopt;
    // A source of the same kind may well have that collation too.
    const bool is_native = native_type_of(given).has_value();
    return Problem{
        fmt::format("{} is in the key, and its collation {} takes different texts for equal", subject, there.collation),
        is_native ? "Unless the source's does so too, run at the target:" : "Run at the target:", fix(*there.type),
        is_native ? Problem::Severity::warning : Problem::Severity::blocking};
}

std::optional<Problem> check_engine(const TargetTable& table) {
    if (table.engine == "InnoDB") return std::nullopt;
    if (table.engine.empty())
        return Problem{fmt::format("{} is a view at the target", table.name.display()), "Rename or drop it."};
    return Problem{fmt::format("target table {} has the engine {}, so its rows could not commit with the checkpoint",
                               table.name.display(), table.engine),
                   "Run at the target:", fmt::format("ALTER TABLE {} ENGINE = InnoDB;", quote(table.name))};
}

std::optional<Problem> warn_of_computed(const TableSchema& schema) {
    std::vector<std::string> names;
    names.reserve(schema.computed.size());
    for (const ComputedColumn& column : schema.computed) names.push_back(quote(column.name));
    if (names.empty()) return std::nullopt;
    return Problem::warning(fmt::format("table {} goes to MySQL without {}: the source does not send generated values",
                                        schema.name.display(), join(names)),
                            "Add them at the target as generated columns.");
}

Problem names_collide(const TableName& one, const TableName& other, const TableName& place) {
    return {fmt::format("tables {} and {} collide: both are {} at the target", one.display(), other.display(),
                        place.display()),
            "Give one another name with `as`, or leave it out with --exclude."};
}

}  // namespace tailrace::mysql::target
