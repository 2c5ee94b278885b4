// Rows are recorded by the WHEN conditions of AFTER triggers, which are always false, and not by the triggers'
// functions. A condition is worked out as its row is written, and a function only at the statement's end. By then one
// of the application's own triggers may have changed the row again, and that later change would be recorded first.
//
// A row is stored as its text, so no function names a column, and no schema change can make one fail.
//
// A row's place is where the WAL stood as it was written. A sequence would order them as well, but its numbers would
// become the writer's lastval(), by which some drivers learn the id of a new row.
#include "connectors/postgres/trigger_audit.h"

#include <fmt/format.h>

#include <limits>

#include "base/error_code.h"
#include "connectors/postgres/connection.h"
#include "connectors/postgres/sql.h"

namespace tailrace::postgres {
namespace {

constexpr std::string_view audit_comment = "tailrace bookkeeping: capture by triggers, format ";
constexpr std::string_view audit_format = "1";
constexpr auto cleared_by_another = std::numeric_limits<std::int64_t>::max();

constexpr std::string_view as_owner = "SECURITY DEFINER SET search_path = pg_catalog, pg_temp";
// The same as every Connection has.
constexpr std::string_view printing_exactly =
    "SET DateStyle = 'ISO, MDY' SET IntervalStyle = postgres SET TimeZone = 'UTC' SET extra_float_digits = 3 "
    "SET bytea_output = hex SET lc_monetary = 'C' SET quote_all_identifiers = off";

// A transaction's first row queues one more for its commit, which gives its time and its place among others. That
// trigger does not fire for a replica, since a subscription's worker may not be allowed a deferred one.
//
// A cast to text could be one that the table's owner has defined, so rows are printed by record_out().
//
// The parameter `audit` makes the functions, and so the triggers, depend on the table: it cannot be dropped from under
// them. The primary keys are for a publication of all tables, without which our deletes would fail.
constexpr std::string_view audit_sql = R"(
CREATE SCHEMA {schema};
COMMENT ON SCHEMA {schema} IS {comment};
CREATE TABLE {schema}.changes (
  xid xid8 NOT NULL DEFAULT pg_current_xact_id(), place bigint GENERATED ALWAYS AS IDENTITY,
  written timestamptz NOT NULL DEFAULT clock_timestamp(), relation oid, op "char" NOT NULL, old_row text, new_row text,
  PRIMARY KEY (xid, place)) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 20000);
CREATE TABLE {schema}.state (installation text PRIMARY KEY, cleared_round bigint NOT NULL);
INSERT INTO {schema}.state VALUES ({installation}, 0);
COMMENT ON TABLE {schema}.changes IS {comment};
COMMENT ON TABLE {schema}.state IS {comment};
CREATE SEQUENCE {schema}.rounds MINVALUE 0 START 0;

CREATE FUNCTION {schema}.record_row(relation regclass, op "char", changed anyelement, audit {schema}.changes = NULL)
RETURNS boolean LANGUAGE plpgsql {as_owner} {printing} AS $$ BEGIN
  INSERT INTO {schema}.changes (relation, op, new_row) VALUES ($1, $2, textin(record_out($3)));
  RETURN false;
END $$;
CREATE FUNCTION {schema}.record_update(relation regclass, was anyelement, changed anyelement, audit {schema}.changes = NULL)
RETURNS boolean LANGUAGE plpgsql {as_owner} {printing} AS $$ BEGIN
  INSERT INTO {schema}.changes (relation, op, old_row, new_row)
  VALUES ($1, 'U', textin(record_out($2)), textin(record_out($3)));
  RETURN false;
END $$;
CREATE FUNCTION {schema}.record_truncate() RETURNS trigger LANGUAGE plpgsql {as_owner} AS $$ BEGIN
  IF TG_OP = 'TRUNCATE' AND to_regclass({changes}) IS NOT NULL THEN
    INSERT INTO {schema}.changes (relation, op) VALUES (TG_RELID, 'T');
  END IF;
  RETURN NULL;
END $$;
CREATE FUNCTION {schema}.never_runs() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$;
CREATE FUNCTION {schema}.record_commit() RETURNS trigger LANGUAGE plpgsql {as_owner} AS $$ BEGIN
  INSERT INTO {schema}.changes (op) VALUES ('C');
  RETURN NULL;
END $$;
CREATE FUNCTION {schema}.record_loss() RETURNS trigger LANGUAGE plpgsql {as_owner} AS $$ BEGIN
  UPDATE {schema}.state SET cleared_round = {lost};
  RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON {schema}.changes DEFERRABLE INITIALLY DEFERRED FOR EACH ROW
  WHEN (CASE WHEN current_setting({flag}, true) = 'on' THEN false ELSE set_config({flag}, 'on', true) = 'on' END)
  EXECUTE FUNCTION {schema}.record_commit();
CREATE TRIGGER at_loss AFTER UPDATE OR DELETE OR TRUNCATE ON {schema}.changes
  WHEN (current_setting('tailrace.clearing', true) IS DISTINCT FROM 'on') EXECUTE FUNCTION {schema}.record_loss();
ALTER TABLE {schema}.changes ENABLE ALWAYS TRIGGER at_loss;

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA {schema} FROM PUBLIC;
GRANT EXECUTE ON FUNCTION {schema}.record_row, {schema}.record_update, {schema}.never_runs TO PUBLIC;
DO $$ DECLARE grantee text; BEGIN
  FOR grantee IN SELECT DISTINCT CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
                 FROM pg_namespace, aclexplode(nspacl) a WHERE nspname = {name} AND a.grantee <> nspowner LOOP
    EXECUTE format('REVOKE ALL ON SCHEMA %I FROM %s', {name}, grantee);
  END LOOP;
END $$)";

