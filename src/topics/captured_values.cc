#include "topics/captured_values.h"

#include <arrow/scalar.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <ranges>

#include "base/text.h"
#include "change/batch_builder.h"

namespace tailrace::captured {
namespace {

constexpr std::size_t most_digits = 38;
constexpr std::size_t least_whole_digits = 10;

struct Digits {
    bool negative = false;
    std::string_view whole;     // Without leading zeros.
    std::string_view fraction;  // Without trailing zeros.
    std::size_t written_scale = 0;
};

// Removes from `text`, and returns, all before the first `separator`.
std::string_view take_until(std::string_view& text, char separator) {
    const std::string_view taken = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(taken.size() + 1, text.size()));
    return taken;
}

std::optional<Digits> digits_of(std::string_view text) {
    const bool negative = text.starts_with('-');
    if (negative) text.remove_prefix(1);
    std::string_view whole = take_until(text, '.');
    const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
    if (whole.empty() || !std::ranges::all_of(whole, is_digit) || !std::ranges::all_of(text, is_digit)) {
        return std::nullopt;
    }
    whole.remove_prefix(std::min(whole.find_first_not_of('0'), whole.size()));
    return Digits{negative, whole, text.substr(0, text.find_last_not_of('0') + 1), text.size()};
}

template <typename T>
std::optional<std::string> bytes_of(const std::optional<T>& value) {
    if (!value) return std::nullopt;
    return std::string(reinterpret_cast<const char*>(&*value), sizeof(T));
}

std::optional<std::string> parse_with_arrow(std::string_view text, ValueType type) {
    const auto scalar = arrow::Scalar::Parse(stored_arrow_type(type), text);
    if (!scalar.ok()) return std::nullopt;
    return std::string(static_cast<const arrow::internal::PrimitiveScalarBase&>(**scalar).view());
}

std::optional<std::string> parse_hex(std::string digits) {
    std::erase(digits, '-');
    if (digits.size() % 2 != 0) return std::nullopt;
    std::string bytes;
    for (const char* pair = digits.data(); pair != digits.data() + digits.size(); pair += 2) {
        std::uint8_t byte = 0;
        if (std::from_chars(pair, pair + 2, byte, 16).ptr != pair + 2) return std::nullopt;
        bytes += static_cast<char>(byte);
    }
    return bytes;
}

// "-100:05:06.7", in nanoseconds.
std::optional<std::int64_t> parse_hours(std::string_view text) {
    const bool negative = text.starts_with('-');
    if (negative) text.remove_prefix(1);
    const auto hours = parse_number<std::uint32_t>(take_until(text, ':'));
    const auto micros = parse_with_arrow("00:" + std::string(text), {ValueKind::time});
    if (!hours || !micros) return std::nullopt;
    const Int128 length = ((Int128{*hours} * 3'600'000'000) + load<std::int64_t>(micros->data())) * 1000;
    if (length > std::numeric_limits<std::int64_t>::max()) return std::nullopt;
    return static_cast<std::int64_t>(negative ? -length : length);
}

// Pairs of an amount and a unit, then perhaps the hours.
std::optional<IntervalValue> parse_span(std::string_view text) {
    IntervalValue span{};
    while (!text.empty()) {
        if (text.starts_with('+')) text.remove_prefix(1);
        const std::string_view word = take_until(text, ' ');
        const std::string_view unit = take_until(text, ' ');
        const auto amount = parse_number<std::int32_t>(word);
        if (amount && unit.starts_with("day")) {
            span.days = *amount;
        } else if (amount && (unit.starts_with("year") || unit.starts_with("mon"))) {
            const std::int64_t months = span.months + (std::int64_t{*amount} * (unit.starts_with("year") ? 12 : 1));
            if (!std::in_range<std::int32_t>(months)) return std::nullopt;
            span.months = static_cast<std::int32_t>(months);
        } else if (const auto nanoseconds = parse_hours(word); nanoseconds && unit.empty()) {
            span.nanoseconds = *nanoseconds;
        } else {
            return std::nullopt;
        }
    }
    return span;
}

std::optional<std::string> parse_value(const std::string& text, ValueType type) {
    switch (type.kind) {
        using enum ValueKind;
        case string: return text;
        case boolean: return text == "t" || text == "f" ? bytes_of(std::optional{text == "t"}) : std::nullopt;
        case decimal: return bytes_of(parse_scaled(text, type));
        case interval: return bytes_of(parse_span(text));
        case binary: return text.starts_with("\\x") ? parse_hex(text.substr(2)) : std::nullopt;
        case uuid: {
            const auto bytes = parse_hex(text);
            return bytes && bytes->size() == type.width() ? bytes : std::nullopt;
        }
        default: return parse_with_arrow(text, type);
    }
}

std::string without_quotes(std::string name) {
    std::erase(name, '"');
    return name;
}

// Nothing unless it is an exact number.
std::optional<int> whole_digits(ValueType type) {
    switch (type.kind) {
        using enum ValueKind;
        case int16: return 5;
        case int32: return 10;
        case int64: return 19;
        case decimal: return type.precision - type.scale;
        default: return std::nullopt;
    }
}

Int128 unscaled(const Cell& value, ValueKind kind) {
    switch (kind) {
        using enum ValueKind;
        case int16: return value.as<std::int16_t>();
        case int32: return value.as<std::int32_t>();
        case int64: return value.as<std::int64_t>();
        default: return value.as<Int128>();
    }
}

}  // namespace

bool widens(ValueType from, ValueType to) {
    if (from.kind == ValueKind::float32) return to.kind == ValueKind::float64;
    const std::optional<int> had = whole_digits(from);
    const std::optional<int> has = whole_digits(to);
    if (!had || !has || to.scale < from.scale) return false;
    // An integer holds only some of the numbers with as many digits as its largest.
    return to.kind == ValueKind::decimal ? *has >= *had : *has > *had;
}

void widen(const Cell& value, ValueType from, ValueType to, char* out) {
    if (from.kind == ValueKind::float32) {
        const auto wide = static_cast<double>(value.as<float>());
        std::memcpy(out, &wide, sizeof wide);
        return;
    }
    Int128 number = unscaled(value, from.kind);
    for (int scale = from.scale; scale < to.scale; ++scale) number *= 10;
    static_assert(std::endian::native == std::endian::little);
    std::memcpy(out, &number, to.width());
}

KeptCell backfill_of(const Column& column) {
    if (column.backfill == Backfill::unknown) return {};
    if (column.backfill == Backfill::null) return {CellState::null};
    std::optional<std::string> value = parse_value(column.backfill_text, column.type);
    return value ? KeptCell{CellState::value, *std::move(value)} : KeptCell{CellState::text, column.backfill_text};
}

bool is_number_as_string(const Column& column, const TableSchema& table) {
    if (column.type.kind != ValueKind::string) return false;
    std::string type = column.source_type;
    // A domain is listed after its base type.
    for (const TypeDefinition& defined : std::views::reverse(table.types)) {
        const bool named = without_quotes(type) == without_quotes(defined.schema + "." + defined.name);
        if (named && defined.kind == TypeDefinition::Kind::domain) type = defined.body;
    }
    return type == "numeric" || (type.starts_with("numeric(") && type.ends_with(')'));
}

std::optional<Int128> parse_scaled(std::string_view text, ValueType type) {
    const std::optional<Digits> digits = digits_of(text);
    if (!digits || digits->fraction.size() > type.scale || digits->whole.size() + type.scale > type.precision) {
        return std::nullopt;
    }
    Int128 scaled = 0;
    for (const char digit : digits->whole) scaled = (scaled * 10) + (digit - '0');
    for (std::size_t place = 0; place < type.scale; ++place) {
        scaled = (scaled * 10) + (place < digits->fraction.size() ? digits->fraction[place] - '0' : 0);
    }
    return digits->negative ? -scaled : scaled;
}

void DecimalFit::add(const Cell& cell) {
    if (cell.state != CellState::value) return;
    const std::optional<Digits> digits = digits_of(cell.bytes);
    if (!digits || digits->whole.size() + digits->fraction.size() > most_digits) {
        misfit_ = true;
        return;
    }
    whole_digits_ = std::max(whole_digits_, digits->whole.size());
    needed_scale_ = std::max(needed_scale_, digits->fraction.size());
    written_scale_ = std::max(written_scale_, digits->written_scale);
}

ValueType DecimalFit::type(std::size_t wanted_scale) const {
    const std::size_t scale = std::min(std::max(written_scale_, wanted_scale), most_digits - whole_digits_);
    // Not all 38: where two decimals meet and their digits do not fit in that, DuckDB rounds the fraction away.
    const std::size_t precision = std::min(std::max(whole_digits_, least_whole_digits) + scale, most_digits);
    return {ValueKind::decimal, static_cast<std::uint8_t>(precision), static_cast<std::uint8_t>(scale)};
}

bool DecimalFit::holds_all() const { return !misfit_ && whole_digits_ + needed_scale_ <= most_digits; }

}  // namespace tailrace::captured
