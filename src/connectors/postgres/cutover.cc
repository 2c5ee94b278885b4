#include "connectors/postgres/cutover.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/cutover_sequences.h"
#include "connectors/postgres/details.h"
#include "connectors/postgres/sink_ledger.h"

namespace tailrace::postgres {
namespace {

constexpr const char* patience = "SET lock_timeout = '10s'";

// Autovacuum and CREATE INDEX take other locks, and write no rows. A prepared transaction has no process.
constexpr const char* open_writers_query = R"(
SELECT concat(CASE WHEN pid IS NULL THEN 'a prepared transaction' ELSE 'the open transaction of pid ' || pid END,
              ' (' || nullif(concat_ws(', ', 'user ' || usename, 'application ' || nullif(application_name, '')), '') || ')',
              ' on ', string_agg(DISTINCT root::regclass::text, ', '))
FROM pg_locks LEFT JOIN pg_stat_activity USING (pid), coalesce(pg_partition_root(relation), relation) root
WHERE locktype = 'relation' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock') AND root = ANY($1::oid[])
GROUP BY pid, virtualtransaction, usename, application_name ORDER BY pid)";

// $1 is the copied tables, and $2 the columns of them that are copied, as "table.number". What an extension owns comes
// with the extension.
constexpr const char* inventory_query = R"(
WITH schemas AS (
  SELECT oid FROM pg_namespace WHERE nspname NOT IN ('information_schema', $3) AND NOT starts_with(nspname, 'pg_')
    AND NOT starts_with(coalesce(obj_description(oid, 'pg_namespace'), ''), $4)),
packaged AS (SELECT classid, objid FROM pg_depend WHERE deptype = 'e'),
relations AS (
  SELECT c.*, c.oid::regclass::text AS name, coalesce(pg_partition_root(c.oid), c.oid) = ANY($1::oid[]) AS copied
  FROM pg_class c WHERE relnamespace IN (TABLE schemas) AND ('pg_class'::regclass, c.oid) NOT IN (TABLE packaged)),
columns AS (
  SELECT a.*, format('%s.%I', name, attname) AS name FROM relations r JOIN pg_attribute a ON attrelid = r.oid
  WHERE r.oid = ANY($1::oid[]) AND attnum > 0 AND NOT attisdropped)
SELECT CASE WHEN relpersistence = 'u' THEN 'unlogged tables' ELSE 'tables' END, name, true FROM relations
WHERE relkind IN ('r', 'p') AND NOT relispartition AND NOT copied
UNION ALL
SELECT 'columns', name, true FROM columns WHERE attrelid || '.' || attnum <> ALL($2::text[])
UNION ALL
SELECT 'large objects', count(*)::text, true FROM pg_largeobject_metadata HAVING count(*) > 0
UNION ALL
SELECT CASE relkind WHEN 'v' THEN 'views' WHEN 'm' THEN 'materialized views' ELSE 'foreign tables' END, name, false
FROM relations WHERE relkind IN ('v', 'm', 'f')
UNION ALL
SELECT 'sequences', name, false FROM relations r
WHERE relkind = 'S' AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = r.oid AND deptype <> 'n')
UNION ALL
SELECT 'functions', oid::regprocedure::text, false FROM pg_proc p WHERE pronamespace IN (TABLE schemas)
  AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype IN ('e', 'i'))
UNION ALL
SELECT 'types', oid::regtype::text, false FROM pg_type WHERE typnamespace IN (TABLE schemas)
  AND (typtype IN ('d', 'e', 'r') OR typrelid IN (SELECT oid FROM pg_class WHERE relkind = 'c'))
  AND ('pg_type'::regclass, oid) NOT IN (TABLE packaged)
UNION ALL
SELECT 'extensions', extname::text, false FROM pg_extension
UNION ALL
SELECT 'triggers', format('%I on %s', tgname, name), false FROM pg_trigger JOIN relations r ON r.oid = tgrelid
WHERE copied AND NOT tgisinternal AND tgparentid = 0
UNION ALL
SELECT 'event triggers', evtname::text, false FROM pg_event_trigger
UNION ALL
SELECT 'rules', format('%I on %s', rulename, name), false FROM pg_rewrite JOIN relations r ON r.oid = ev_class WHERE copied
UNION ALL
SELECT 'row security policies', format('%I on %s', polname, name), false FROM pg_policy JOIN relations r ON r.oid = polrelid
WHERE copied
UNION ALL
SELECT DISTINCT 'grants', format('%s on %s', CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, name), false
FROM relations, aclexplode(relacl) WHERE copied AND NOT relispartition AND grantee <> relowner
UNION ALL
SELECT 'partitioning', name, false FROM relations WHERE copied AND relkind = 'p' AND NOT relispartition
UNION ALL
SELECT 'indexes of single partitions', x.name, false
FROM pg_index JOIN relations r ON r.oid = indrelid JOIN relations x ON x.oid = indexrelid
WHERE r.copied AND r.relispartition AND NOT x.relispartition
UNION ALL
SELECT 'inheritance', format('%s from %s', name, inhparent::regclass), false FROM pg_inherits JOIN relations r ON r.oid = inhrelid
WHERE copied AND NOT relispartition
UNION ALL
SELECT 'foreign keys to other tables', format('%I on %s', conname, conrelid::regclass), false FROM pg_constraint
WHERE contype = 'f' AND conparentid = 0 AND conrelid = ANY($1::oid[]) AND confrelid <> ALL($1::oid[])
UNION ALL
SELECT 'generation expressions', name, false FROM columns WHERE attgenerated <> ''
UNION ALL
SELECT 'GENERATED ALWAYS of identities', name, false FROM columns WHERE attidentity = 'a'
UNION ALL
SELECT 'collations', name, false FROM columns JOIN pg_type t ON t.oid = atttypid WHERE attcollation <> typcollation
UNION ALL
SELECT DISTINCT 'comments', name, false FROM pg_description JOIN relations r ON classoid = 'pg_class'::regclass AND objoid = r.oid
WHERE copied
ORDER BY 3 DESC, 1, 2)";

