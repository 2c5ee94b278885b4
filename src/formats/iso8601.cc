#include "formats/iso8601.h"

#include <fmt/compile.h>

#include <chrono>

namespace tailrace::formats {
namespace {

// The calendar repeats every 400 years, which brings any date within the range of std::chrono.
constexpr std::int64_t days_per_era = 146'097;
constexpr std::int64_t nanos_per_minute = 60 * nanos_per_second;
constexpr std::int64_t nanos_per_hour = 60 * nanos_per_minute;

void put_padded(Buffer& out, std::int64_t number, int width) {
    out.end_at(fmt::format_to(out.room(24), FMT_COMPILE("{:0{}}"), number, width));
}

void put_two_digits(Buffer& out, char before, std::int64_t number) {
    out.put(before);
    out.put(static_cast<char>('0' + (number / 10)));
    out.put(static_cast<char>('0' + (number % 10)));
}

void put_fraction(Buffer& out, std::int64_t nanos) {
    if (nanos == 0) return;
    int width = 9;
    for (; nanos % 1000 == 0; nanos /= 1000) width -= 3;
    out.put('.');
    put_padded(out, nanos, width);
}

void put_part(Buffer& out, Int128 amount, char unit) {
    if (amount == 0) return;
    put_padded(out, static_cast<std::int64_t>(amount), 1);
    out.put(unit);
}

// Takes text apart from the left. One failure spoils the whole, so it is checked once, at the end.
class Scanner {
public:
    explicit Scanner(std::string_view text) : rest_(text) {}

    [[nodiscard]] bool more() const { return sound_ && !rest_.empty(); }
    [[nodiscard]] bool complete() const { return sound_ && rest_.empty(); }
    void require(bool holds) { sound_ = sound_ && holds; }

    // The next character if it is one of these, else 0.
    char take(std::string_view choices) {
        if (rest_.empty() || !choices.contains(rest_.front())) return 0;
        const char taken = rest_.front();
        rest_.remove_prefix(1);
        return taken;
    }

    std::int64_t digits(std::size_t least, std::size_t most) {
        std::int64_t number = 0;
        std::size_t count = 0;
        for (; count < most && at_digit(); ++count, rest_.remove_prefix(1)) number = (number * 10) + (rest_[0] - '0');
        require(count >= least);
        return number;
    }

    std::int64_t two_digits_below(std::int64_t limit) {
        const std::int64_t number = digits(2, 2);
        require(number < limit);
        return number;
    }

    std::int64_t fraction() {
        if (!take(".")) return 0;
        const std::size_t before = rest_.size();
        std::int64_t nanos = digits(1, 9);
        for (std::size_t count = before - rest_.size(); count < 9; ++count) nanos *= 10;
        while (take("0")) {
        }
        return nanos;
    }

    std::int64_t time_of_day() {
        std::int64_t nanos = two_digits_below(24) * nanos_per_hour;
        require(take(":"));
        nanos += two_digits_below(60) * nanos_per_minute;
        if (!take(":")) return nanos;
        nanos += two_digits_below(60) * nanos_per_second;
        return nanos + fraction();
    }

    std::int64_t date() {
        const char sign = take("+-");
        const std::int64_t year = digits(4, sign ? 12 : 4) * (sign == '-' ? -1 : 1);
        require(take("-"));
        const std::chrono::month month{static_cast<unsigned>(digits(2, 2))};
        require(take("-"));
        const std::chrono::day day{static_cast<unsigned>(digits(2, 2))};
        const auto within_era = std::chrono::year{static_cast<int>(year % 400)} / month / day;
        require(within_era.ok());
        if (!sound_) return 0;
        return std::chrono::sys_days{within_era}.time_since_epoch().count() + (year / 400 * days_per_era);
    }

    std::int64_t offset_seconds() {
        if (take("Zz")) return 0;
        const char sign = take("+-");
        require(sign);
        std::int64_t seconds = two_digits_below(24) * 3600;
        if (take(":") || more()) seconds += two_digits_below(60) * 60;
        if (take(":")) seconds += two_digits_below(60);
        return sign == '-' ? -seconds : seconds;
    }

private:
    [[nodiscard]] bool at_digit() const { return !rest_.empty() && rest_[0] >= '0' && rest_[0] <= '9'; }

