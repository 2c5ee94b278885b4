// MySQL lets no column be renamed, retyped or dropped under a check, a foreign key or an index on an expression. The
// sink must be able to follow the source, so those wait for the cutover.
#include "connectors/mysql/sink_detail_plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "connectors/mysql/sink_evolve.h"
#include "connectors/mysql/sink_translation.h"
#include "connectors/mysql/sink_types.h"
#include "connectors/mysql/sql.h"

namespace tailrace::mysql::target {
namespace {

using DetailKind = TableDetail::Kind;
using Found = DetailPlan::Outcome::State;

constexpr DetailPlan::Outcome has_no_like{Found::cannot_be, "MySQL has nothing that means the same"};
constexpr DetailPlan::Outcome has_no_column{Found::cannot_be, "the target lacks a column of it"};

bool is_counting(const TableDetail& detail) {
    return detail.kind == DetailKind::identity || native_sql_of(detail) == "AUTO_INCREMENT" ||
           (detail.kind == DetailKind::column_default && part_of(detail, 0).starts_with("nextval("));
}

bool same_columns(const std::vector<std::string>& one, const std::vector<std::string>& other) {
    return std::ranges::equal(one, other, same_column_name);
}

// An index that is made while its name is taken gets the second.
bool is_named_as(const std::string& own, const std::string& wanted) {
    return same_column_name(own, wanted) || same_column_name(own, with_suffix(wanted, "", 2));
}

bool serves_as_index(const ShownIndex& own, const ShownIndex& wanted) {
    const bool is_unique = own.kind == ShownIndex::Kind::unique;
    if (own.kind != wanted.kind && (!is_unique || wanted.kind != ShownIndex::Kind::plain)) return false;
    if (own.kind == wanted.kind && is_named_as(own.name, wanted.name)) return true;
    const std::vector<std::string> columns = wanted.columns();
    if (std::ranges::contains(columns, "")) return false;
    return wanted.kind == ShownIndex::Kind::unique
               ? std::ranges::is_permutation(own.columns(), columns, same_column_name)
               : same_columns(own.columns(), columns);
}

// InnoDB's keys take 3,072 bytes. Returns whether the index had to be cut down to prefixes.
bool cut_to_fit(ShownIndex& index, const ShownTable& table) {
    constexpr std::uint64_t widest_number = 32;
    constexpr std::uint64_t longest_cut = 255;
    std::uint64_t room = 3072;
    std::uint64_t needed = 0;
    std::vector<std::pair<ShownIndex::Part*, std::uint64_t>> strings;  // With their lengths.
    for (ShownIndex::Part& part : index.parts) {
        const ColumnType type =
            part.column.empty() ? ColumnType{ColumnType::Family::integer} : table.find(part.column)->type();
        if (type.family < ColumnType::Family::fixed_text || type.family > ColumnType::Family::long_binary) {
            room -= std::min(room, widest_number);
            continue;
        }
        const std::uint64_t whole = is_large(type) ? UINT32_MAX : type.length;
        strings.emplace_back(&part, part.prefix > 0 ? part.prefix : whole);
        needed += strings.back().second * (type.is_text() ? 4 : 1);
    }
    if (needed <= room) return false;
    const std::uint64_t share = std::min(room / strings.size() / 4, longest_cut);
    for (const auto& [part, length] : strings) {
        if (length > share) part->prefix = static_cast<std::uint32_t>(share);
    }
    return true;
}

}  // namespace

DetailPlan::Outcome DetailPlan::add(const TableDetail& detail) {
    switch (detail.kind) {
        case DetailKind::sequence: return {};  // The default that draws on it says all.
        case DetailKind::check: return add_check(detail);
        case DetailKind::index:
        case DetailKind::unique: return add_index(detail);
        case DetailKind::foreign_key: return add_foreign_key(detail);
        default: return add_to_column(detail);
    }
}

DetailPlan::Outcome DetailPlan::add_to_column(const TableDetail& detail) {
    const ShownColumn* there = table_.find(detail.name);
    if (there == nullptr || there->is_generated || !setting_.schema.index_of(detail.name)) return {};
    ShownColumn column = *there;
    const ColumnType type = column.type();
    Outcome outcome{Found::is_planned};
    if (is_counting(detail)) {
        if (column.is_counter) return {};
        if (!counts_alone(detail) || type.family != ColumnType::Family::integer) return has_no_like;
        column.is_counter = column.is_required = true;
        column.default_sql.clear();
    } else if (detail.kind == DetailKind::not_null) {
        if (std::exchange(column.is_required, true)) return {};
    } else {
        outcome = add_default(detail, column);
        if (outcome.state != Found::is_planned && outcome.state != Found::differs) return outcome;
    }
    if (type.has_labels() && column.type_sql.contains('?'))
        return {Found::cannot_be, "the server may not show the column's labels as they are"};
    if (column.is_required && !there->is_required &&
        (column.is_counter || type.family == ColumnType::Family::timestamp))
        must_have_no_nulls_.insert(column.name);
    changed_columns_.insert(column.name);
    table_.columns[static_cast<std::size_t>(there - table_.columns.data())] = std::move(column);
    return outcome;
}

DetailPlan::Outcome DetailPlan::add_default(const TableDetail& detail, ShownColumn& column) const {
    constexpr std::string_view on_update = "ON UPDATE ";
    if (const std::string_view native = native_sql_of(detail); native.starts_with(on_update)) {
        if (!column.on_update.empty()) return {};
        column.on_update = native.substr(on_update.size());
        return {Found::is_planned};
    }
    const Column& given = setting_.schema.columns[setting_.schema.index_of(detail.name).value_or(0)];
    const std::optional<std::string> wanted = default_for(detail, given, column, setting_.is_mariadb);
    if (!wanted) return column.default_sql.empty() ? has_no_like : Outcome{};
    const std::string own = std::exchange(column.default_sql, *wanted);
    if (own.empty()) return {Found::is_planned};
    return {gist_of(own) == gist_of(*wanted) ? Found::is_there : Found::differs};
}

// A table has one counter, which goes up by one, and serves no other table.
bool DetailPlan::counts_alone(const TableDetail& detail) const {
    if (std::ranges::any_of(table_.columns, &ShownColumn::is_counter)) return false;
    if (!native_sql_of(detail).empty()) return true;
    const auto steps_by_one = [](const TableDetail& each) { return part_of(each, 0).contains("INCREMENT 1 "); };
    if (detail.kind == DetailKind::identity) return steps_by_one(detail);
    return part_of(detail, 0).ends_with("'::regclass)") && is_wanted([&](const TableDetail& each) {
               return each.kind == DetailKind::sequence && part_of(each, 1) == detail.name && steps_by_one(each);
           });
}

bool DetailPlan::is_wanted(const std::function<bool(const TableDetail&)>& matches) const {
    return std::ranges::any_of(setting_.all, matches);
}

bool DetailPlan::has_index(const ShownIndex& wanted) const {
    return std::ranges::any_of(table_.indexes, [&](const ShownIndex& own) { return serves_as_index(own, wanted); });
}

DetailPlan::Outcome DetailPlan::add_index(const TableDetail& detail) {
    std::optional<ShownIndex> index = index_for(detail);
    if (!index) {
        const auto has_its_name = [&](const ShownIndex& own) { return own.name == detail.name; };
        return std::ranges::any_of(table_.indexes, has_its_name) ? Outcome{} : has_no_like;
    }
    index->name = detail.name;
    if (has_index(*index)) return {};
    for (const ShownIndex::Part& part : index->parts) {
        if (part.column.empty() && setting_.is_mariadb)
            return {Found::cannot_be, "MariaDB has no index on an expression"};
        if (!part.column.empty() && table_.find(part.column) == nullptr) return has_no_column;
    }
    ShownIndex cut = *index;
    if (index->kind <= ShownIndex::Kind::unique && cut_to_fit(cut, table_) && index->kind == ShownIndex::Kind::unique)
        return add_long_unique(*std::move(index), std::move(cut));
    return add_fitting(std::move(cut));
}

// Prefixes serve to find rows, and hashes to tell them apart. MariaDB makes those by itself.
DetailPlan::Outcome DetailPlan::add_long_unique(ShownIndex whole, ShownIndex cut) {
    cut.kind = ShownIndex::Kind::plain;
    cut.name = with_suffix(cut.name, "_prefix", 1);
    if (!has_index(cut)) add_fitting(cut);
    if (setting_.writes == Writes::continue_to_arrive) return {Found::waits_for_cutover};
    for (std::size_t at = 0; at < whole.parts.size() && !setting_.is_mariadb; ++at) {
        if (cut.parts[at].prefix != whole.parts[at].prefix)
            whole.parts[at] = {.expression = fmt::format("(unhex(sha2({}, 256)))", quote(whole.parts[at].column))};
    }
    return add_fitting(std::move(whole));
}

DetailPlan::Outcome DetailPlan::add_fitting(ShownIndex index) {
    if (setting_.writes == Writes::continue_to_arrive && std::ranges::contains(index.columns(), ""))
        return {Found::waits_for_cutover};
    if (std::ranges::any_of(table_.indexes,
                            [&](const ShownIndex& own) { return same_column_name(own.name, index.name); }))
        index.name = with_suffix(index.name, "", 2);
    new_indexes_.push_back(fmt::format("ADD {} COMMENT {}", index.sql(), literal(our_index_comment)));
    table_.indexes.push_back(std::move(index));
    return {Found::is_planned};
}

DetailPlan::Outcome DetailPlan::add_check(const TableDetail& detail) {
    const std::optional<std::string> wanted = check_for(detail, setting_.schema);
    const auto serves = [&](const ShownCheck& own) {
        return own.name == detail.name || (wanted && gist_of(own.sql) == gist_of(*wanted));
    };
    if (std::ranges::any_of(table_.checks, serves)) return {};
    return wanted ? add_at_cutover(detail, *wanted)
                  : Outcome{Found::cannot_be, "it is more than comparisons of plain columns"};
}

DetailPlan::Outcome DetailPlan::add_foreign_key(const TableDetail& detail) {
    const std::optional<ShownForeignKey> key = foreign_key_for(detail);
    const auto serves = [&](const ShownForeignKey& own) {
        return own.name == detail.name || (key && same_columns(own.columns, key->columns));
    };
    if (std::ranges::any_of(table_.foreign_keys, serves)) return {};
    if (!key) return has_no_like;
    for (const std::string& name : key->columns) {
        const ShownColumn* column = table_.find(name);
        if (column == nullptr) return has_no_column;
        if (is_large(column->type())) return {Found::cannot_be, "a column of it must first be made a VARCHAR"};
    }
    const TableName* parent = setting_.name_of(TableId{parse_number<std::uint64_t>(part_of(detail, 1)).value_or(0)});
    if (parent == nullptr)
        return {setting_.writes == Writes::have_stopped ? Found::is_there : Found::waits_for_cutover};
    return add_at_cutover(detail, fmt::format("FOREIGN KEY {} REFERENCES {} {}{}", name_list(key->columns),
                                              quote(*parent), name_list(key->parent_columns), key->actions));
}

DetailPlan::Outcome DetailPlan::add_at_cutover(const TableDetail& detail, std::string sql) {
    if (setting_.writes == Writes::continue_to_arrive) return {Found::waits_for_cutover};
    new_constraints_.emplace_back(detail.name, std::move(sql));
    return {Found::is_planned};
}

std::string DetailPlan::sql(bool names) const {
    std::vector<std::string> actions = new_indexes_;
    for (const ShownColumn& column : table_.columns) {
        if (changed_columns_.contains(column.name)) actions.push_back("MODIFY " + column.sql());
    }
    for (const auto& [name, rule] : new_constraints_)
        actions.push_back(names ? fmt::format("ADD CONSTRAINT {} {}", quote(name), rule) : "ADD " + rule);
    return actions.empty() ? "" : fmt::format("ALTER TABLE {} {}", quote(setting_.name), join(actions));
}

// A constraint is the source's if a table that had only that one would not lack it.
Problems DetailPlan::stricter_than_source() const {
    Problems problems;
    const auto look_at = [&](DetailKind kind, const std::string& name, const ShownTable& with_it,
                             const std::string& removal) {
        const auto is_served_by = [&](const TableDetail& detail, const ShownTable& table) {
            return DetailPlan{setting_, table}.add(detail).state == Found::is_there;
        };
        const auto matches = [&](const TableDetail& detail) {
            const bool is_unique_index = detail.kind == DetailKind::index && !part_of(detail, 1).empty();
            if ((is_unique_index ? DetailKind::unique : detail.kind) != kind) return false;
            if (kind == DetailKind::not_null) return same_column_name(detail.name, name);
            return is_served_by(detail, with_it) && !is_served_by(detail, {.columns = table_.columns});
        };
        if (is_wanted(matches)) return;
        problems.push_back(
            Problem::warning(fmt::format("{} {} of {} is not so at the source, and could refuse the application's rows",
                                         noun_for(kind), quote(name), setting_.name.display()),
                             "Run at the target:", fmt::format("ALTER TABLE {} {};", quote(setting_.name), removal)));
    };
    std::vector<std::string> key;
    key.reserve(setting_.schema.key.size());
    for (const std::uint32_t column : setting_.schema.key) key.push_back(setting_.schema.columns[column].name);
    for (ShownColumn column : table_.columns) {
        const std::optional<std::uint32_t> index = setting_.schema.index_of(column.name);
        const bool is_filled = index ? std::ranges::contains(setting_.schema.key, *index)
                                     : column.is_counter || !column.default_sql.empty();
        if (std::exchange(column.is_required, false) && !is_filled && !column.is_generated)
            look_at(DetailKind::not_null, column.name, {}, "MODIFY " + column.sql());
    }
    for (const ShownIndex& index : table_.indexes) {
        if (index.kind == ShownIndex::Kind::unique && index.name != "PRIMARY" && !same_columns(index.columns(), key))
            look_at(DetailKind::unique, index.name, {.columns = table_.columns, .indexes = {index}},
                    "DROP INDEX " + quote(index.name));
    }
    for (const ShownCheck& check : table_.checks)
        look_at(DetailKind::check, check.name, {.columns = table_.columns, .checks = {check}},
                "DROP CONSTRAINT " + quote(check.name));
    for (const ShownForeignKey& each : table_.foreign_keys)
        look_at(DetailKind::foreign_key, each.name, {.columns = table_.columns, .foreign_keys = {each}},
                "DROP FOREIGN KEY " + quote(each.name));
    return problems;
}

}  // namespace tailrace::mysql::target
