#include "connectors/postgres/position.h"

#include <fmt/format.h>

#include "base/encoding.h"
#include "base/text.h"

namespace tailrace::postgres {
namespace {

std::string_view take_word(std::string_view& text, char end = ' ') {
    const std::string_view word = text.substr(0, text.find(end));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    return word;
}

template <typename T>
T to_number(std::string_view text, int base = 10) {
    T value{};
    const auto [stop, error] = std::from_chars(text.begin(), text.end(), value, base);
    if (error != std::errc{} || stop != text.end()) Decoder::malformed();
    return value;
}

}  // namespace

std::string to_text(Lsn lsn) {
    const auto value = std::to_underlying(lsn);
    return fmt::format("{:X}/{:X}", value >> 32U, value & 0xFFFF'FFFFU);
}

Lsn parse_lsn(std::string_view text) {
    if (text.empty()) return {};
    const std::uint64_t high = to_number<std::uint32_t>(take_word(text, '/'), 16);
    return Lsn{high << 32U | to_number<std::uint32_t>(text, 16)};
}

Position WalPosition::encode() const {
    return {fmt::format("{} {} {} {} {}{}", to_text(lsn), timeline,
                        std::to_underlying(lsn) - std::to_underlying(last_commit.lsn), last_commit.xid,
                        last_commit.time, from_standby ? " standby" : "")};
}

WalPosition WalPosition::decode(const Position& position) {
    if (position.encoded.empty()) return {};
    std::string_view rest = position.encoded;
    WalPosition decoded{parse_lsn(take_word(rest)), to_number<std::uint32_t>(take_word(rest))};
    decoded.last_commit = {Lsn{std::to_underlying(decoded.lsn) - to_number<std::uint64_t>(take_word(rest))},
                           to_number<std::uint32_t>(take_word(rest)), to_number<std::int64_t>(take_word(rest))};
    decoded.from_standby = take_word(rest) == "standby";
    return decoded;
}

}  // namespace tailrace::postgres
