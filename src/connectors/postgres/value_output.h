#pragma once

#include <string>
#include <string_view>

#include "base/buffer.h"
#include "change/calendar.h"
#include "change/value_printer.h"
#include "connectors/postgres/sql.h"

namespace tailrace::postgres {

// The Postgres type that holds exactly the values of a kind.
struct NativeType {
    Oid oid;
    std::string_view name;
};

// From Arrow's epoch (1970) to Postgres's (2000).
inline constexpr std::int32_t epoch_shift_days = 10'957;
inline constexpr std::int64_t epoch_shift_micros = epoch_shift_days * micros_per_day;

inline constexpr Oid jsonb_oid = 3802;
inline constexpr std::string_view binary_copy_header{"PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0", 19};

// Whether the type's binary format is its text, after a version byte in jsonb's case.
bool is_sent_as_its_text(Oid type);

NativeType native_type(ValueKind kind);
// The inverse, for a type that is not a domain.
ValueType value_type_of(Oid type, int modifier);

// Appends a value cell in the binary format of its native type.
void write_binary(Buffer& out, ValueType type, const Cell& cell);

}  // namespace tailrace::postgres
