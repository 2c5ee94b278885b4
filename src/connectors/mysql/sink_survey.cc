#include "connectors/mysql/sink_survey.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/text.h"
#include "connectors/mysql/sink_destination.h"
#include "connectors/mysql/sink_grants.h"
#include "connectors/mysql/sink_layouts.h"
#include "connectors/mysql/sink_types.h"
#include "connectors/mysql/sql.h"
#include "pipeline/shape.h"
#include "pipeline/sink_claims.h"
#include "pipeline/sink_obstacles.h"

namespace tailrace::mysql::target {
namespace {

constexpr std::array<std::string_view, 4> to_write{"SELECT", "INSERT", "UPDATE", "DELETE"};
// A rename takes all three.
constexpr std::array<std::string_view, 3> to_evolve{"CREATE", "ALTER", "DROP"};
constexpr std::array<std::string_view, 1> to_refer{"REFERENCES"};
constexpr std::size_t longest_prefix = 48;

std::optional<Problem> warn_of_scans(const TableSchema& schema, const TargetTable& table) {
    std::vector<std::string> key;
    key.reserve(schema.key.size());
    for (const std::uint32_t column : schema.key) key.push_back(schema.columns[column].name);
    const auto leads_with_key = [&](const TargetIndex& index) {
        return std::ranges::any_of(key,
                                   [&](const std::string& name) { return same_column_name(name, index.columns[0]); });
    };
    if (schema.key_kind != KeyKind::strict || std::ranges::any_of(table.indexes, leads_with_key)) return std::nullopt;
    return Problem::warning(
        fmt::format("target table {} has no index on {}, so each change will scan it", table.name.display(), join(key)),
        "Add one.");
}

// Not while the rename of one is on its way.
bool has_key_columns(const TableSchema& schema, const TargetTable& table) {
    return std::ranges::all_of(
        schema.key, [&](std::uint32_t column) { return table.find(schema.columns[column].name) != nullptr; });
}

Problems check_fit(const Candidate& candidate) {
    const TableSchema& schema = candidate.schema;
    const TargetTable& table = *candidate.table;
    if (const std::optional<Problem> engine = check_engine(table)) return {*engine};
    const SchemaChangePolicy policy = candidate.options.on_schema_change;
    Problems problems;
    for (std::uint32_t column = 0; column < schema.columns.size(); ++column) {
        const std::string& name = schema.columns[column].name;
        const bool is_key = std::ranges::contains(schema.key, column);
        // Rows that are there would have no value in it.
        const bool may_add =
            policy == SchemaChangePolicy::evolve && (!candidate.with_its_rows || schema.tenure.shares_columns);
        if (const TargetColumn* there = table.find(name)) {
            if (const auto problem = check_column(schema, column, table, *there, candidate.server))
                problems.push_back(*problem);
        } else if (!may_add && (is_key || policy != SchemaChangePolicy::ignore)) {
            problems.push_back(
                {fmt::format("target table {} lacks column {}", table.name.display(), quote(name)),
                 "Run at the target:",
                 fmt::format("ALTER TABLE {} ADD {} {} NULL;", quote(table.name), quote(name),
                             type_definition(wanted_types(schema, candidate.server)[column], candidate.server))});
        }
    }
    const auto is_written = [&](const TargetColumn& there) {
        return std::ranges::any_of(schema.columns,
                                   [&](const Column& each) { return same_column_name(each.name, there.name); });
    };
    if (const auto required = check_required(table, is_written)) problems.push_back(*required);
    if (const auto scans = warn_of_scans(schema, table)) problems.push_back(*scans);
    return problems;
}

class Surveyor {
public:
    Surveyor(Connection& connection, const SinkOptions& options, const Feed& feed)
        : connection_(connection), options_(options), feed_(feed) {
        for (std::vector<std::string>& row : connection.query(
                 "SHOW VARIABLES WHERE variable_name IN ('read_only', 'log_bin', 'binlog_format', "
                 "'innodb_flush_log_at_trx_commit', 'sql_require_primary_key', 'innodb_force_primary_key', "
                 "'sql_generate_invisible_primary_key')"))
            settings_[row.at(0)] = row.at(1);
    }

