#pragma once

#include <map>
#include <string>
#include <vector>

#include "change/cursor.h"
#include "change/mark.h"

namespace tailrace {

class Log;
struct RestartPoint;

struct CapturedTable {
    SchemaPtr schema;
    std::string note;
    bool in_log = false;     // A copy has finished, so its streamed changes are kept from then on.
    bool needs_copy = true;  // It has had none, or has gone stale since.
};

// All that capture must remember: the sum of a log's marks and its last position. It is stored nowhere but in the log,
// so the two cannot disagree.
struct CaptureState {
    std::string source_identity;
    Position position;
    std::map<TableId, CapturedTable> tables;
    SnapshotId last_snapshot{};
    bool snapshot_open = false;

    void apply(const Mark& mark);

    [[nodiscard]] const CapturedTable* find(TableId table) const;
    [[nodiscard]] std::vector<TableId> awaiting_copy() const;
    [[nodiscard]] bool any_in_log() const;

    [[nodiscard]] std::string encode() const;
    static CaptureState at(const RestartPoint& restart);
    // The state at the log's durable mark.
    static CaptureState read(const Log& log);
};

}  // namespace tailrace
