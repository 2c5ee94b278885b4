// The target's own details are read with the query that read the source's, and only the difference is made. Postgres
// may print an expression otherwise than it was given, so an index or constraint also counts as there by its name.
#include "connectors/postgres/details.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <ranges>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/details_catalog.h"

namespace tailrace::postgres {
namespace {

using Kind = TableDetail::Kind;

constexpr const char* table_query =
    "SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE nspname = $1 AND relname = $2";

// The sink turns these off, but a new foreign key is checked by joining two whole tables.
constexpr const char* allow_scans = "SET LOCAL enable_seqscan = on; SET LOCAL enable_mergejoin = on";
constexpr const char* scan_settings_query = R"(
SELECT format('SET LOCAL enable_seqscan = %s; SET LOCAL enable_mergejoin = %s',
              current_setting('enable_seqscan'), current_setting('enable_mergejoin')))";

bool is_primary_key(const TableDetail& detail) { return detail.kind == Kind::unique && !part_of(detail, 1).empty(); }

bool can_refuse_rows(const TableDetail& detail) {
    if (detail.kind == Kind::index) return !part_of(detail, 1).empty();
    return detail.kind == Kind::not_null || detail.kind == Kind::check || detail.kind == Kind::foreign_key ||
           (detail.kind == Kind::unique && !is_primary_key(detail));
}

bool is_foreign(const TableDetail& detail) { return !native_sql_of(detail).empty(); }
bool has_no_like(const TableDetail& detail) {
    return is_foreign(detail) && detail.kind != Kind::not_null && part_of(detail, 0).empty();
}

// Another kind of source quotes every name, where Postgres prints only the quotes that it needs.
bool same_text(std::string_view own, std::string_view wanted, bool is_of_another_kind) {
    const auto bare = std::views::filter([](char letter) { return letter != '"'; });
    return is_of_another_kind ? std::ranges::equal(own | bare, wanted | bare) : own == wanted;
}

bool same_part(const TableDetail& own, const TableDetail& wanted, std::size_t part) {
    return same_text(part_of(own, part), part_of(wanted, part), is_foreign(wanted));
}

// Whatever their names, and whether or not old rows were checked.
bool is_same_rule(const TableDetail& one, const TableDetail& other) {
    const auto rule = [](const TableDetail& detail) {
        constexpr std::string_view unchecked = " NOT VALID";
        std::string text =
            detail.kind == Kind::not_null ? detail.name : std::string{part_of(detail, 0)}.append(part_of(detail, 2));
        if (text.ends_with(unchecked)) text.resize(text.size() - unchecked.size());
        return text;
    };
    if (one.kind != other.kind) return false;
    return has_no_like(other) ? one.name == other.name : same_text(rule(one), rule(other), is_foreign(other));
}

// Compares the source's details with what the target's tables had at the start.
class DetailPlanner {
public:
    DetailPlanner(Connection& connection, const std::map<TableId, TableName>& names) : connection_(connection) {
        std::map<Oid, Table*> by_oid;
        std::vector<Oid> oids;
        for (const auto& [id, name] : names) {
            const Result found = connection.query(table_query, {name.schema, name.table});
            if (found.empty()) continue;
            oids.push_back(found.first().number<Oid>());
            by_oid[oids.back()] = &(tables_[id] = {oids.back(), name});
        }
        for (TableDetail& detail : query_details(connection, oids))
            by_oid.at(static_cast<Oid>(detail.table))->details.push_back(std::move(detail));
    }

    // False also where there is nowhere to make it: its table, or its parent, is not copied.
    bool is_missing(const TableDetail& detail) {
        if (detail.kind == Kind::sequence && (detail.table == TableId{} || is_foreign(detail)))
            return !exists(detail.name);
        const Table* table = find(detail.table);
        if (table == nullptr || (detail.kind == Kind::foreign_key && parent_of(detail) == nullptr)) return false;
        return std::ranges::none_of(table->details, [&](const TableDetail& own) { return serves_as(own, detail); });
    }

    // Postgres prints another kind's default otherwise than it was given, so the two cannot be compared.
    [[nodiscard]] bool has_some_default_for(const TableDetail& detail) const {
        const Table* table = find(detail.table);
        return table != nullptr && detail.kind == Kind::column_default && is_foreign(detail) &&
               !native_sql_of(detail).starts_with("ON UPDATE") &&
               std::ranges::any_of(table->details, [&](const TableDetail& own) {
                   return own.kind == detail.kind && own.name == detail.name;
               });
    }

