#include "connectors/kafka/source_columns.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/text.h"
#include "change/calendar.h"
#include "change/compound_text.h"
#include "change/value_printer.h"
#include "events/field.h"
#include "records/binary_text.h"
#include "records/java.h"
#include "records/json_writer.h"

namespace tailrace::kafka {
namespace {

using records::Datum;
using records::Schema;
using records::Type;

struct Meaning {
    ValueKind kind;
    std::string sql;
    Type carrier = Type::string;
    std::int64_t nanoseconds = 0;  // In one of its units.
};

const Meaning* meaning_of(const Schema& schema, Dialect dialect = {}) {
    using enum ValueKind;
    if (schema.name.empty()) return nullptr;
    static const std::map<std::string, Meaning, std::less<>> meanings = [] {
        const std::string debezium = "io.debezium.";
        const std::string clock = "time without time zone";
        const std::string moment = "timestamp without time zone";
        return std::map<std::string, Meaning, std::less<>>{
            {debezium + "time.Date", {date, "date", Type::int32}},
            {std::string(records::date_name), {date, "date", Type::int32}},
            {debezium + "time.IsoDate", {date, "date"}},
            {debezium + "time.Time", {time, clock, Type::int32, 1'000'000}},
            {std::string(records::time_name), {time, clock, Type::int32, 1'000'000}},
            {debezium + "time.MicroTime", {time, clock, Type::int64, 1000}},
            {debezium + "time.NanoTime", {time, clock, Type::int64, 1}},
            {debezium + "time.IsoTime", {time, clock}},
            {debezium + "time.Timestamp", {timestamp, moment, Type::int64, 1'000'000}},
            {std::string(records::timestamp_name), {timestamp, moment, Type::int64, 1'000'000}},
            {debezium + "time.MicroTimestamp", {timestamp, moment, Type::int64, 1000}},
            {debezium + "time.NanoTimestamp", {timestamp, moment, Type::int64, 1}},
            {debezium + "time.IsoTimestamp", {timestamp, moment}},
            {debezium + "time.ZonedTimestamp", {timestamptz, "timestamp with time zone"}},
            {debezium + "time.ZonedTime", {string, "time with time zone"}},
            {debezium + "time.MicroDuration", {interval, "interval", Type::int64, 1000}},
            {debezium + "data.Uuid", {uuid, "uuid"}},
            {debezium + "data.Json", {string, "json"}},
            {debezium + "data.VariableScaleDecimal", {string, "numeric", Type::structure}},
            {debezium + "data.geometry.Point", {string, "point", Type::structure}}};
    }();
    const bool is_span = dialect.times_are_spans && schema.name == "io.debezium.time.MicroTime";
    const auto found = meanings.find(is_span ? "io.debezium.time.MicroDuration" : std::string_view{schema.name});
    return found != meanings.end() && found->second.carrier == schema.type ? &found->second : nullptr;
}

bool is_decimal(const Schema& schema) { return schema.type == Type::bytes && schema.name == records::decimal_name; }
bool is_plain_array(const Schema& schema) {
    return schema.type == Type::array && (schema.items->type < Type::array || meaning_of(*schema.items) != nullptr);
}

int scale_of(const Schema& schema) {
    const std::optional<int> scale = schema.number_parameter("scale");
    if (!scale) records::refuse_record("a decimal's schema has no scale", "Check what wrote the record.");
    return *scale;
}

std::pair<ValueType, std::string> type_for(const Schema& schema, Dialect dialect) {
    using enum ValueKind;
    if (const Meaning* meaning = meaning_of(schema, dialect)) return {{meaning->kind}, meaning->sql};
    if (is_plain_array(schema)) return {{}, type_for(*schema.items, dialect).second + "[]"};
    if (schema.type >= Type::array) return {{}, "json"};
    if (is_decimal(schema)) {
        const int precision = schema.number_parameter("connect.decimal.precision").value_or(0);
        if (precision < 1 || precision > 38 || scale_of(schema) < 0 || scale_of(schema) > precision)
            return {{}, "numeric"};
        return {{decimal, static_cast<std::uint8_t>(precision), static_cast<std::uint8_t>(scale_of(schema))},
                fmt::format("numeric({},{})", precision, scale_of(schema))};
    }
    const std::array<std::pair<ValueKind, const char*>, 9> by_type{{{int16, "smallint"},
                                                                    {int16, "smallint"},
                                                                    {int32, "integer"},
                                                                    {int64, "bigint"},
                                                                    {float32, "real"},
                                                                    {float64, "double precision"},
                                                                    {boolean, "boolean"},
                                                                    {string, "text"},
                                                                    {binary, "bytea"}}};
    const auto& [kind, sql] = by_type.at(std::to_underlying(schema.type));
    return {{kind}, sql};
}

template <typename T>
void put_value(Buffer& out, ValueKind kind, T value) {
    write_text(out, {kind}, {CellState::value, {reinterpret_cast<const char*>(&value), sizeof value}});
}

void lose_nanoseconds(Dialect dialect) {
    if (dialect.drops_nanoseconds) return;
    records::refuse_record("a time is finer than a microsecond",
                           "To cut such times short, give the address the parameter nanoseconds=drop.");
}

// Debezium lets the days of Postgres's infinities overflow, and not alike in the stream and in a snapshot, where the
// connector's time zone can make a day's difference.
void put_days(Buffer& out, std::int32_t days) {
    const auto is_near = [&](std::int32_t day) { return days >= day - 1 && days <= day + 1; };
    if (days == -2'147'472'692 || is_near(-622'191'234)) {
        out.append("infinity");
    } else if (days == -2'147'472'691 || is_near(-625'821'272)) {
        out.append("-infinity");
    } else {
        put_value(out, ValueKind::date, days);
    }
}

void put_count(Buffer& out, const Meaning& meaning, std::int64_t count, Dialect dialect) {
    constexpr std::int64_t least_infinite = 9'223'372'036'825'200'000;
    if (meaning.kind == ValueKind::date) {
        put_days(out, static_cast<std::int32_t>(count));
        return;
    }
    const Int128 nanoseconds = Int128{count} * meaning.nanoseconds;
    if (meaning.kind == ValueKind::timestamp &&
        (magnitude(count) >= least_infinite || magnitude(nanoseconds / 1000) >= least_infinite)) {
        out.append(count < 0 ? "-infinity" : "infinity");
        return;
    }
    if (nanoseconds % 1000 != 0) lose_nanoseconds(dialect);
    const auto micros = static_cast<std::int64_t>(nanoseconds / 1000) - (nanoseconds % 1000 < 0 ? 1 : 0);
    if (meaning.kind == ValueKind::interval) {
        put_value(out, meaning.kind,
                  IntervalValue{0, static_cast<std::int32_t>(micros / micros_per_day), micros % micros_per_day * 1000});
    } else if (meaning.kind == ValueKind::time && (micros < 0 || micros > micros_per_day)) {
        records::refuse_record("a time is not within a day", "Have the connector leave the column out.");
    } else {
        put_value(out, meaning.kind, micros);
    }
}

// From ISO 8601 with a zone, which is Z in all but a timestamp with one.
void put_iso(Buffer& out, ValueKind kind, std::string_view text, Dialect dialect) {
    const std::size_t mark = text.find('T');
    const std::size_t zone = std::min(
        text.find_first_of(mark == std::string_view::npos ? "Z" : "Z+-", mark == std::string_view::npos ? 0 : mark),
        text.size());
    const std::size_t year_end = text.find('-', 1);
    const auto number = [&](std::size_t at, std::size_t count) {
        return parse_number<std::int64_t>(text.substr(std::min(at, zone), std::min(count, zone - std::min(at, zone))))
            .value_or(0);
    };
    if (kind == ValueKind::time || kind == ValueKind::string || text.ends_with("infinity") ||
        year_end == std::string_view::npos) {
        out.append(records::replace_all(std::string(text), "Z", kind == ValueKind::string ? "+00" : ""));
        return;
    }
    const std::size_t sign = text.starts_with('+') ? 1 : 0;
    const std::int64_t days =
        days_since_1970({number(sign, year_end - sign) % 10'000'000, number(year_end + 1, 2), number(year_end + 4, 2)});
    if (mark == std::string_view::npos) {
        write_moment(out, kind, days, 0);
        return;
    }
    std::string fraction{mark + 10 < zone ? text.substr(mark + 10, zone - mark - 10) : ""};
    if (fraction.find_first_not_of('0', 6) != std::string::npos) lose_nanoseconds(dialect);
    fraction.resize(6, '0');
    const auto part = [&](std::size_t at) {
        return zone + at < text.size() ? parse_number<int>(text.substr(zone + at, 2)).value_or(0) : 0;
    };
    const std::int64_t ahead =
        (text.substr(zone).starts_with('-') ? -1 : 1) * ((part(1) * 3600) + (part(4) * 60) + part(7));
    const std::int64_t seconds =
        (number(mark + 1, 2) * 3600) + (number(mark + 4, 2) * 60) + number(mark + 7, 2) - ahead;
    const std::int64_t carried = floor_divide(seconds, 86'400);
    write_moment(out, kind, days + carried,
                 ((seconds - (carried * 86'400)) * micros_per_second) + parse_number<int>(fraction).value_or(0));
}

void put_structure(Buffer& out, const records::Value& value) {
    const auto part = [&](const char* name, Type type) {
        const records::Value field = value.field(name);
        if (field.datum.is_null() || field.schema->type != type)
            records::refuse_record(value.schema->name + " lacks a field", "Check what wrote the record.");
        return field.datum;
    };
    if (!value.schema->name.ends_with("Point")) {
        out.append(records::decimal_text(part("value", Type::bytes).as_text(),
                                         static_cast<int>(part("scale", Type::int32).as_integer())));
        return;
    }
    for (const char* name : {"x", "y"}) {
        out.put(*name == 'x' ? '(' : ',');
        put_value(out, ValueKind::float64, part(name, Type::float64).as_real());
    }
    out.put(')');
}

// Debezium writes these for a default that is a function's result, such as now().
bool stands_for_function(const Column& column, std::string_view text) {
    return (column.type.kind == ValueKind::uuid && text == "00000000-0000-0000-0000-000000000000") ||
           (column.type.kind != ValueKind::string && text.starts_with("1970-01-01"));
}

}  // namespace

Column column_for(const records::Field& field, Dialect dialect) {
    Column column{.name = field.name, .backfill = Backfill::null};
    std::tie(column.type, column.source_type) = type_for(*field.schema, dialect);
    if (field.schema->fallback.is_null()) return column;
    Buffer text;
    put_column_text(text, *field.schema, field.schema->fallback, dialect);
    if (stands_for_function(column, text.view())) return column;
    column.backfill = Backfill::value;
    column.backfill_text = text.view();
    return column;
}

std::optional<Column> wider_of(const Column& known, const Column& sent) {
    const auto are_both = [&](ValueKind least, ValueKind most) {
        return std::min(known.type.kind, sent.type.kind) >= least && std::max(known.type.kind, sent.type.kind) <= most;
    };
    if (known.source_type == sent.source_type) return known;
    const bool are_decimals = are_both(ValueKind::decimal, ValueKind::decimal) && known.type.scale == sent.type.scale;
    if (!are_decimals && !are_both(ValueKind::int16, ValueKind::int64)) return std::nullopt;
    Column wider = known;
    if (sent.type.kind > known.type.kind || sent.type.precision > known.type.precision)
        std::tie(wider.type, wider.source_type) = std::tie(sent.type, sent.source_type);
    return wider;
}

void put_column_text(Buffer& out, const Schema& schema, Datum datum, Dialect dialect) {
    const Meaning* meaning = meaning_of(schema, dialect);
    if (meaning != nullptr && schema.is_integer()) {
        put_count(out, *meaning, datum.as_integer(), dialect);
    } else if (meaning != nullptr && schema.type == Type::structure) {
        put_structure(out, {records::SchemaRef{records::SchemaRef{}, &schema}, datum});
    } else if (meaning != nullptr && schema.name.contains(".time.")) {
        put_iso(out, meaning->kind, datum.as_text(), dialect);
    } else if (schema.type == Type::string) {
        out.append(meaning != nullptr && meaning->kind == ValueKind::uuid ? lower_case(datum.as_text())
                                                                          : datum.as_text());
    } else if (schema.is_integer()) {
        records::put_integer(out, datum.as_integer());
    } else if (schema.type == Type::float32) {
        put_value(out, ValueKind::float32, static_cast<float>(datum.as_real()));
    } else if (schema.type == Type::float64) {
        put_value(out, ValueKind::float64, datum.as_real());
    } else if (schema.type == Type::boolean) {
        out.put(datum.as_integer() != 0 ? 't' : 'f');
    } else if (is_decimal(schema)) {
        out.append(records::decimal_text(datum.as_text(), scale_of(schema)));
    } else if (schema.type == Type::bytes) {
        write_text(out, {ValueKind::binary}, {CellState::value, datum.as_text()});
    } else if (is_plain_array(schema)) {
        Texts items;
        for (const Datum& item : datum.as_list()) {
            Buffer text;
            if (!item.is_null()) put_column_text(text, *schema.items, item, dialect);
            items.push_back(item.is_null() ? std::nullopt : std::optional{std::string(text.view())});
        }
        out.append(array_text(items));
    } else {
        put_json(out, schema, datum, {.decimals_as_numbers = true});
    }
}

bool is_placeholder(const Schema& schema, Datum datum) {
    constexpr std::string_view word = "__debezium_unavailable_value";
    // Then come an hstore's, a uuid that is made from the word, bytes as text, and arrays that had no schema.
    constexpr auto forms = std::to_array<std::string_view>(
        {word, R"({"__debezium_unavailable_value":"__debezium_unavailable_value"})",
         "b68a35a7-17ad-35b3-af2a-ae46edb4545a", "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
         "5f5f646562657a69756d5f756e617661696c61626c655f76616c7565", R"(["__debezium_unavailable_value"])",
         R"(["b68a35a7-17ad-35b3-af2a-ae46edb4545a"])", R"(["X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="])",
         "[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101]"});
    if (schema.type == Type::string || schema.type == Type::bytes) return std::ranges::contains(forms, datum.as_text());
    if (schema.type != Type::array && schema.type != Type::map) return false;
    const std::span<const Datum> items = datum.as_list();
    if (items.size() == 1 && !items[0].is_null()) return is_placeholder(*schema.items, items[0]);
    records::Arena arena{word.size() * sizeof datum};
    return datum == events::placeholder_for(schema, word, arena);
}

}  // namespace tailrace::kafka
