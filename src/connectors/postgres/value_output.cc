#include "connectors/postgres/value_output.h"

#include <array>

namespace tailrace::postgres {
namespace {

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

}  // namespace tailrace::postgres
