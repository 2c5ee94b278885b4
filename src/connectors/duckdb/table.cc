#include "connectors/duckdb/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "base/text.h"
#include "query/duck_cells.h"
#include "query/sql_text.h"

namespace tailrace::duckdb {
namespace {

// DESCRIBE does not say.
bool is_generated(OpenFile& file, const std::string& table, const FileColumn& column) {
    try {
        file.connection().prepare(fmt::format("INSERT INTO {} ({}) VALUES (NULL)", table, quoted_name(column.name)));
        return false;
    } catch (const duck::Failure& failure) {
        return failure.message().contains("generated");
    }
}

}  // namespace

const FileColumn* FileTable::find(std::string_view column) const {
    const auto found =
        std::ranges::find_if(columns, [&](const FileColumn& each) { return same_name(each.name, column); });
    return found != columns.end() ? &*found : nullptr;
}

// duckdb_columns() would go through every table. DESCRIBE alone would take a missing public.csv for a file.
std::optional<FileTable> inspect(OpenFile& file, const TableName& name) {
    if (!file.connection().has_table(file.database(), name.schema, name.table)) return std::nullopt;
    FileTable table{name};
    for (const Texts& row :
         file.query(fmt::format(R"(SELECT column_name, column_type, coalesce("default", 'NULL') FROM (DESCRIBE {}))",
                                file.name_of(name)))) {
        table.columns.push_back({*row[0], *row[1], *row[2]});
    }
    return table;
}

bool has_rows(OpenFile& file, const TableName& name, const Tenure& tenure) {
    return !file.query(fmt::format("SELECT '' FROM {} WHERE {} LIMIT 1", file.name_of(name), is_owned(tenure))).empty();
}

// The line break ends a trailing comment.
std::string is_owned(const Tenure& tenure) { return tenure.owns.empty() ? "true" : "(" + tenure.owns + "\n)"; }

std::optional<std::vector<std::string>> writable_columns(OpenFile& file, const TableName& name) {
    const std::optional<FileTable> table = inspect(file, name);
    if (!table) return std::nullopt;
    std::vector<std::string> names;
    for (const FileColumn& column : table->columns) {
        if (!is_generated(file, file.name_of(name), column)) names.push_back(column.name);
    }
    return names;
}

std::optional<Content> content_held(const Column& column, const FileColumn& there) {
    if (const Content own = Content::of(column); there.type == duck::type_name(own)) return own;
    return there.type == duck::type_name({}) ? std::optional{Content{}} : std::nullopt;
}

Problems check_columns(const TableSchema& schema) {
    const std::string table = schema.name.display();
    if (schema.columns.empty())
        return {{fmt::format("table {} has no columns, which DuckDB does not allow", table),
                 "Leave it out with --exclude."}};
    Problems problems;
    std::map<std::string, std::string> seen;
    for (const Column& column : schema.columns) {
        const auto [earlier, is_new] = seen.try_emplace(lower_case(column.name), column.name);
        if (is_new) continue;
        problems.push_back({fmt::format("columns {} and {} of table {} collide in DuckDB, which ignores case",
                                        quoted_name(earlier->second), quoted_name(column.name), table),
                            "Rename one at the source, or leave the table out with --exclude."});
    }
    return problems;
}

Problems check_types(const TableSchema& schema, const FileTable& table) {
    Problems problems;
    for (const Column& column : schema.columns) {
        const FileColumn* there = table.find(column.name);
        if (there == nullptr || content_held(column, *there)) continue;
        problems.push_back(
            {fmt::format("column {} of target table {} is {}, and the source's is {}", quoted_name(column.name),
                         table.name.display(), there->type, column.source_type),
             fmt::format("Make it {}{}.", duck::type_name(Content::of(column)),
                         Content::of(column) == Content{} ? "" : ", or VARCHAR")});
    }
    return problems;
}

Problem names_collide(const TableName& one, const TableName& other) {
    return {fmt::format("tables {} and {} collide in DuckDB, which ignores case", one.display(), other.display()),
            "Rename one at the source, or leave one out with --exclude."};
}

std::optional<Problem> warn_of_computed(const TableSchema& schema) {
    std::vector<std::string> names;
    names.reserve(schema.computed.size());
    for (const ComputedColumn& column : schema.computed) names.push_back(quoted_name(column.name));
    if (names.empty()) return std::nullopt;
    return Problem::warning(fmt::format("table {} goes to DuckDB without {}: the source does not send generated values",
                                        schema.name.display(), join(names)),
                            "Compute them in a view.");
}

Destination Destination::of(OpenFile& file, const TableName& name, const SchemaPtr& schema) {
    const std::string remedy = fmt::format("To make it again, run `tailrace snapshot {}`.", schema->name.display());
    const std::optional<FileTable> table = inspect(file, name);
    if (!table) throw Error{ErrorKind::needs_person, fmt::format("target table {} has gone", name.display()), remedy};
    throw_first(check_types(*schema, *table));
    Destination to{schema, name, file.name_of(name), {}, table->columns};
    for (const Column& column : schema->columns) {
        const FileColumn* there = table->find(column.name);
        if (there == nullptr) {
            throw Error{ErrorKind::needs_person,
                        fmt::format("target table {} lacks column {}", name.display(), quoted_name(column.name)),
                        remedy};
        }
        to.held.push_back(*content_held(column, *there));
        std::erase_if(to.others, [&](const FileColumn& other) { return other.name == there->name; });
    }
    std::erase_if(to.others, [&](const FileColumn& other) { return is_generated(file, to.sql_name, other); });
    return to;
}

std::set<ColumnId> Destination::text_columns() const {
    std::set<ColumnId> ids;
    for (const auto& [column, content] : std::views::zip(schema->columns, held)) {
        if (content != Content::of(column)) ids.insert(column.id);
    }
    return ids;
}

}  // namespace tailrace::duckdb