    Problems run(const std::vector<SchemaPtr>& tables, bool is_beside_source) {
        check_settings();
        if (!may_write_ledger()) return problems_;
        has_ledger_ = ledger_.exists(connection_);
        if (has_ledger_) read_own_tables();
        std::map<TableName, const TableSchema*> seen;
        for (const SchemaPtr& schema : tables) {
            const TableName name = server_.place_of(schema->name, feed_.database);
            const auto [earlier, is_new] = seen.try_emplace(name, schema.get());
            if (!is_new && earlier->second->name != schema->name)
                add(names_collide(earlier->second->name, schema->name, name));
            if (std::ranges::contains(ledger_.own_tables(), name) || name == ledger_.parked()) {
                add(Problem{
                    fmt::format("table {} has a name that the sink's bookkeeping needs", schema->name.display()),
                    "Choose another beginning for those names with --state-schema."});
            } else if (is_beside_source && is_its_own_place(schema->name, name)) {
                add(Problem{
                    fmt::format("table {} would be written to itself, since the target is on the source's server",
                                schema->name.display()),
                    "Give it another database with `as`, or leave it out with --exclude."});
            } else {
                check_table(*schema, name);
            }
        }
        return problems_;
    }

private:
    void add(const std::optional<Problem>& problem) {
        if (problem && !std::ranges::contains(problems_, *problem)) problems_.push_back(*problem);
    }
    bool is_on(const std::string& setting) { return settings_.contains(setting) && settings_[setting] != "OFF"; }

    // `table` is as it has been shaped.
    [[nodiscard]] bool is_its_own_place(const TableName& table, const TableName& place) const {
        const auto renames_into_it = [&](const ShapePtr& shape) {
            if (shape->derive) return place.schema == server_.database;
            return shape->as && shape->as->filled_from({}, {}).schema == table.schema;
        };
        const bool stays = place.schema == (server_.folds_names ? lower_case(table.schema) : table.schema);
        return stays && std::ranges::none_of(options_.shapes, renames_into_it);
    }

    void check_settings() {
        const std::string& label = connection_.reached().label;
        if (is_on("read_only")) {
            add(Problem{fmt::format("target {} is read-only", label),
                        "Give the address of the primary.",
                        {},
                        Problem::Severity::passing});
        }
        if (is_on("log_bin") && settings_["binlog_format"] == "STATEMENT") {
            add(Problem{
                fmt::format("target {} has binlog_format = STATEMENT, which refuses writes under READ COMMITTED",
                            label),
                "Run at the target:", "SET GLOBAL binlog_format = 'ROW';"});
        }
        if (settings_["innodb_flush_log_at_trx_commit"] == "0" || settings_["innodb_flush_log_at_trx_commit"] == "2") {
            add(Problem::warning(
                fmt::format("target {} does not flush its commits: after a power cut there, the sink may need a "
                            "part of the log that has been freed, and then a new copy",
                            label),
                "Run at the target:", "SET GLOBAL innodb_flush_log_at_trx_commit = 1;"));
        }
    }

    // False if it could not even be read.
    bool may_write_ledger() {
        const std::vector<TableName> own = ledger_.own_tables();
        const bool is_made = has_table(connection_, own.back());
        bool may_read = true;
        for (const TableName& name : own) {
            add(grants_.lacking(privileges_for(!is_made, !is_made && evolves()), name));
            may_read &= !is_made || !grants_.lacking(std::span{to_write}.first(1), name);
        }
        if (options_.on_error == ErrorPolicy::park && is_made)
            add(grants_.lacking(privileges_for(!has_table(connection_, ledger_.parked()), false), ledger_.parked()));
        return may_read;
    }

    [[nodiscard]] bool evolves() const {
        return options_.on_schema_change == SchemaChangePolicy::evolve && options_.schema != SchemaPolicy::none;
    }

    static std::vector<std::string_view> privileges_for(bool creates, bool alters) {
        std::vector<std::string_view> privileges{std::from_range, to_write};
        privileges.append_range(std::span{to_evolve}.first(alters ? to_evolve.size() : std::size_t{creates}));
        return privileges;
    }

