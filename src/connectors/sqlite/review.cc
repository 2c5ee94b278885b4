#include "connectors/sqlite/review.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/encoding.h"
#include "base/random.h"
#include "base/text.h"
#include "connectors/sqlite/values.h"
#include "pipeline/shape.h"
#include "pipeline/source_checks.h"

namespace tailrace::sqlite {
namespace {

constexpr std::uint64_t note_format = 1;
// An audit table must hold them and its own, and SQLite allows 2000.
constexpr std::size_t widest_table = 1990;

// It takes six bytes in a row.
std::int64_t random_id() { return static_cast<std::int64_t>(random_u64() >> 17U) + 1; }

// A file has no schemas, so its tables stand where an unqualified name leads at a target.
TableName name_of(const Table& table) { return {std::string(usual_schema), table.name}; }

TableName admitted_as(const CapturedTable& known) {
    return {std::string(usual_schema), Note::decode(known).admitted_as};
}

class Reviewer {
public:
    Reviewer(const std::vector<Table>& tables, const CaptureState& state, const SourceOptions& options,
             std::int64_t generation)
        : tables_(tables), state_(state), options_(options), generation_(generation), names_(options.name) {
        for (const Table& table : tables) {
            if (const std::optional<Watch> watch = watch_on(table)) watched_.insert(watch->table);
        }
    }

    Review run() {
        for (const Table& table : tables_) review_table(table);
        for (const auto& [id, known] : state_.tables) {
            if (!found_.contains(id)) result_.dropped.push_back(id);
        }
        for (const TablePattern& pattern : options_.tables.include) check_selects(pattern);
        for (const TablePattern& pattern : options_.tables.exclude) check_excludes(pattern);
        for (const ColumnPattern& pattern : concealing_patterns(options_.concealment)) check_conceals(pattern);
        if (options_.signal_table && result_.signal_shape == 0) {
            const std::string& name = options_.signal_table->text();
            result_.refusals.push_back(
                {fmt::format("signal table {} is missing, or has not three columns", name), "Create it:",
                 fmt::format("CREATE TABLE {} (id text PRIMARY KEY, type text NOT NULL, data text);", name)});
        }
        if (tables_.empty())
            result_.warnings.push_back(
                Problem::warning("the file has no table to capture yet", "Check that it is the right one."));
        result_.statements.insert(0, drops_);
        return std::move(result_);
    }

private:
    [[nodiscard]] std::optional<Watch> watch_on(const Table& table) const {
        for (const Trigger& trigger : table.triggers) {
            if (auto watch = watch_named_by(trigger.name, names_)) return watch;
        }
        return std::nullopt;
    }

    // A table that has lost its triggers, as a rebuilt one has, is known by its name.
    [[nodiscard]] const CapturedTable* known_as(const Table& table) const {
        if (const std::optional<Watch> watch = watch_on(table)) return state_.find(watch->table);
        for (const auto& [id, known] : state_.tables) {
            if (known.schema->name.table == table.name && !watched_.contains(id)) return &known;
        }
        return nullptr;
    }

    void drop_triggers(const Table& table) {
        for (const Trigger& trigger : table.triggers) {
            if (watch_named_by(trigger.name, names_)) drops_ += fmt::format("DROP TRIGGER {};", quote(trigger.name));
        }
    }

    [[nodiscard]] bool is_signal_table(const Table& table) const {
        return options_.signal_table && options_.signal_table->matches(name_of(table), usual_schema);
    }

    // A table that was selected under another name stays so, unless its new name is excluded.
    [[nodiscard]] bool is_selected(const Table& table, const CapturedTable* known) const {
        const TableFilter& filter = options_.tables;
        return filter.selects(name_of(table), usual_schema) ||
               (known != nullptr && filter.selects(admitted_as(*known), usual_schema) &&
                TableFilter{{}, filter.exclude}.selects(name_of(table), usual_schema));
    }

