#pragma once

#include <cstdint>
#include <string>

#include "base/buffer.h"
#include "change/cell.h"
#include "change/schema.h"

// The text of a value is what Postgres prints for it, with ISO dates in UTC.
namespace tailrace {

__extension__ using UInt128 = unsigned __int128;

inline UInt128 magnitude(Int128 value) {
    return value < 0 ? -static_cast<UInt128>(value) : static_cast<UInt128>(value);
}

// Appends a value or text cell.
void write_text(Buffer& out, ValueType type, const Cell& cell);
// Appends a date or timestamp, given as days since 1970 and the time into that day.
void write_moment(Buffer& out, ValueKind kind, std::int64_t days, std::int64_t micros);

// For messages: any cell, cut short.
std::string show_cell(ValueType type, const Cell& cell);

}  // namespace tailrace