    void check_table(const TableSchema& schema, const TableName& name) {
        const Problems undefinable = check_definable(schema);
        for (const Problem& problem : undefinable) add(problem);
        if (!undefinable.empty()) return;
        add(warn_of_computed(schema));
        const std::optional<TargetTable> table = inspect(connection_, name);
        const std::optional<Problem> denied =
            grants_.lacking(privileges_for(!table && options_.schema != SchemaPolicy::none, false), name);
        if (std::optional<Problem> problem = grants_.lacking(privileges_for(false, evolves()), name);
            problem && denied) {
            add(problem);
        } else if (problem) {
            problem->message += ", so schema changes will stop the sink";
            problem->severity = Problem::Severity::warning;
            add(problem);
        }
        if (denied && !evolves()) add(denied);
        if (denied) return;
        if (std::optional<Problem> problem =
                options_.schema == SchemaPolicy::full ? grants_.lacking(to_refer, name) : std::nullopt) {
            problem->message += ", so no foreign key can refer to it";
            problem->severity = Problem::Severity::warning;
            add(problem);
        }

        std::vector<LayoutRecord> holders =
            has_ledger_ ? ledger_.layouts_named(connection_, name) : std::vector<LayoutRecord>{};
        const auto is_ours = [&](const LayoutRecord& each) { return each.source_identity == feed_.source_identity; };
        // Its rename may still be on the way, or may have been made by the user.
        if (const auto own = own_tables_.find(schema.id); own != own_tables_.end()) {
            if (!table && own->second && !has_table(connection_, *own->second)) add(table_has_gone(*own->second));
            if (table && own->second == name && has_key_columns(schema, *table)) add(warn_of_scans(schema, *table));
            return;
        }
        // Whether an earlier log's table is taken over is for the delivery to say.
        if (std::ranges::any_of(holders, is_ours)) return;
        const Problems obstacles =
            obstacles_to_claim({server_, options_, feed_, schema, name, table, holders, feed_.skips_copies});
        for (const Problem& problem : obstacles) add(problem);
        if (!table && schema.key_kind != KeyKind::strict && !is_on("sql_generate_invisible_primary_key") &&
            (is_on("sql_require_primary_key") || is_on("innodb_force_primary_key"))) {
            add(Problem{fmt::format("table {} has no primary key, and the target requires one", schema.name.display()),
                        "Make it there first, with an AUTO_INCREMENT column of its own as that key."});
        }
        const bool may_look = table && std::ranges::all_of(obstacles, &Problem::is_warning);
        if (may_look && !feed_.skips_copies && can_tell_its_rows(schema, *table) &&
            has_rows(connection_, name, schema.tenure))
            add(is_not_empty(schema, name, false));
    }

    void read_own_tables() {
        std::map<LayoutId, TableName> names;
        for (const LayoutRecord& record : ledger_.layouts_of(connection_, feed_.log)) {
            if (record.layout && !record.intent) names[record.id] = record.layout->name;
        }
        for (const Claim& claim : ledger_.claims_of(connection_, feed_.log)) {
            if (!claim.is_live()) continue;
            std::optional<TableName>& name = own_tables_[claim.schema->id];
            if (claim.state == Claim::State::consistent && names.contains(claim.layout)) name = names[claim.layout];
        }
    }

    Connection& connection_;
    const SinkOptions& options_;
    const Feed& feed_;
    const Server server_ = Server::prepare(connection_);
    const Ledger ledger_{server_, feed_, options_.state_schema};
    const Grants grants_{connection_};
    std::map<std::string, std::string> settings_;
    bool has_ledger_ = false;
    std::map<TableId, std::optional<TableName>> own_tables_;  // With the name under which it must be there.
    Problems problems_;
};

}  // namespace

Problems obstacles_to_claim(const Candidate& candidate) {
    const TableSchema& schema = candidate.schema;
    if (!candidate.table) {
        if (candidate.options.schema != SchemaPolicy::none) return {};
        return {target_lacks_table(candidate.name)};
    }
    for (const LayoutRecord& holder : candidate.holders) {
        const std::string& owns = holder.layout->schema->tenure.owns;
        if (owns.empty() != schema.tenure.owns.empty()) return {whole_and_shared(candidate.name)};
        if (owns == schema.tenure.owns && holder.source_identity != candidate.feed.source_identity)
            return {written_from_another_source(candidate.name)};
    }
    return check_fit(candidate);
}

bool can_tell_its_rows(const TableSchema& schema, const TargetTable& table) {
    return schema.tenure.owns.empty() || std::ranges::all_of(schema.columns, [&](const Column& column) {
               return table.find(column.name) != nullptr;
           });
}

Problem is_not_empty(const TableSchema& schema, const TableName& name, bool is_of_another_log) {
    if (is_of_another_log) return written_by_another_log(name);
    return schema.tenure.owns.empty() ? holds_foreign_rows(name) : share_is_not_empty(name);
}

Problems check_options(const SinkOptions& options) {
    if (options.state_schema.size() <= longest_prefix) return {};
    return {{"a MySQL sink does not support a state_schema of over 48 bytes", "Give a shorter one."}};
}

Problems survey_target(Connection& connection, const SinkOptions& options, const Feed& feed,
                       const std::vector<SchemaPtr>& tables, const std::string& source_instance) {
    const std::string instance = instance_of(connection);
    if (instance == source_instance) {
        return {{fmt::format("target {} is the same database as the source itself", connection.reached().label),
                 "Give another database."}};
    }
    const std::string server = instance.substr(0, instance.size() - connection.value("SELECT database()").size());
    return Surveyor{connection, options, feed}.run(tables, source_instance.starts_with(server));
}

}  // namespace tailrace::mysql::target