    void review_table(const Table& table) {
        const TableName name = name_of(table);
        const CapturedTable* known = table.kind == Table::Kind::ordinary ? known_as(table) : nullptr;
        if (known != nullptr) found_.insert(known->schema->id);
        if (is_signal_table(table) && can_be_watched(table) && table.attributes.size() == 3) {
            result_.signal_shape = keep_triggers(table, note_for(table, nullptr).watch);
            if (known != nullptr) result_.removals.push_back(known->schema->id);
            return;
        }
        if (!is_selected(table, known)) {
            drop_triggers(table);
            if (known == nullptr) return;
            result_.removals.push_back(known->schema->id);
            result_.warnings.push_back(Problem::warning(
                fmt::format("table {} is no longer selected, so it loses its triggers and its copies stay as they are",
                            name.display()),
                "To follow it again later, drop it at each target first."));
            return;
        }
        std::optional<Problem> obstacle = obstacle_in(table, known);
        if (!obstacle) {
            Captured captured = describe(table, known);
            obstacle = obstacle_in_concealment(table, captured, known);
            if (!obstacle) {
                captured.note.watch.shape = keep_triggers(table, captured.note.watch);
                result_.tables.push_back(std::move(captured));
                return;
            }
        }
        // Its triggers keep the ids of its columns, by which a renamed one stays concealed.
        if (known == nullptr) drop_triggers(table);
        if (known != nullptr) {
            obstacle->severity = Problem::Severity::blocking;
            result_.suspended[known->schema->id] = *obstacle;
        } else if (table.kind != Table::Kind::view || !obstacle->is_warning()) {
            (obstacle->is_warning() ? result_.warnings : result_.refusals).push_back(*obstacle);
        }
    }

    [[nodiscard]] std::optional<Problem> obstacle_in(const Table& table, const CapturedTable* known) const {
        const std::string name = name_of(table).display();
        const std::string exclude = "Leave it out with --exclude.";
        if (table.kind != Table::Kind::ordinary) {
            Problem problem{fmt::format("{} is a {}, whose changes cannot be followed", name,
                                        table.kind == Table::Kind::view ? "view" : "virtual table"),
                            exclude};
            if (!options_.tables.names_outright(name_of(table), usual_schema))
                problem.severity = Problem::Severity::warning;
            return problem;
        }
        if (!can_be_watched(table))
            return Problem{fmt::format("table {} has columns named rowid, _rowid_ and oid", name),
                           "Rename one. " + exclude};
        if (table.attributes.size() > widest_table)
            return Problem{fmt::format("table {} has more than {} columns", name, widest_table), exclude};
        if (!table.primary_key.empty() || (known != nullptr && known->schema->key_kind == KeyKind::none))
            return std::nullopt;
        if (options_.keyless == KeylessPolicy::skip)
            return Problem::warning(fmt::format("table {} has no primary key, and is skipped", name));
        if (options_.keyless != KeylessPolicy::refuse) return std::nullopt;
        return Problem{
            fmt::format("table {} has no primary key, so a target could find a row only by all its values", name),
            "Pass --keyless full to accept that, or --keyless skip or insert-only."};
    }

    [[nodiscard]] Note note_for(const Table& table, const CapturedTable* known) const {
        Note note{watch_on(table).value_or(Watch{static_cast<TableId>(random_id())}), generation_, 0, table.name};
        std::map<std::string, ColumnId> ids;
        for (const Trigger& trigger : table.triggers) {
            if (watch_named_by(trigger.name, names_)) ids.merge(columns_named_by(trigger));
        }
        if (known != nullptr) {
            note.watch.table = known->schema->id;
            note.highest_column = Note::decode(*known).highest_column;
            note.admitted_as = Note::decode(*known).admitted_as;
        }
        if (known != nullptr && ids.empty()) {
            for (const Column& column : known->schema->columns) ids[lower_case(column.name)] = column.id;
        }
        for (const auto& [name, id] : ids) note.highest_column = std::max(note.highest_column, std::to_underlying(id));
        for (const Attribute& attribute : table.attributes) {
            const auto found = ids.find(lower_case(attribute.name));
            note.watch.columns.push_back(found != ids.end() ? found->second : ColumnId{++note.highest_column});
        }
        return note;
    }

