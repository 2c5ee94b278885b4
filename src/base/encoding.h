#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/buffer.h"
#include "base/error.h"

namespace tailrace {

// The two primitives of our stored records: a number is unsigned LEB128, and a string is its length and its bytes.
class Encoder {
public:
    explicit Encoder(Buffer& out) : out_(out) {}

    template <typename T>
    void number(T value) {
        auto rest = static_cast<std::uint64_t>(value);
        for (; rest >= 0x80; rest >>= 7U) out_.put(static_cast<std::uint8_t>(rest | 0x80U));
        out_.put(static_cast<std::uint8_t>(rest));
    }
    void string(std::string_view bytes) {
        number(bytes.size());
        out_.append(bytes);
    }

private:
    Buffer& out_;
};

// Every read is bounds-checked. Views point into the input.
class Decoder {
public:
    explicit Decoder(std::string_view bytes) : rest_(bytes) {}

    template <typename T = std::uint64_t>
    T number() {
        std::uint64_t value = 0;
        for (unsigned shift = 0; shift < 64; shift += 7) {
            const auto byte = static_cast<std::uint8_t>(take(1)[0]);
            value |= std::uint64_t{byte & 0x7FU} << shift;
            if (byte < 0x80) return static_cast<T>(value);
        }
        malformed();
    }
    // A member of an enumeration that ends with `last`.
    template <typename T>
    T choice(T last) {
        const auto value = number();
        if (value > static_cast<std::uint64_t>(last)) malformed();
        return static_cast<T>(value);
    }
    // The length of a list whose items take at least a byte each.
    std::size_t count() {
        const auto value = number();
        if (value > rest_.size()) malformed();
        return value;
    }
    std::string_view view() { return take(number()); }
    std::string string() { return std::string(view()); }
    std::string_view take(std::size_t size) {
        if (size > rest_.size()) malformed();
        const std::string_view taken = rest_.substr(0, size);
        rest_.remove_prefix(size);
        return taken;
    }
    // Returns the format that follows, which counts from 1.
    std::uint64_t version_up_to(std::uint64_t newest, std::string_view what) {
        const auto found = number();
        if (found > 0 && found <= newest) return found;
        throw Error{ErrorKind::needs_person,
                    std::string(what) + " has format " + std::to_string(found) + ", written by a newer tailrace",
                    "Upgrade tailrace."};
    }
    void expect_version(std::uint64_t known, std::string_view what) {
        if (version_up_to(known, what) != known) malformed();
    }
    [[nodiscard]] std::size_t remaining() const { return rest_.size(); }

    [[noreturn]] static void malformed() {
        throw Error{ErrorKind::needs_person, "a record in the log is malformed",
                    "Restore the data directory from a backup, or drop the source and sync again."};
    }

private:
    std::string_view rest_;
};

}  // namespace tailrace
