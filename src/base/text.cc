#include "base/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <limits>
#include <numeric>
#include <vector>

#include "base/error.h"

namespace tailrace {
namespace {

struct Unit {
    std::string_view name;
    std::uint64_t factor;
};

std::optional<std::uint64_t> parse_quantity(std::string_view text, std::span<const Unit> units, std::uint64_t most) {
    const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
    const auto amount = parse_number<std::uint64_t>(text.substr(0, digits));
    std::string unit = lower_case(text.substr(digits));
    std::erase(unit, ' ');
    const auto found = std::ranges::find(units, unit, &Unit::name);
    if (!amount || found == units.end() || *amount > most / found->factor) return std::nullopt;
    return *amount * found->factor;
}

std::size_t edit_distance(std::string_view left, std::string_view right) {
    std::vector<std::size_t> row(right.size() + 1);
    std::ranges::iota(row, 0U);
    for (const char letter : left) {
        std::size_t diagonal = row[0]++;
        for (std::size_t i = 1; i < row.size(); ++i) {
            const std::size_t replaced = diagonal + (letter == right[i - 1] ? 0 : 1);
            diagonal = row[i];
            row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
        }
    }
    return row.back();
}

}  // namespace

std::uint64_t parse_size(std::string_view text, std::string_view option) {
    static constexpr auto units = std::to_array<Unit>({{"", 1},
                                                       {"b", 1},
                                                       {"kb", 1'000},
                                                       {"mb", 1'000'000},
                                                       {"gb", 1'000'000'000},
                                                       {"tb", 1'000'000'000'000},
                                                       {"kib", 1ULL << 10U},
                                                       {"mib", 1ULL << 20U},
                                                       {"gib", 1ULL << 30U},
                                                       {"tib", 1ULL << 40U}});
    if (const auto bytes = parse_quantity(text, units, std::numeric_limits<std::int64_t>::max())) return *bytes;
    throw Error{ErrorKind::usage, fmt::format("{} {} is not a size", option, unless_address(text)),
                "Give a whole number and a unit, such as 512MiB or 20GB."};
}

std::chrono::seconds parse_duration(std::string_view text, std::string_view option) {
    static constexpr auto units =
        std::to_array<Unit>({{"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86'400}, {"w", 604'800}});
    constexpr std::uint64_t century = 100ULL * 366 * 86'400;
    if (const auto seconds = parse_quantity(text, units, century)) return std::chrono::seconds{*seconds};
    throw Error{ErrorKind::usage,
                fmt::format("{} {} is not a length of time up to 100 years", option, unless_address(text)),
                "Give a whole number and one of s, m, h, d or w, such as 12h or 7d."};
}

std::string human_size(std::uint64_t bytes) {
    if (bytes < 1024) return fmt::format("{} B", bytes);
    auto amount = static_cast<double>(bytes) / 1024;
    for (const char* unit : {"KiB", "MiB", "GiB"}) {
        if (amount < 1024) return fmt::format("{:.1f} {}", amount, unit);
        amount /= 1024;
    }
    return fmt::format("{:.1f} TiB", amount);
}

std::string human_count(std::uint64_t count) {
    std::string text = std::to_string(count);
    for (std::size_t at = text.size(); at > 3; at -= 3) text.insert(at - 3, 1, ',');
    return text;
}

std::string human_duration(double seconds) {
    if (seconds < 1) return fmt::format("{:.0f} ms", seconds * 1000);
    if (seconds < 60) return fmt::format("{:.1f} s", seconds);
    const auto whole = static_cast<std::uint64_t>(seconds);
    if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
    return fmt::format("{} h {} min", whole / 3600, whole % 3600 / 60);
}

std::string counted(std::uint64_t count, std::string_view noun) {
    return fmt::format("{} {}{}", human_count(count), noun, count == 1 ? "" : "s");
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
    std::string joined;
    for (const std::string& part : parts) {
        if (&part != parts.data()) joined += separator;
        joined += part;
    }
    return joined;
}

std::string lower_case(std::string_view text) {
    std::string lower{text};
    for (char& letter : lower) {
        if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
    }
    return lower;
}

std::string_view unless_address(std::string_view typed) {
    return typed.find_first_of(":@=") == std::string_view::npos ? typed : "...";
}

std::string printable(std::string_view text) {
    std::string shown;
    for (const char letter : text) {
        const auto byte = static_cast<unsigned char>(letter);
        if ((byte < 0x20 && letter != '\n') || byte == 0x7F) {
            shown += fmt::format("\\x{:02x}", byte);
        } else {
            shown += letter;
        }
    }
    return shown;
}

std::string with_remedy(std::string_view label, std::string_view message, std::string_view remedy) {
    std::string text = fmt::format("{}{}{}\n", label, label.empty() ? "" : ": ", message);
    if (!remedy.empty()) text += fmt::format("  fix: {}\n", remedy);
    return printable(text);
}

std::optional<std::string> nearest(std::string_view wanted, std::span<const std::string> candidates) {
    std::optional<std::string> best;
    std::size_t best_distance = 3;
    const std::string lower = lower_case(wanted);
    for (const std::string& candidate : candidates) {
        if (const std::size_t distance = edit_distance(lower, lower_case(candidate)); distance < best_distance) {
            best = candidate;
            best_distance = distance;
        }
    }
    return best;
}

}  // namespace tailrace
