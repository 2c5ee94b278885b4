#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "change/schema.h"

namespace tailrace {

class Encoder;
class Decoder;

enum class SnapshotId : std::uint64_t {};

// What a log holds besides row changes, in order with them.
namespace mark {

// Binds the log to one database. Opaque outside the connector, but equal for equal sources.
struct SourceBound {
    std::string identity;
};

// A table joins the log, waiting for a copy, or its definition has changed.
struct TableDefined {
    SchemaPtr schema;
    std::uint32_t added_columns = 0;  // So many at the end are new to a table that was already defined.
    std::string note;                 // What the source wants to remember of it.
};

// The table changed in a way that the stream cannot show. Consumers' rows are wrong until it is copied again.
struct TableStale {
    TableId table{};
    std::string reason;
};

// The table is no longer captured.
struct TableRemoved {
    TableId table{};
};

struct SnapshotBegun {
    SnapshotId snapshot{};
    std::vector<TableId> tables;
    std::string audience;  // The one sink that it is for; empty for every sink.
};

// The table's rows follow. They replace all that a consumer has of it.
struct CopyBegun {
    SnapshotId snapshot{};
    SchemaPtr schema;
};

struct CopyFinished {
    SnapshotId snapshot{};
    SchemaPtr schema;
    std::uint64_t rows = 0;
};

// If abandoned, its finished tables stand, and another snapshot follows for the rest.
struct SnapshotEnded {
    SnapshotId snapshot{};
    bool abandoned = false;
};

// A logical message that an application wrote into the source's stream.
struct Message {
    std::string prefix;
    std::string content;
    bool transactional = false;
};

}  // namespace mark

// Stored by index: append only.
using Mark = std::variant<mark::SourceBound, mark::TableDefined, mark::TableStale, mark::TableRemoved,
                          mark::SnapshotBegun, mark::CopyBegun, mark::CopyFinished, mark::SnapshotEnded, mark::Message>;

// For std::visit with one lambda for each case.
template <typename... Cases>
struct Overloaded : Cases... {
    using Cases::operator()...;
};

void encode_mark(const Mark& mark, Encoder& out);
Mark decode_mark(Decoder& in);

}  // namespace tailrace
