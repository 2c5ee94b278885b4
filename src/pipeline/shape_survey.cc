#include "pipeline/shape_survey.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "base/text.h"
#include "pipeline/shape_memory.h"
#include "pipeline/shape_plan.h"
#include "pipeline/sink_deduper.h"
#include "pipeline/split.h"

namespace tailrace {
namespace {

// With a slip in its name, the table could go out through a wider entry, unfiltered.
Problem matches_nothing(const TableShape& shape, const std::vector<SchemaPtr>& tables, bool has_delivered) {
    std::vector<std::string> names;
    names.reserve(tables.size());
    for (const SchemaPtr& table : tables)
        names.push_back(shape.tables.has_schema() ? table->name.display() : table->name.table);
    const std::optional<std::string> near = nearest(shape.tables.text(), names);
    Problem problem{fmt::format("tables: the source captures no table that matches {}", shape.name()),
                    near ? fmt::format("Did you mean {}?", *near)
                         : "Check its spelling, schema and quotes, and the source's own `tables`."};
    if (shape.may_be_of_another_source)
        problem.remedy += fmt::format(" If it is another source's, say whose: SOURCE.{}{}.",
                                      shape.tables.has_schema() ? "" : "public.", shape.tables.text());
    if (shape.may_be_of_another_source || !shape.tables.is_exact() || has_delivered)
        problem.severity = Problem::Severity::warning;
    return problem;
}

}  // namespace

Problems survey_shaped(Sink& sink, const Shapes& shapes, const Feed& feed, const std::vector<SchemaPtr>& tables,
                       const std::string& source_instance, const std::stop_token& stop) {
    Problems problems = survey_dedupe(shapes, feed, tables);
    if (shapes.is_plain()) {
        problems.append_range(sink.refusals(tables));
        problems.append_range(sink.survey(feed, tables, source_instance, stop));
        return problems;
    }
    // The survey proper reports a target that cannot be reached.
    std::optional<SinkState> state;
    bool is_reached = true;
    try {
        if (!feed.log.hex.empty()) state = sink.state(feed, stop);
    } catch (const Error&) {
        is_reached = false;
    }
    std::map<TableId, ShapeMemory> memories;
    std::set<std::string> remembered;
    for (const auto& [id, table] : state ? state->tables : std::map<TableId, SinkState::Table>{})
        remembered.insert((memories[id] = ShapeMemory::of(table)).entry);

    std::vector<SchemaPtr> shaped;
    std::multimap<TableName, std::pair<TableName, std::string>> writers;
    std::set<std::string> used;
    for (const SchemaPtr& table : tables) {
        const ShapePtr shape = find_shape(shapes, *table, memories[table->id].entry);
        if (!shape) continue;
        used.insert(shape->name());
        const TableName name = target_name(*shape, table->name);
        const auto [first, last] = writers.equal_range(name);
        for (const auto& [other, owns] : std::ranges::subrange{first, last} | std::views::values) {
            if (shape->tables.matches(table->name, usual_schema) &&
                (owns.empty() || shape->owns.empty() || owns == shape->owns))
                problems.push_back(share_a_target(other, table->name, name));
        }
        if (shape->tables.matches(table->name, usual_schema)) writers.insert({name, {table->name, shape->owns}});
        try {
            ShapeSite site;
            if (shape->common_columns && is_reached) site.columns = sink.columns_of(name, stop);
            shaped.push_back(plan_shape(shape, table, site).target);
        } catch (const Error& error) {
            problems.push_back(Problem::from(error));
        }
    }
    for (const ShapePtr& shape : shapes.entries()) {
        const auto matches = [&](const SchemaPtr& table) { return shape->tables.matches(table->name, usual_schema); };
        // Of a split sink, an entry's table may be another part's, and one part can speak for all.
        if (shape->derive || shape->share.part > 1) continue;
        if (source_instance.empty() || used.contains(shape->name()) || std::ranges::any_of(tables, matches)) continue;
        problems.push_back(matches_nothing(
            *shape, tables, !is_reached || remembered.contains(shape->name()) || (shape->share.part > 0 && state)));
    }
    problems.append_range(sink.refusals(shaped));
    for (Problem& problem : sink.survey(feed, shaped, source_instance, stop)) {
        if (!std::ranges::contains(problems, problem)) problems.push_back(std::move(problem));
    }
    return problems;
}

}  // namespace tailrace
