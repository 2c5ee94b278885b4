#include "connectors/postgres/value_output.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "connectors/postgres/calendar.h"

namespace tailrace::postgres {
namespace {

__extension__ using UInt128 = unsigned __int128;

// Indexed by ValueKind.
constexpr auto native_types = std::to_array<NativeType>({{16, "bool"},
                                                         {21, "int2"},
                                                         {23, "int4"},
                                                         {20, "int8"},
                                                         {700, "float4"},
                                                         {701, "float8"},
                                                         {1700, "numeric"},
                                                         {1082, "date"},
                                                         {1083, "time"},
                                                         {1114, "timestamp"},
                                                         {1184, "timestamptz"},
                                                         {1186, "interval"},
                                                         {2950, "uuid"},
                                                         {17, "bytea"},
                                                         {25, "text"}});
static_assert(native_types.size() == std::to_underlying(ValueKind::string) + 1);

constexpr std::size_t longest_scalar = 64;

template <typename... Arguments>
void print(Buffer& out, fmt::format_string<const Arguments&...> format, const Arguments&... arguments) {
    std::array<char, longest_scalar> room;  // NOLINT(*-member-init): written before it is read.
    out.append({room.data(), fmt::format_to(room.data(), format, arguments...)});
}

template <typename T>
void write_float(Buffer& out, T value) {
    if (std::isnan(value)) {
        out.append("NaN");
    } else if (std::isinf(value)) {
        out.append(value < 0 ? "-Infinity" : "Infinity");
    } else {
        print(out, "{}", value);
    }
}

UInt128 magnitude(Int128 value) { return value < 0 ? -static_cast<UInt128>(value) : static_cast<UInt128>(value); }

void write_decimal(Buffer& out, Int128 value, std::size_t scale) {
    std::array<char, longest_scalar> room{};
    const std::string_view digits{room.data(), fmt::format_to(room.data(), "{}", magnitude(value))};
    const std::size_t whole = digits.size() > scale ? digits.size() - scale : 0;
    if (value < 0) out.put('-');
    out.append(whole > 0 ? digits.substr(0, whole) : "0");
    if (scale == 0) return;
    out.put('.');
    for (std::size_t zeros = scale - (digits.size() - whole); zeros > 0; --zeros) out.put('0');
    out.append(digits.substr(whole));
}

void write_clock(Buffer& out, std::int64_t micros) {
    const std::int64_t seconds = micros / micros_per_second;
    print(out, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if (micros % micros_per_second == 0) return;
    print(out, ".{:06}", micros % micros_per_second);
    out.end_at(out.data() + out.view().find_last_not_of('0') + 1);
}

void write_hex(Buffer& out, std::string_view bytes) {
    constexpr std::string_view digits = "0123456789abcdef";
    char* end = out.extend(bytes.size() * 2);
    for (const char byte : bytes) {
        *end++ = digits[static_cast<unsigned char>(byte) / 16];
        *end++ = digits[static_cast<unsigned char>(byte) % 16];
    }
}

// Digits in base 10,000, the most significant first, aligned at the decimal point. The server trims their zeros.
template <typename Unsigned>
void write_numeric(Buffer& out, Unsigned rest, bool negative, unsigned scale) {
    constexpr std::array<unsigned, 5> powers{1, 10, 100, 1000, 10'000};
    std::array<std::uint16_t, 12> digits{};
    std::size_t count = 0;
    if (const unsigned partial = scale % 4; partial != 0) {
        digits[count++] = static_cast<std::uint16_t>(rest % powers[partial] * powers[4 - partial]);
        rest /= powers[partial];
    }
    for (; rest != 0; rest /= 10'000) digits[count++] = static_cast<std::uint16_t>(rest % 10'000);
    out.put_big_endian(static_cast<std::uint16_t>(count));
    out.put_big_endian(static_cast<std::int16_t>(static_cast<int>(count) - 1 - static_cast<int>((scale + 3) / 4)));
    out.put_big_endian(static_cast<std::uint16_t>(negative ? 0x4000 : 0));
    out.put_big_endian(static_cast<std::uint16_t>(scale));
    while (count > 0) out.put_big_endian(digits[--count]);
}

}  // namespace

NativeType native_type(ValueKind kind) { return native_types[std::to_underlying(kind)]; }

bool is_sent_as_its_text(Oid type) {
    constexpr Oid json = 114;
    constexpr Oid bpchar = 1042;
    constexpr Oid varchar = 1043;
    return type == native_type(ValueKind::string).oid || type == varchar || type == bpchar || type == json ||
           type == jsonb_oid;
}

ValueType value_type_of(Oid type, int modifier) {
    const auto* found = std::ranges::find(native_types, type, &NativeType::oid);
    if (found == native_types.end()) return {};
    const auto kind = static_cast<ValueKind>(found - native_types.begin());
    if (kind != ValueKind::decimal) return {kind};
    // A negative scale reads as a large one, and is left as text like the rest that decimal128 cannot hold.
    const int precision = (modifier - 4) / 65'536;
    const int scale = (modifier - 4) % 65'536;
    if (modifier < 4 || precision > 38 || scale > precision) return {};
    return {kind, static_cast<std::uint8_t>(precision), static_cast<std::uint8_t>(scale)};
}

void write_moment(Buffer& out, ValueKind kind, std::int64_t days, std::int64_t micros) {
    const CivilDate date = civil_date(days);
    print(out, "{:04}-{:02}-{:02}", date.year > 0 ? date.year : 1 - date.year, date.month, date.day);
    if (kind != ValueKind::date) {
        out.put(' ');
        write_clock(out, micros);
    }
    if (kind == ValueKind::timestamptz) out.append("+00");
    if (date.year <= 0) out.append(" BC");
}

void write_text(Buffer& out, ValueType type, const Cell& cell) {
    switch (cell.state == CellState::text ? ValueKind::string : type.kind) {
        using enum ValueKind;
        case string: out.append(cell.bytes); break;
        case boolean: out.put(cell.bytes[0] != 0 ? 't' : 'f'); break;
        case int16: print(out, "{}", cell.as<std::int16_t>()); break;
        case int32: print(out, "{}", cell.as<std::int32_t>()); break;
        case int64: print(out, "{}", cell.as<std::int64_t>()); break;
        case float32: write_float(out, cell.as<float>()); break;
        case float64: write_float(out, cell.as<double>()); break;
        case decimal: write_decimal(out, cell.as<Int128>(), type.scale); break;
        case date: write_moment(out, date, cell.as<std::int32_t>(), 0); break;
        case time: write_clock(out, cell.as<std::int64_t>()); break;
        case timestamp:
        case timestamptz: {
            const auto micros = cell.as<std::int64_t>();
            const std::int64_t into_day = ((micros % micros_per_day) + micros_per_day) % micros_per_day;
            write_moment(out, type.kind, floor_divide(micros, micros_per_day), into_day);
            break;
        }
        case interval: {
            const auto value = cell.as<IntervalValue>();
            print(out, "{} mons {} days {}", value.months, value.days, value.nanoseconds < 0 ? '-' : '+');
            write_clock(out, std::abs(value.nanoseconds / 1000));
            break;
        }
        case uuid:
            for (std::size_t at = 0; const std::size_t bytes : {4U, 2U, 2U, 2U, 6U}) {
                if (at > 0) out.put('-');
                write_hex(out, cell.bytes.substr(at, bytes));
                at += bytes;
            }
            break;
        case binary:
            out.append("\\x");
            write_hex(out, cell.bytes);
            break;
    }
}

void write_binary(Buffer& out, ValueType type, const Cell& cell) {
    switch (type.kind) {
        using enum ValueKind;
        case boolean:
        case uuid:
        case binary:
        case string: out.append(cell.bytes); break;
        case int16: out.put_big_endian(cell.as<std::int16_t>()); break;
        case int32:
        case float32: out.put_big_endian(cell.as<std::int32_t>()); break;
        case int64:
        case float64:
        case time: out.put_big_endian(cell.as<std::int64_t>()); break;
        case date: out.put_big_endian(cell.as<std::int32_t>() - epoch_shift_days); break;
        case timestamp:
        case timestamptz: out.put_big_endian(cell.as<std::int64_t>() - epoch_shift_micros); break;
        case interval: {
            const auto value = cell.as<IntervalValue>();
            out.put_big_endian(value.nanoseconds / 1000);
            out.put_big_endian(value.days);
            out.put_big_endian(value.months);
            break;
        }
        case decimal: {
            const auto value = cell.as<Int128>();
            if (const UInt128 size = magnitude(value); size >> 64U == 0) {
                write_numeric(out, static_cast<std::uint64_t>(size), value < 0, type.scale);
            } else {
                write_numeric(out, size, value < 0, type.scale);
            }
            break;
        }
    }
}

std::string show_cell(ValueType type, const Cell& cell) {
    if (cell.state == CellState::null) return "NULL";
    if (cell.state == CellState::absent) return "?";
    Buffer text;
    write_text(text, type, cell);
    std::size_t end = 80;
    if (text.size() <= end) return std::string(text.view());
    while ((static_cast<unsigned char>(text.view()[end]) & 0xC0U) == 0x80 && end > 0) --end;
    return std::string(text.view().substr(0, end)) + "...";
}

}  // namespace tailrace::postgres
