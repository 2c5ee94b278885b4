#pragma once

#include <charconv>
#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace tailrace {

// Nothing unless the whole text is one number that fits.
template <typename T>
std::optional<T> parse_number(std::string_view text) {
    T value{};
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.begin(), end, value);
    if (error != std::errc{} || stop != end) return std::nullopt;
    return value;
}

// "64MiB", "10 GB". Anything else is a usage Error that names `option`.
std::uint64_t parse_size(std::string_view text, std::string_view option);
// "90s", "12h", "7d".
std::chrono::seconds parse_duration(std::string_view text, std::string_view option);

std::string human_size(std::uint64_t bytes);
std::string human_count(std::uint64_t count);
std::string human_duration(double seconds);
// "1 table", "2 tables".
std::string counted(std::uint64_t count, std::string_view noun);

std::string join(std::span<const std::string> parts, std::string_view separator = ", ");
std::string lower_case(std::string_view text);

// What was typed, to repeat in a message, unless it could be an address and so hold a password.
std::string_view unless_address(std::string_view typed);

// Control characters as \xNN, so that a name from a database cannot drive the terminal. Keeps newlines.
std::string printable(std::string_view text);

// "label: message\n  fix: remedy\n", printable, without the parts that are empty.
std::string with_remedy(std::string_view label, std::string_view message, std::string_view remedy);

// The candidate that `wanted` is most likely a slip for, if any is close.
std::optional<std::string> nearest(std::string_view wanted, std::span<const std::string> candidates);

}  // namespace tailrace
