#include "formats/numbers.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/text.h"

namespace tailrace::formats {
namespace {

std::string_view take_digits(std::string_view& text) {
    const std::string_view digits{text.begin(), std::ranges::find_if(text, [](char c) { return c < '0' || c > '9'; })};
    text.remove_prefix(digits.size());
    return digits;
}

char take_either(std::string_view& text, char one, char other) {
    if (!text.starts_with(one) && !text.starts_with(other)) return 0;
    const char taken = text.front();
    text.remove_prefix(1);
    return taken;
}

bool is_spelt(const Number& number, const std::string& text) {
    const std::optional<Number> other = Number::parse(text);
    return other && other->digits == number.digits && other->power == number.power;
}

// So few digits always come back from a Real.
template <typename Real>
bool is_short(const Number& number, Real real) {
    return number.digits.empty() ||
           (number.digits.size() <= std::numeric_limits<Real>::digits10 && std::isnormal(real));
}

template <typename Real>
std::optional<Real> nearest_real(const Number& number) {
    return parse_number<Real>(number.text.substr(number.sign == '+' ? 1 : 0));
}

}  // namespace

std::optional<Number> Number::parse(std::string_view text) {
    Number number{.text = text};
    number.sign = take_either(text, '-', '+');
    number.whole = take_digits(text);
    if (take_either(text, '.', '.')) number.fraction = take_digits(text);
    const std::string_view after_point = number.fraction.value_or("");
    if (number.whole.empty() && after_point.empty()) return std::nullopt;
    if (take_either(text, 'e', 'E')) {
        number.exponent = text;
        const bool negative = take_either(text, '-', '+') == '-';
        const auto magnitude = parse_number<std::int32_t>(take_digits(text));
        if (!magnitude) return std::nullopt;
        number.power = negative ? -*magnitude : *magnitude;
    }
    if (!text.empty()) return std::nullopt;

    std::string& digits = number.digits.append(number.whole).append(after_point);
    const std::size_t kept = digits.find_last_not_of('0') + 1;
    number.power = kept == 0 ? 0 : number.power + std::ssize(number.whole) - static_cast<std::int64_t>(kept);
    digits.resize(kept);
    digits.erase(0, digits.find_first_not_of('0'));
    return number;
}

bool Number::is_plain() const {
    return sign != '+' && !whole.empty() && (whole.size() == 1 || whole[0] != '0') && fraction != "";
}

bool Number::could_be_grouped() const {
    return !whole.empty() && whole.size() <= 3 && whole[0] != '0' && fraction && fraction->size() == 3 &&
           exponent.empty();
}

std::int64_t Number::whole_digits() const { return std::max<std::int64_t>(std::ssize(digits) + power, 0); }
std::int64_t Number::places() const { return std::max<std::int64_t>(-power, 0); }

std::optional<std::string> Number::scaled(std::int64_t scale, std::int64_t precision) const {
    if (digits.empty()) return "0";
    const std::int64_t zeros = power + scale;
    if (zeros < 0 || std::ssize(digits) + zeros > precision) return std::nullopt;
    return std::string{sign == '-' ? "-" : ""}.append(digits).append(static_cast<std::size_t>(zeros), '0');
}

bool Number::describes(double real) const {
    constexpr std::size_t longest_double = 767;
    if (digits.empty() || digits.size() > longest_double) return digits.empty();
    return is_spelt(*this, fmt::format("{:.{}e}", real, digits.size() - 1));
}

template <typename Real>
std::optional<Real> Number::to_real() const {
    const std::optional<Real> real = nearest_real<Real>(*this);
    if (!real || is_short(*this, *real) || is_spelt(*this, fmt::to_string(*real))) return real;
    // Many programs print a float by way of a double.
    return is_spelt(*this, fmt::to_string(double{*real})) || describes(*real) ? real : std::nullopt;
}

template std::optional<float> Number::to_real() const;
template std::optional<double> Number::to_real() const;

bool Number::survives_a_double() const {
    const std::optional<double> real = nearest_real<double>(*this);
    return real && (is_short(*this, *real) || is_spelt(*this, fmt::to_string(*real)));
}

}  // namespace tailrace::formats
