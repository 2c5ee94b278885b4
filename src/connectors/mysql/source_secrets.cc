#include "connectors/mysql/source_secrets.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "connectors/mysql/source_review.h"
#include "pipeline/shape.h"
#include "pipeline/source_checks.h"

namespace tailrace::mysql {
namespace {

// By name, in lower case.
std::map<std::string, std::string> rules_by_column(const CapturedTable& table) {
    const Layout layout = Layout::decode(table.note);
    std::map<std::string, std::string> rules;
    for (const ConcealedColumn& column : table.schema->concealed)
        rules[lower_case(layout.at(column.id).name)] = column.rule;
    return rules;
}

// A pattern that names no database is matched as one of the usual schema.
bool is_about(const ColumnPattern& pattern, const TableName& table) {
    return pattern.tables().matches(table, usual_schema) ||
           pattern.tables().matches({std::string(usual_schema), table.table}, usual_schema);
}

class UnseenRenames {
public:
    UnseenRenames(const CaptureState& state, const SourceContext& context)
        : context_(context), catalog_(read_tables_of_interest(state, context)) {
        for (const auto& [id, table] : state.tables) {
            known_[table.schema->name] = &table;
            for (const auto& [column, rule] : rules_by_column(table)) secret_names_.insert(column);
            has_lost_secrets_ |= !table.schema->concealed.empty() && !catalog_.tables.contains(table.schema->name);
        }
    }

    [[nodiscard]] std::optional<Problem> problem() const {
        std::vector<std::string> names;
        for (const auto& [name, table] : catalog_.tables) {
            for (const std::string& column : suspects_in(name, table.layout))
                names.push_back(fmt::format("{}.{}", name.display(), column));
        }
        if (names.empty()) return std::nullopt;
        return Problem{fmt::format("while the binlog was not followed, masked or excluded values may have moved to {}",
                                   join(names)),
                       "Mask or exclude each of those too, or list it under unmask (--unmask)."};
    }

private:
    [[nodiscard]] std::vector<std::string> suspects_in(const TableName& name, const Layout& seen) const {
        const CapturedTable* known = known_.contains(name) ? known_.at(name) : nullptr;
        const Layout before = known != nullptr ? Layout::decode(known->note) : Layout{};
        const SchemaPtr now =
            make_schema({}, name, before.continued_by(seen), context_, known != nullptr ? known->schema : SchemaPtr{});
        // A new table with masks of its own is one that the user has seen to.
        const bool any_may_be =
            known != nullptr ? !known->schema->concealed.empty() : has_lost_secrets_ && now->concealed.empty();
        std::vector<std::string> suspects;
        for (const Column& column : now->columns) {
            if (before.find(column.name) == nullptr && !mask_in(*now, column.id) &&
                (any_may_be || secret_names_.contains(lower_case(column.name))) &&
                !may_go_in_the_clear(context_.options.concealment, name, column.name))
                suspects.push_back(column.name);
        }
        return suspects;
    }

    const SourceContext& context_;
    const Catalog catalog_;
    std::map<TableName, const CapturedTable*> known_;
    std::set<std::string> secret_names_;
    bool has_lost_secrets_ = false;
};

}  // namespace

// gh-ost may put a time before its ending, and pt-online-schema-change adds underscores until the name is free.
TableName owner_of(const TableName& name, const KnownTables& tables) {
    constexpr std::size_t ending_length = 4;
    constexpr std::size_t time_length = 14;
    if (!is_shadow(name) || !name.table.starts_with('_') || tables.find(name) != nullptr) return name;
    TableName owner{name.schema, name.table.substr(0, name.table.size() - ending_length)};
    const std::size_t last = owner.table.find_last_not_of("0123456789");
    if (last != std::string::npos && owner.table[last] == '_' && owner.table.size() - last - 1 == time_length)
        owner.table.resize(last);
    while (owner.table.starts_with('_') && tables.find(owner) == nullptr) owner.table.erase(0, 1);
    return owner;
}

Layout with_renamed_secrets(const CapturedTable& table, Tokens clauses) {
    Layout layout = Layout::decode(table.note);
    std::map<std::string, std::string> rules = rules_by_column(table);
    rules.insert(layout.inherited_rules.begin(), layout.inherited_rules.end());
    while (!clauses.at_end()) {
        if (!clauses.accept("change") && !clauses.accept({"rename", "column"})) {
            clauses.skip();
            continue;
        }
        clauses.accept("column");
        clauses.accept({"if", "exists"});
        const auto rule = rules.find(lower_case(clauses.take().text));
        clauses.accept("to");
        if (rule != rules.end()) layout.inherited_rules[lower_case(clauses.peek().text)] = rule->second;
    }
    return layout;
}

std::optional<Problem> lost_rule_problem(const TableName& origin, const TableName& heir, const KnownTables& tables,
                                         const SourceContext& context) {
    const Concealment& concealment = context.options.concealment;
    const auto reaches = [&](const ColumnPattern& pattern, const TableName& name) {
        const CapturedTable* known = tables.find(name);
        return is_about(pattern, name) ||
               (known != nullptr &&
                std::ranges::contains(known->schema->concealed, pattern.text(), &ConcealedColumn::rule));
    };
    const auto is_lost = [&](const ColumnPattern& each) { return reaches(each, origin) && !reaches(each, heir); };
    const auto sees_to_it = [&](const ColumnPattern& each) { return is_about(each, heir) && !reaches(each, origin); };
    const std::vector<ColumnPattern> patterns = concealing_patterns(concealment);
    const auto lost = std::ranges::find_if(patterns, is_lost);
    if (lost == patterns.end() || std::ranges::any_of(patterns, sees_to_it) ||
        std::ranges::any_of(concealment.unmasked, sees_to_it))
        return std::nullopt;
    return Problem{fmt::format("rows of table {} have taken the name {}, which the mask or exclusion {} does not reach",
                               origin.display(), heir.display(), lost->text()),
                   "Mask or exclude its columns under that name too, or list them under unmask (--unmask)."};
}

std::optional<Problem> unseen_rename_problem(const CaptureState& state, const SourceContext& context) {
    const auto has_secrets = [](const auto& each) { return !each.second.schema->concealed.empty(); };
    if (context.options.concealment.keys_only || std::ranges::none_of(state.tables, has_secrets)) return std::nullopt;
    return UnseenRenames{state, context}.problem();
}

}  // namespace tailrace::mysql
