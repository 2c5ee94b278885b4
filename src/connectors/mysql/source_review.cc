#include "connectors/mysql/source_review.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/text.h"
#include "connectors/mysql/source_table.h"
#include "connectors/mysql/sql.h"
#include "connectors/mysql/tokens.h"
#include "pipeline/shape.h"
#include "pipeline/source_checks.h"

namespace tailrace::mysql {
namespace {

bool has_cascade(Connection& connection, const TableName& name) {
    Tokens tokens{connection.query("SHOW CREATE TABLE " + quote(name)).front()[1]};
    for (; !tokens.at_end(); tokens.take()) {
        const bool is_rule = tokens.peek().is("on") && (tokens.peek(1).is("delete") || tokens.peek(1).is("update"));
        if (is_rule && (tokens.peek(2).is("cascade") || tokens.peek(2).is("set"))) return true;
    }
    return false;
}

class TableReviewer {
public:
    TableReviewer(const CaptureState& state, const SourceContext& context, std::vector<SchemaPtr>& tables)
        : state_(state),
          context_(context),
          database_(context.address.database),
          catalog_(read_tables_of_interest(state, context)),
          tables_(tables) {}

    Problems run() {
        for (const auto& [id, known] : state_.tables) review_known(known);
        for (const auto& [name, table] : catalog_.tables) review_new(name, table);
        check_signal_table();
        check_patterns();
        for (const ColumnPattern& pattern : concealing_patterns(context_.options.concealment)) check_conceals(pattern);
        warn_of_cascades();
        return std::move(problems_);
    }

private:
    void review_known(const CapturedTable& known) {
        const TableSchema& before = *known.schema;
        known_names_.insert(before.name);
        if (!is_still_selected(known, context_)) return;
        tables_.push_back(make_schema(before.id, before.name, Layout::decode(known.note), context_, known.schema));
        if (auto problem = concealment_problem(&before, *tables_.back(), context_))
            problems_.push_back(*std::move(problem));
    }

    void review_new(const TableName& name, const CatalogTable& table) {
        if (known_names_.contains(name) || !is_selected(name, context_)) return;
        std::optional<Problem> problem = obstacle_to(name, table, context_);
        if (!problem) problem = check_readable(name);
        if (problem) {
            problems_.push_back(*std::move(problem));
        } else {
            tables_.push_back(make_schema(id_for(name, {}), name, table.layout, context_));
        }
    }

    std::optional<Problem> check_readable(const TableName& name) {
        try {
            context_.control->query(fmt::format("SELECT * FROM {} LIMIT 0", quote(name)));
        } catch (const Error& error) {
            if (error.kind() == ErrorKind::passing || error.code() == error_number::no_such_table) return std::nullopt;
            const std::string user = context_.control->value("SELECT current_user()");
            const std::size_t at = user.rfind('@');
            return Problem{fmt::format("table {} cannot be read: {}", name.display(), error.message()),
                           "As an administrator, run:",
                           fmt::format("GRANT SELECT ON {} TO {}@{};", quote(name), literal(user.substr(0, at)),
                                       literal(user.substr(at + 1)))};
        }
        return std::nullopt;
    }

    void check_signal_table() {
        const std::optional<TablePattern>& signals = context_.options.signal_table;
        if (!signals || std::ranges::any_of(catalog_.listed,
                                            [&](const TableName& name) { return is_signal_table(name, context_); }))
            return;
        const TableName name = signals->filled_from({}, database_);
        problems_.push_back(
            {fmt::format("the signal table {} does not exist, or the user may not read it", name.display()), "Run:",
             fmt::format("CREATE TABLE {} (id varchar(64) PRIMARY KEY, type varchar(32) NOT NULL, data text);",
                         quote(name))});
    }

