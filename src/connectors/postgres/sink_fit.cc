#include "connectors/postgres/sink_fit.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace tailrace::postgres {
namespace {

// "timestamp(3) with time zone" is "timestamp with time zone" with a size of 3.
struct TypeName {
    std::string base;
    std::optional<int> size;
    int scale = 0;
};

TypeName split(std::string_view type) {
    const std::size_t open = type.find('(');
    const std::size_t close = type.find(')');
    if (open == std::string_view::npos || close == std::string_view::npos || type.contains('"'))
        return {std::string(type)};
    const std::string_view inside = type.substr(open + 1, close - open - 1);
    const std::size_t comma = inside.find(',');
    return {std::string(type.substr(0, open)).append(type.substr(close + 1)),
            parse_number<int>(inside.substr(0, comma)),
            comma != std::string_view::npos ? parse_number<int>(inside.substr(comma + 1)).value_or(0) : 0};
}

bool is_wider_of_a_kind(const TypeName& target, const TypeName& source) {
    const std::string_view base = source.base;
    if (base.starts_with("time") || base.starts_with("interval"))
        return target.size.value_or(6) >= source.size.value_or(6);
    if (!base.starts_with("numeric") && !base.starts_with("character varying") && !base.starts_with("bit varying"))
        return false;
    if (!target.size || !source.size) return !target.size;
    return target.scale >= source.scale && *target.size - target.scale >= *source.size - source.scale;
}

void check_columns(const TargetTable& table, const TableSchema& schema, Problems& problems) {
    const std::string name = table.name.display();
    const std::string alter = "ALTER TABLE " + quote(table.name);
    const auto check_type = [&](const Column& column, const TargetColumn& found) {
        if (holds_every_value(found.type_name, column)) return;
        problems.push_back({fmt::format("column {} of target table {} has type {}, which cannot hold every {} exactly",
                                        quote(column.name), name, found.type_name, column.source_type),
                            "At the target, run:",
                            fmt::format("{0} ALTER {1} TYPE {2} USING {1}::text::{2};", alter, quote(column.name),
                                        column.source_type)});
    };
    for (const Column& column : schema.columns) {
        if (const TargetColumn* found = table.find(column.name)) {
            check_type(column, *found);
            continue;
        }
        problems.push_back(
            {fmt::format("target table {} lacks column {}", name, quote(column.name)),
             "At the target, run:", fmt::format("{} ADD {} {};", alter, quote(column.name), column.source_type)});
    }
    for (const ComputedColumn& column : schema.computed) {
        const TargetColumn* found = table.find(column.name);
        if (found != nullptr && found->generated) continue;
        problems.push_back(
            {fmt::format("the source does not send generated column {}, and target table {} does not compute it",
                         quote(column.name), name),
             "At the target, run:",
             fmt::format("{0} DROP IF EXISTS {1}, ADD {1} {2} GENERATED ALWAYS AS ({3}) STORED;", alter,
                         quote(column.name), column.source_type, column.expression)});
    }
    for (const TargetColumn& column : table.columns) {
        if (!column.required || std::ranges::contains(schema.columns, column.name, &Column::name)) continue;
        problems.push_back(
            {fmt::format("column {} of target table {} is NOT NULL, and neither the source nor a default fills it",
                         quote(column.name), name),
             "Give it a default, or at the target run:",
             fmt::format("{} ALTER {} DROP NOT NULL;", alter, quote(column.name))});
    }
}

}  // namespace

bool holds_every_value(std::string_view target_type, const Column& source) {
    if (target_type == source.source_type) return true;
    if (target_type == "text" || target_type == "character varying") return source.type.kind == ValueKind::string;
    const TypeName from = split(source.source_type);
    const TypeName to = split(target_type);
    if (from.base == to.base) return is_wider_of_a_kind(to, from);

    struct Integer {
        std::string_view name;
        int digits;
    };
    static constexpr std::array<Integer, 3> integers{{{"smallint", 5}, {"integer", 10}, {"bigint", 19}}};
    const auto* narrow = std::ranges::find(integers, from.base, &Integer::name);
    if (narrow == integers.end()) return false;
    if (to.base == "numeric") return is_wider_of_a_kind(to, {"numeric", narrow->digits});
    return std::ranges::contains(narrow, integers.end(), to.base, &Integer::name);
}

bool has_key_index(const TargetTable& table, const TableSchema& schema) {
    return schema.key.empty() || std::ranges::any_of(schema.key, [&](std::uint32_t column) {
               const TargetColumn* found = table.find(schema.columns[column].name);
               return found != nullptr && found->leads_index;
           });
}

Problems check_fit(const TargetTable& table, const TableSchema& schema, std::string_view role) {
    const std::string name = table.name.display();
    if (table.kind != 'r' && table.kind != 'p') {
        return {{fmt::format("{} exists at the target, and is not a table", name), "Rename or drop it."}};
    }
    Problems problems;
    if (!table.writable) {
        problems.push_back(
            {fmt::format("role {} has no permission to write to target table {}", quote(role), name),
             "As its owner, run at the target:",
             fmt::format("GRANT USAGE ON SCHEMA {0} TO {2}; GRANT SELECT, INSERT, UPDATE, DELETE ON {1} TO {2};",
                         quote(table.name.schema), quote(table.name), quote(role))});
    }
    if (table.row_security) {
        problems.push_back(
            {fmt::format("row-level security on target table {} would hide rows from tailrace", name),
             "As a superuser, run at the target:", fmt::format("ALTER ROLE {} BYPASSRLS;", quote(role))});
    }
    if (table.unlogged) {
        problems.push_back(
            {fmt::format("target table {} is unlogged, so a crash would take its rows and leave the checkpoint", name),
             "Run SET LOGGED on it, or on each of its partitions."});
    }
    if (table.updated_by_parents && schema.key_kind != KeyKind::strict) {
        problems.push_back(
            {fmt::format("a foreign key of target table {} rewrites its rows, and without a key they could not be "
                         "found again",
                         name),
             fmt::format("Drop that foreign key, or let role {} set session_replication_role.", quote(role))});
    }
    check_columns(table, schema, problems);
    if (table.has_triggers || table.follows_parents) {
        problems.push_back(Problem::warning(
            fmt::format("target table {} has {}, which will act on replicated rows and can make them differ from "
                        "the source's",
                        name, table.has_triggers ? "triggers" : "cascading foreign keys"),
            fmt::format("To turn that off for tailrace, let role {} set session_replication_role (from Postgres 15: "
                        "GRANT SET ON PARAMETER).",
                        quote(role))));
    }
    return problems;
}

}  // namespace tailrace::postgres
