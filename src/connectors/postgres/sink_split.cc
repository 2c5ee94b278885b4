#include "connectors/postgres/sink_split.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "pipeline/split.h"

namespace tailrace::postgres {
namespace {

// Each with its plain columns. An exclusion constraint has none that would make it safe.
constexpr const char* unique_columns_query = R"(
SELECT indexrelid::regclass, coalesce(attname, '') FROM pg_index
LEFT JOIN pg_attribute ON attrelid = indrelid AND indisunique AND attnum = ANY((indkey::int2[])[0:indnkeyatts - 1])
WHERE (indrelid = $1 OR indrelid IN (SELECT relid FROM pg_partition_tree($1::oid::regclass)))
  AND (indisunique OR indisexclusion))";

}  // namespace

Problems check_split(Connection& connection, const Definer& definer, const TargetTable& table,
                     const TableSchema& schema) {
    if (definer.options().share.part == 0) return {};
    Problems problems;
    if (table.has_parents || table.has_children) {
        problems.push_back(
            {fmt::format(
                 "target table {} has or is named by a foreign key, which the parts of a split sink cannot keep",
                 table.name.display()),
             fmt::format("Drop it, or let role {} set session_replication_role, so that it is not checked.",
                         quote(definer.role()))});
    }
    if (!is_key_share(schema.tenure.owns)) return problems;
    std::map<std::string, std::set<std::string>> indexes;
    for (Fields row : connection.query(unique_columns_query, {std::to_string(table.oid)})) {
        std::set<std::string>& columns = indexes[row.text()];
        columns.insert(row.text());
    }
    std::set<std::string> key;
    for (const std::uint32_t column : schema.key) key.insert(schema.columns[column].name);
    for (const auto& [index, columns] : indexes) {
        if (std::ranges::includes(columns, key)) continue;
        problems.push_back(
            {fmt::format(
                 "index {} of target table {} is unique without the source's key, so it would span the parts of "
                 "a split by key",
                 index, table.name.display()),
             "Make it an ordinary index, or split by table. If the source has changed its key, drop the table at the "
             "target and resume the sink."});
    }
    return problems;
}

std::optional<Problem> conflict_with_claim(const Feed& feed, const TableSchema& schema, const Claim& other) {
    if (other.name != schema.name) return std::nullopt;
    return conflict_with_part(schema.name, {feed.source_identity, schema.tenure.owns},
                              {other.source_identity, other.tenure().owns});
}

// The first part to get here adds the column with its value. One that was behind has since written rows without it.
void backfill_share(Connection& connection, Definer& definer, const TableSchema& schema, const TableSchema& before) {
    const TargetTable table = inspect_existing(connection, schema.name);
    for (const Column& column : schema.columns) {
        if (before.index_of(column.id)) continue;
        const TargetColumn* found = table.find(column.name);
        if (found == nullptr) definer.add_column(table, column);
        if (found == nullptr || found->generated) continue;
        connection.execute(fmt::format("UPDATE {0} SET {1} = {2}{4} AND {1}::text IS DISTINCT FROM ({2}::{3})::text",
                                       table.only(), quote(column.name),
                                       column.backfill == Backfill::value ? literal(column.backfill_text) : "NULL",
                                       found->type_name, where_owned(schema.tenure)));
    }
}

}  // namespace tailrace::postgres
