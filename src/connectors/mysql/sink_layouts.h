#pragma once

#include <map>
#include <set>

#include "connectors/mysql/sink_definer.h"

namespace tailrace::mysql::target {

using Claims = std::map<LayoutId, Claim>;

// A feed's tables as DDL leaves them. Each call is durable on return, and may throw start_again().
class Layouts {
public:
    // `claims` are the feed's, as the transaction has them.
    Layouts(Writer& writer, Definer& definer, const Ledger& ledger, const Feed& feed, const SinkOptions& options,
            const Claims& claims)
        : writer_(writer), definer_(definer), ledger_(ledger), feed_(feed), options_(options), claims_(claims) {}

    void load(const LogId& log);
    [[nodiscard]] const Layout& at(LayoutId id) const;

    // Makes a table, or takes one that is there. Unless `with_its_rows`, that must have none.
    LayoutId take(const SchemaPtr& schema, bool with_its_rows);
    // Returns whether that has spoilt the rows.
    bool follow(LayoutId id, const SchemaPtr& schema, OldRows rows);

    // These are for between transactions. False if the claim is done with, and has been removed.
    bool settle(const Claim& claim);
    // Gives a table that has made way its own name again, if that is free.
    void give_back_names();

private:
    [[nodiscard]] TableName place_of(const TableSchema& schema) const;
    [[nodiscard]] const Claim* claim_on(LayoutId id) const;
    [[nodiscard]] const Layout* holder_of(const TableName& name) const;
    LayoutId take_anew(const SchemaPtr& schema, bool with_its_rows);
    void expect_no_rows(const TableSchema& schema, const TableName& name, const std::vector<LayoutRecord>& holders);
    Plan plan(const Layout& layout, const TargetTable& table, const SchemaPtr& after, const TableName& name,
              OldRows rows);
    void carry_out(const Plan& plan, const TargetTable* table);
    void vacate(const TableName& name, const TableSchema& wanted_by);
    void rename_table(const Layout& layout, const TableName& name, bool is_aside);
    void drop_doomed_table(const TableName& name);
    void drop_doomed_columns(const Layout& layout);
    void remove(LayoutId id);

    Writer& writer_;
    Definer& definer_;
    const Ledger& ledger_;
    const Feed& feed_;
    const SinkOptions& options_;
    const Claims& claims_;
    std::map<LayoutId, Layout> layouts_;
};

}  // namespace tailrace::mysql::target
