#pragma once

#include <functional>
#include <set>
#include <string>

#include "connectors/postgres/sink_table.h"
#include "pipeline/problem.h"
#include "pipeline/sink_options.h"

// Makes schemas, types, tables, columns and keys at the target, or says why it could not.
namespace tailrace::postgres {

class Definer {
public:
    using Connect = std::function<std::unique_ptr<Connection>()>;

    // `connect` opens another connection, for what must commit by itself. Without it no type is ever changed.
    Definer(Connection& connection, SinkOptions options, Connect connect = {});

    [[nodiscard]] const std::string& role() const { return role_; }
    [[nodiscard]] const SinkOptions& options() const { return options_; }
    // Whether it may change what exists.
    [[nodiscard]] bool evolves() const {
        return options_.on_schema_change == SchemaChangePolicy::evolve && options_.schema != SchemaPolicy::none;
    }
    [[nodiscard]] bool drops() const { return evolves() && options_.allow_drops; }

    // The schema's types are in use here, so a difference in one of them is a change to follow, and no clash.
    void follow_types_of(const TableSchema& schema);
    // True after an enum was made or extended in this transaction: its new labels cannot be used before a commit.
    [[nodiscard]] bool wants_commit() const { return wants_commit_; }
    void committed() { wants_commit_ = false; }

    // These two change nothing. `table` is what exists under the schema's name.
    Problems check_definable(const TableSchema& schema, const std::optional<TargetTable>& table);
    Problems check_may_create_in(const std::string& schema);

    // Creates the table and rolls that back, if anything about it could be beyond this server or role.
    Problems rehearse(const TableSchema& schema);

    void make_schema(const std::string& schema);
    // If `replaceable`, a type that cannot be altered is renamed and made anew: the rows are about to be copied.
    void make_types(const TableSchema& schema, bool replaceable);
    // Without its key, which is cheaper to build after the copy.
    void make_table(const TableName& name, const TableSchema& schema);
    // Unless an index can already find rows by the key.
    void make_key(const TargetTable& table, const TableSchema& schema);
    // Gives the table's rows the column's backfill, also if the user has added the column ahead of us.
    void add_column(const TargetTable& table, const Column& column);
    void add_column(const TargetTable& table, const ComputedColumn& column);

    // Changes something that exists. Unless it evolves(), the error asks the user to.
    void change(const std::string& sql);
    // The same, but takes it back and returns false if the definitions or the rows do not allow it.
    bool try_change(const std::string& sql);
    // A name like `name` + `suffix` that no table or type in the schema has.
    TableName unused_name(const TableName& name, std::string_view suffix);

private:
    // The target's type of that name.
    std::optional<TypeDefinition> find_type(const TypeDefinition& type);
    [[nodiscard]] Problems compare_type(const TypeDefinition& theirs, const TypeDefinition& ours) const;
    void follow_type(const TypeDefinition& theirs, const TypeDefinition& ours, bool replaceable);
    void extend_enum(const TypeDefinition& type, const std::vector<std::string>& statements);
    void run(const std::string& sql);

    Connection& connection_;
    SinkOptions options_;
    Connect connect_;
    std::string role_;
    std::set<TableName> followed_types_;
    bool wants_commit_ = false;
};

// `name`, cut so that the suffixes fit in an identifier, then `suffix`, then `number` unless that is 1.
std::string with_suffix(std::string_view name, std::string_view suffix, int number);

}  // namespace tailrace::postgres
