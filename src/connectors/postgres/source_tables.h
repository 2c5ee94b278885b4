#pragma once

#include <stop_token>
#include <unordered_map>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/pgoutput.h"
#include "connectors/postgres/source_review.h"
#include "connectors/postgres/source_timeline.h"
#include "pipeline/recorder.h"
#include "pipeline/source.h"

namespace tailrace::postgres {

// Keeps the log's tables and the publications in step with the source's catalog.
class SourceTables {
public:
    SourceTables(Connection& connection, const SourceOptions& options, Recorder& recorder, std::stop_token stop)
        : connection_(connection),
          options_(options),
          recorder_(recorder),
          stop_(std::move(stop)),
          timeline_(recorder) {}

    // Between transactions: looks at every table, and admits and removes tables.
    SourceHealth watch();
    // The stream has passed `lsn`, and may be inside a later transaction.
    void reach(Lsn lsn) {
        if (timeline_.is_due(lsn)) partitions_changed_ |= timeline_.reach(lsn);
    }

    // The schema under which to record the rows that follow `message` in transaction `xid`, or null if their table is
    // not in the log. If the catalog cannot explain the message, the table goes stale and the schema is made from the
    // message. The stream describes a relation again after any DDL on it, so for a `fresh` message the catalog is
    // looked at.
    SchemaPtr schema_for(const RelationMessage& message, std::uint32_t xid, bool fresh);
    // Whether a value of the type could change its meaning without the relation being described again.
    [[nodiscard]] bool is_alterable(TableId id, Oid type) const;
    // Makes sure that the log knows of every change to the table's types before transaction `xid`.
    void check_types(TableId id, std::uint32_t xid);
    // Then: makes the table stale if a label in `text` may have been renamed before the catalog ever showed it.
    void check_labels(TableId id, Oid type, std::string_view text, std::uint32_t xid);
    // For a row that was sent under its root: makes the table stale if its partition has come and gone unseen.
    void check_partition(TableId id, Oid partition);
    bool is_in_log(Oid relation) { return timeline_.owner_of(relation).has_value(); }
    [[nodiscard]] bool is_signal_table(Oid relation) const { return relation == signal_table_; }
    // Whether these are all the relations that hold the table's rows.
    [[nodiscard]] bool are_all_of(TableId id, const std::vector<Oid>& relations) const;

    // See SourceSession.
    [[nodiscard]] bool is_changing(TableId id) const { return timeline_.is_changing(id); }
    [[nodiscard]] bool catalog_is_due() const;
    [[nodiscard]] bool is_suspended(TableId id) const { return suspended_.contains(id); }
    [[nodiscard]] bool sends_whole_rows(TableId id) const;
    // The names of those that a stream from the log's position must read.
    [[nodiscard]] std::vector<std::string> streamed_publications(bool with_waiting_tables = false) const;

    [[nodiscard]] const Concealment& concealment() const { return options_.concealment; }

    // As last read.
    [[nodiscard]] const Catalog& catalog() const { return catalog_; }

private:
    struct TypeCheck {
        std::map<Oid, Labels> alterable;  // The types of its columns that are, or hold, an enum or a composite.
        std::string parts;                // An array of those enums and composites.
        std::string digest;
        Visibility checked;
    };

    Catalog read(std::optional<TableId> only = {});
    void adopt(Catalog catalog);
    void note_types(const SourceTable& table, const TypeCatalog& types);
    void record(const Review& review, Lsn seen_at);
    void remove(const std::vector<TableId>& tables);
    SourceHealth health_after(Review review, std::optional<Error> held_up);
    void follow_all();
    void follow_one(TableId id);
    void await_alteration(TableId id, Oid relation, std::uint32_t xid);
    std::optional<Error> run(const std::vector<std::string>& statements);
    [[nodiscard]] bool has_seen(TableId id, std::uint32_t xid) const;
    [[nodiscard]] bool could_be_spoilt(TableId id) const;
    void spoil(TableId id, const std::string& why);
    SchemaPtr unexplained(TableId id, const RelationMessage& message);

    Connection& connection_;
    const SourceOptions& options_;
    Recorder& recorder_;
    std::stop_token stop_;
    Catalog catalog_;
    SchemaTimeline timeline_;
    std::unordered_map<TableId, Visibility> read_alone_;  // Tables that were read again since the whole catalog was.
    std::unordered_map<TableId, TypeCheck> type_checks_;
    std::set<TableId> suspended_;
    std::map<std::pair<TableId, WireShape>, int> spoiled_copies_;
    Oid signal_table_ = 0;
    bool partitions_changed_ = false;
    std::uint32_t awaited_xid_ = 0;
    Clock::time_point awaited_until_;
};

}  // namespace tailrace::postgres