std::vector<DatabaseObject> read_inventory(Connection& connection, const std::string& tables,
                                           const std::string& columns) {
    std::vector<DatabaseObject> objects;
    for (Fields row : connection.query(inventory_query, {tables, "{" + columns + "}", std::string(bookkeeping_schema),
                                                         std::string(bookkeeping_comment)})) {
        objects.push_back({row.text(), row.text(), row.flag()});
    }
    return objects;
}

std::vector<Oid> relations_of(std::span<const SchemaPtr> tables) {
    std::vector<Oid> oids;
    for (const SchemaPtr& schema : tables) oids.push_back(static_cast<Oid>(schema->id));
    return oids;
}

class OldHome final : public CutoverSource {
public:
    OldHome(const Address& address, const std::stop_token& stop) : connection_(address, stop) {
        connection_.execute(patience);
    }

    std::vector<std::string> writers(std::span<const SchemaPtr> tables) override {
        std::vector<std::string> writers;
        for (Fields row : connection_.query(open_writers_query, {oid_array(relations_of(tables))}))
            writers.push_back(row.text());
        return writers;
    }

    std::vector<TableDetail> details(std::span<const SchemaPtr> tables) override {
        std::vector<TableId> ids;
        for (const SchemaPtr& schema : tables) ids.push_back(schema->id);
        std::vector<TableDetail> details = read_free_sequences(connection_, ids);
        details.append_range(read_details(connection_, ids, Writes::have_stopped));
        return details;
    }

    std::vector<Sequence> sequences(std::span<const SchemaPtr> tables) override {
        return read_sequences(connection_, relations_of(tables));
    }

    std::vector<DatabaseObject> inventory(std::span<const SchemaPtr> tables) override {
        std::string columns;
        for (const SchemaPtr& schema : tables) {
            const auto add = [&](ColumnId column) {
                append_item(columns, fmt::format("{}.{}", std::to_underlying(schema->id), std::to_underlying(column)));
            };
            std::ranges::for_each(schema->columns, add, &Column::id);
            std::ranges::for_each(schema->computed, add, &ComputedColumn::id);
        }
        return read_inventory(connection_, oid_array(relations_of(tables)), columns);
    }

private:
    Connection connection_;
};

class NewHome final : public CutoverTarget {
public:
    NewHome(const Address& address, SinkOptions options, Feed feed, const std::stop_token& stop)
        : connection_(address, stop), options_(std::move(options)), feed_(std::move(feed)) {
        connection_.execute(patience);
    }

    Problems add_details(std::span<const TableDetail> details) override {
        connection_.execute("BEGIN");
        Problems problems = create_details(connection_, details, names(), Writes::have_stopped);
        connection_.execute("COMMIT");
        return problems;
    }

    std::vector<std::string> missing_details(std::span<const TableDetail> details) override {
        return postgres::missing_details(connection_, details, names());
    }

    Problems stricter_details(std::span<const TableDetail> details) override {
        return postgres::stricter_details(connection_, details, names());
    }

    SequencesSet set_sequences(std::span<const Sequence> at_source) override {
        return postgres::set_sequences(connection_, at_source, tables());
    }

    std::vector<DatabaseObject> inventory() override {
        const std::map<Oid, TableId> own = tables();
        return read_inventory(connection_, oid_array(std::views::keys(own)), {});
    }

private:
    std::map<TableId, TableName> names() {
        std::map<TableId, TableName> names;
        for (const Claim& claim : Ledger{connection_, feed_, options_.state_schema}.claims()) {
            if (claim.log == feed_.log && claim.state != Claim::State::dropped) names[claim.table] = claim.name;
        }
        return names;
    }

    std::map<Oid, TableId> tables() {
        std::map<Oid, TableId> tables;
        for (const auto& [id, name] : names()) {
            const Oid oid = connection_.query("SELECT to_regclass($1)::oid", {quote(name)}).first().number<Oid>();
            if (oid != 0) tables[oid] = id;
        }
        return tables;
    }

    Connection connection_;
    const SinkOptions options_;
    const Feed feed_;
};

}  // namespace

std::unique_ptr<CutoverSource> make_cutover_source(const Address& address, const std::stop_token& stop) {
    return std::make_unique<OldHome>(address, stop);
}

std::unique_ptr<CutoverTarget> make_cutover_target(const Address& address, SinkOptions options, Feed feed,
                                                   const std::stop_token& stop) {
    return std::make_unique<NewHome>(address, std::move(options), std::move(feed), stop);
}

}  // namespace tailrace::postgres
