#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace tailrace {

// Ids outlive renames, which a stream alone cannot tell from a drop and an add.
enum class TableId : std::uint64_t {};
enum class ColumnId : std::uint32_t {};

struct TableName {
    std::string schema;
    std::string table;

    auto operator<=>(const TableName&) const = default;
    // As it would be typed in --tables: quoted only where it must be.
    [[nodiscard]] std::string display() const;
};

// The Arrow type of a column. Stored by number: append only.
enum class ValueKind : std::uint8_t {
    boolean,
    int16,
    int32,
    int64,
    float32,
    float64,
    decimal,      // decimal128(precision, scale)
    date,         // date32
    time,         // time64[us]
    timestamp,    // timestamp[us]
    timestamptz,  // timestamp[us, UTC]
    interval,     // month_day_nano
    uuid,         // fixed_size_binary(16)
    binary,
    string,  // Also every type that has no Arrow counterpart, as the source prints it.
};

struct ValueType {
    ValueKind kind = ValueKind::string;
    std::uint8_t precision = 0;
    std::uint8_t scale = 0;

    bool operator==(const ValueType&) const = default;
    // Bytes in one value, or 0 where that varies.
    [[nodiscard]] std::size_t width() const;
};

// What a column holds in the rows that were written before it was added.
enum class Backfill : std::uint8_t { unknown, null, value };

struct Column {
    ColumnId id{};
    std::string name;
    ValueType type;
    std::string source_type;  // In the source's own SQL.
    Backfill backfill = Backfill::unknown;
    std::string backfill_text;  // As the source prints it.
    std::string collation;      // In the source's SQL, where a computed column may depend on it.

    bool operator==(const Column&) const = default;
};

// A generated column whose values the source does not send. It has no cells.
struct ComputedColumn {
    ColumnId id{};
    std::string name;
    std::string source_type;
    std::string expression;

    bool operator==(const ComputedColumn&) const = default;
};

// A type that is not built into the source, for a target of the same kind to create.
struct TypeDefinition {
    enum class Kind : std::uint8_t { enumeration, domain, composite, range, extension, opaque };

    Kind kind = Kind::opaque;
    std::string schema;
    std::string name;
    std::string body;  // What follows AS in the source's SQL; for Kind::extension, the extension's name.

    bool operator==(const TypeDefinition&) const = default;
};

enum class KeyKind : std::uint8_t {
    none,      // The table is a multiset, and old rows come whole.
    strict,    // Unique after every change.
    deferred,  // Unique only at commit, so rows are found as if there were no key.
};

struct TableSchema {
    TableId id{};
    std::uint32_t version = 0;
    TableName name;
    std::vector<Column> columns;  // In order of id.
    KeyKind key_kind = KeyKind::none;
    std::vector<std::uint32_t> key;  // Indexes into `columns`, in the key's order.
    bool inserts_only = false;       // The user chose not to capture updates and deletes.
    bool whole_rows = false;         // No cell is ever absent, and every update has its old row.
    std::vector<ComputedColumn> computed;
    std::vector<TypeDefinition> types;  // Each after those that it needs.

    bool operator==(const TableSchema&) const = default;
};

using SchemaPtr = std::shared_ptr<const TableSchema>;

std::string encode_schema(const TableSchema& schema);
SchemaPtr decode_schema(std::string_view bytes);

}  // namespace tailrace
