#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "base/time.h"
#include "change/piece.h"
#include "pipeline/lineage.h"
#include "pipeline/problem.h"
#include "pipeline/sink_abilities.h"

// A sink knows its target and nothing else: reading the log, batching and retries belong to the delivery loop. Any call
// may throw Error, after which the loop discards the session, and the next one says what landed. A call that waits
// throws Stopped soon after its stop token fires.
namespace tailrace {

// The log that a sink is fed from.
struct Feed {
    LogId log;  // Empty in a check before the first run.
    std::string source_identity;
    Lineage lineage;                         // As the source's survey found it.
    bool skips_copies = false;               // For a survey: the tables will be adopted, with whatever rows they have.
    std::function<Lineage()> later_lineage;  // As capture last saw it, if it is running.
    std::string source_name;
    std::string database;          // Known to a survey and a session.
    std::filesystem::path folder;  // For the checkpoint of a sink whose target cannot keep one.

    [[nodiscard]] Lineage lineage_now() const { return later_lineage ? later_lineage() : lineage; }
};

// What a target has committed.
struct SinkState {
    struct Table {
        TableName name;
        bool copied = false;            // It takes streamed changes. Otherwise it takes only the rows of its copy.
        bool in_chunks = false;         // Between begin_chunks() and end_chunks(): it takes both, copied or not.
        std::optional<Offset> held_at;  // It is paused, and lacks the entries from this one on.
        SchemaPtr schema;               // As last given. Null if the target has no record of that.
        std::string note;               // As last given to remember().
    };

    std::optional<Checkpoint> checkpoint;
    std::map<TableId, Table> tables;
    bool has_predecessor =
        false;  // Another log of the same source has left rows here, and take_over() would claim them.
};

struct SinkHealth {
    std::uint64_t parked_changes = 0;
    Problems warnings;
    std::set<TableId> sweeping;  // Their copies have ended, but leftovers may remain.
};

// A change that the target refused, or that waits behind one that it did.
struct Reject {
    std::string table;
    std::string key;
    std::string op;
    std::string reason;
    std::string row;  // A JSON object of the columns' texts, without the absent ones.
    std::string parked_at;
};

// What a target has under the key of a live row.
struct LiveVersion {
    Timestamp since;
    bool is_same = false;  // In each column but `since`. False if the row that was asked for lacks a cell.
};

enum class Retiring : std::uint8_t {
    all_rows,
    leftovers,  // Of the copy of all rows that is under way, just before end_chunks().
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
    // See mark::TableAltered. A table that is neither copied nor in chunks may be left as it is: its next copy begins
    // with the schema that it must have.
    virtual void alter(const SchemaPtr& before, const SchemaPtr& after) = 0;
    // Sets Table::note. It says how the table was shaped, so without it a filtered table would pass for whole.
    virtual void remember(TableId table, const std::string& note) = 0;
    // A copied table counts as copying again.
    virtual void invalidate(TableId table) = 0;
    // The table stays as it is, and is the user's from now on.
    virtual void release(TableId table) = 0;
    // Atomic with all since begin(), and only if the stored checkpoint is still the one last read or written here.
    // Unless `durable`, a crash of the target may take back the last commits, each whole and with its checkpoint.
    virtual void commit(const Checkpoint& checkpoint, bool durable) = 0;

    // The calls below are optional. By default a sink refuses those that it could not do without, and ignores the rest.

