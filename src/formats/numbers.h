#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tailrace::formats {

// A number in decimal notation, taken apart so that nothing is rounded on the way to a column.
struct Number {
    static std::optional<Number> parse(std::string_view text);

    // Whether JSON would spell it so. 007 and +1555 are more likely codes than amounts.
    [[nodiscard]] bool is_plain() const;
    // As 1.234 is, to those who write a point between thousands.
    [[nodiscard]] bool could_be_grouped() const;
    // The digits before and after the point, when it is written out with none to spare.
    [[nodiscard]] std::int64_t whole_digits() const;
    [[nodiscard]] std::int64_t places() const;
    // Its value times 10^scale, as an integer's text. Nothing if that has a fraction or more digits than `precision`.
    [[nodiscard]] std::optional<std::string> scaled(std::int64_t scale, std::int64_t precision) const;
    // The nearest float or double, if that is the same number when printed to as many digits.
    template <typename Real>
    [[nodiscard]] std::optional<Real> to_real() const;
    // Whether the nearest double is printed with these very digits.
    [[nodiscard]] bool survives_a_double() const;
    // Whether `real`, printed to as many digits as this has, is this.
    [[nodiscard]] bool describes(double real) const;

    // As written.
    std::string_view text;
    char sign = 0;
    std::string_view whole;
    std::optional<std::string_view> fraction;
    std::string_view exponent;  // With its sign.

    // Its magnitude is digits * 10^power. There is no zero at either end, so zero has no digits.
    std::string digits;
    std::int64_t power = 0;
};

// As we print them.
inline bool is_not_finite(std::string_view text) { return text == "NaN" || text == "Infinity" || text == "-Infinity"; }

}  // namespace tailrace::formats
