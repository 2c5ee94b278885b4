#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/buffer.h"
#include "change/schema.h"
#include "connectors/postgres/position.h"
#include "connectors/postgres/sql.h"

// The messages of pgoutput's protocol version 1, as values.
namespace tailrace::postgres {

// Reads big-endian fields. Every read is bounds-checked, and views point into the message.
class WireReader {
public:
    explicit WireReader(std::string_view bytes) : rest_(bytes) {}

    template <typename T>
    T number() {
        return std::byteswap(load<T>(take(sizeof(T)).begin()));
    }
    char letter() { return take(1)[0]; }
    Lsn lsn() { return Lsn{number<std::uint64_t>()}; }
    std::string_view sized() { return take(number<std::uint32_t>()); }
    std::string_view terminated() {
        const std::string_view text = take(rest_.find('\0'));
        take(1);
        return text;
    }
    std::string_view take(std::size_t size) {
        if (size > rest_.size()) malformed();
        const std::string_view taken{rest_.begin(), size};
        rest_.remove_prefix(size);
        return taken;
    }

    [[nodiscard]] bool done() const { return rest_.empty(); }

    [[noreturn]] static void malformed();

private:
    std::string_view rest_;
};

struct RelationMessage {
    struct Column {
        std::string name;
        bool in_identity = false;
        Oid type = 0;
        int modifier = 0;
    };

    Oid oid = 0;
    TableName name;
    char identity = 'd';  // As pg_class.relreplident.
    std::vector<Column> columns;
};

struct WireCell {
    enum class Kind : std::uint8_t { null, unchanged, text };

    Kind kind = Kind::null;
    std::string_view text;
};

// An Insert, Update or Delete. Reused from one message to the next.
struct RowMessage {
    enum class Old : std::uint8_t { none, key, whole };

    Oid relation = 0;
    Old old = Old::none;
    std::vector<WireCell> old_cells;  // With Old::key, the other columns are NULL fillers.
    std::vector<WireCell> new_cells;
};

struct LogicalMessage {
    bool transactional = false;
    Lsn end{};
    std::string_view prefix;
    std::string_view content;
};

// Each reads what follows the message's type letter.
CommitId read_begin(WireReader& in);
// Returns where the commit's record ends.
Lsn read_commit(WireReader& in);
RelationMessage read_relation(WireReader& in);
void read_row(char type, WireReader& in, RowMessage& row);
std::vector<Oid> read_truncate(WireReader& in);
LogicalMessage read_logical_message(WireReader& in);

}  // namespace tailrace::postgres
