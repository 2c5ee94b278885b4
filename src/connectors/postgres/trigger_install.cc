#include "connectors/postgres/trigger_install.h"

#include <fmt/format.h>

#include <algorithm>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/errors.h"
#include "connectors/postgres/trigger_audit.h"

namespace tailrace::postgres {
namespace {

using namespace std::chrono_literals;

constexpr int most_waits_in_a_look = 5;
constexpr auto pause_between_removals = 500ms;
constexpr auto patience_for_removal = 10s;

// A trigger's row is written again when it is disabled or enabled, so its xmin shows that too. Ours are made in one
// transaction. A partition's are its root's clones, but for that of TRUNCATE, which is not cloned.
constexpr const char* triggers_query = R"(
SELECT c.oid, c.relowner::regrole,
       CASE WHEN count(*) FILTER (WHERE is_of_rows) = 3 AND count(DISTINCT version) FILTER (WHERE is_of_rows) = 1
            THEN min(version) FILTER (WHERE is_of_rows) END,
       min(version) FILTER (WHERE NOT is_of_rows)
FROM pg_class c LEFT JOIN LATERAL (
  SELECT t.xmin::text AS version, tgtype & 1 = 1 AS is_of_rows
  FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid JOIN pg_namespace n ON n.oid = pronamespace
  WHERE tgrelid = c.oid AND nspname = $2 AND tgenabled = 'A' AND (tgtype & 1 = 0 OR (tgparentid <> 0) = c.relispartition)
) ours ON true
WHERE c.oid = ANY($1::oid[]) GROUP BY 1, 2)";

constexpr const char* placed_query = R"(
SELECT c.oid, n.nspname, c.relname, tgname, tgtype & 1 = 1, pg_has_role(c.relowner, 'USAGE')
FROM pg_namespace home JOIN pg_proc p ON pronamespace = home.oid JOIN pg_trigger ON tgfoid = p.oid
JOIN pg_class c ON c.oid = tgrelid JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE home.nspname = $1 AND n.oid <> home.oid AND tgparentid = 0 ORDER BY 1)";

// The table's oid is in the names, since ATTACH PARTITION fails if a clone's name is taken.
//
// A row that moves between partitions is deleted and inserted. From Postgres 15 the root's condition for an update is
// worked out as well, on rows that are in no partition.
constexpr std::string_view row_triggers_sql = R"(
CREATE TRIGGER {insert} AFTER INSERT ON {table} FOR EACH ROW
  WHEN ({schema}.record_row({itself}, 'I', NEW.*)) EXECUTE FUNCTION {schema}.never_runs();
CREATE TRIGGER {update} AFTER UPDATE ON {table} FOR EACH ROW
  WHEN (CASE WHEN OLD.tableoid = NEW.tableoid AND NEW.tableoid <> 0 THEN {schema}.record_update({itself}, OLD.*, NEW.*) END)
  EXECUTE FUNCTION {schema}.never_runs();
CREATE TRIGGER {delete} AFTER DELETE ON {table} FOR EACH ROW
  WHEN ({schema}.record_row({itself}, 'D', OLD.*)) EXECUTE FUNCTION {schema}.never_runs();
ALTER TABLE {only}{table} ENABLE ALWAYS TRIGGER {insert}, ENABLE ALWAYS TRIGGER {update}, ENABLE ALWAYS TRIGGER {delete};)";

constexpr std::string_view truncate_trigger_sql = R"(
CREATE TRIGGER {name} AFTER TRUNCATE ON {table} EXECUTE FUNCTION {schema}.record_truncate();
ALTER TABLE ONLY {table} ENABLE ALWAYS TRIGGER {name};)";

// The statements that drop our triggers from one relation.
struct Placed {
    TableName name;
    std::string drop_of_rows;
    std::string drop_of_truncate;
    bool owned = false;
};

std::map<Oid, Placed> read_placed(Connection& connection, const std::string& schema) {
    std::map<Oid, Placed> all;
    for (Fields row : connection.query(placed_query, {schema})) {
        Placed& placed = all[row.number<Oid>()];
        placed.name = {row.text(), row.text()};
        const std::string drop = fmt::format("DROP TRIGGER {} ON {};", quote(row.text()), quote(placed.name));
        (row.flag() ? placed.drop_of_rows : placed.drop_of_truncate) += drop;
        placed.owned = row.flag();
    }
    return all;
}

// While we wait for a table's lock, the application's statements wait behind us. So we wait only briefly.
std::optional<Error> try_briefly(Connection& connection, const std::string& sql, const std::string& doing) {
    try {
        connection.execute("SET LOCAL lock_timeout = '200ms'; " + sql);
        return std::nullopt;
    } catch (const Error& error) {
        if (error.code() == sqlstate::lock_not_available) {
            return Error{ErrorKind::passing, doing + " waits for a transaction that has a lock on the table",
                         "Commit or end that transaction; the application is not held up meanwhile."};
        }
        if (is_about_missing_object(error)) return Error{ErrorKind::passing, doing + ": " + error.message()};
        throw error.within(doing);
    }
}

class Installer {
public:
    Installer(Connection& connection, const SourceOptions& options, const Catalog& catalog)
        : connection_(connection),
          catalog_(catalog),
          schema_(audit_schema(options)),
          placed_(read_placed(connection, schema_)) {}

