#include "pipeline/sink_abilities.h"

#include <fmt/format.h>

namespace tailrace {
namespace {

Problem not_taken(std::string_view kind, std::string_view setting) {
    return {fmt::format("{} does not take {}", kind, setting), "Leave it out."};
}

}  // namespace

Problems SinkAbilities::refusals(const SinkOptions& options) const {
    Problems problems;
    const auto need = [&](bool ability, bool is_set, std::string_view setting) {
        if (is_set && !ability) problems.push_back(not_taken(kind, setting));
    };
    need(uses_given_tables, options.schema == SchemaPolicy::none, "`schema: none`");
    need(makes_details, options.schema == SchemaPolicy::full, "`schema: full`");
    need(holds_schema_changes, options.on_schema_change == SchemaChangePolicy::ignore, "`on_schema_change: ignore`");
    need(holds_schema_changes, options.on_schema_change == SchemaChangePolicy::stop, "`on_schema_change: stop`");
    need(parks, options.on_error == ErrorPolicy::park, "`on_error: park`");
    need(drops, options.allow_drops, "`allow_drops`");
    need(lays_out_files, options.write.has_value(), "`write`, which is for an Iceberg sink");
    return problems;
}

Problems SinkAbilities::refusals(const std::vector<SchemaPtr>& tables) const {
    Problems problems;
    for (const SchemaPtr& table : tables) {
        const auto need = [&](bool ability, bool is_set, std::string_view setting) {
            if (!is_set || ability) return;
            problems.push_back(not_taken(kind, setting));
            problems.back().message.insert(0, fmt::format("table {}: ", table->name.display()));
        };
        const Tenure& tenure = table->tenure;
        need(keeps_deleted_rows, tenure.until.has_value(), tenure.since ? "`mode: history`" : "`deletes: soft`");
        need(lays_out_files, !tenure.partition_by.empty(), "`partition_by`, which is for an Iceberg sink");
    }
    return problems;
}

}  // namespace tailrace
