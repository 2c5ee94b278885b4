#include "connectors/iceberg/warnings.h"

#include <fmt/format.h>

#include "pipeline/sink_claims.h"
#include "query/sql_text.h"

namespace tailrace::iceberg {

Problems warnings_about(const TableSchema& schema) {
    Problems warnings;
    for (const ComputedColumn& column : schema.computed) {
        warnings.push_back(Problem::warning(
            fmt::format("table {} goes to Iceberg without {}: the source does not send generated values",
                        schema.name.display(), quoted_name(column.name)),
            "Compute it in a view."));
    }
    return warnings;
}

Problems warnings_about(const Claim& claim, std::span<const std::string> kept, bool has_other_writer) {
    const std::string name = claim.name.display();
    if (claim.is_dropped) return {kept_table_warning(claim.name, fmt::format("DROP TABLE {};", name))};
    Problems warnings = warnings_about(*claim.schema);
    for (const std::string& column : kept)
        warnings.push_back(
            kept_column_warning(claim.name, column, fmt::format("ALTER TABLE {} DROP COLUMN {};", name, column)));
    for (const Column& column : claim.schema->columns) {
        if (const auto field = claim.fields.find(column.id);
            field == claim.fields.end() || field->second != not_written)
            continue;
        warnings.push_back(Problem::warning(
            fmt::format("column {} of table {} is ignored, since the target lacks it", quoted_name(column.name), name),
            "To catch up, go back to on_schema_change: evolve, and run `tailrace snapshot`."));
    }
    if (claim.name != claim.schema->name) {
        warnings.push_back(
            Problem::warning(fmt::format("table {} is {} at the target", claim.schema->name.display(), name),
                             "If another has its name, resume any table that is paused."));
    }
    if (claim.is_adopted) warnings.push_back(adopted_warning(fmt::format("table {} was", name)));
    if (claim.is_broken) {
        warnings.push_back(Problem::warning(fmt::format("target table {} is not as this sink left it", name),
                                            "Unless a copy is under way, run `tailrace snapshot`."));
    }
    if (has_other_writer)
        warnings.push_back(Problem::warning(fmt::format("another writer has changed rows of target table {}", name),
                                            "`tailrace verify` compares them, and `tailrace snapshot` copies them."));
    return warnings;
}

}  // namespace tailrace::iceberg
