#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/buffer.h"
#include "change/cell.h"

// Dates, times and lengths of time as text, both ways. Arrow's own routines stop at years of four or five digits and
// have no form for an interval, whereas here every value that a column can hold is printed and read back.
namespace tailrace::formats {

inline constexpr std::int64_t nanos_per_second = 1'000'000'000;
inline constexpr std::int64_t nanos_per_day = 86'400 * nanos_per_second;

// A length of time. Each part has its own sign.
struct Period {
    Int128 months = 0;
    Int128 days = 0;
    Int128 nanos = 0;
};

// A date, with or without a time of day.
struct Moment {
    Int128 nanos = 0;  // Since 1970; in UTC if there is an offset.
    bool has_time = false;
    std::optional<std::int64_t> offset_seconds;
};

// `unit` is an arrow::TimeUnit::type.
constexpr std::int64_t nanos_per_tick(int unit) {
    return unit == 0 ? nanos_per_second : nanos_per_tick(unit - 1) / 1000;
}

void put_date(Buffer& out, std::int64_t days_since_1970);
void put_time(Buffer& out, Int128 nanos);
void put_timestamp(Buffer& out, Int128 nanos);
void put_period(Buffer& out, const Period& period);

// Each gives nothing unless the whole text is one valid value, no finer than a nanosecond.
std::optional<Moment> parse_moment(std::string_view text);
std::optional<std::int64_t> parse_time(std::string_view text);
std::optional<Period> parse_period(std::string_view text);

}  // namespace tailrace::formats
