#include "connectors/postgres/sink_table.h"

#include <algorithm>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/errors.h"
#include "connectors/postgres/types.h"
#include "pipeline/sink_claims.h"

namespace tailrace::postgres {
namespace {

// A partitioned table answers for its partitions. Foreign keys are found through their triggers, which are indexed by
// table and say whether they fire for us.
//
// OFFSET 0 keeps an EXISTS a probe. Otherwise a plan made for an empty database hashes all of pg_index for each table.
constexpr const char* table_query = R"(
SELECT c.oid, c.relkind, pg_has_role(c.relowner, 'USAGE'),
       has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') AND has_table_privilege(c.oid, 'INSERT')
         AND has_table_privilege(c.oid, 'UPDATE') AND has_table_privilege(c.oid, 'DELETE'),
       row_security_active(c.oid), EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary OFFSET 0),
       EXISTS (SELECT FROM pg_class WHERE oid = ANY(tree.oids) AND relpersistence <> 'p'), t.*
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
LATERAL (SELECT ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid)) || c.oid AS oids) tree,
LATERAL (
  SELECT bool_or(tgdeferrable), c.relhasrules OR bool_or(fires AND NOT tgisinternal),
         bool_or(fires AND conrelid = tgrelid), bool_or(fires AND confrelid = tgrelid),
         bool_or(fires AND conrelid = tgrelid AND (confdeltype IN ('c', 'n', 'd') OR confupdtype IN ('c', 'n', 'd'))),
         bool_or(fires AND conrelid = tgrelid AND (confdeltype IN ('n', 'd') OR confupdtype IN ('c', 'n', 'd'))),
         bool_or(confrelid = tgrelid)
  FROM pg_trigger LEFT JOIN pg_constraint k ON k.oid = tgconstraint AND k.contype = 'f',
  LATERAL (SELECT tgenabled = 'A' OR tgenabled = CASE current_setting('session_replication_role')
                                                 WHEN 'replica' THEN 'R' ELSE 'O' END::"char" AS fires) f
  WHERE tgrelid = ANY(tree.oids)) t
WHERE n.nspname = $1 AND c.relname = $2)";

constexpr const char* columns_query = R"(
SELECT a.attname, format_type(a.atttypid, a.atttypmod), a.atttypid, t.typcategory = 'A', a.attgenerated <> '',
       a.attidentity = 'a', a.attnotnull AND NOT a.atthasdef AND a.attidentity = '' AND t.typdefault IS NULL,
       EXISTS (SELECT FROM pg_index i
               WHERE i.indrelid = a.attrelid AND i.indkey[0] = a.attnum AND i.indisvalid AND i.indpred IS NULL
                 AND (SELECT relam FROM pg_class WHERE oid = i.indexrelid) = (SELECT oid FROM pg_am WHERE amname = 'btree')
               OFFSET 0),
       a.attnotnull AND a.attidentity = '', a.attnum
FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum)";

// An extension's own operator is off our search path, and without it the key's index would go unused.
constexpr const char* operator_query =
    "SELECT oprnamespace::regnamespace FROM pg_operator WHERE oprname = '=' AND oprleft = $1 AND oprright = $1";

constexpr const char* primary_key_query =
    "SELECT conname, condeferrable, attname FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid "
    "AND attnum = ANY(conkey) WHERE conrelid = $1 AND contype = 'p'";

constexpr const char* unique_indexes_query = R"(
SELECT (SELECT string_agg(pg_get_indexdef(indexrelid, n, false), ', ' ORDER BY n) FROM generate_series(1, indnkeyatts) n),
       coalesce(pg_get_expr(indpred, indrelid), 'true')
FROM pg_index WHERE indrelid = $1 AND indisunique)";

constexpr Oid first_user_oid = 16'384;

}  // namespace

const TargetColumn* TargetTable::find(std::string_view column) const {
    const auto found = std::ranges::find(columns, column, &TargetColumn::name);
    return found != columns.end() ? &*found : nullptr;
}