    // What the rows have once shown of a table holds from then on: a column stays text, and a key stays unusable.
    [[nodiscard]] Captured describe(const Table& table, const CapturedTable* known) const {
        Captured captured{{.name = name_of(table), .whole_rows = true}, note_for(table, known)};
        TableSchema& schema = captured.schema;
        schema.id = captured.note.watch.table;
        const TableSchema* before = known != nullptr ? known->schema.get() : nullptr;
        for (std::size_t i = 0; i < table.attributes.size(); ++i) {
            Column& column =
                schema.columns.emplace_back(column_for(captured.note.watch.columns[i], table.attributes[i]));
            const auto index = before != nullptr ? before->index_of(column.id) : std::nullopt;
            if (index && before->columns[*index].native_type == column.native_type &&
                before->columns[*index].source_type == "text") {
                widen(column);
            }
        }
        std::ranges::sort(schema.columns, {}, &Column::id);
        const bool was_keyless = before != nullptr && before->key_kind == KeyKind::none;
        schema.inserts_only = was_keyless ? before->inserts_only
                                          : table.primary_key.empty() && options_.keyless == KeylessPolicy::insert_only;
        const bool has_same_triggers =
            known != nullptr && Note::decode(*known).watch.shape == captured.note.watch.shape;
        if (!table.primary_key.empty() && !schema.inserts_only && !(was_keyless && has_same_triggers)) {
            schema.key_kind = KeyKind::strict;
            for (const std::string& column : table.primary_key)
                schema.key.push_back(schema.index_of(column).value_or(0));
        }
        options_.concealment.apply(schema, before);
        return captured;
    }

    [[nodiscard]] static Problem conceals_nothing(const ColumnPattern& pattern) {
        return {fmt::format("no column matches {}, which is to be masked or excluded", pattern.text()),
                "Check its spelling and quotes: a name with capitals needs them."};
    }

    // With a slip in its name, or under a new one in a rebuilt table, a column would go out in the clear.
    [[nodiscard]] std::optional<Problem> obstacle_in_concealment(const Table& table, const Captured& captured,
                                                                 const CapturedTable* known) const {
        const TableSchema& schema = captured.schema;
        if (auto problem = concealed_key_problem(schema, &quote)) return problem;
        for (const ColumnPattern& pattern : concealing_patterns(options_.concealment)) {
            const auto names_it = [&](const Attribute& attribute) { return pattern.matches(attribute.name); };
            if (pattern.is_exact() && pattern.tables().matches(schema.name, usual_schema) &&
                std::ranges::none_of(table.attributes, names_it) &&
                !std::ranges::contains(schema.concealed, pattern.text(), &ConcealedColumn::rule)) {
                return conceals_nothing(pattern);
            }
        }
        return unmasking_problem(known != nullptr ? known->schema.get() : nullptr, schema, options_.concealment,
                                 &quote);
    }

    // Returns their shape. SQLite fires the newest trigger first, and ours must see a new row before one of the
    // application's changes it again.
    std::int64_t keep_triggers(const Table& table, Watch watch) {
        result_.most_columns = std::max(result_.most_columns, table.attributes.size());
        std::vector<Trigger> newest;
        for (const Trigger& trigger : table.triggers) {
            if (watch_named_by(trigger.name, names_) || (!newest.empty() && !trigger.name.starts_with(own_prefix)))
                newest.push_back(trigger);
        }
        const std::vector<Trigger> wanted = triggers_for(table, watch, names_);
        if (std::ranges::equal(newest, wanted, {}, &Trigger::sql, &Trigger::sql)) return watch.shape;
        if (!std::ranges::equal(newest, wanted, &record_alike)) watch.shape = random_id();
        drop_triggers(table);
        result_.trials[name_of(table)] = trial_writes(table);
        for (const Trigger& trigger : triggers_for(table, watch, names_)) result_.statements += trigger.sql + ";\n";
        return watch.shape;
    }

