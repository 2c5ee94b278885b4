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

NativeType native_type(ValueKind kind);
// The inverse, for a type that is not a domain.
ValueType value_type_of(Oid type, int modifier);

// Appends a value or text cell as text that Postgres reads back to the same value.
void write_text(Buffer& out, ValueType type, const Cell& cell);
// Appends a value cell in the binary format of its native type.
void write_binary(Buffer& out, ValueType type, const Cell& cell);

// For messages: any cell, cut short.
std::string show_cell(ValueType type, const Cell& cell);

}  // namespace tailrace::postgres