std::optional<TargetTable> inspect(Connection& connection, const TableName& name) {
    const Result found = connection.query(table_query, {name.schema, name.table});
    if (found.empty()) return std::nullopt;
    Fields fields = found.first();
    TargetTable table{.oid = fields.number<Oid>(), .name = name, .kind = fields.letter()};
    for (bool* flag : {&table.owned, &table.writable, &table.row_security, &table.has_primary_key, &table.unlogged,
                       &table.has_deferrable, &table.has_triggers, &table.has_parents, &table.has_children,
                       &table.follows_parents, &table.updated_by_parents, &table.referenced}) {
        *flag = fields.flag();
    }
    std::set<Oid> types;
    for (Fields row : connection.query(columns_query, {std::to_string(table.oid)})) {
        TargetColumn& column = table.columns.emplace_back(row.text());
        column.type_name = row.text();
        column.base_type = row.number<Oid>();
        for (bool* flag : {&column.is_array, &column.generated, &column.identity_always, &column.required,
                           &column.leads_index, &column.not_null}) {
            *flag = row.flag();
        }
        column.number = row.number<int>();
        types.insert(column.base_type);
    }
    const TypeCatalog catalog{connection, types};
    for (TargetColumn& column : table.columns) {
        const Oid declared = std::exchange(column.base_type, catalog.base_of(column.base_type, -1).oid);
        column.is_enum = catalog.is_enum(column.base_type);
        if (column.is_enum && declared != column.base_type) {
            column.compare_as =
                "::" +
                connection.query("SELECT format_type($1, NULL)", {std::to_string(column.base_type)}).first().text();
        }
        column.equals = "=";
        if (column.base_type < first_user_oid) continue;
        const Result own = connection.query(operator_query, {std::to_string(column.base_type)});
        if (!own.empty()) column.equals = "OPERATOR(" + own.first().text() + ".=)";
    }
    return table;
}

TargetTable inspect_existing(Connection& connection, const TableName& name) {
    if (auto table = inspect(connection, name)) return *std::move(table);
    throw table_has_gone(name).error();
}

std::optional<PrimaryKey> primary_key_of(Connection& connection, const TargetTable& table) {
    PrimaryKey key;
    for (Fields row : connection.query(primary_key_query, {std::to_string(table.oid)})) {
        key.name = row.text();
        key.deferrable = row.flag();
        key.columns.push_back(row.text());
    }
    return key.columns.empty() ? std::nullopt : std::optional{key};
}

std::vector<UniqueIndex> unique_indexes_of(Connection& connection, const TargetTable& table) {
    std::vector<UniqueIndex> indexes;
    for (Fields row : connection.query(unique_indexes_query, {std::to_string(table.oid)}))
        indexes.push_back({row.text(), row.text()});
    return indexes;
}

bool has_rows(Connection& connection, const TargetTable& table, const Tenure& tenure) {
    if (tenure.owns.empty()) return !connection.execute("SELECT FROM " + table.only() + " LIMIT 1").empty();
    try {
        return !connection.query("SELECT FROM " + table.only() + where_owned(tenure) + " LIMIT 1").empty();
    } catch (const Error& error) {
        if (error.kind() == ErrorKind::passing) throw;
        throw Error{ErrorKind::needs_person, "`owns` of target table " + table.name.display() + ": " + error.message(),
                    "Write it so that it means the same in DuckDB and at the target."};
    }
}

// The line break ends a trailing comment.
std::string where_owned(const Tenure& tenure) { return tenure.owns.empty() ? "" : " WHERE (" + tenure.owns + "\n)"; }

std::string and_owned(const Tenure& tenure) {
    return tenure.owns.empty() ? "" : " AND EXISTS (SELECT FROM (SELECT t.*) own" + where_owned(tenure) + " OFFSET 0)";
}

void try_replica_role(Connection& connection) {
    try {
        connection.execute("SET session_replication_role = replica");
    } catch (const Error& error) {
        if (error.code() != sqlstate::insufficient_privilege) throw;
    }
}

}  // namespace tailrace::postgres
