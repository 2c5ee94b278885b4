#pragma once

#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "change/piece.h"
#include "pipeline/problem.h"

// A sink knows its target and nothing else: reading the log, batching and retries belong to the delivery loop. Any call
// may throw Error, after which the loop discards the session, and the next one says what landed. A call that waits
// throws Stopped soon after its stop token fires.
namespace tailrace {

// The log that a sink is fed from.
struct Feed {
    LogId log;  // Empty in a check before the first run.
    std::string source_identity;
};

// What a target has committed.
struct SinkState {
    struct Table {
        TableName name;
        bool copied = false;  // It takes streamed changes. Otherwise it takes only the rows of its copy.
    };

    std::optional<Checkpoint> checkpoint;
    std::map<TableId, Table> tables;
};

// A connection to the target. Driven by one thread: begin, any of the calls below it, commit, and again.
class SinkSession {
public:
    virtual ~SinkSession() = default;
    // As it was when the session opened.
    [[nodiscard]] virtual SinkState state() const = 0;

    virtual void begin() = 0;
    // Keeps no reference to `piece`.
    virtual void apply(const Piece& piece) = 0;
    // Makes the table if need be, and removes the rows that this sink gave it before. Refuses one with other rows.
    virtual void begin_copy(const SchemaPtr& schema) = 0;
    virtual void finish_copy(const SchemaPtr& schema) = 0;
    // No table is waiting for its copy any more.
    virtual void finish_snapshot() = 0;
    // The last `count` columns are new to a copied table, whose rows take their backfill.
    virtual void add_columns(const SchemaPtr& schema, std::size_t count) = 0;
    // A copied table counts as copying again.
    virtual void invalidate(TableId table) = 0;
    // The table stays as it is, and is the user's from now on.
    virtual void release(TableId table) = 0;
    // Atomic with all since begin(), and only if the stored checkpoint is still the one last read or written here.
    // Unless `durable`, a crash of the target may take back the last commits, each whole and with its checkpoint.
    virtual void commit(const Checkpoint& checkpoint, bool durable) = 0;
};

class Sink {
public:
    virtual ~Sink() = default;
    // Changes nothing, and reports a target that cannot be reached as a problem.
    virtual Problems survey(const Feed& feed, const std::vector<SchemaPtr>& tables, const std::string& source_instance,
                            const std::stop_token& stop) = 0;
    virtual std::unique_ptr<SinkSession> open(const Feed& feed, const std::stop_token& stop) = 0;
    // Removes the checkpoint, and leaves the tables.
    virtual void remove(const Feed& feed) = 0;
};

}  // namespace tailrace
