#pragma once

#include <functional>
#include <string>
#include <vector>

#include "change/frame.h"
#include "change/value_printer.h"
#include "pipeline/capture_state.h"

namespace tailrace {

// The next rows in the source's own key order, or the rows of given keys.
struct ChunkRequest {
    CapturedTable table;
    std::string condition;
    KeyText after;              // Empty at the table's start.
    std::vector<KeyText> keys;  // If there are any, there is no scan and no condition.
    bool with_deletes = false;  // For those of them that have no row.
    std::size_t most_rows = 0;
    std::size_t most_bytes = 0;  // Exceeded only by the last row.
};

struct ChunkRead {
    bool table_changed = false;  // It is no longer as the request has it, and nothing else here holds.
    Position position;           // Past every commit that the read could see.
    // May be false of a transaction that the read did see, but never true of one that it did not.
    std::function<bool(const Transaction&)> sees;
    bool scanned = false;
    std::size_t keys_read = 0;        // From the front of the request's.
    std::uint64_t expected_rows = 0;  // In the whole table; an estimate.
    // The next request's `after`, if that is not the last row's key. Any keys in it must be runs of whole cells.
    KeyText bookmark;
};

// Reads a table with a strict key, a short transaction at a time. Driven by one thread at a time.
class ChunkReader {
public:
    virtual ~ChunkReader() = default;
    // Returns once the reads that follow will see each change to the table that has been streamed so far. With
    // `all_running`, also each change of the transactions that are running, which a table that is new to the stream
    // needs.
    virtual void wait_out_transactions(TableId table, bool all_running) = 0;
    // Adds a `read` for each row.
    virtual ChunkRead read(const ChunkRequest& request, FrameBuilder& rows) = 0;
    // A key's cell, as KeyText holds it. Needs no connection.
    [[nodiscard]] virtual std::string print(ValueType type, const Cell& cell) const {
        Buffer text;
        write_text(text, type, cell);
        return std::string(text.view());
    }
};

}  // namespace tailrace
