#pragma once

#include <map>
#include <unordered_map>

#include "connectors/postgres/sink_ledger.h"
#include "connectors/postgres/sink_statements.h"

namespace tailrace::postgres {

// Why `feed` may not take the table, if it may not. `claim` is whichever log's claim there is on it.
std::optional<Problem> obstacle_to_claim(Connection& connection, const Feed& feed, const TargetTable& table,
                                         const std::optional<Claim>& claim);

// The life of the target's tables: claimed, copied, perhaps staged, consistent. All inside the caller's transaction.
class SinkTables {
public:
    SinkTables(Connection& connection, Feed feed, Definer& definer, Ledger& ledger);

    [[nodiscard]] const std::map<TableId, Claim>& claims() const { return claims_; }
    // Valid until the table's schema or state changes.
    const Destination& destination(const SchemaPtr& schema);

    [[nodiscard]] bool has_deferrable(TableId table) { return existing(claims_.at(table).name).has_deferrable; }

    void begin_copy(const SchemaPtr& schema);
    void finish_copy(const SchemaPtr& schema);
    void publish_staged();
    void add_columns(const SchemaPtr& schema, std::size_t count);
    void invalidate(TableId table);
    void release(TableId table);

private:
    TargetTable existing(const TableName& name);
    void take_over(const TargetTable& table, const std::optional<Claim>& claim);
    void empty(const TargetTable& table, const Claim& claim);
    void drop_stage(const Claim& claim);
    void store(const Claim& claim);

    Connection& connection_;
    const Feed feed_;
    Definer& definer_;
    Ledger& ledger_;
    std::map<TableId, Claim> claims_;
    std::unordered_map<TableId, Destination> destinations_;
};

}  // namespace tailrace::postgres
