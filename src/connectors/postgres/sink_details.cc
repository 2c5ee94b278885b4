#include "connectors/postgres/sink_details.h"

#include <fmt/format.h>

#include "connectors/postgres/details.h"

namespace tailrace::postgres {
namespace {

constexpr std::string_view our_comment = "Made by tailrace, which drops it while a table is copied again.";

constexpr std::string_view constraints_query =
    "SELECT k.oid, conrelid::regclass, conname FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid "
    "WHERE contype IN ('c', 'f') AND conparentid = 0 AND conislocal AND pg_has_role(relowner, 'USAGE')";

bool rewrites_rows(const TableDetail& detail) {
    const std::string& sql = detail.definition;
    return detail.kind == TableDetail::Kind::foreign_key &&
           (sql.contains("ON UPDATE CASCADE") || sql.contains(" SET NULL") || sql.contains(" SET DEFAULT"));
}

}  // namespace

Problems add_details(Connection& connection, const Claims& claims, std::vector<TableDetail> details) {
    std::map<TableId, TableName> tables;
    std::vector<Oid> oids;
    for (const auto& [id, claim] : claims.all()) {
        if (claim.state != Claim::State::consistent || claim.layout.lag == Layout::Lag::behind) continue;
        tables[id] = claim.name;
        oids.push_back(connection.query("SELECT to_regclass($1)::oid", {quote(claim.name)}).first().number<Oid>());
    }
    const bool in_force = connection.execute("SHOW session_replication_role").first().text() != "replica";
    Problems warnings;
    std::erase_if(details, [&](const TableDetail& detail) {
        if (!tables.contains(detail.table)) return true;
        const Claim& claim = claims.at(detail.table);
        if (!in_force || !rewrites_rows(detail) || !claim.schema || claim.schema->key_kind == KeyKind::strict)
            return false;
        warnings.push_back(
            {fmt::format("foreign key {} of table {} was not made: it rewrites rows, which without a key "
                         "could not be found again",
                         quote(detail.name), claim.name.display()),
             "Let the role set session_replication_role, or add it after the cutover.",
             {},
             Problem::Severity::warning});
        return true;
    });

    std::vector<Oid> existing;
    for (Fields row : connection.query(std::string(constraints_query))) existing.push_back(row.number<Oid>());
    warnings.append_range(create_details(connection, details, tables));
    for (Fields row : connection.query(
             fmt::format("{} AND k.oid <> ALL($1::oid[]) AND conrelid = ANY($2::oid[])", constraints_query),
             {oid_array(existing), oid_array(oids)})) {
        row.text();
        const std::string table = row.text();
        connection.execute(
            fmt::format("COMMENT ON CONSTRAINT {} ON {} IS {}", quote(row.text()), table, literal(our_comment)));
    }
    return warnings;
}

void lift_constraints(Connection& connection, const TableName& table) {
    for (Fields row : connection.query(fmt::format("{} AND to_regclass($1) IN (conrelid, confrelid) AND "
                                                   "obj_description(k.oid, 'pg_constraint') = $2",
                                                   constraints_query),
                                       {quote(table), std::string(our_comment)})) {
        row.text();
        const std::string owner = row.text();
        connection.execute(fmt::format("ALTER TABLE {} DROP CONSTRAINT {}", owner, quote(row.text())));
    }
}

}  // namespace tailrace::postgres