    void check_patterns() {
        std::vector<TableName> names = catalog_.listed;
        for (const auto& [id, known] : state_.tables)
            names.insert(names.end(), {known.schema->name, Layout::decode(known.note).admitted_as});
        const auto matches_any = [&](const TablePattern& pattern) {
            return std::ranges::any_of(names, [&](const TableName& name) { return pattern.matches(name, database_); });
        };
        for (const TablePattern& pattern : context_.options.tables.include) {
            if (!matches_any(pattern)) problems_.push_back(unmatched(pattern));
        }
        for (const TablePattern& pattern : context_.options.tables.exclude) {
            if (pattern.is_exact() && !matches_any(pattern)) {
                problems_.push_back(
                    Problem::warning(fmt::format("no table is named {}, so it excludes nothing", pattern.text()),
                                     "Check its spelling, database and quotes."));
            }
        }
        if (tables_.empty() && problems_.empty()) {
            problems_.push_back(
                Problem::warning(fmt::format("database {} has no table to capture yet", database_),
                                 "Check that the address names the right database, and that the user may read it."));
        }
    }

    [[nodiscard]] Problem unmatched(const TablePattern& pattern) const {
        std::vector<std::string> names;
        names.reserve(catalog_.listed.size());
        for (const TableName& name : catalog_.listed) {
            const std::string shown = name.display();
            names.push_back(pattern.has_schema() ? shown
                                                 : shown.substr(TableName{name.schema, "t"}.display().size() - 1));
        }
        const std::optional<std::string> near = nearest(pattern.text(), names);
        return {fmt::format("no table matches {} in database {}", pattern.text(), database_),
                near ? fmt::format("Did you mean {}?", *near)
                     : "Check its spelling, and that the user may read it. A name with capitals needs double quotes.",
                {},
                pattern.is_expression() ? Problem::Severity::warning : Problem::Severity::blocking};
    }

    // With a slip in its name, a column would go out in the clear.
    void check_conceals(const ColumnPattern& pattern) {
        const auto conceals = [&](const SchemaPtr& table) {
            return std::ranges::contains(table->concealed, pattern.text(), &ConcealedColumn::rule);
        };
        if (std::ranges::any_of(tables_, conceals)) return;
        std::vector<std::string> names;
        for (const TableName& name : catalog_.listed) {
            if (!pattern.tables().matches(name, name.schema)) continue;
            const auto read = catalog_.tables.find(name);
            if (read == catalog_.tables.end() && pattern.is_exact()) return;
            if (read == catalog_.tables.end()) continue;
            for (const LayoutColumn& column : read->second.layout.columns) {
                if (pattern.matches(column.name)) return;
                names.push_back(pattern.tables().text() + "." + column.name);
            }
        }
        const std::optional<std::string> near = nearest(pattern.text(), names);
        const bool is_a_slip = pattern.is_exact() || (near && pattern.names_its_column());
        problems_.push_back({fmt::format("no column matches {}, which is to be masked or excluded", pattern.text()),
                             near ? fmt::format("Did you mean {}?", *near) : "Check its spelling, database and quotes.",
                             {},
                             is_a_slip ? Problem::Severity::blocking : Problem::Severity::warning});
    }

    void warn_of_cascades() {
        Connection& control = *context_.control;
        // From 9.6 the server itself follows foreign keys, and logs what they do, unless it is told not to.
        const Rows native = control.query("SHOW GLOBAL VARIABLES LIKE 'innodb_native_foreign_keys'");
        if (!native.empty() && native.front()[1] == "OFF") return;
        std::vector<std::string> children;
        for (const SchemaPtr& table : tables_) {
            try {
                if (catalog_.tables.contains(table->name) && has_cascade(control, table->name))
                    children.push_back(table->name.display());
            } catch (const Error& error) {
                if (error.kind() == ErrorKind::passing && error.code() != error_number::lock_timeout) throw;
            }
        }
        if (children.empty()) return;
        problems_.push_back(Problem::warning(
            fmt::format("the binlog does not show what a foreign key's CASCADE or SET NULL does to the rows of {}",
                        join(children)),
            "Have the application change those rows itself, or run `tailrace verify --repair` regularly."));
    }

