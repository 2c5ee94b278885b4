#include "connectors/postgres/sink_details.h"

#include <fmt/format.h>

#include "connectors/postgres/details.h"

namespace tailrace::postgres {
namespace {

constexpr std::string_view our_comment = "Made by tailrace, which drops it while a table is copied again.";

constexpr std::string_view constraints_query =
    "SELECT k.oid, conrelid::regclass, conname FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid "
    "WHERE contype IN ('c', 'f') AND conparentid = 0 AND conislocal AND pg_has_role(relowner, 'USAGE')";

}  // namespace

Problems add_details(Connection& connection, const Claims& claims, std::vector<TableDetail> details) {
    std::map<TableId, TableName> tables;
    std::vector<Oid> oids;
    for (const auto& [id, claim] : claims.all()) {
        if (claim.state != Claim::State::consistent || claim.layout.lag == Layout::Lag::behind) continue;
        tables[id] = claim.name;
        oids.push_back(connection.query("SELECT to_regclass($1)::oid", {quote(claim.name)}).first().number<Oid>());
    }
    std::erase_if(details, [&](const TableDetail& detail) { return !tables.contains(detail.table); });

    std::vector<Oid> existing;
    for (Fields row : connection.query(std::string(constraints_query))) existing.push_back(row.number<Oid>());
    Problems warnings = create_details(connection, details, tables);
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
