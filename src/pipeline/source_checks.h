#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error_code.h"
#include "pipeline/shape.h"
#include "pipeline/source.h"
#include "pipeline/source_options.h"

// What several sources check in the same way.
namespace tailrace {

// For a source that has no replication slot, which is called `kind`, as in "a MySQL source".
inline Problems refuse_what_is_for_slots(const SourceOptions& options, std::string_view kind) {
    if (options.slot.empty() && options.publication.empty() && options.manage_publication && !options.must_take_over)
        return {};
    return {{fmt::format("slot, publication and snapshot: take-over are not for {}", kind), "Leave them out."}};
}

// Nothing if the column is in the clear, and empty if it is excluded.
inline std::optional<std::string> mask_in(const TableSchema& schema, ColumnId id) {
    const auto found = std::ranges::find(schema.concealed, id, &ConcealedColumn::id);
    return found != schema.concealed.end() ? std::optional{found->mask} : std::nullopt;
}

// Those that exclude, and then those that mask.
inline std::vector<ColumnPattern> concealing_patterns(const Concealment& concealment) {
    std::vector<ColumnPattern> patterns = concealment.excluded;
    patterns.reserve(patterns.size() + concealment.masked.size());
    for (const Concealment::Masked& masked : concealment.masked) patterns.push_back(masked.columns);
    return patterns;
}

// `unmask` may name a table without its schema, whatever that is.
inline bool may_go_in_the_clear(const Concealment& concealment, const TableName& table, std::string_view column) {
    return concealment.unmasks(table, column) || concealment.unmasks({std::string{usual_schema}, table.table}, column);
}

// Writes a column's name as the source's own language would.
using QuoteName = std::string (*)(std::string_view);

inline std::optional<Problem> concealed_key_problem(const TableSchema& schema, QuoteName quote_name) {
    const Column* column = concealed_key_column(schema);
    if (column == nullptr) return std::nullopt;
    return Problem{fmt::format("column {} is in the key of table {}, so it cannot be masked or excluded",
                               quote_name(column->name), schema.name.display()),
                   "Take it out of mask and exclude_columns, or leave the table out with --exclude."};
}

// For a column that would go out in the clear unasked. `before` is null if the log does not have the table.
inline std::optional<Problem> unmasking_problem(const TableSchema* before, const TableSchema& after,
                                                const Concealment& concealment, QuoteName quote_name) {
    if (before == nullptr) return std::nullopt;
    for (const Column& column : after.columns) {
        if (!mask_in(*before, column.id) || mask_in(after, column.id) ||
            may_go_in_the_clear(concealment, after.name, column.name)) {
            continue;
        }
        return Problem{fmt::format("table {} had column {} masked or excluded, and has no longer", after.name.display(),
                                   quote_name(column.name)),
                       "If it is meant to go out in the clear, list it under unmask (--unmask)."};
    }
    return std::nullopt;
}

// The first reason holds the source up, and the others are warnings.
inline void report_hold_up(const Problem& why, SourceHealth& health) {
    if (health.held_up) {
        health.warnings.push_back(why);
    } else {
        health.held_up = why.error();
    }
}

// Adds the tables that are left out, and those that cannot be followed for now.
inline void report_tables(const Problems& refusals, const std::map<TableId, Problem>& suspended, SourceHealth& health) {
    for (Problem refusal : refusals) {
        refusal.message = "not captured: " + refusal.message;
        health.warnings.push_back(std::move(refusal));
    }
    for (const auto& [id, why] : suspended) report_hold_up(why, health);
}

// Adds why the source's history does not continue the log, if it does not.
inline void report_break(const std::optional<Error>& broken, const SourceOptions& options, Survey& found) {
    if (!broken) return;
    found.has_gap = broken->code() == error_code::history_gap;
    if (found.has_gap && options.recopies_after_gap) {
        found.problems.push_back(
            Problem::warning(broken->message(), "None is needed: every table will be copied again."));
    } else {
        found.problems.push_back(Problem::from(*broken));
    }
}

}  // namespace tailrace