    std::string statements(const TableDetail& detail) {
        if (detail.kind == Kind::sequence) return sequence_statements(detail);
        const Table& table = *find(detail.table);
        const std::string alter = "ALTER TABLE " + quote(table.name);
        const std::string name = quote(detail.name);
        const std::string_view body = part_of(detail, 0);
        switch (detail.kind) {
            using enum TableDetail::Kind;
            case column_default: return fmt::format("{} ALTER {} SET DEFAULT {};", alter, name, body);
            // ALWAYS would refuse the source's values in an UPDATE.
            case identity:
                return fmt::format(
                    "{0} ALTER {1} SET NOT NULL; {0} ALTER {1} ADD GENERATED BY DEFAULT AS IDENTITY ({2});", alter,
                    name, body);
            case not_null: return fmt::format("{} ALTER {} SET NOT NULL;", alter, name);
            case index:
                return fmt::format("CREATE {}INDEX {}ON {} {};", part_of(detail, 1).empty() ? "" : "UNIQUE ",
                                   is_free(table, detail.name) ? name + " " : "", quote(table.name), body);
            case unique:
                return fmt::format("{} ADD {}{};", alter, is_free(table, detail.name) ? "CONSTRAINT " + name + " " : "",
                                   is_primary_key(detail) && !has_primary_key(table)
                                       ? "PRIMARY KEY" + std::string(body.substr(body.find(' ')))
                                       : std::string(body));
            case foreign_key:
                return fmt::format("{} ADD CONSTRAINT {} {} REFERENCES {}{};", alter, name, body,
                                   quote(parent_of(detail)->name), part_of(detail, 2));
            default: return fmt::format("{} ADD CONSTRAINT {} {};", alter, name, body);
        }
    }

    [[nodiscard]] std::string describe(const TableDetail& detail) const {
        const std::string_view noun = noun_for(detail.kind);
        if (detail.kind == Kind::sequence) return fmt::format("{} {}", noun, detail.name);
        return fmt::format("{} {} of {}", noun, quote(detail.name), find(detail.table)->name.display());
    }

    [[nodiscard]] Problems stricter_than(std::span<const TableDetail> wanted) const {
        std::multimap<TableId, const TableDetail*> by_table;
        for (const TableDetail& detail : wanted) by_table.emplace(detail.table, &detail);
        Problems problems;
        for (const auto& [id, table] : tables_) {
            const auto [first, last] = by_table.equal_range(id);
            for (TableDetail own : table.details) {
                const auto is_same = [&](const auto& each) { return is_same_rule(own, *each.second); };
                if (!can_refuse_rows(own) || std::any_of(first, last, is_same)) continue;
                own.table = id;
                problems.push_back(Problem::warning(
                    describe(own) + " is not so at the source, and could refuse the application's rows",
                    "Run at the target:", removal_of(own, table.name)));
            }
        }
        return problems;
    }

    // Its action could meet rows that are paused, parked or behind, and would outlast the source's own constraint.
    bool would_change_rows(const TableDetail& detail) {
        const std::string_view rest = part_of(detail, 2);
        return detail.kind == Kind::foreign_key && (rest.contains(" CASCADE") || rest.contains(" SET ")) &&
               connection_.query("SELECT current_setting('session_replication_role')").first().text() != "replica";
    }

private:
    struct Table {
        Oid oid = 0;
        TableName name;
        std::vector<TableDetail> details;
    };

    static std::string removal_of(const TableDetail& own, const TableName& table) {
        if (own.kind == Kind::index) return fmt::format("DROP INDEX {};", quote(TableName{table.schema, own.name}));
        if (own.kind == Kind::not_null)
            return fmt::format("ALTER TABLE {} ALTER {} DROP NOT NULL;", quote(table), quote(own.name));
        return fmt::format("ALTER TABLE {} DROP CONSTRAINT {};", quote(table), quote(own.name));
    }

    [[nodiscard]] const Table* find(TableId id) const {
        const auto found = tables_.find(id);
        return found != tables_.end() ? &found->second : nullptr;
    }
    [[nodiscard]] const Table* parent_of(const TableDetail& foreign_key) const {
        return find(TableId{parse_number<std::uint64_t>(part_of(foreign_key, 1)).value_or(0)});
    }
    static bool has_primary_key(const Table& table) { return std::ranges::any_of(table.details, is_primary_key); }

    // By the catalog, since to_regclass() fails in a schema that the role may not use.
    bool exists(const std::string& quoted_name) {
        return !connection_
                    .query(
                        "SELECT FROM parse_ident($1) name, pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace "
                        "WHERE nspname = name[1]::name AND relname = name[2]::name",
                        {quoted_name})
                    .empty();
    }
    // An index whose name is taken gets one of the server's choosing.
    bool is_free(const Table& table, const std::string& name) {
        return !exists(quote(TableName{table.name.schema, name}));
    }