    const CaptureState& state_;
    const SourceContext& context_;
    const std::string& database_;
    const Catalog catalog_;
    std::vector<SchemaPtr>& tables_;
    std::set<TableName> known_names_;
    Problems problems_;
};

}  // namespace

bool is_shadow(const TableName& name) {
    constexpr std::array endings{"_gho", "_ghc", "_ghk", "_del", "_new", "_old"};
    return name.table.starts_with("#sql") ||
           (name.table.starts_with('_') &&
            std::ranges::any_of(endings, [&](const char* ending) { return name.table.ends_with(ending); }));
}

bool is_signal_table(const TableName& name, const SourceContext& context) {
    return context.options.signal_table && context.options.signal_table->matches(name, context.address.database);
}

bool is_selected(const TableName& name, const SourceContext& context) {
    const TableFilter& filter = context.options.tables;
    const std::string& database = context.address.database;
    const auto reaches_it = [&](const TablePattern& pattern) {
        return (pattern.has_schema() || pattern.is_expression()) && pattern.matches(name, database);
    };
    return filter.selects(name, database) && !is_signal_table(name, context) &&
           (name.schema == database || std::ranges::any_of(filter.include, reaches_it)) &&
           (!is_shadow(name) || filter.names_outright(name, database));
}

bool is_still_selected(const CapturedTable& table, const SourceContext& context) {
    const TableName& name = table.schema->name;
    const auto excludes_it = [&](const TablePattern& pattern) {
        return pattern.matches(name, context.address.database);
    };
    return is_selected(name, context) || (is_selected(Layout::decode(table.note).admitted_as, context) &&
                                          std::ranges::none_of(context.options.tables.exclude, excludes_it));
}

Catalog read_tables_of_interest(const CaptureState& state, const SourceContext& context) {
    std::set<TableName> known;
    for (const auto& [id, table] : state.tables) known.insert(table.schema->name);
    return read_catalog(*context.control,
                        [&](const TableName& name) { return known.contains(name) || is_selected(name, context); });
}

std::optional<Problem> obstacle_to(const TableName& name, const CatalogTable& table, const SourceContext& context) {
    if (!table.obstacle.empty())
        return Problem{fmt::format("table {} {}", name.display(), table.obstacle),
                       "Change that, or leave it out with --exclude."};
    if (table.layout.key.empty() && context.options.keyless == KeylessPolicy::skip)
        return Problem::warning(fmt::format("table {} has no key, and is skipped", name.display()));
    if (table.layout.key.empty() && !table.has_transactions) {
        return Problem{
            fmt::format("table {} has neither a key nor transactions, so no copy of it could be exact", name.display()),
            "Give it a primary key, leave it out with --exclude, or run:",
            fmt::format("ALTER TABLE {} ENGINE = InnoDB;", quote(name))};
    }
    return concealment_problem(nullptr, *make_schema({}, name, table.layout, context), context);
}

std::optional<Problem> concealment_problem(const TableSchema* before, const TableSchema& after,
                                           const SourceContext& context) {
    if (auto problem = concealed_key_problem(after, &quote)) return problem;
    return unmasking_problem(before, after, context.options.concealment, &quote);
}

std::optional<Problem> stand_in_problem(const TableSchema& before, const Layout& layout, const TableSchema& after,
                                        const SourceContext& context) {
    const auto is_kept = [&](const ConcealedColumn& column) {
        return std::ranges::contains(layout.columns, column.id, &LayoutColumn::id);
    };
    if (std::ranges::all_of(before.concealed, is_kept)) return std::nullopt;
    for (const Column& column : after.columns) {
        if (before.index_of(column.id) || std::ranges::contains(after.concealed, column.id, &ConcealedColumn::id) ||
            may_go_in_the_clear(context.options.concealment, after.name, column.name))
            continue;
        return Problem{fmt::format("table {} has lost a column that was masked or excluded, and its new column {} may "
                                   "hold the same values",
                                   after.name.display(), quote(column.name)),
                       "Mask or exclude that one too, or list it under unmask (--unmask)."};
    }
    return std::nullopt;
}

Problems review_tables(const CaptureState& state, const SourceContext& context, std::vector<SchemaPtr>& tables) {
    return TableReviewer{state, context, tables}.run();
}

// In 53 bits, which every target and JSON reader holds.
TableId id_for(const TableName& name, std::string_view salt) {
    const std::string text = quote(name) + std::string(salt);
    return TableId{XXH3_64bits(text.data(), text.size()) >> 11U};
}

}  // namespace tailrace::mysql
