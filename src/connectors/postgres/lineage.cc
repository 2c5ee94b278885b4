#include "connectors/postgres/lineage.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <ranges>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/sql.h"

namespace tailrace::postgres {
namespace {

// Then a line for each table: its oid here, and the databases, with spaces between.
std::string heading() { return std::string(bookkeeping_comment) + "lineage, format 1\n"; }

constexpr const char* notes_query =
    "SELECT description FROM pg_class c JOIN pg_description d ON d.objoid = c.oid AND d.classoid = c.tableoid "
    "AND d.objsubid = 0 WHERE relkind = 'v' AND starts_with(relname, 'lineage_') AND starts_with(description, $1)";

constexpr const char* view_query =
    "SELECT c.oid IS NOT NULL, obj_description(c.oid, 'pg_class') FROM (SELECT to_regclass($1)::oid AS oid) c";

std::vector<std::string> split(std::string_view text, char separator) {
    std::vector<std::string> parts;
    for (const auto part : std::views::split(text, separator)) parts.emplace_back(part.begin(), part.end());
    return parts;
}

}  // namespace

std::string lineage_name(Connection& connection) {
    return connection
        .query(
            "SELECT concat(system_identifier, '/', oid) FROM pg_control_system(), pg_database "
            "WHERE datname = current_database()")
        .first()
        .text();
}

Lineage read_lineage(Connection& connection, std::span<const SchemaPtr> tables) {
    Lineage lineage{.database = lineage_name(connection)};
    std::map<TableId, std::vector<std::string>> noted;
    for (Fields row : connection.query(notes_query, {heading()})) {
        for (const std::string& line : split(row.text(), '\n')) {
            const std::vector<std::string> words = split(line, ' ');
            const auto oid = words.empty() ? std::nullopt : parse_number<Oid>(words[0]);
            if (oid) noted[TableId{*oid}].append_range(words | std::views::drop(1));
        }
    }
    for (const SchemaPtr& table : tables) {
        if (auto found = noted.extract(table->id)) lineage.upstream.insert(std::move(found));
    }
    return lineage;
}

std::optional<Problem> loop_through(const std::string& target, const Lineage& lineage, const TableSchema& schema) {
    const auto found = lineage.upstream.find(schema.id);
    if (found == lineage.upstream.end() || !std::ranges::contains(found->second, target)) return std::nullopt;
    return Problem{fmt::format("table {} would go round in a loop: the source gets its rows from this target",
                               schema.name.display()),
                   fmt::format("Leave it out with --exclude {}. To reverse the direction, first remove the sink that "
                               "writes to the source, with `tailrace drop`.",
                               literal(schema.name.display()))};
}

void write_lineage(Connection& connection, const TableName& view, const Lineage& lineage,
                   const std::map<TableId, Oid>& tables) {
    if (lineage.database.empty()) return;
    std::string note = heading();
    for (const auto& [id, oid] : tables) {
        const auto upstream = lineage.upstream.find(id);
        fmt::format_to(std::back_inserter(note), "{} {}", oid, lineage.database);
        if (upstream != lineage.upstream.end()) note += " " + join(upstream->second, " ");
        note += '\n';
    }
    const Result found = connection.query(view_query, {quote(view)});
    Fields fields = found.first();
    if (!fields.flag()) connection.execute(fmt::format("CREATE VIEW {} AS SELECT", quote(view)));
    if (fields.text() != note) connection.execute(fmt::format("COMMENT ON VIEW {} IS {}", quote(view), literal(note)));
}

}  // namespace tailrace::postgres