    // Each table takes one transaction, which starts only once those that have written to it have ended.
    void keep_on(const SourceTable& table) {
        const Relation& root = table.root();
        std::string sql;
        const std::string drop_of_rows = std::exchange(placed_[root.oid].drop_of_rows, {});
        const bool lacks_rows = !has_row_triggers(table, catalog_);
        if (lacks_rows && !std::ranges::all_of(table.relations, &Relation::owned)) return;
        if (lacks_rows) sql = drop_of_rows + row_triggers(root);
        for (const Relation& relation : table.relations) {
            const std::string drop = std::exchange(placed_[relation.oid].drop_of_truncate, {});
            if (catalog_.changes.members.at(relation.oid).place_version != 0 || !relation.owned || relation.kind == 'f')
                continue;
            sql += drop + fmt::format(truncate_trigger_sql, fmt::arg("name", name_for(relation, "truncate")),
                                      fmt::arg("table", quote(relation.name)), fmt::arg("schema", quote(schema_)));
        }
        std::optional<Error> failure = run(sql, "adding triggers to " + root.name.display());
        if (failure && lacks_rows) result_.held_up = std::move(failure);
    }

    Installed remove_the_rest() && {
        for (const auto& [oid, placed] : placed_) {
            const std::string sql = placed.drop_of_rows + placed.drop_of_truncate;
            if (sql.empty() || (placed.owned && !run(sql, "taking triggers from " + placed.name.display()))) continue;
            result_.warnings.push_back(
                Problem::warning(fmt::format("table {} is not captured, but keeps its triggers while it is in use "
                                             "or is another role's",
                                             placed.name.display()),
                                 "To remove them now, run as its owner:", sql));
        }
        return std::move(result_);
    }

private:
    [[nodiscard]] std::string name_for(const Relation& relation, std::string_view event) const {
        return quote(fmt::format("{:.43}_{}_{}", schema_, relation.oid, event));
    }

    [[nodiscard]] std::string row_triggers(const Relation& root) const {
        return fmt::format(row_triggers_sql, fmt::arg("schema", quote(schema_)), fmt::arg("table", quote(root.name)),
                           fmt::arg("only", root.holds_rows() ? "ONLY " : ""),
                           fmt::arg("itself", fmt::format("'{}'::regclass", root.oid)),
                           fmt::arg("insert", name_for(root, "insert")), fmt::arg("update", name_for(root, "update")),
                           fmt::arg("delete", name_for(root, "delete")));
    }

    std::optional<Error> run(const std::string& sql, const std::string& doing) {
        if (sql.empty()) return std::nullopt;
        if (waits_ >= most_waits_in_a_look) return last_failure_;
        std::optional<Error> failure = try_briefly(connection_, sql, doing);
        result_.anything |= !failure;
        if (failure) {
            ++waits_;
            last_failure_ = failure;
        }
        return failure;
    }

    Connection& connection_;
    const Catalog& catalog_;
    const std::string schema_;
    std::map<Oid, Placed> placed_;  // Those that are wanted are taken out.
    int waits_ = 0;
    std::optional<Error> last_failure_;
    Installed result_;
};

}  // namespace

void read_triggers(Connection& connection, const SourceOptions& options, const std::string& relations,
                   Catalog& catalog) {
    catalog.changes = {.name = audit_schema(options), .exists = true};
    for (Fields row : connection.query(triggers_query, {relations, catalog.changes.name})) {
        Publication::Member& member = catalog.changes.members[row.number<Oid>()];
        member.owner = row.text();
        member.membership = row.number<Oid>();
        member.place_version = row.number<std::uint32_t>();
    }
    catalog.inserts = catalog.changes;
}

bool has_row_triggers(const SourceTable& table, const Catalog& catalog) {
    return std::ranges::all_of(table.relations, [&](const Relation& relation) {
        return catalog.changes.members.at(relation.oid).membership != 0;
    });
}

Installed install_triggers(Connection& connection, const SourceOptions& options, const Catalog& catalog,
                           const std::set<TableId>& wanted) {
    Installer installer{connection, options, catalog};
    for (const auto& [id, table] : catalog.tables) {
        if (wanted.contains(id)) installer.keep_on(table);
    }
    return std::move(installer).remove_the_rest();
}

bool number_by_wal(Connection& connection, const std::string& schema) {
    return !is_numbered_by_sequence(connection, schema) ||
           !try_briefly(connection, numbering_by_wal(schema), "altering " + schema + ".changes");
}

// The triggers on another role's table go with their functions.
void uninstall_triggers(Connection& connection, const SourceOptions& options, const std::stop_token& stop) {
    const std::string schema = audit_schema(options);
    for (const auto deadline = Clock::now() + patience_for_removal;;) {
        std::optional<Error> failure;
        for (const auto& [oid, placed] : read_placed(connection, schema)) {
            if (failure || !placed.owned) continue;
            failure = try_briefly(connection, placed.drop_of_rows + placed.drop_of_truncate,
                                  "taking triggers from " + placed.name.display());
        }
        if (!failure) {
            failure = try_briefly(connection, fmt::format("DROP SCHEMA IF EXISTS {} CASCADE", quote(schema)),
                                  "dropping " + schema + ".changes");
        }
        if (!failure) return;
        if (Clock::now() > deadline) throw Error{*failure};
        sleep_for(pause_between_removals, stop);
    }
}

}  // namespace tailrace::postgres
