#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/dedupe.h"
#include "pipeline/share.h"

namespace tailrace {

// How much of a table's definition a sink creates.
enum class SchemaPolicy : std::uint8_t {
    keys,  // Columns, the types that they need, and the key.
    none,
    full,  // Also indexes, constraints, defaults and sequences.
};

enum class SchemaChangePolicy : std::uint8_t {
    evolve,  // The target's table follows.
    ignore,  // It stays as it is, and gets the columns that it has.
    stop,    // The sink waits until the user has made the change there.
};

// What becomes of a change that the target refuses.
enum class ErrorPolicy : std::uint8_t { stop, park };

// How an Iceberg table loses a row.
enum class WriteMode : std::uint8_t { merge_on_read, copy_on_write };

struct TableShape;

struct SinkOptions {
    SchemaPolicy schema = SchemaPolicy::keys;
    std::string state_schema = "tailrace";  // Where its checkpoint lives.
    SchemaChangePolicy on_schema_change = SchemaChangePolicy::evolve;
    ErrorPolicy on_error = ErrorPolicy::stop;
    bool allow_drops = false;  // A column or table that the source drops is dropped at the target too.
    std::optional<WriteMode> write;
    Dedupe dedupe;                                           // For the tables that have none of their own.
    std::vector<std::shared_ptr<const TableShape>> shapes;   // A connector is given the tables as they are shaped.
    std::map<std::string, std::string, std::less<>> events;  // For a sink that sends them: see events/options.h.
    Share share;
};

}  // namespace tailrace
