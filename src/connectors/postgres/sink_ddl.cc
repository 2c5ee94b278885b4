#include "connectors/postgres/sink_ddl.h"

#include <fmt/format.h>

#include <algorithm>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/sink_fit.h"
#include "connectors/postgres/types.h"

namespace tailrace::postgres {
namespace {

using Kind = TypeDefinition::Kind;

TableName name_of(const TypeDefinition& type) { return {type.schema, type.name}; }

// A body reads ENUM ('a', 'b').
bool has_every_label(const TypeDefinition& theirs, const TypeDefinition& ours) {
    if (theirs.kind != Kind::enumeration || ours.kind != Kind::enumeration) return false;
    std::string_view labels = std::string_view{ours.body}.substr(ours.body.find('(') + 1);
    for (labels.remove_suffix(1); !labels.empty();) {
        const std::size_t end = std::min(labels.find("', '"), labels.size() - 1) + 1;
        if (!theirs.body.contains(labels.substr(0, end))) return false;
        labels.remove_prefix(std::min(end + 2, labels.size()));
    }
    return true;
}

std::string create_type(const TypeDefinition& type) {
    if (type.kind == Kind::extension)
        return fmt::format("CREATE EXTENSION {} SCHEMA {} CASCADE;", quote(type.body), quote(type.schema));
    return fmt::format("CREATE {} {} AS {};", type.kind == Kind::domain ? "DOMAIN" : "TYPE", quote(name_of(type)),
                       type.body);
}

std::string create_table(const TableName& name, const TableSchema& schema) {
    std::map<ColumnId, std::string> in_order;
    for (const Column& column : schema.columns) {
        in_order[column.id] = fmt::format("{} {}{}{}", quote(column.name), column.source_type,
                                          column.collation.empty() ? "" : " COLLATE ", column.collation);
    }
    for (const ComputedColumn& column : schema.computed) {
        in_order[column.id] = fmt::format("{} {} GENERATED ALWAYS AS ({}) STORED", quote(column.name),
                                          column.source_type, column.expression);
    }
    std::string columns;
    for (const auto& [id, definition] : in_order) append_item(columns, definition);
    return fmt::format("CREATE TABLE {} ({});", quote(name), columns);
}

std::string create_key(const TargetTable& table, const TableSchema& schema) {
    std::string columns;
    for (const std::uint32_t column : schema.key) append_item(columns, quote(schema.columns[column].name));
    if (table.has_primary_key || table.kind == 'p')
        return fmt::format("CREATE INDEX ON {} ({});", quote(table.name), columns);
    return fmt::format("ALTER TABLE {} ADD PRIMARY KEY ({}){};", table.only(), columns,
                       schema.key_kind == KeyKind::deferred ? " DEFERRABLE INITIALLY DEFERRED" : "");
}

}  // namespace

Definer::Definer(Connection& connection, SchemaPolicy policy)
    : connection_(connection), policy_(policy), role_(connection.execute("SELECT current_user").first().text()) {}

Problems Definer::check_may_create_in(const std::string& schema) {
    const Result found = connection_.query(
        "SELECT n.oid IS NOT NULL, coalesce(has_schema_privilege(n.oid, 'CREATE') AND has_schema_privilege(n.oid, "
        "'USAGE'),"
        " has_database_privilege(current_database(), 'CREATE')), current_database() "
        "FROM (SELECT) one LEFT JOIN pg_namespace n ON nspname = $1",
        {schema});
    Fields fields = found.first();
    const bool exists = fields.flag();
    if (fields.flag()) return {};
    const std::string object = exists ? "SCHEMA " + quote(schema) : "DATABASE " + quote(fields.text());
    return {{fmt::format("role {} has no permission to create {}schema {} at the target", quote(role_),
                         exists ? "in " : "", quote(schema)),
             "As the owner, run at the target:",
             fmt::format("GRANT {}CREATE ON {} TO {};", exists ? "USAGE, " : "", object, quote(role_))}};
}

// More labels in an enum do no harm. Other fields in a composite could round a value.
std::optional<Problems> Definer::compare_type(const TypeDefinition& type) {
    const Result found = connection_.query(
        "SELECT t.oid FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace WHERE nspname = $1 AND typname = $2",
        {type.schema, type.name});
    if (found.empty()) return std::nullopt;
    const Oid oid = found.first().number<Oid>();
    std::vector<TypeDefinition> theirs;
    TypeCatalog{connection_, {oid}}.collect(oid, theirs);
    if (!theirs.empty() && (theirs.back().body == type.body || has_every_label(theirs.back(), type))) {
        return Problems{};
    }
    return Problems{{fmt::format("type {} is defined differently at the target; the source has {}",
                                 name_of(type).display(), type.body),
                     "Drop it at the target, or make it the same."}};
}

Problems Definer::check_definable(const TableSchema& schema, const std::optional<TargetTable>& table) {
    if (!table && policy_ == SchemaPolicy::none) {
        return {{fmt::format("table {} does not exist at the target, and --schema none creates nothing",
                             schema.name.display()),
                 "Leave that option out, or run at the target:", create_table(schema.name, schema)}};
    }
    Problems problems = table ? check_fit(*table, schema, role_) : check_may_create_in(schema.name.schema);
    for (const TypeDefinition& type : schema.types) {
        if (const auto differences = compare_type(type)) {
            problems.append_range(*differences);
        } else if (!table) {
            problems.append_range(check_may_create_in(type.schema));
        }
    }
    if (table && !has_key_index(*table, schema) && (!table->owned || policy_ == SchemaPolicy::none)) {
        problems.push_back(
            {fmt::format("target table {} has no index on the key by which rows are found", schema.name.display()),
             "As its owner, run at the target:", create_key(*table, schema)});
    }
    return problems;
}

Problems Definer::rehearse(const TableSchema& schema) {
    const auto is_portable = [](const Column& column) {
        return column.type.kind != ValueKind::string || column.source_type == "text";
    };
    const bool plain =
        schema.types.empty() && schema.computed.empty() && std::ranges::all_of(schema.columns, is_portable);
    // Another table's row type comes with that table.
    if (plain || std::ranges::contains(schema.types, Kind::opaque, &TypeDefinition::kind)) return {};
    Problems problems;
    connection_.execute("BEGIN");
    try {
        make_types(schema);
        make_table(schema.name, schema);
    } catch (const Error& error) {
        problems.push_back(Problem::from(error));
        problems.back().remedy = fmt::format("Install or create what is missing at the target, or pass --exclude {}.",
                                             literal(schema.name.display()));
    }
    connection_.execute("ROLLBACK");
    return problems;
}

void Definer::run(std::string_view schema, const std::string& sql) {
    const std::string remedy =
        "Have the owner, or a superuser, run that at the target; then run the same command again. "
        "If no one can, drop the source with `tailrace drop` and sync again without that table.";
    if (policy_ == SchemaPolicy::none && schema != bookkeeping_schema) {
        throw Error{ErrorKind::needs_person, "--schema none changes no definition, but the target needs " + sql,
                    remedy};
    }
    connection_.settle();  // So that an earlier statement's error is not blamed on this one.
    try {
        connection_.execute(sql);
    } catch (const Error& error) {
        throw Error{error.kind(), fmt::format("{} in {}", error.message(), sql),
                    error.kind() == ErrorKind::passing ? error.remedy() : remedy, error.code()};
    }
}

// IF NOT EXISTS would need the privilege even where there is nothing to do.
void Definer::make_schema(const std::string& schema) {
    if (connection_.query("SELECT FROM pg_namespace WHERE nspname = $1", {schema}).empty())
        run(schema, "CREATE SCHEMA " + quote(schema) + ";");
}

void Definer::make_types(const TableSchema& schema) {
    for (const TypeDefinition& type : schema.types) {
        if (const auto differences = compare_type(type)) {
            throw_first(*differences);
            continue;
        }
        if (type.kind == Kind::opaque) {
            throw Error{ErrorKind::needs_person,
                        fmt::format("table {} uses type {}, which tailrace cannot create", schema.name.display(),
                                    name_of(type).display()),
                        "Create it at the target as it is at the source."};
        }
        make_schema(type.schema);
        run(type.schema, create_type(type));
    }
}

void Definer::make_table(const TableName& name, const TableSchema& schema) {
    make_schema(name.schema);
    run(name.schema, create_table(name, schema));
}

void Definer::make_key(const TargetTable& table, const TableSchema& schema) {
    if (!has_key_index(table, schema)) run(table.name.schema, create_key(table, schema));
}

// A constant default fills old rows without a rewrite, and they keep the value when the default is dropped.
void Definer::add_column(const TargetTable& table, const Column& column) {
    const std::string name = quote(column.name);
    const std::string value = column.backfill == Backfill::value ? literal(column.backfill_text) : "NULL";
    if (const TargetColumn* found = table.find(column.name)) {
        if (found->generated) return;
        connection_.execute(fmt::format("UPDATE {0} SET {1} = {2} WHERE {1}::text IS DISTINCT FROM ({2}::{3})::text",
                                        table.only(), name, value, found->type_name));
    } else if (column.backfill == Backfill::value) {
        run(table.name.schema,
            fmt::format("ALTER TABLE {0} ADD {1} {2} DEFAULT {3}; ALTER TABLE {0} ALTER {1} DROP DEFAULT;",
                        quote(table.name), name, column.source_type, value));
    } else {
        run(table.name.schema, fmt::format("ALTER TABLE {} ADD {} {};", quote(table.name), name, column.source_type));
    }
}

}  // namespace tailrace::postgres