    void check_selects(const TablePattern& pattern) {
        const auto matches = [&](const Table& table) { return pattern.matches(name_of(table), usual_schema); };
        const auto matched = [&](const auto& known) {
            return pattern.matches(known.second.schema->name, usual_schema) ||
                   pattern.matches(admitted_as(known.second), usual_schema);
        };
        if (std::ranges::any_of(tables_, matches) || std::ranges::any_of(state_.tables, matched)) return;
        std::vector<std::string> names;
        names.reserve(tables_.size());
        for (const Table& table : tables_) names.push_back(name_of(table).display().substr(usual_schema.size() + 1));
        const std::optional<std::string> near = nearest(pattern.text(), names);
        result_.refusals.push_back({fmt::format("no table matches {}", pattern.text()),
                                    near ? fmt::format("Did you mean {}?", *near)
                                         : "Check its spelling and quotes: a name with capitals needs them."});
    }

    void check_excludes(const TablePattern& pattern) {
        const auto matches = [&](const Table& table) { return pattern.matches(name_of(table), usual_schema); };
        if (!pattern.is_exact() || std::ranges::any_of(tables_, matches)) return;
        result_.warnings.push_back(
            Problem::warning(fmt::format("no table is named {}, so it excludes nothing", pattern.text()),
                             "Check its spelling and quotes: a name with capitals needs them."));
    }

    void check_conceals(const ColumnPattern& pattern) {
        const auto has_it = [&](const Table& table) {
            const auto names_it = [&](const Attribute& attribute) { return pattern.matches(attribute.name); };
            return pattern.tables().matches(name_of(table), usual_schema) &&
                   (pattern.is_exact() || std::ranges::any_of(table.attributes, names_it));
        };
        const auto keeps_it = [&](const Captured& captured) {
            return std::ranges::contains(captured.schema.concealed, pattern.text(), &ConcealedColumn::rule);
        };
        if (std::ranges::any_of(tables_, has_it) || std::ranges::any_of(result_.tables, keeps_it)) return;
        Problem problem = conceals_nothing(pattern);
        if (!pattern.is_exact()) problem.severity = Problem::Severity::warning;
        (problem.is_warning() ? result_.warnings : result_.refusals).push_back(std::move(problem));
    }

    const std::vector<Table>& tables_;
    const CaptureState& state_;
    const SourceOptions& options_;
    const std::int64_t generation_;
    const AuditNames names_;
    std::set<TableId> watched_;
    std::set<TableId> found_;
    std::string drops_;
    Review result_;
};

}  // namespace

std::string Note::encode() const {
    Buffer bytes;
    Encoder out{bytes};
    out.number(note_format);
    out.number(watch.shape);
    out.number(generation);
    out.number(highest_column);
    out.string(admitted_as);
    out.number(watch.columns.size());
    for (const ColumnId column : watch.columns) out.number(column);
    return std::string(bytes.view());
}

Note Note::decode(const CapturedTable& table) {
    Decoder in{table.note};
    in.expect_version(note_format, "a table's note in the log");
    Note note{{table.schema->id, in.number<std::int64_t>()},
              in.number<std::int64_t>(),
              in.number<std::uint32_t>(),
              in.string()};
    for (auto left = in.count(); left > 0; --left) note.watch.columns.push_back(in.number<ColumnId>());
    return note;
}

Review review(const std::vector<Table>& tables, const CaptureState& state, const SourceOptions& options,
              std::int64_t generation) {
    return Reviewer{tables, state, options, generation}.run();
}

}  // namespace tailrace::sqlite
