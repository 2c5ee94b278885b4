#pragma once

#include <string_view>

#include "base/buffer.h"
#include "change/cell.h"
#include "change/schema.h"

// Values from their text, as change/value_printer.h writes it.
namespace tailrace {

// Appends the bytes of a value cell. If the type cannot hold the value exactly, returns false and appends nothing.
bool parse_value(Buffer& out, ValueType type, std::string_view text);

// A value cell, whose bytes replace what `room` held, or else a text cell.
Cell parse_cell(Buffer& room, ValueType type, std::string_view text);

}  // namespace tailrace