constexpr const char* audit_parts_query = R"(
SELECT obj_description(n.oid, 'pg_namespace'),
       (SELECT count(*) = 3 FROM pg_class WHERE relnamespace = n.oid AND relname IN ('changes', 'state', 'rounds'))
FROM pg_namespace n WHERE nspname = $1)";

Error audit_gap(std::string message) {
    return {ErrorKind::needs_person, std::move(message),
            "If the address leads to the right server, run with --on-gap recopy (on_gap: recopy), which installs the "
            "triggers anew and copies every table again.",
            error_code::history_gap};
}

}  // namespace

std::string audit_schema(const SourceOptions& options) { return "tailrace_" + options.name; }

AuditState read_audit_state(Connection& connection, const std::string& schema) {
    const Result parts = connection.query(audit_parts_query, {schema});
    if (parts.empty()) return {};
    Fields fields = parts.first();
    const std::string comment = fields.text();
    AuditState audit{.has_schema = true, .is_ours = comment.starts_with(audit_comment)};
    if (!audit.is_ours || !fields.flag()) return audit;
    if (comment.substr(audit_comment.size()) != audit_format) {
        throw Error{ErrorKind::needs_person, fmt::format("schema {} was made by a newer tailrace", schema),
                    "Upgrade tailrace."};
    }
    for (Fields row : connection.query(
             fmt::format("SELECT installation, last_value, cleared_round FROM {0}.state, {0}.rounds", quote(schema)))) {
        audit = {true, true, row.text(), row.number<std::uint64_t>(), row.number<std::uint64_t>()};
    }
    return audit;
}

std::optional<Error> break_in_audit(const AuditState& audit, const TriggerPosition& position,
                                    const std::string& schema) {
    if (audit.has_schema && !audit.is_ours) {
        return Error{ErrorKind::needs_person, fmt::format("schema {} exists, and tailrace did not make it", schema),
                     "Give the source another name with --name."};
    }
    if (position.round == 0 && audit.has_schema && audit.installation != position.installation) {
        return Error{ErrorKind::needs_person,
                     fmt::format("schema {} and its triggers belong to another data directory", schema),
                     fmt::format("Use that directory, or give another --name. If it is gone for good, run: "
                                 "DROP SCHEMA {} CASCADE;",
                                 quote(schema))};
    }
    if (position.round == 0 && !audit.has_schema) return std::nullopt;
    const auto lost = [&](std::string_view cause) {
        return audit_gap(fmt::format("audit table {}.changes {}, so changes since {} are lost", schema, cause,
                                     position.ended.text()));
    };
    if (audit.installation.empty()) return lost("is missing");
    if (audit.installation != position.installation) return lost("was made anew");
    if (audit.cleared_round > position.round)
        return lost("was cleared by someone else, or by a newer copy of this log");
    if (audit.round >= position.round) return std::nullopt;
    return audit_gap(
        "the source is behind the log: it was restored from a backup, or failed over to a standby that was behind");
}

