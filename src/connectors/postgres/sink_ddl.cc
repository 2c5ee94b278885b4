#include "connectors/postgres/sink_ddl.h"

#include <fmt/format.h>

#include <algorithm>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/errors.h"
#include "connectors/postgres/sink_fit.h"
#include "connectors/postgres/sink_shared.h"
#include "connectors/postgres/sink_types.h"
#include "connectors/postgres/types.h"

namespace tailrace::postgres {
namespace {

using Kind = TypeDefinition::Kind;

TableName name_of(const TypeDefinition& type) { return {type.schema, type.name}; }

bool are_both(Kind kind, const TypeDefinition& theirs, const TypeDefinition& ours) {
    return theirs.kind == kind && ours.kind == kind;
}

// More labels in an enum do no harm. Other fields in a composite could round a value.
bool can_stand_for(const TypeDefinition& theirs, const TypeDefinition& ours) {
    return theirs.body == ours.body || (are_both(Kind::enumeration, theirs, ours) && add_labels(theirs, ours).empty());
}

Error failed_statement(const Error& error, const std::string& sql) {
    return {error.kind(), fmt::format("{} in {}", error.message(), sql),
            error.kind() == ErrorKind::passing
                ? error.remedy()
                : "Have the owner, or a superuser, make that change at the target; then run the same command again. "
                  "--on-schema-change ignore leaves the target's tables as they are.",
            error.code()};
}

std::string define(const Column& column) {
    return fmt::format("{} {}{}{}", quote(column.name), column.source_type, column.collation.empty() ? "" : " COLLATE ",
                       column.collation);
}

std::string define(const ComputedColumn& column) {
    return fmt::format("{} {} GENERATED ALWAYS AS ({}) STORED", quote(column.name), column.source_type,
                       column.expression);
}

std::string create_type(const TypeDefinition& type) {
    if (type.kind == Kind::extension)
        return fmt::format("CREATE EXTENSION {} SCHEMA {} CASCADE;", quote(type.body), quote(type.schema));
    return fmt::format("CREATE {} {} AS {};", type.kind == Kind::domain ? "DOMAIN" : "TYPE", quote(name_of(type)),
                       type.body);
}

std::string create_table(const TableName& name, const TableSchema& schema) {
    // Only a table with computed columns is sure to have its ids in order.
    std::map<std::size_t, std::string> in_order;
    for (const Column& column : schema.columns)
        in_order.emplace(schema.computed.empty() ? in_order.size() : std::to_underlying(column.id), define(column));
    for (const ComputedColumn& column : schema.computed) in_order[std::to_underlying(column.id)] = define(column);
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

std::string with_suffix(std::string_view name, std::string_view suffix, int number) {
    constexpr std::size_t longest_identifier = 63;
    const std::string ending = std::string(suffix) + (number > 1 ? std::to_string(number) : "");
    std::size_t kept = std::min(name.size(), longest_identifier - ending.size());
    while (kept < name.size() && (static_cast<unsigned char>(name[kept]) & 0xC0U) == 0x80) --kept;
    return std::string(name.substr(0, kept)) + ending;
}

Definer::Definer(Connection& connection, SinkOptions options, Connect connect)
    : connection_(connection),
      options_(std::move(options)),
      connect_(std::move(connect)),
      role_(connection.execute("SELECT current_user").first().text()) {}

void Definer::follow_types_of(const TableSchema& schema) {
    for (const TypeDefinition& type : schema.types) followed_types_.insert(name_of(type));
}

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

std::optional<TypeDefinition> Definer::find_type(const TypeDefinition& type) {
    const Result found = connection_.query(
        "SELECT t.oid FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace WHERE nspname = $1 AND typname = $2",
        {type.schema, type.name});
    if (found.empty()) return std::nullopt;
    const Oid oid = found.first().number<Oid>();
    std::vector<TypeDefinition> theirs;
    TypeCatalog{connection_, {oid}}.collect(oid, theirs);
    return theirs.empty() ? TypeDefinition{} : theirs.back();
}

Problems Definer::compare_type(const TypeDefinition& theirs, const TypeDefinition& ours) const {
    if (can_stand_for(theirs, ours) || followed_types_.contains(name_of(ours))) return {};
    return {{fmt::format("type {} is defined differently at the target; the source has {}", name_of(ours).display(),
                         ours.body),
             "Drop it at the target, or make it the same."}};
}

Problems Definer::check_definable(const TableSchema& schema, const std::optional<TargetTable>& table) {
    if (!table && options_.schema == SchemaPolicy::none) {
        return {{fmt::format("table {} does not exist at the target, and --schema none creates nothing",
                             schema.name.display()),
                 "Leave that option out, or run at the target:", create_table(schema.name, schema)}};
    }
    Problems problems = table ? check_fit(*table, schema, role_) : check_may_create_in(schema.name.schema);
    for (const TypeDefinition& type : schema.types) {
        if (const auto theirs = find_type(type)) {
            problems.append_range(compare_type(*theirs, type));
        } else if (!table) {
            problems.append_range(check_may_create_in(type.schema));
        }
    }
    if (table && !has_key_index(*table, schema) && (!table->owned || options_.schema == SchemaPolicy::none)) {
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
        make_types(schema, false);
        make_table(schema.name, schema);
    } catch (const Error& error) {
        problems.push_back(Problem::from(error));
        problems.back().remedy = fmt::format("Install or create what is missing at the target, or pass --exclude {}.",
                                             literal(schema.name.display()));
    }
    connection_.execute("ROLLBACK");
    return problems;
}

void Definer::run(const std::string& sql) {
    if (options_.schema == SchemaPolicy::none) {
        throw Error{ErrorKind::needs_person, "--schema none changes no definition, but the target needs " + sql,
                    "Have the owner run that at the target; then run the same command again."};
    }
    connection_.settle();  // So that an earlier statement's error is not blamed on this one.
    try {
        connection_.execute(sql);
    } catch (const Error& error) {
        throw failed_statement(error, sql);
    }
}

void Definer::change(const std::string& sql) {
    if (sql.empty()) return;
    if (options_.on_schema_change != SchemaChangePolicy::evolve) {
        throw Error{
            ErrorKind::needs_person, "the source's schema has changed, and the target needs " + sql,
            "Make that change at the target and run the same command again, or pass --on-schema-change evolve."};
    }
    run(sql);
}

bool Definer::try_change(const std::string& sql) {
    connection_.execute("SAVEPOINT change");
    try {
        change(sql);
    } catch (const Error& error) {
        if (!is_about_rows(error) && !is_about_types(error)) throw;
        connection_.execute("ROLLBACK TO change; RELEASE change");
        return false;
    }
    connection_.execute("RELEASE change");
    return true;
}

TableName Definer::unused_name(const TableName& name, std::string_view suffix) {
    for (int number = 1;; ++number) {
        TableName other{name.schema, with_suffix(name.table, suffix, number)};
        if (connection_.query("SELECT to_regclass($1) IS NULL AND to_regtype($1) IS NULL", {quote(other)})
                .first()
                .flag())
            return other;
    }
}

// IF NOT EXISTS would need the privilege even where there is nothing to do.
void Definer::make_schema(const std::string& schema) {
    const auto is_missing = [&] {
        return connection_.query("SELECT FROM pg_namespace WHERE nspname = $1", {schema}).empty();
    };
    if (options_.share.part > 0 && is_missing()) take_turn_to_define(connection_);
    if (is_missing()) run("CREATE SCHEMA " + quote(schema) + ";");
}

void Definer::make_types(const TableSchema& schema, bool replaceable) {
    // Another part's tables may have the same types.
    if (options_.share.part > 0 && !schema.types.empty()) take_turn_to_define(connection_);
    for (const TypeDefinition& type : schema.types) {
        if (const auto theirs = find_type(type)) {
            throw_first(compare_type(*theirs, type));
            if (!can_stand_for(*theirs, type)) follow_type(*theirs, type, replaceable);
            continue;
        }
        if (type.kind == Kind::opaque) {
            throw Error{ErrorKind::needs_person,
                        fmt::format("table {} uses type {}, which tailrace cannot create", schema.name.display(),
                                    name_of(type).display()),
                        "Create it at the target as it is at the source."};
        }
        make_schema(type.schema);
        run(create_type(type));
        wants_commit_ |= type.kind == Kind::enumeration;
    }
}

void Definer::follow_type(const TypeDefinition& theirs, const TypeDefinition& ours, bool replaceable) {
    // Another table's row type changes with that table.
    if (!connect_ || options_.on_schema_change == SchemaChangePolicy::ignore || ours.kind == Kind::opaque) return;
    if (are_both(Kind::enumeration, theirs, ours)) {
        extend_enum(ours, add_labels(theirs, ours));
        return;
    }
    const bool composite = are_both(Kind::composite, theirs, ours);
    // A statement that is only shown to the user may drop what it likes.
    if (const auto sql = composite ? alter_fields(theirs, ours, drops() || !evolves()) : std::nullopt) {
        change(*sql);
    } else if (replaceable) {
        change(fmt::format("ALTER TYPE {} RENAME TO {}; {}", quote(name_of(ours)),
                           quote(unused_name(name_of(ours), "_old").table), create_type(ours)));
    } else {
        throw Error{ErrorKind::needs_person,
                    fmt::format("type {} has changed at the source, to {}", name_of(ours).display(), ours.body),
                    "Make it the same at the target, or pass --allow-drops if it has lost a field."};
    }
}

// A label cannot be used in the transaction that adds it, and the rows that need it may be next. So it is committed by
// itself, which does no harm if the rest is rolled back.
void Definer::extend_enum(const TypeDefinition& type, const std::vector<std::string>& statements) {
    const std::string sql = join(statements, " ");
    const std::unique_ptr<Connection> apart = evolves() ? connect_() : nullptr;
    if (!apart || apart->query("SELECT to_regtype($1) IS NULL", {quote(name_of(type))}).first().flag()) {
        change(sql);
        wants_commit_ = true;
        return;
    }
    try {
        apart->execute("SET lock_timeout = '10s';" + sql);
    } catch (const Error& error) {
        throw failed_statement(error, sql);
    }
}

void Definer::make_table(const TableName& name, const TableSchema& schema) {
    // The server goes through all of a session's statements for each change to its catalog.
    constexpr std::size_t most_statements_while_defining = 256;
    connection_.forget_statements_past(most_statements_while_defining);
    make_schema(name.schema);
    run(create_table(name, schema));
}

void Definer::make_key(const TargetTable& table, const TableSchema& schema) {
    if (!has_key_index(table, schema)) run(create_key(table, schema));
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
        change(fmt::format("ALTER TABLE {0} ADD {1} DEFAULT {2}; ALTER TABLE {0} ALTER {3} DROP DEFAULT;",
                           quote(table.name), define(column), value, name));
    } else {
        change(fmt::format("ALTER TABLE {} ADD {};", quote(table.name), define(column)));
    }
}

void Definer::add_column(const TargetTable& table, const ComputedColumn& column) {
    if (table.find(column.name) == nullptr)
        change(fmt::format("ALTER TABLE {} ADD {};", quote(table.name), define(column)));
}

}  // namespace tailrace::postgres
