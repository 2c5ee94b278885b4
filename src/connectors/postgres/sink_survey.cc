#include "connectors/postgres/sink_survey.h"

#include <fmt/format.h>

#include <algorithm>

#include "connectors/postgres/lineage.h"
#include "connectors/postgres/sink_claims.h"
#include "connectors/postgres/sink_fit.h"
#include "connectors/postgres/sink_shared.h"
#include "connectors/postgres/sink_split.h"
#include "pipeline/sink_claims.h"

namespace tailrace::postgres {
namespace {

// A schema change may still be on its way through the log, so only warnings are taken from the table's fit.
Problems check_claimed(Connection& connection, const Claim& claim, const TableSchema& schema, const std::string& role) {
    if (claim.state == Claim::State::copying) return {};
    const bool gone = connection
                          .query(
                              "SELECT to_regclass($1) IS NULL AND to_regclass($2) IS NULL AND NOT EXISTS "
                              "(SELECT FROM pg_class WHERE oid = $3 AND $1 <> $2)",
                              {quote(claim.name), quote(schema.name), std::to_string(claim.layout.table)})
                          .first()
                          .flag();
    if (gone) return {table_has_gone(claim.name)};
    const std::optional<TargetTable> table = claim.created ? std::nullopt : inspect(connection, claim.name);
    Problems warnings = table ? check_fit(*table, schema, role) : Problems{};
    std::erase_if(warnings, std::not_fn(&Problem::is_warning));
    return warnings;
}

}  // namespace

void survey_tables(Connection& connection, const SinkOptions& options, const Feed& feed,
                   const std::vector<SchemaPtr>& tables, Problems& problems) {
    const auto add = [&](const Problems& some) {
        for (const Problem& problem : some) {
            if (!std::ranges::contains(problems, problem)) problems.push_back(problem);
        }
    };
    try_replica_role(connection);
    Definer definer{connection, options};
    Ledger ledger{connection, feed, options.state_schema};
    if (ledger.format() == 0) add(definer.check_may_create_in(options.state_schema));

    // An earlier log's tables count as ours here. Whether they are taken over is for the delivery to say.
    std::map<TableName, Claim> by_name;
    std::map<TableId, Claim> ours;
    const auto is_ours = [&](const Claim& claim) {
        return claim.log == feed.log || claim.source_identity == feed.source_identity;
    };
    for (const Claim& claim : ledger.format() > 0 ? ledger.claims() : std::vector<Claim>{}) {
        by_name[claim.entry()] = claim;
        if (!is_ours(claim)) continue;
        if (claim.schema) definer.follow_types_of(*claim.schema);
        if (claim.state == Claim::State::dropped) continue;
        if (claim.log == feed.log || inspect(connection, claim.name)) ours[claim.table] = claim;
    }
    const std::string database = feed.lineage.upstream.empty() ? "" : lineage_name(connection);
    for (const SchemaPtr& schema : tables) {
        if (const auto loop = loop_through(database, feed.lineage, *schema)) {
            add({*loop});
            continue;
        }
        if (const auto found = ours.find(schema->id); found != ours.end()) {
            add(check_claimed(connection, found->second, *schema, definer.role()));
            continue;
        }
        const auto named = by_name.find(claim_name(schema->name, schema->tenure));
        const std::optional<Claim> claim = named != by_name.end() ? std::optional{named->second} : std::nullopt;
        const std::optional<TargetTable> table = inspect(connection, schema->name);
        if (table && claim && is_ours(*claim)) continue;  // It will be moved aside.
        if (table && options.share.part > 0) {
            std::optional<Problem> conflict;
            for (auto each = by_name.lower_bound(schema->name);
                 !conflict && each != by_name.end() && each->first.table.starts_with(schema->name.table); ++each)
                conflict = conflict_with_claim(feed, *schema, each->second);
            // Another part is yet to leave it, which the delivery waits for.
            if (conflict && conflict->severity != Problem::Severity::passing) add({*conflict});
            if (conflict) continue;
            add(check_split(connection, definer, *table, *schema));
        }
        const Tenure& tenure = schema->tenure;
        const bool gets_columns = table && tenure.shares_columns && table->owned && definer.evolves();
        const TableSchema fitting = gets_columns ? without_missing_columns(*schema, *table) : *schema;
        const Problems undefinable = definer.check_definable(fitting, table);
        add(table || !undefinable.empty() ? undefinable : definer.rehearse(*schema));
        if (table && ledger.format() > 0 && ledger.is_claimed_otherwise(schema->name, tenure))
            add({whole_and_shared(schema->name)});
        // Its predicate may name a column that is still to be added.
        const bool may_have_rows =
            feed.skips_copies || (!tenure.owns.empty() && (!undefinable.empty() || fitting != *schema));
        if (const auto obstacle =
                table ? obstacle_to_claim(connection, feed, *table, claim, may_have_rows, tenure) : std::nullopt)
            add({*obstacle});
    }
}

}  // namespace tailrace::postgres