void create_audit(Connection& connection, const std::string& schema, const std::string& installation) {
    connection.execute(fmt::format(
        audit_sql, fmt::arg("schema", quote(schema)), fmt::arg("name", literal(schema)),
        fmt::arg("changes", literal(quote({schema, "changes"}))), fmt::arg("installation", literal(installation)),
        fmt::arg("comment", literal(fmt::format("{}{}", audit_comment, audit_format))), fmt::arg("as_owner", as_owner),
        fmt::arg("printing", printing_exactly), fmt::arg("flag", literal("tailrace.wrote_" + installation)),
        fmt::arg("lost", cleared_by_another)));
}

bool shows_wal_position(Connection& connection) {
    try {
        connection.query("SELECT pg_current_wal_insert_lsn()");
        return true;
    } catch (const Error&) {
        // Hosted servers refuse it with codes of their own. If it is the link that has failed, this throws.
        connection.query("SELECT 1");
        return false;
    }
}

bool is_numbered_by_sequence(Connection& connection, const std::string& schema) {
    return !connection
                .query("SELECT FROM pg_attribute WHERE attrelid = $1::regclass AND attidentity <> ''",
                       {quote({schema, "changes"})})
                .empty();
}

// Every row has added to the WAL, so that is ahead of the sequence.
std::string numbering_by_wal(const std::string& schema) {
    return fmt::format(
        "ALTER TABLE {0} ALTER place DROP IDENTITY; "
        "ALTER TABLE {0} ALTER place SET DEFAULT pg_current_wal_insert_lsn() - '0/0'",
        quote({schema, "changes"}));
}

Problem lastval_warning() {
    return Problem::warning(
        "the triggers have to number their rows by a sequence, so after a write to a captured table lastval() does not "
        "give the application's own number",
        "Let the role call pg_current_wal_insert_lsn(), or have the application use RETURNING or currval().");
}

// A sequence leaves no dead rows, and with an xid the commit waits for the disk.
std::uint64_t count_round(Connection& connection, const std::string& schema) {
    const std::string rounds = quote({schema, "rounds"});
    return connection
        .query(fmt::format("SELECT setval({}, last_value + 1), pg_current_xact_id() FROM {}", literal(rounds), rounds))
        .first()
        .number<std::uint64_t>();
}

void clear_audit(Connection& connection, const std::string& schema, const TriggerPosition& position,
                 std::uint64_t oldest) {
    // Deleting a long backlog may take any time.
    const auto longest_silence = std::exchange(connection.longest_silence, std::nullopt);
    connection.execute(
        fmt::format("SET LOCAL tailrace.clearing = on; SET LOCAL enable_seqscan = off; "
                    "UPDATE {0}.state SET cleared_round = greatest(cleared_round, {1}) WHERE installation = {2}; "
                    "DELETE FROM {0}.changes WHERE xid >= '{3}' AND xid < '{4}' AND pg_visible_in_snapshot(xid, '{5}') "
                    "AND EXISTS (SELECT FROM {0}.state WHERE installation = {2})",
                    quote(schema), position.round, literal(position.installation), oldest,
                    position.ended.first_unassigned, position.ended.text()));
    connection.longest_silence = longest_silence;
}

std::uint64_t audit_bytes(Connection& connection, const std::string& schema) {
    const std::string changes = quote({schema, "changes"});
    return connection
        .query(fmt::format(
            "SELECT CASE WHEN (SELECT true FROM {} ORDER BY xid DESC LIMIT 1) THEN pg_total_relation_size({}) END",
            changes, literal(changes)))
        .first()
        .number<std::uint64_t>();
}

}  // namespace tailrace::postgres