    // The source has dropped the table. By default, release().
    virtual void drop(TableId table) { release(table); }
    // See mark::CopySkipped. Makes the table if need be, or claims it with its rows. It then counts as copied.
    virtual void adopt(const SchemaPtr& schema);
    // See mark::ChunksBegun. As begin_copy(), but the rows stay where they can, and so does whether it is copied. It
    // may be called again without an end, and invalidate() and begin_copy() end it too.
    virtual void begin_chunks(const SchemaPtr& schema, bool all_rows);
    // After all rows, unless abandoned: the table is copied. Its leftovers go now, or through sweep().
    virtual void end_chunks(const SchemaPtr& schema, bool abandoned);
    // True when a call of sweep() would get somewhere. That takes a short while, however large the table.
    [[nodiscard]] virtual bool can_sweep() const { return false; }
    virtual void sweep() {}
    // Sets Table::held_at.
    virtual void hold(TableId table, std::optional<Offset> at);
    // Makes the tables of the source's earlier log this one's, as they are, and returns all that this one then has.
    virtual std::map<TableId, SinkState::Table> take_over();
    // Follows finish_snapshot(), with all that the log's tables have. Some of it may exist already.
    virtual void add_details(const std::vector<TableDetail>& /*details*/) {}
    // Applies the parked changes again, in order. Those that still fail stay, with the later ones of their keys.
    virtual void retry_parked() {}
    // For a table whose Tenure has `until`: sets that to `at` in the live rows that the sink owns. A version whose
    // `since` is `at` is removed instead, and a later one lasts a microsecond.
    virtual void retire(const SchemaPtr& schema, Timestamp at, Retiring which);
    // For a table whose Tenure has `since`: one answer for each of `rows`, whose keys differ.
    virtual std::vector<std::optional<LiveVersion>> look_up(const SchemaPtr& schema, std::span<const Row> rows);
    // The columns that can be written in a table of the target, if there is one. Also outside a transaction.
    virtual std::optional<std::vector<std::string>> columns_of(const TableName& table);
    // True for a sink that sends each change on as an event. It is given those of a table that waits for a copy too,
    // and the source's logical messages, each with the entry that holds it.
    [[nodiscard]] virtual bool sends_events() const { return false; }
    virtual void take_message(const mark::Message& /*message*/, Epoch /*epoch*/, Offset /*offset*/) {}
    // True if it has something to send though nothing has changed. A transaction follows.
    [[nodiscard]] virtual bool is_beat_due() const { return false; }
    // True if the transaction should end with the entry that is being delivered.
    [[nodiscard]] virtual bool wants_commit() const { return false; }
    // The next transaction should not begin before then, unless the log is complete.
    [[nodiscard]] virtual Clock::time_point next_turn() const { return {}; }
    // For a target whose commits are dear: a transaction should go on until then, unless the log is complete.
    [[nodiscard]] virtual Clock::time_point next_commit() const { return {}; }
    // As of the last commit. Asked after each, so it must be cheap.
    [[nodiscard]] virtual SinkHealth health() const { return {}; }
};

class Sink {
public:
    Sink(const SinkAbilities& abilities, const SinkOptions& options)
        : abilities_(abilities), refused_options_(abilities.refusals(options)) {}
    virtual ~Sink() = default;

    // What its options and `tables` ask beyond its abilities. A sink whose options are refused is never opened.
    [[nodiscard]] Problems refusals(const std::vector<SchemaPtr>& tables = {}) const;

    // Changes nothing, and reports a target that cannot be reached as a problem.
    virtual Problems survey(const Feed& feed, const std::vector<SchemaPtr>& tables, const std::string& source_instance,
                            const std::stop_token& stop) = 0;
    virtual std::unique_ptr<SinkSession> open(const Feed& feed, const std::stop_token& stop) = 0;
    // Removes the checkpoint, and leaves the tables.
    virtual void remove(const Feed& feed) = 0;
    // The tables that this log has left, if any. Changes nothing.
    virtual std::optional<SinkState> state(const Feed& feed, const std::stop_token& stop) = 0;

    // What another log of the same source has left, if one has. Changes nothing.
    virtual std::optional<SinkState> predecessor(const Feed& /*feed*/, const std::stop_token& /*stop*/) {
        return std::nullopt;
    }
    // Throws if SinkSession::hold() would refuse one of the tables. Changes nothing.
    virtual void check_pause(const Feed& /*feed*/, const std::vector<TableId>& /*tables*/,
                             const std::stop_token& /*stop*/) {}
    // As SinkSession::columns_of(), for a survey.
    virtual std::optional<std::vector<std::string>> columns_of(const TableName& /*table*/,
                                                               const std::stop_token& /*stop*/) {
        return std::nullopt;
    }
    // Hands over each parked change, oldest first.
    virtual void list_rejects(const Feed& /*feed*/, const std::function<void(const Reject&)>& /*receive*/) {}

protected:
    // For one that wraps another.
    Sink(const Sink&) = default;

private:
    SinkAbilities abilities_;
    Problems refused_options_;
};

}  // namespace tailrace