    [[nodiscard]] bool serves_as(const TableDetail& own, const TableDetail& wanted) const {
        const bool same_name = own.name == wanted.name;
        // A column that numbers itself in one way cannot be given the other.
        if (wanted.kind == Kind::identity) return same_name && own.kind == Kind::identity;
        if (wanted.kind == Kind::column_default && own.kind == Kind::identity) return same_name;
        if (own.kind != wanted.kind) return false;
        switch (wanted.kind) {
            using enum TableDetail::Kind;
            case sequence:
            case not_null: return same_name;
            case column_default: return same_name && own.definition == wanted.definition;
            // The key that the sink made has the server's usual name, which at the source may be another key's.
            case unique:
                if (is_primary_key(own)) return part_of(own, 1) == part_of(wanted, 1);
                return same_name || same_part(own, wanted, 0);
            case foreign_key:
                return same_name || (same_part(own, wanted, 0) && same_part(own, wanted, 2) &&
                                     part_of(own, 1) == std::to_string(parent_of(wanted)->oid));
            default: return same_name || (same_part(own, wanted, 0) && same_part(own, wanted, 1));
        }
    }

    // Several tables may draw on one sequence, and only a table in its own schema can own it.
    std::string sequence_statements(const TableDetail& detail) {
        const Result found = connection_.query(
            "SELECT schema, EXISTS (SELECT FROM pg_namespace WHERE nspname = schema) "
            "FROM (SELECT (parse_ident($1))[1]) name (schema)",
            {detail.name});
        Fields fields = found.first();
        const std::string schema = fields.text();
        std::string sql = fields.flag() ? "" : fmt::format("CREATE SCHEMA {};", quote(schema));
        if (!exists(detail.name))
            append_item(sql, fmt::format("CREATE SEQUENCE {} {};", detail.name, part_of(detail, 0)), " ");
        const Table* table = find(detail.table);
        if (const std::string_view column = part_of(detail, 1); !column.empty() && table->name.schema == schema) {
            append_item(
                sql, fmt::format("ALTER SEQUENCE {} OWNED BY {}.{};", detail.name, quote(table->name), quote(column)),
                " ");
        }
        return sql;
    }

    Connection& connection_;
    std::map<TableId, Table> tables_;
};

// Returns the server's objection, if it has one.
std::optional<Error> attempt(Connection& connection, const std::string& sql) {
    try {
        connection.execute(fmt::format("SAVEPOINT detail; {} RELEASE detail", sql));
        return std::nullopt;
    } catch (const Error& error) {
        if (error.kind() == ErrorKind::passing) throw;
        connection.execute("ROLLBACK TO detail; RELEASE detail");
        return error;
    }
}

}  // namespace

Problems create_details(Connection& connection, std::span<const TableDetail> details,
                        const std::map<TableId, TableName>& tables, Writes writes) {
    if (details.empty()) return {};
    const std::string restore_settings = connection.execute(scan_settings_query).first().text();
    connection.execute(allow_scans);
    DetailPlanner planner{connection, tables};
    Problems warnings;
    for (const TableDetail& detail : details) {
        if (!planner.is_missing(detail)) continue;
        if (has_no_like(detail)) {
            if (writes == Writes::have_stopped || planner.has_some_default_for(detail)) continue;
            warnings.push_back(
                Problem::warning(planner.describe(detail) + " is left out: Postgres has nothing that means the same",
                                 fmt::format("If the application needs it, make its like yourself. The source has: {}",
                                             native_sql_of(detail))));
            continue;
        }
        if (writes == Writes::continue_to_arrive && planner.would_change_rows(detail)) {
            warnings.push_back(Problem::warning(
                planner.describe(detail) + " is put off, since its action would change rows at the target",
                "`tailrace cutover` creates it."));
            continue;
        }
        const std::string sql = planner.statements(detail);
        if (const auto objection = sql.empty() ? std::nullopt : attempt(connection, sql)) {
            warnings.push_back(Problem::warning(
                fmt::format("{} could not be created: {}", planner.describe(detail), objection->message()),
                "Mend that, and run at the target:", sql));
        }
    }
    connection.execute(restore_settings);
    return warnings;
}

Problems stricter_details(Connection& connection, std::span<const TableDetail> details,
                          const std::map<TableId, TableName>& tables) {
    return DetailPlanner{connection, tables}.stricter_than(details);
}

std::vector<std::string> missing_details(Connection& connection, std::span<const TableDetail> details,
                                         const std::map<TableId, TableName>& tables) {
    DetailPlanner planner{connection, tables};
    std::vector<std::string> missing;
    for (const TableDetail& detail : details) {
        if (!planner.is_missing(detail) || planner.has_some_default_for(detail)) continue;
        missing.push_back(has_no_like(detail) ? fmt::format("{}: {}", planner.describe(detail), native_sql_of(detail))
                                              : planner.describe(detail));
    }
    return missing;
}

}  // namespace tailrace::postgres