    std::string_view rest_;
    bool sound_ = true;
};

}  // namespace

void put_date(Buffer& out, std::int64_t days_since_1970) {
    const std::chrono::year_month_day date{std::chrono::sys_days{std::chrono::days{days_since_1970 % days_per_era}}};
    const std::int64_t year = static_cast<int>(date.year()) + (days_since_1970 / days_per_era * 400);
    if (year < 0 || year > 9999) out.put(year < 0 ? '-' : '+');
    put_padded(out, std::abs(year), 4);
    put_two_digits(out, '-', static_cast<unsigned>(date.month()));
    put_two_digits(out, '-', static_cast<unsigned>(date.day()));
}

void put_time(Buffer& out, Int128 nanos) {
    if (nanos < 0) {
        out.put('-');
        nanos = -nanos;
    }
    const auto seconds = static_cast<std::int64_t>(nanos / nanos_per_second);
    put_padded(out, seconds / 3600, 2);
    put_two_digits(out, ':', seconds / 60 % 60);
    put_two_digits(out, ':', seconds % 60);
    put_fraction(out, static_cast<std::int64_t>(nanos - (Int128{seconds} * nanos_per_second)));
}

void put_timestamp(Buffer& out, Int128 nanos) {
    Int128 days = nanos / nanos_per_day;
    if (days * nanos_per_day > nanos) --days;
    put_date(out, static_cast<std::int64_t>(days));
    out.put('T');
    put_time(out, nanos - (days * nanos_per_day));
}

void put_period(Buffer& out, const Period& period) {
    out.put('P');
    put_part(out, period.months / 12, 'Y');
    put_part(out, period.months % 12, 'M');
    put_part(out, period.days, 'D');
    if (period.nanos == 0 && (period.months != 0 || period.days != 0)) return;
    out.put('T');
    put_part(out, period.nanos / nanos_per_hour, 'H');
    put_part(out, period.nanos / nanos_per_minute % 60, 'M');
    const auto nanos = static_cast<std::int64_t>(period.nanos % nanos_per_minute);
    if (nanos == 0 && period.nanos != 0) return;
    if (nanos < 0) out.put('-');
    put_padded(out, std::abs(nanos) / nanos_per_second, 1);
    put_fraction(out, std::abs(nanos) % nanos_per_second);
    out.put('S');
}

std::optional<Moment> parse_moment(std::string_view text) {
    Scanner in{text};
    Moment moment{.nanos = Int128{in.date()} * nanos_per_day};
    if (in.take("Tt ")) {
        moment.has_time = true;
        moment.nanos += in.time_of_day();
        if (in.take(" ") || in.more()) moment.offset_seconds = in.offset_seconds();
        moment.nanos -= Int128{moment.offset_seconds.value_or(0)} * nanos_per_second;
    }
    return in.complete() ? std::optional{moment} : std::nullopt;
}

std::optional<std::int64_t> parse_time(std::string_view text) {
    Scanner in{text};
    const std::int64_t nanos = in.time_of_day();
    return in.complete() ? std::optional{nanos} : std::nullopt;
}

std::optional<Period> parse_period(std::string_view text) {
    Scanner in{text};
    const int overall_sign = in.take("-") ? -1 : 1;
    in.require(in.take("P") && in.more());
    Period period;
    bool in_time = false;
    for (std::string_view units = "YMWD"; in.more();) {
        if (!in_time && in.take("T")) {
            in_time = true;
            units = "HMS";
        }
        const int sign = in.take("-") ? -overall_sign : overall_sign;
        const Int128 amount = Int128{in.digits(1, 18)} * sign;
        const std::int64_t fraction = in.fraction() * sign;
        const char unit = in.take(units);
        in.require(unit == 'S' || (unit != 0 && fraction == 0));
        units.remove_prefix(units.find(unit) + 1);
        if (unit == 'Y') period.months += amount * 12;
        if (unit == 'M' && !in_time) period.months += amount;
        if (unit == 'W') period.days += amount * 7;
        if (unit == 'D') period.days += amount;
        if (unit == 'H') period.nanos += amount * nanos_per_hour;
        if (unit == 'M' && in_time) period.nanos += amount * nanos_per_minute;
        if (unit == 'S') period.nanos += (amount * nanos_per_second) + fraction;
    }
    return in.complete() ? std::optional{period} : std::nullopt;
}

}  // namespace tailrace::formats
