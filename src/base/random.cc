#include "base/random.h"

#include <sys/random.h>

#include <cerrno>
#include <string_view>
#include <system_error>

#include "base/error.h"

namespace tailrace {

std::uint64_t random_u64() {
    std::uint64_t value = 0;
    // A request this small is met whole or not at all.
    while (::getrandom(&value, sizeof value, 0) < 0) {
        if (errno == EINTR) continue;
        throw Error{ErrorKind::needs_person, "cannot get random bytes: " + std::generic_category().message(errno),
                    "Allow the getrandom system call in this sandbox."};
    }
    return value;
}

std::string random_hex(std::size_t digits) {
    constexpr std::string_view alphabet = "0123456789abcdef";
    constexpr std::size_t digits_per_draw = 16;
    std::string text;
    std::uint64_t bits = 0;
    while (text.size() < digits) {
        if (text.size() % digits_per_draw == 0) bits = random_u64();
        text += alphabet[bits % alphabet.size()];
        bits /= alphabet.size();
    }
    return text;
}

}  // namespace tailrace
