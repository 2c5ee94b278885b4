#pragma once

#include <string>

#include "connectors/postgres/sink_table.h"
#include "pipeline/problem.h"
#include "pipeline/sink_options.h"

// Makes schemas, types, tables, columns and keys at the target, or says why it could not.
namespace tailrace::postgres {

class Definer {
public:
    Definer(Connection& connection, SchemaPolicy policy);

    [[nodiscard]] const std::string& role() const { return role_; }

    // These two change nothing. `table` is what exists under the schema's name.
    Problems check_definable(const TableSchema& schema, const std::optional<TargetTable>& table);
    Problems check_may_create_in(const std::string& schema);

    // Creates the table and rolls that back, if anything about it could be beyond this server or role.
    Problems rehearse(const TableSchema& schema);

    void make_schema(const std::string& schema);
    void make_types(const TableSchema& schema);
    // Without its key, which is cheaper to build after the copy.
    void make_table(const TableName& name, const TableSchema& schema);
    // Unless an index can already find rows by the key.
    void make_key(const TargetTable& table, const TableSchema& schema);
    // Gives the table's rows the column's backfill, also if the user has added the column ahead of us.
    void add_column(const TargetTable& table, const Column& column);

private:
    // Nothing if the target lacks the type.
    std::optional<Problems> compare_type(const TypeDefinition& type);
    void run(std::string_view schema, const std::string& sql);

    Connection& connection_;
    SchemaPolicy policy_;
    std::string role_;
};

}  // namespace tailrace::postgres
