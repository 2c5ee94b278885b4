#include "connectors/iceberg/obstacles.h"

#include <fmt/format.h>

#include "connectors/iceberg/claimed_rows.h"
#include "pipeline/sink_claims.h"
#include "pipeline/sink_obstacles.h"

namespace tailrace::iceberg {

bool may_share(const TableSchema& one, const TableSchema& other) {
    return !one.tenure.owns.empty() && !other.tenure.owns.empty() && one.tenure.owns != other.tenure.owns;
}

Rivals rivals_of(Catalog& catalog, const std::string& state_schema, const std::string& writer) {
    Rivals rivals;
    for (const Ledger& ledger : Ledger::read_all(catalog, state_schema)) {
        if (ledger.writer() == writer) continue;
        for (const auto& [id, claim] : ledger.claims()) rivals.emplace(claim.name, claim);
    }
    return rivals;
}

bool is_blank(const Table& table) {
    const TableMetadata& metadata = table.metadata();
    return table.is_dropped() ||
           (!table.is_changed() && metadata.last_sequence == 0 && metadata.flag_property("tailrace.made", false));
}

Problems rival_claims(const TableSchema& schema, const std::string& uuid, const Rivals& rivals) {
    for (auto [rival, end] = rivals.equal_range(schema.name); rival != end; ++rival) {
        if (rival->second.uuid != uuid || may_share(schema, *rival->second.schema)) continue;
        if (schema.tenure.owns.empty() != rival->second.schema->tenure.owns.empty())
            return {whole_and_shared(schema.name)};
        return {written_from_another_source(schema.name)};
    }
    return {};
}

Problems obstacles_to_claim(Lake& lake, const TableSchema& schema, const Rivals& rivals, const SinkOptions& options,
                            bool takes_rows) {
    if (Problems problems = check_schema(schema); !problems.empty()) return problems;
    Table* table = lake.find(schema.name);
    if (table == nullptr && options.schema == SchemaPolicy::none) return {target_lacks_table(schema.name)};
    if (table != nullptr) {
        if (Problems problems = rival_claims(schema, table->metadata().uuid, rivals); !problems.empty())
            return problems;
    }
    try {
        if (table == nullptr || table->is_dropped() || (is_blank(*table) && !schema.tenure.shares_columns)) {
            [[maybe_unused]] const Ownership checked{schema.tenure.owns, with_only({}, fields_for(schema))};
            return {};
        }
        table->metadata().require_supported();
        const Layout layout = evolve(table->layout(), {{schema.name}}, schema, OldRows::are_stale, options).layout;
        if (takes_rows || !has_rows(*table, {schema.tenure.owns, layout})) return {};
    } catch (const Error& error) {
        return {Problem::from(error)};
    }
    if (!schema.tenure.owns.empty()) return {share_is_not_empty(schema.name)};
    return {
        {fmt::format("target table {} is not empty: it holds rows that this sync did not write", schema.name.display()),
         "If they can go, remove them or drop the table at the target; otherwise leave it out with --exclude."}};
}

}  // namespace tailrace::iceberg
