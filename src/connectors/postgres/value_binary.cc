#include "connectors/postgres/value_binary.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/error.h"
#include "connectors/postgres/pgoutput.h"
#include "connectors/postgres/value_output.h"

namespace tailrace::postgres {
namespace {

constexpr std::uint16_t numeric_negative = 0x4000;
constexpr std::uint16_t numeric_nan = 0xC000;
constexpr std::array powers_of_ten{1, 10, 100, 1000, 10'000};

template <typename T>
bool add_infinity(ColumnBuilder& column, T value) {
    if (value != std::numeric_limits<T>::min() && value != std::numeric_limits<T>::max()) return false;
    column.add_text(value < 0 ? "-infinity" : "infinity");
    return true;
}

void add_date(ColumnBuilder& column, std::int32_t since_2000) {
    if (add_infinity(column, since_2000)) return;
    if (since_2000 > std::numeric_limits<std::int32_t>::max() - epoch_shift_days) WireReader::malformed();
    if (since_2000 < earliest_day - epoch_shift_days) WireReader::malformed();
    column.add_value(since_2000 + epoch_shift_days);
}

void add_time(ColumnBuilder& column, std::int64_t micros) {
    if (micros < 0 || micros > micros_per_day) WireReader::malformed();
    if (micros < micros_per_day) {
        column.add_value(micros);
    } else {
        column.add_text("24:00:00");
    }
}

void add_timestamp(ColumnBuilder& column, std::int64_t since_2000) {
    if (add_infinity(column, since_2000)) return;
    if (since_2000 < (earliest_day - epoch_shift_days) * micros_per_day) WireReader::malformed();
    if (since_2000 <= std::numeric_limits<std::int64_t>::max() - epoch_shift_micros) {
        column.add_value(since_2000 + epoch_shift_micros);
        return;
    }
    Buffer text;
    write_moment(text, column.type().kind, (since_2000 / micros_per_day) + epoch_shift_days,
                 since_2000 % micros_per_day);
    column.add_text(text.view());
}

// Digits in base 10,000, of which the first counts 10,000^weight.
void add_decimal(ColumnBuilder& column, WireReader in) {
    int digits_left = in.number<std::uint16_t>();
    const int weight = in.number<std::int16_t>();
    const auto sign = in.number<std::uint16_t>();
    in.number<std::uint16_t>();
    if (sign == numeric_nan) {
        column.add_text("NaN");
        return;
    }
    Int128 value = 0;
    for (int places = ((weight + 1) * 4) + column.type().scale; places > 0; places -= 4) {
        int digit = digits_left-- > 0 ? in.number<std::uint16_t>() : 0;
        const int room = std::clamp(column.type().precision + 4 - places, 0, 4);
        check(digit < powers_of_ten[static_cast<std::size_t>(room)], "a numeric has more digits than its column");
        int base = 10'000;
        for (int beyond_scale = 4 - places; beyond_scale > 0; --beyond_scale) {
            digit /= 10;
            base /= 10;
        }
        value = (value * base) + digit;
    }
    check(digits_left <= 0, "a numeric has more decimals than its column");
    column.add_value(sign == numeric_negative ? -value : value);
}

void add_value(ColumnBuilder& column, Oid type, std::string_view bytes) {
    WireReader in{bytes};
    switch (column.type().kind) {
        using enum ValueKind;
        case string: column.add_bytes(bytes.substr(in.take(type == jsonb_oid ? 1 : 0).size())); break;
        case binary: column.add_bytes(bytes); break;
        case boolean:
        case uuid: column.add_bytes(in.take(column.type().width())); break;
        case int16: column.add_value(in.number<std::int16_t>()); break;
        case int32:
        case float32: column.add_value(in.number<std::int32_t>()); break;
        case int64:
        case float64: column.add_value(in.number<std::int64_t>()); break;
        case decimal: add_decimal(column, in); break;
        case date: add_date(column, in.number<std::int32_t>()); break;
        case time: add_time(column, in.number<std::int64_t>()); break;
        case timestamp:
        case timestamptz: add_timestamp(column, in.number<std::int64_t>()); break;
        case interval: fail_invariant("an interval was read in binary");
    }
}

}  // namespace

// An interval beyond Arrow's range would have to be printed exactly as the server does it.
bool BinaryCopyDecoder::reads(Oid base_type, ValueType type) {
    return type.kind == ValueKind::string ? is_sent_as_its_text(base_type) : type.kind != ValueKind::interval;
}

std::string_view BinaryCopyDecoder::row_in(std::string_view message) {
    if (!std::exchange(header_seen_, true)) {
        if (!message.starts_with(binary_copy_header)) WireReader::malformed();
        message.remove_prefix(binary_copy_header.size());
    }
    return message == "\xFF\xFF" ? std::string_view{} : message;
}

void BinaryCopyDecoder::add_row(std::span<ColumnBuilder> columns, std::string_view row) const {
    WireReader in{row};
    if (in.number<std::uint16_t>() != columns.size()) WireReader::malformed();
    for (std::size_t i = 0; i < columns.size(); ++i) {
        if (const auto size = in.number<std::int32_t>(); size < 0) {
            columns[i].add_null();
        } else {
            add_value(columns[i], types_[i], in.take(static_cast<std::size_t>(size)));
        }
    }
    if (!in.done()) WireReader::malformed();
}

}  // namespace tailrace::postgres
