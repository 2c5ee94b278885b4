#pragma once

#include <cstdint>

// The proleptic Gregorian calendar. std::chrono's years end at 32767, and Postgres's at 5874897.
namespace tailrace {

inline constexpr std::int64_t micros_per_second = 1'000'000;
inline constexpr std::int64_t micros_per_day = 86'400 * micros_per_second;

struct CivilDate {
    std::int64_t year;  // 0 is 1 BC.
    std::int64_t month;
    std::int64_t day;
};

constexpr std::int64_t floor_divide(std::int64_t value, std::int64_t divisor) {
    return (value / divisor) - (value % divisor < 0 ? 1 : 0);
}

// Years are counted from March, which puts the leap day last.
constexpr std::int64_t days_before_march(std::int64_t year) {
    return (year * 365) + floor_divide(year, 4) - floor_divide(year, 100) + floor_divide(year, 400);
}
constexpr std::int64_t days_before_month(std::int64_t months_after_march) {
    return ((153 * months_after_march) + 2) / 5;
}
inline constexpr std::int64_t days_to_1970 = days_before_march(1969) + days_before_month(10);

constexpr std::int64_t days_since_1970(CivilDate date) {
    const std::int64_t year = date.year - (date.month <= 2 ? 1 : 0);
    return days_before_march(year) + days_before_month((date.month + 9) % 12) + date.day - 1 - days_to_1970;
}

// Postgres has none before it, and could not count some of them from its own epoch.
inline constexpr std::int64_t earliest_day = days_since_1970({-4713, 11, 24});

constexpr CivilDate civil_date(std::int64_t days_since_1970) {
    const std::int64_t days = days_since_1970 + days_to_1970;
    std::int64_t year = floor_divide(days * 400, 146'097) + 1;
    while (days_before_march(year) > days) --year;
    const std::int64_t day_of_year = days - days_before_march(year);
    const std::int64_t month = ((5 * day_of_year) + 2) / 153;
    return {year + (month >= 10 ? 1 : 0), ((month + 2) % 12) + 1, day_of_year - days_before_month(month) + 1};
}

}  // namespace tailrace
