#pragma once

#include <string>
#include <string_view>

#include "base/buffer.h"
#include "change/cell.h"
#include "change/schema.h"
#include "connectors/postgres/sql.h"

namespace tailrace::postgres {

// The Postgres type that holds exactly the values of a kind.
struct NativeType {
    Oid oid;
    std::string_view name;
};

inline constexpr Oid jsonb_oid = 3802;
inline constexpr std::string_view binary_copy_header{"PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0", 19};

// Whether the type's binary format is its text, after a version byte in jsonb's case.
bool is_sent_as_its_text(Oid type);

NativeType native_type(ValueKind kind);
// The inverse, for a type that is not a domain.
ValueType value_type_of(Oid type, int modifier);

// Appends a value or text cell as text that Postgres reads back to the same value.
void write_text(Buffer& out, ValueType type, const Cell& cell);
// Appends a date or timestamp, given as days since 1970 and the time into that day.
void write_moment(Buffer& out, ValueKind kind, std::int64_t days, std::int64_t micros);
// Appends a value cell in the binary format of its native type.
void write_binary(Buffer& out, ValueType type, const Cell& cell);

// For messages: any cell, cut short.
std::string show_cell(ValueType type, const Cell& cell);

}  // namespace tailrace::postgres
