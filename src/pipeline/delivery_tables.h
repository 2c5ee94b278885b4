#pragma once

#include <functional>
#include <map>
#include <set>

#include "pipeline/progress.h"
#include "pipeline/shaped_session.h"
#include "pipeline/sink_deduper.h"

namespace tailrace {

// What a sink has of each table, and so which of the log's changes and marks it takes.
//
// A paused table is held at an entry. When it is resumed, the log is read again from there for that table alone.
class DeliveryTables {
public:
    // `barrier` gives the session, in a transaction, with every earlier change applied.
    DeliveryTables(std::string sink, const SinkState& state, bool awaits_copies, ShapedSession& shaped,
                   SinkDeduper& deduper, std::function<SinkSession&()> barrier, SharedProgress& progress);

    // Of the frames that follow. `again` if they were delivered before, but for the held tables.
    void at(Epoch epoch, Offset offset, bool again) {
        epoch_ = epoch;
        offset_ = offset;
        again_ = again;
    }
    bool wants(const ChangeBatch& batch, bool is_chunk);
    void follow(const Mark& mark);

    // Gives up the table's rows, and passes over all that concerns them before `copy_requested_at`.
    void wait_for_copy(TableId id, Offset copy_requested_at);

    [[nodiscard]] bool has(TableId id) const { return tables_.contains(id); }
    // The sink takes these and has no record of them, so their changes are passed over until a copy begins.
    void lack(const std::set<TableId>& tables) { lacking_.insert_range(tables); }
    // Between entries: follows shapes that have changed. Returns the tables that the sink is owed a copy of.
    std::set<TableId> follow_shapes();
    // True once after it has passed over a copy that it may have been counting on.
    bool has_missed_copy() { return std::exchange(has_missed_copy_, false); }

    // Between entries, with `next` the one to come. Returns where to read again from, if any table is resumed.
    std::optional<Offset> pause_only(const std::set<TableId>& paused, Offset next);
    // The resumed tables have all before `next`. With `caught_up`, so have the others.
    void advance_resumed(Offset next, bool caught_up);
    [[nodiscard]] std::optional<Offset> earliest_hold() const;

    // These count as being copied.
    void show_sweeping(const std::set<TableId>& tables);
    [[nodiscard]] bool any_sweeping() const { return !sweeping_.empty(); }
    [[nodiscard]] bool any_copying() const { return !unfinished_.empty(); }

private:
    struct Table {
        bool copied = false;
        bool in_chunks = false;
        bool filling = false;  // By a whole copy.
        std::optional<Offset> held_at;
        bool resumed = false;
        Offset copy_from{};
    };
    class Follower;

    [[nodiscard]] bool is_due(const Table* table) const;
    Table* find(TableId id);
    void invalidate(TableId id);
    void forget(TableId id);
    bool gives_way(const Mark& mark);
    void vacate(const TableSchema& schema);
    void join(const mark::SinkJoined& joined);
    void load(const std::map<TableId, SinkState::Table>& tables);
    void show(TableId id, const TableName* name = nullptr);

    const std::string sink_;
    ShapedSession& shaped_;
    SinkDeduper& deduper_;
    const std::function<SinkSession&()> barrier_;
    SharedProgress& progress_;
    std::map<TableId, Table> tables_;
    std::set<TableId> unfinished_;
    std::set<TableId> sweeping_;
    std::set<TableId> lacking_;
    bool has_predecessor_;
    bool awaits_copies_;
    Epoch epoch_{};
    Offset offset_{};
    bool again_ = false;
    bool has_missed_copy_ = false;
};

}  // namespace tailrace
