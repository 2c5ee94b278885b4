#include "connectors/postgres/sink_shared.h"

#include <fmt/format.h>

#include "connectors/postgres/sink_fit.h"
#include "pipeline/sink_claims.h"

namespace tailrace::postgres {
namespace {

constexpr const char* is_in_the_way_query =
    "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))), "
    "pg_sleep(0.02)";

}  // namespace

// The one whose turn it is may need a table that this transaction has written to. The server would end that deadlock
// too, but among three writers it keeps choosing the one that was about to get through.
void take_turn_to_define(Connection& connection) {
    while (!connection.execute("SELECT pg_try_advisory_xact_lock(hashtext('tailrace.shared'))").first().flag()) {
        if (connection.execute(is_in_the_way_query).first().flag()) throw start_again();
    }
}

void add_shared_columns(Connection& connection, Definer& definer, const TableSchema& schema,
                        const TableSchema* before) {
    const TargetTable table = inspect_existing(connection, schema.name);
    for (Column column : schema.columns) {
        const TargetColumn* found = table.find(column.name);
        column.backfill = Backfill::null;
        if (found == nullptr) definer.add_column(table, column);
        const auto was =
            before != nullptr && !schema.tenure.owns.empty() ? before->index_of(column.name) : std::nullopt;
        if (found == nullptr || !was || holds_every_value(found->type_name, column)) continue;
        if (const Column& old = before->columns[*was];
            old.source_type == found->type_name && holds_every_value(column.source_type, old))
            definer.change(fmt::format("ALTER TABLE {} ALTER {} TYPE {};", quote(table.name), quote(column.name),
                                       column.source_type));
    }
}

TableSchema without_missing_columns(TableSchema schema, const TargetTable& table) {
    if (std::erase_if(schema.columns, [&](const Column& column) { return table.find(column.name) == nullptr; }) > 0)
        schema.key.clear();
    return schema;
}

}  // namespace tailrace::postgres
