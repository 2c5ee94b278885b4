#include "formats/scalars.h"

#include <arrow/util/base64.h>
#include <arrow/util/decimal.h>
#include <arrow/util/float16.h>
#include <fmt/format.h>

#include <cmath>
#include <limits>

#include "base/error_code.h"
#include "base/text.h"
#include "change/arrow_support.h"
#include "formats/input_file.h"
#include "formats/iso8601.h"
#include "formats/numbers.h"
#include "formats/value_types.h"

namespace tailrace::formats {
namespace {

using Type = arrow::DataType;

constexpr const char* widen_remedy = "Correct or round the value, or publish to a topic whose column can hold it.";

template <typename T>
void store(char* out, T value) {
    std::memcpy(out, &value, sizeof value);
}

template <typename T>
T within_range(Int128 value, std::string_view text, const Type& type) {
    if (value >= std::numeric_limits<T>::min() && value <= std::numeric_limits<T>::max()) return static_cast<T>(value);
    throw misfit(text, type, "it is out of range", widen_remedy);
}

template <typename T>
T in_ticks(Int128 nanos, std::int64_t tick, std::string_view text, const Type& type) {
    if (nanos % tick != 0) throw misfit(text, type, "it is more precise than the column", widen_remedy);
    return within_range<T>(nanos / tick, text, type);
}

Number require_number(std::string_view text, const Type& type) {
    if (std::optional<Number> number = Number::parse(text)) return *std::move(number);
    if (text.contains(',') && text.find_first_not_of("0123456789,.+- \xC2\xA0") == std::string_view::npos) {
        throw misfit(text, type, "a comma in a number may mark thousands or decimals",
                     "Leave out separators between thousands. For decimal commas in CSV, pass --decimal-mark ','.");
    }
    throw misfit(text, type, "it is not a number",
                 "Write plain digits, as in -1234.5, with no unit or separator, or leave it empty for NULL.");
}

template <typename T>
void parse_integer(std::string_view text, const Type& type, char* out) {
    if (const auto plain = parse_number<T>(text)) return store(out, *plain);
    const Number number = require_number(text, type);
    if (number.places() > 0) throw misfit(text, type, "it is not a whole number", widen_remedy);
    if (number.could_be_grouped()) {
        throw misfit(text, type, "the point may mark thousands or decimals", "Write the number without a point.");
    }
    const auto integer = parse_number<T>(number.scaled(0, 20).value_or(""));
    if (!integer) throw misfit(text, type, "it is out of range", widen_remedy);
    store(out, *integer);
}

template <typename Real>
std::optional<Real> parse_not_finite(std::string_view text) {
    if (text.empty() || text.back() <= '9') return std::nullopt;
    const std::string word = lower_case(text.substr(text.starts_with('+') ? 1 : 0));
    return word.contains('(') ? std::nullopt : parse_number<Real>(word);
}

template <typename Real>
void parse_real(std::string_view text, const Type& type, char* out) {
    std::optional<Real> real = parse_not_finite<Real>(text);
    if (!real) real = require_number(text, type).to_real<Real>();
    if (!real) throw misfit(text, type, "it would be rounded", widen_remedy);
    store(out, *real);
}

void parse_half(std::string_view text, const Type& type, char* out) {
    using arrow::util::Float16;
    if (const auto special = parse_not_finite<float>(text)) return store(out, Float16::FromFloat(*special).bits());
    const Number number = require_number(text, type);
    const std::optional<float> real = number.to_real<float>();
    const Float16 half = Float16::FromFloat(real.value_or(0));
    if (!real || (half.ToFloat() != *real && !number.describes(half.ToDouble()))) {
        throw misfit(text, type, "it would be rounded", widen_remedy);
    }
    store(out, half.bits());
}

void parse_decimal(std::string_view text, const Type& type, char* out) {
    const auto& decimal = static_cast<const arrow::DecimalType&>(type);
    const Number number = require_number(text, type);
    const std::optional<std::string> digits = number.scaled(decimal.scale(), decimal.precision());
    if (!digits) {
        throw misfit(text, type, number.power + decimal.scale() < 0 ? "it would be rounded" : "it is out of range",
                     widen_remedy);
    }
    // Every narrower decimal is the low end of the widest.
    const auto bytes = must(arrow::Decimal256::FromString(*digits)).ToBytes();
    std::memcpy(out, bytes.data(), static_cast<std::size_t>(type.byte_width()));
}

void parse_flag(std::string_view text, const Type& type, char* out) {
    const std::optional<bool> flag = text == "0" || text == "1" ? text == "1" : parse_boolean(text);
    if (!flag) throw misfit(text, type, "it is neither true nor false", "Write true or false.");
    store(out, *flag);
}

template <typename T>
bool parse_infinity(std::string_view text, char* out) {
    if (text != "infinity" && text != "-infinity") return false;
    store<T>(out, std::numeric_limits<T>::max() * (text[0] == '-' ? -1 : 1));
    return true;
}

Moment require_moment(std::string_view text, const Type& type, bool zoned) {
    const std::optional<Moment> moment = parse_moment(text);
    const char* example = type.id() != arrow::Type::TIMESTAMP ? "2024-01-31"
                          : zoned                             ? "2024-01-31T14:30:00Z or 2024-01-31T14:30:00+01:00"
                                                              : "2024-01-31T14:30:00";
    if (moment && moment->offset_seconds.has_value() == zoned) return *moment;
    const bool day_or_month_first = text.find_first_of("/.-") - 1 < 2;
    const char* cause = moment && zoned      ? "without a time zone it is ambiguous"
                        : moment             ? "it has a time zone, and the column has none"
                        : day_or_month_first ? "such dates are ambiguous, since the day or the month may come first"
                                             : "it is not a valid ISO 8601 date";
    throw misfit(text, type, cause, fmt::format("Write it as {}.", example));
}

template <typename T>
void parse_date(std::string_view text, const Type& type, char* out) {
    if (parse_infinity<T>(text, out)) return;
    const auto days = in_ticks<std::int64_t>(require_moment(text, type, false).nanos, nanos_per_day, text, type);
    store(out, within_range<T>(Int128{days} * (type.id() == arrow::Type::DATE32 ? 1 : 86'400'000), text, type));
}

void parse_timestamp(std::string_view text, const Type& type, char* out) {
    if (parse_infinity<std::int64_t>(text, out)) return;
    const auto& timestamp = static_cast<const arrow::TimestampType&>(type);
    const Moment moment = require_moment(text, type, !timestamp.timezone().empty());
    store(out, in_ticks<std::int64_t>(moment.nanos, nanos_per_tick(timestamp.unit()), text, type));
}

template <typename T>
void parse_time_of_day(std::string_view text, const Type& type, char* out) {
    const std::optional<std::int64_t> nanos = parse_time(text);
    if (!nanos) throw misfit(text, type, "it is not a valid ISO 8601 time", "Write it as 14:30:00.");
    store(out, in_ticks<T>(*nanos, nanos_per_tick(static_cast<const arrow::TimeType&>(type).unit()), text, type));
}

void parse_length_of_time(std::string_view text, const Type& type, char* out) {
    const std::optional<Period> period = parse_period(text);
    if (!period) throw misfit(text, type, "it is not an ISO 8601 duration", "Write it as P1Y2M3DT4H5M6.5S, or a part.");
    const auto require_none = [&](bool present, const char* cause) {
        if (present) throw misfit(text, type, cause, widen_remedy);
    };
    const auto part = [&](Int128 amount) { return within_range<std::int32_t>(amount, text, type); };
    if (type.id() == arrow::Type::INTERVAL_MONTH_DAY_NANO) {
        return store(out, IntervalValue{part(period->months), part(period->days),
                                        within_range<std::int64_t>(period->nanos, text, type)});
    }
    if (type.id() == arrow::Type::INTERVAL_MONTHS) {
        require_none(period->days != 0 || period->nanos != 0, "the column holds whole months");
        return store(out, part(period->months));
    }
    require_none(period->months != 0, "a month has no fixed length");
    if (type.id() == arrow::Type::INTERVAL_DAY_TIME) {
        store(out, part(period->days));
        return store(out + 4, in_ticks<std::int32_t>(period->nanos, 1'000'000, text, type));
    }
    const std::int64_t tick = nanos_per_tick(static_cast<const arrow::DurationType&>(type).unit());
    store(out, in_ticks<std::int64_t>(period->nanos + (period->days * nanos_per_day), tick, text, type));
}

void parse_uuid(std::string_view text, const Type& type, char* out) {
    const bool dashed = text.size() == 36 && text[8] == '-' && text[13] == '-' && text[18] == '-' && text[23] == '-';
    std::string hex{text};
    if (dashed) std::erase(hex, '-');
    if (hex.size() != 32 || hex.find_first_not_of("0123456789abcdefABCDEF") != std::string::npos) {
        throw misfit(text, type, "it is not a UUID", "Write it as 123e4567-e89b-12d3-a456-426614174000.");
    }
    for (std::size_t i = 0; i < 16; ++i)
        std::from_chars(&hex[2 * i], &hex[2 * i] + 2, reinterpret_cast<std::uint8_t&>(out[i]), 16);
}

void parse_fixed_bytes(std::string_view text, const Type& type, char* out) {
    const std::string bytes = parse_base64(text, type);
    if (std::ssize(bytes) != type.byte_width()) {
        throw misfit(text, type, fmt::format("it is {}", counted(bytes.size(), "byte")), widen_remedy);
    }
    std::ranges::copy(bytes, out);
}

using Parse = void (*)(std::string_view, const Type&, char*);

Parse parse_for(const Type& type) {
    switch (type.id()) {
        using enum arrow::Type::type;
        case BOOL: return parse_flag;
        case INT8: return parse_integer<std::int8_t>;
        case INT16: return parse_integer<std::int16_t>;
        case INT32: return parse_integer<std::int32_t>;
        case INT64: return parse_integer<std::int64_t>;
        case UINT8: return parse_integer<std::uint8_t>;
        case UINT16: return parse_integer<std::uint16_t>;
        case UINT32: return parse_integer<std::uint32_t>;
        case UINT64: return parse_integer<std::uint64_t>;
        case HALF_FLOAT: return parse_half;
        case FLOAT: return parse_real<float>;
        case DOUBLE: return parse_real<double>;
        case DATE32: return parse_date<std::int32_t>;
        case DATE64: return parse_date<std::int64_t>;
        case TIME32: return parse_time_of_day<std::int32_t>;
        case TIME64: return parse_time_of_day<std::int64_t>;
        case TIMESTAMP: return parse_timestamp;
        case FIXED_SIZE_BINARY: return parse_fixed_bytes;
        default: return arrow::is_decimal(type.id()) ? parse_decimal : parse_length_of_time;
    }
}

}  // namespace

ScalarParser scalar_parser(const Type& type) {
    const std::string extension = extension_name(type);
    const Parse special = extension == "arrow.uuid" ? parse_uuid : extension == "arrow.bool8" ? parse_flag : nullptr;
    const Type* named = special != nullptr ? &type : &value_type(type);
    return [parse = special != nullptr ? special : parse_for(*named), named](std::string_view text, char* out) {
        parse(trimmed(text), *named, out);
    };
}

std::optional<bool> parse_boolean(std::string_view text) {
    if (text.size() != 4 && text.size() != 5) return std::nullopt;
    const std::string word = lower_case(text);
    return word == "true" || word == "false" ? std::optional{word == "true"} : std::nullopt;
}

std::string parse_base64(std::string_view text, const Type& type) {
    // Encoding it again catches whatever the decoder lets pass.
    arrow::Result<std::string> bytes = arrow::util::base64_decode(text);
    if (bytes.ok() && arrow::util::base64_encode(*bytes) == text) return std::move(bytes).ValueUnsafe();
    throw misfit(text, type, "it is not base64", "Write bytes in base64, with padding.");
}

BadValue misfit(std::string_view text, const Type& type, std::string_view cause, std::string remedy) {
    return {fmt::format("{} does not fit {}: {}", excerpt(text), type.ToString(), cause), std::move(remedy),
            error_code::schema_mismatch};
}

}  // namespace tailrace::formats
