#pragma once

#include <map>

#include "connectors/postgres/sink_ledger.h"

namespace tailrace::postgres {

// Why `feed` may not take the table, if it may not. `claim` is whichever log's claim there is on it.
std::optional<Problem> obstacle_to_claim(Connection& connection, const Feed& feed, const TargetTable& table,
                                         const std::optional<Claim>& claim, bool with_its_rows,
                                         const Tenure& tenure = {});
// Among those that `tenure` owns.
Problem foreign_rows(const TargetTable& table, const Tenure& tenure = {});

// Which of the target's tables are this log's, and under which names. All inside the caller's transaction.
class Claims {
public:
    Claims(Connection& connection, Feed feed, Definer& definer, Ledger& ledger);

    [[nodiscard]] const std::map<TableId, Claim>& all() const { return claims_; }
    [[nodiscard]] const Claim* find(TableId table) const;
    [[nodiscard]] const Claim& at(TableId table) const;
    // With the count of copied rows, which only the ledger keeps up to date.
    [[nodiscard]] Claim stored(TableId table) const;
    // Counts the changes to any claim.
    [[nodiscard]] std::uint64_t revision() const { return revision_; }
    [[nodiscard]] Problems warnings() const;
    // Of the tables that exist. Each is looked up once for each change to its claim, since there may be thousands.
    const std::map<TableId, Oid>& oids();
    // Reads them from the ledger again.
    void load();

    // Claims a table that is not yet ours, and makes it if need be. It must be empty, unless it comes `with_its_rows`.
    Claim take(const SchemaPtr& schema, bool with_its_rows);
    void store(const Claim& claim);
    // Gives the table the source's name for it, which another of ours may have to give up. Stores the claim.
    void rename(Claim& claim, const TableName& name);
    // Gives a name that has come free to the table that had to give it up, if one did. Returns that table.
    std::optional<TableId> give_back(const TableName& name);
    // The claim's own, unless the user has renamed the table.
    [[nodiscard]] TableName present_name(const Claim& claim) const;
    // For a table that the user has renamed ahead of us. Returns whether they have.
    bool notice_rename(Claim& claim, const TableName& name);
    void release(TableId table);
    // Releases a table that the source has dropped, but remembers that its name may be taken from it.
    void keep_dropped(TableId table);

private:
    void make_way_for_part(const TableSchema& schema, const std::optional<TargetTable>& table);
    void vacate(const TableName& name, Oid moved_in = 0);
    void move_table(const TableName& from, const TableName& to);

    Connection& connection_;
    const Feed feed_;
    Definer& definer_;
    Ledger& ledger_;
    std::map<TableId, Claim> claims_;
    std::map<TableName, Claim> dropped_;
    std::map<TableId, Oid> oids_;
    std::uint64_t revision_ = 0;
};

}  // namespace tailrace::postgres
