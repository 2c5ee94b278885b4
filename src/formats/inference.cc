#include "formats/inference.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <limits>

#include "base/text.h"
#include "formats/column_names.h"
#include "formats/input_file.h"
#include "formats/iso8601.h"
#include "formats/numbers.h"
#include "formats/scalars.h"

namespace tailrace::formats {
namespace {

using Kind = Value::Kind;

// The widest that SQL can work with.
constexpr std::int32_t decimal_precision = 38;
// Room for the larger values of later files.
constexpr std::int32_t least_whole_digits = 18;

std::string_view plural(Kind kind) {
    if (kind == Kind::boolean) return "true or false";
    if (kind == Kind::number) return "numbers";
    if (kind == Kind::array) return "arrays";
    return kind == Kind::object ? "objects" : "strings";
}

// 12E5 is as likely to be a code. Programs that print exponents give a point or a sign with them.
bool is_surely_a_number(const Number& number) {
    return number.is_plain() && (number.exponent.empty() || number.fraction || number.exponent[0] < '0');
}

}  // namespace

void NumberShape::observe(const Number& number) {
    const bool negative_zero = number.sign == '-' && number.digits.empty();
    const bool integer = !number.fraction && number.exponent.empty() && !negative_zero;
    const std::string_view fraction = number.exponent.empty() ? number.fraction.value_or("") : "";
    integers_ = integers_ && integer;
    fit_int64_ = fit_int64_ && integer && (number.whole.size() < 19 || parse_number<std::int64_t>(number.text));
    fit_doubles_ = fit_doubles_ && ((integer && number.whole.size() <= 15) || number.survives_a_double());
    padded_ = padded_ || (fraction.size() > 1 && fraction.ends_with('0'));
    whole_digits_ = std::max(whole_digits_, number.whole_digits());
    places_ = std::max({places_, number.places(), std::ssize(fraction)});
}

bool NumberShape::fit_decimals() const { return !not_finite_ && whole_digits_ + places_ <= decimal_precision; }

std::shared_ptr<arrow::DataType> NumberShape::type() const {
    if (fit_int64_ && !not_finite_) return arrow::int64();
    if (fit_decimals() && (integers_ || padded_ || !fit_doubles_)) {
        // Not all 38: where two decimals meet and their digits do not fit in that, DuckDB rounds the fraction away.
        const std::int64_t digits = std::max<std::int64_t>(whole_digits_, least_whole_digits) + places_;
        const std::int64_t precision =
            integers_ ? decimal_precision : std::min<std::int64_t>(digits, decimal_precision);
        return arrow::decimal128(static_cast<std::int32_t>(precision), static_cast<std::int32_t>(places_));
    }
    return fit_doubles_ ? arrow::float64() : nullptr;
}

void FieldShape::observe(std::string_view text) {
    if ((seen_ & other) == 0) seen_ |= classify(trimmed(text));
}

unsigned FieldShape::classify(std::string_view text) {
    if (const std::optional<Number> parsed = Number::parse(text)) {
        numbers_.observe(*parsed);
        return is_surely_a_number(*parsed) ? number : other;
    }
    if (is_not_finite(text)) {
        numbers_.observe_not_finite();
        return not_finite;
    }
    if (parse_boolean(text)) return boolean;
    // A timestamp has no place for an offset, so any but UTC's would be lost.
    const std::optional<Moment> moment =
        text.starts_with('+') || text.starts_with('-') ? std::nullopt : parse_moment(text);
    if (!moment || moment->offset_seconds.value_or(0) != 0) return other;
    constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
    needs_nanos_ = needs_nanos_ || moment->nanos % 1000 != 0;
    fits_nanos_ = fits_nanos_ && moment->nanos < most && moment->nanos > -most;
    return !moment->has_time ? date : moment->offset_seconds ? utc_time : local_time;
}

std::shared_ptr<arrow::DataType> FieldShape::type() const {
    if (seen_ == boolean) return arrow::boolean();
    if (seen_ == date) return arrow::date32();
    if ((seen_ & ~not_finite) == number && numbers_.has_a_type()) return numbers_.type();
    if ((seen_ == local_time || seen_ == utc_time) && (fits_nanos_ || !needs_nanos_)) {
        return arrow::timestamp(needs_nanos_ ? arrow::TimeUnit::NANO : arrow::TimeUnit::MICRO,
                                seen_ == utc_time ? "UTC" : "");
    }
    return arrow::utf8();
}

// We print NaN and the infinities as strings, so those go with numbers too.
void JsonShape::settle_kind(const Value& value) {
    const bool not_finite = is_not_finite(value.text);
    if (not_finite) numbers_.observe_not_finite();
    if (value.kind == Kind::string && not_finite && kind_ == Kind::number) return;
    const bool open = kind_ == Kind::null || (kind_ == Kind::string && only_not_finite_ && value.kind == Kind::number);
    if (kind_ != value.kind && !open) {
        throw BadValue{fmt::format("{} is of another kind than the earlier values, which are {}", excerpt(value.text),
                                   plural(kind_)),
                       "Write them all the same way, or register the topic first to say what the column's type is."};
    }
    kind_ = value.kind;
    only_not_finite_ = only_not_finite_ && not_finite;
}

void JsonShape::observe(const Value& value, std::size_t depth, std::size_t& columns) {
    if (depth > max_nesting) throw too_deep();
    if (value.kind == Kind::null) return;
    settle_kind(value);
    if (kind_ == Kind::object) return observe_members(value, depth, columns);
    if (kind_ == Kind::array) {
        if (children_.empty() && ++columns > max_columns) throw too_many_columns();
        children_.resize(1);
        value.for_each_item([&](const Value& item) { children_[0].observe(item, depth + 1, columns); });
    }
    if (kind_ != Kind::number) return;
    if (const std::optional<Number> number = Number::parse(value.text)) numbers_.observe(*number);
    if (!numbers_.has_a_type()) {
        throw BadValue{
            fmt::format("no type holds {} and the column's other numbers without rounding", excerpt(value.text)),
            "Write them as strings, or register the topic first to say what the column's type is."};
    }
}

void JsonShape::observe_members(const Value& object, std::size_t depth, std::size_t& columns) {
    ++objects_;
    std::size_t next = 0;
    object.for_each_item([&](const Value& member) {
        if (next >= children_.size() || children_[next].name_ != member.key) {
            if (known_ != nullptr && known_->find(member.key)) return;
            const auto [entry, fresh] = by_lower_name_.try_emplace(lower_case(member.key), children_.size());
            if (fresh && ++columns > max_columns) throw too_many_columns();
            if (fresh) children_.emplace_back().name_ = member.key;
            next = entry->second;
        }
        JsonShape& child = children_[next++];
        if (child.name_ != member.key || std::exchange(child.last_parent_, objects_) == objects_) {
            throw repeated_name(member.key);
        }
        try {
            child.observe(member, depth + 1, columns);
        } catch (BadValue& bad) {
            bad.leave(member.key);
            throw;
        }
    });
}

std::shared_ptr<arrow::DataType> JsonShape::type() const {
    if (kind_ == Kind::boolean) return arrow::boolean();
    if (kind_ == Kind::number) return numbers_.type();
    if (kind_ == Kind::array) return arrow::list(children_[0].type());
    if (kind_ != Kind::object) return arrow::utf8();
    // Neither SQL nor Parquet has a struct without fields.
    if (children_.empty()) return arrow::map(arrow::utf8(), arrow::utf8());
    arrow::FieldVector fields;
    for (const JsonShape& child : children_) fields.push_back(arrow::field(child.name_, child.type()));
    return arrow::struct_(fields);
}

}  // namespace tailrace::formats
