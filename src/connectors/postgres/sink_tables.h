#pragma once

#include <unordered_map>

#include "connectors/postgres/sink_claims.h"
#include "connectors/postgres/sink_leftovers.h"
#include "connectors/postgres/sink_statements.h"

namespace tailrace::postgres {

// The life of the target's tables: claimed, copied, perhaps staged, consistent, altered, let go. The calls are those of
// SinkSession, all inside the caller's transaction.
class SinkTables {
public:
    // `bookkeeper` defines our own tables, to which the user's policies do not apply.
    SinkTables(Connection& connection, Definer& definer, Definer& bookkeeper, Ledger& ledger, Claims& claims)
        : connection_(connection), definer_(definer), bookkeeper_(bookkeeper), ledger_(ledger), claims_(claims) {}

    // Valid until the table's schema or state changes.
    const Destination& destination(const SchemaPtr& schema);
    // After DDL that may have touched any table.
    void forget_destinations() { destinations_.clear(); }
    [[nodiscard]] bool has_deferrable(TableId table);

    // Before a commit. Throws if rows went to a table that the user has changed and the source has not.
    void expect_changes_explained() const;

    void begin_copy(const SchemaPtr& schema);
    void finish_copy(const SchemaPtr& schema);
    void begin_chunks(const SchemaPtr& schema, bool all_rows);
    void end_chunks(const SchemaPtr& schema, bool abandoned);
    void adopt(const SchemaPtr& schema);
    void publish_staged();
    void alter(const SchemaPtr& before, const SchemaPtr& after);
    void invalidate(TableId table);
    void release(TableId table);
    void drop(TableId table);

    // A large table's leftovers go after its copy has ended. The first is for the session's start, and the second for
    // between transactions.
    void resume_sweeps();
    void search_for_leftovers(const LeftoverSearch::Connect& connect);
    [[nodiscard]] std::set<TableId> sweeping() const;
    [[nodiscard]] bool can_sweep() const;
    void sweep();

private:
    // Our claim on the table, unless the table has gone.
    std::optional<Claim> surviving_claim(const TableSchema& schema);
    void allow_for_early_change(Claim& claim, const TableSchema& schema, const TargetTable& table);
    void conform(Claim& claim, const SchemaPtr& schema, bool before_full_copy);
    void conform_shared(Claim& claim, const SchemaPtr& schema, bool before_full_copy);
    void leave_behind(Claim& claim, const TableSchema& schema);
    void make_key(const Claim& claim);
    void make_stage(Claim& claim, const TargetTable& table);
    void drop_working_tables(Claim& claim);
    void stop_chunks(Claim& claim);
    bool may_sweep_later(const Claim& claim, const TargetTable& table);
    bool waits_for_neighbours(const TargetTable& table, bool occupied);
    void empty(const TargetTable& table, const Claim& claim);
    void store(const Claim& claim);

    Connection& connection_;
    Definer& definer_;
    Definer& bookkeeper_;
    Ledger& ledger_;
    Claims& claims_;
    std::unordered_map<TableId, Destination> destinations_;
    std::unordered_map<TableId, Problem> unexplained_;
    std::map<TableId, std::optional<LeftoverSearch>> sweeps_;
};

}  // namespace tailrace::postgres
