#include "change/value_printer.h"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "change/calendar.h"

namespace tailrace {
namespace {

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
        constexpr T least_with_exponent = std::numeric_limits<T>::digits10 == 6 ? T{1e6F} : static_cast<T>(1e15);
        const bool is_plain =
            value == 0 || (std::abs(value) >= static_cast<T>(1e-4) && std::abs(value) < least_with_exponent);
        const auto format = is_plain ? std::chars_format::fixed : std::chars_format::scientific;
        char* const start = out.room(longest_scalar);
        out.end_at(std::to_chars(start, start + longest_scalar, value, format).ptr);
    }
}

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

// "1 year 2 mons -3 days +04:05:06.7"
void write_interval(Buffer& out, const IntervalValue& value) {
    bool any = false;
    bool after_negative = false;
    const auto begin_part = [&](std::int64_t amount) {
        if (std::exchange(any, true)) out.put(' ');
        if (std::exchange(after_negative, amount < 0) && amount >= 0) out.put('+');
    };
    for (const auto& [amount, unit] :
         {std::pair{value.months / 12, "year"}, {value.months % 12, "mon"}, {value.days, "day"}}) {
        if (amount == 0) continue;
        begin_part(amount);
        print(out, "{} {}{}", amount, unit, amount == 1 ? "" : "s");
    }
    if (any && value.nanoseconds == 0) return;
    begin_part(value.nanoseconds);
    if (value.nanoseconds < 0) out.put('-');
    write_clock(out, std::abs(value.nanoseconds / 1000));
}

}  // namespace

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
        case interval: write_interval(out, cell.as<IntervalValue>()); break;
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

}  // namespace tailrace
