#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "connectors/postgres/source_drift.h"
#include "connectors/postgres/source_note.h"
#include "pipeline/recorder.h"

namespace tailrace::postgres {

// The catalog runs ahead of the stream. This holds what it has shown of each table until the stream gets there, so that
// the log has every change of a schema in order with the rows. Nothing here is stored: after a restart the catalog
// shows it again. No I/O.
class SchemaTimeline {
public:
    explicit SchemaTimeline(Recorder& recorder) : recorder_(recorder) {}

    // The log's tables as they will be once all that waits is recorded. Dropped ones are not among them.
    [[nodiscard]] CaptureState latest() const;
    [[nodiscard]] std::optional<CapturedTable> latest(TableId id) const;

    // `drift` is from latest(), and the catalog showed it at `seen_at`.
    void add(TableId id, Drift drift, Lsn seen_at);
    void add_drop(TableId id, Lsn seen_at);
    void forget(TableId id);

    [[nodiscard]] bool is_changing(TableId id) const { return steps_.contains(id); }
    [[nodiscard]] bool is_due(Lsn lsn) const { return earliest_ && *earliest_ <= lsn; }
    [[nodiscard]] bool empty() const { return steps_.empty(); }
    // Records what the catalog showed up to `lsn`. True if the partitions of a table have changed.
    bool reach(Lsn lsn);

    // The table in the log that a relation belongs to, or will.
    std::optional<TableId> owner_of(Oid relation);
    // Records as much as it takes for the table's schema to be that of `message`. False if none is.
    bool align(TableId id, const RelationMessage& message);

private:
    struct Step {
        Lsn seen_at{};
        SchemaPtr schema;  // Null if the table was dropped.
        std::string note;
    };

    void record(TableId id, const Step& step);
    void record_first(TableId id, std::size_t count);
    void spread_labels(TableId id, const TableSchema& newest);
    [[nodiscard]] bool could_pass_for_another(TableId id, const Step& step) const;
    [[nodiscard]] bool is_name_taken(const TableName& name, TableId by_other_than) const;
    [[nodiscard]] std::vector<Step> versions_of(TableId id) const;
    void changed();

    Recorder& recorder_;
    std::map<TableId, std::deque<Step>> steps_;
    std::optional<Lsn> earliest_;
    std::unordered_map<Oid, TableId> owners_;
    std::optional<std::uint64_t> owners_revision_;
    bool partitions_changed_ = false;
};

}  // namespace tailrace::postgres
