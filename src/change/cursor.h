#pragma once

#include <cstdint>
#include <string>
#include <utility>

namespace tailrace {

// Counts the entries of one log, from 0.
enum class Offset : std::uint64_t {};

// Drawn at random by each start of a log's writer. Never zero: zero stands before the first entry.
enum class Epoch : std::uint64_t {};

// Drawn at random when a log is made: 32 hexadecimal digits.
struct LogId {
    std::string hex;
    bool operator==(const LogId&) const = default;
};

// A place in a source's own history. Only its connector interprets it. Empty stands for none.
struct Position {
    std::string encoded;
    bool operator==(const Position&) const = default;

    // Connectors put what a person would recognise first, before any space.
    [[nodiscard]] std::string display() const { return encoded.substr(0, encoded.find(' ')); }
};

// A place between two entries. `offset` is the next entry to read, and `epoch` is that of the entry before it, which
// tells this log from a restored copy that has since grown to the same length.
struct Cursor {
    LogId log;
    Epoch epoch{};
    Offset offset{};
    bool operator==(const Cursor&) const = default;
};

// A consumer's cursor in one log, with the source position that it stands for.
struct Checkpoint {
    Cursor cursor;
    Position position;
};

constexpr Offset next(Offset offset) { return Offset{std::to_underlying(offset) + 1}; }

}  // namespace tailrace
