#include "pipeline/shape_plan.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "pipeline/split.h"
#include "query/formula.h"
#include "query/sql_text.h"

namespace tailrace {
namespace {

using Deletes = TableShape::Deletes;
using Mode = TableShape::Mode;

constexpr const char* zoned_time = "timestamp with time zone";
constexpr unsigned most_retypes = 64;

// Past any id of a source, and the same in every run.
ColumnId made_up_id(std::string_view name, std::uint64_t seed) {
    constexpr std::uint32_t first = 1U << 30U;
    return ColumnId{first | static_cast<std::uint32_t>(XXH3_64bits_withSeed(name.begin(), name.size(), seed) % first)};
}

std::vector<std::string> names_of(const std::vector<Column>& columns) {
    return std::ranges::to<std::vector>(std::views::transform(columns, &Column::name));
}

std::optional<int> length_of(std::string_view type) {
    constexpr std::string_view varying = "character varying(";
    if (type == "text" || type == "character varying") return INT32_MAX;
    return type.starts_with(varying) ? parse_number<int>(type.substr(varying.size(), type.size() - varying.size() - 1))
                                     : std::nullopt;
}

bool holds_all_of(const Column& now, const Column& old) {
    using enum ValueKind;
    if (now.source_type == old.source_type) return true;
    const auto is_integer = [](ValueKind kind) { return kind == int16 || kind == int32 || kind == int64; };
    if (is_integer(now.type.kind) && is_integer(old.type.kind)) return now.type.kind >= old.type.kind;
    if (now.type.kind == decimal && old.type.kind == decimal)
        return now.type.scale == old.type.scale && now.type.precision >= old.type.precision;
    return length_of(old.source_type) && length_of(now.source_type) >= length_of(old.source_type);
}

class Planner {
public:
    Planner(const ShapePtr& shape, const SchemaPtr& source, const ShapeSite& site)
        : shape_(*shape),
          source_(*source),
          site_(site),
          source_names_(names_of(source->columns)),
          plan_{shape, source} {}

    ShapePlan plan() {
        table_.tenure = {.owns = shape_.owns,
                         .shares_columns = !shape_.owns.empty() || shape_.common_columns,
                         .keeps_rows = shape_.mode != Mode::mirror || shape_.deletes != Deletes::apply,
                         .partition_by = shape_.partition_by};
        if (table_.tenure.shares_columns && site_.held && !shape_.as) table_.name = site_.held->name;
        choose_columns();
        for (const auto& [name, expression] : shape_.replace) {
            if (table_.index_of(name)) add_formula(name, expression);
        }
        for (const auto& [name, expression] : shape_.set) add_formula(name, expression);
        refuse_namesakes();
        if (table_.tenure.keeps_rows && site_.held) part_from_old_values();
        if (!shape_.where.empty())
            plan_.filter = formula("where", shape_.where, source_.columns, Formula::Use::condition);
        if (shape_.share.part > 0 && is_key_share(shape_.owns)) {
            plan_.split_by = split_columns(source_);
        } else if (!shape_.owns.empty()) {
            plan_.owns = formula("owns", shape_.owns, table_.columns, Formula::Use::condition);
        }
        choose_key();
        refuse_misplaced_time();
        note_needs();
        if (keeps_columns() && !table_.tenure.keeps_rows && !table_.tenure.shares_columns)
            table_.computed = source_.computed;
        table_.types = types_in_use(source_.types, table_);
        TableSchema rows = table_;
        add_own_columns();
        if (site_.held) {
            table_.version = site_.held->version;
            if (table_ != *site_.held) ++table_.version;
        }
        rows.version = table_.version;
        plan_.rows = std::make_shared<const TableSchema>(std::move(rows));
        plan_.target = site_.held && table_ == *site_.held ? site_.held : std::make_shared<const TableSchema>(table_);
        return std::move(plan_);
    }

private:
    [[noreturn]] void refuse(std::string_view key, std::string_view why, std::string remedy) const {
        throw Error{ErrorKind::needs_person, fmt::format("table {}, {}: {}", source_.name.display(), key, why),
                    std::move(remedy)};
    }

    [[nodiscard]] std::optional<std::uint32_t> find(std::string_view key, const std::vector<std::string>& names,
                                                    const std::string& name) const {
        try {
            return find_column(names, name).transform([](int index) { return static_cast<std::uint32_t>(index); });
        } catch (const Error& error) {
            refuse(key, error.message(), error.remedy());
        }
    }

    [[nodiscard]] std::uint32_t expect(std::string_view key, const std::vector<std::string>& names,
                                       const std::string& name) const {
        if (const auto found = find(key, names, name)) return *found;
        if (std::ranges::contains(source_.computed, name, &ComputedColumn::name))
            refuse(key, fmt::format("the source does not send generated column {}", quoted_name(name)),
                   "Compute it with `set`.");
        const std::optional<std::string> near = nearest(name, names);
        refuse(key, fmt::format("there is no column {}", quoted_name(name)),
               near ? fmt::format("Did you mean {}?", *near) : "The columns are: " + join(names) + ".");
    }

    [[nodiscard]] std::shared_ptr<Formula> formula(std::string_view key, const std::string& text,
                                                   std::vector<Column> columns, Formula::Use use) const {
        try {
            return std::make_shared<Formula>(text, std::move(columns), use);
        } catch (const Error& error) {
            const bool is_word = use == Formula::Use::value && std::ranges::all_of(text, is_name_character);
            refuse(key, error.message(),
                   is_word ? fmt::format("For the text itself, write \"'{}'\", with both kinds of quote. {}", text,
                                         error.remedy())
                           : error.remedy());
        }
    }

    [[nodiscard]] bool is_set(const std::string& name) const {
        return std::ranges::contains(shape_.set, name, &TableShape::Pairs::value_type::first);
    }

    void choose_columns() {
        std::vector<bool> chosen(source_.columns.size(), shape_.columns.empty());
        for (const std::string& name : shape_.columns) {
            if ((!is_set(name) && !shape_.is_lenient) || find("columns", source_names_, name))
                chosen[expect("columns", source_names_, name)] = true;
        }
        std::vector<std::string> names = source_names_;
        for (const auto& [from, to] : shape_.rename) {
            if (!shape_.is_lenient || source_.index_of(from)) names[expect("rename", source_names_, from)] = to;
        }
        for (std::uint32_t index = 0; shape_.is_lenient && index < names.size(); ++index) {
            const bool is_key = shape_.key.empty() ? std::ranges::contains(source_.key, index)
                                                   : std::ranges::contains(shape_.key, names[index]);
            chosen[index] = is_key || (chosen[index] && !std::ranges::contains(shape_.without, source_names_[index]));
        }
        std::vector<bool> as_text(names.size());
        for (const std::string& name : shape_.as_text) as_text[expect("as_text", source_names_, name)] = true;
        for (std::uint32_t index = 0; index < names.size(); ++index) {
            if (!chosen[index]) continue;
            if (shape_.common_columns && site_.columns) {
                const auto there = find("columns", *site_.columns, names[index]);
                if (!there) continue;
                names[index] = (*site_.columns)[*there];
            }
            Column& column = table_.columns.emplace_back(source_.columns[index]);
            column.name = names[index];
            plan_.origins.push_back({.column = index, .is_printed = as_text[index] && column.type != ValueType{}});
            if (as_text[index]) column = {column.id, column.name, {}, "text", column.backfill, column.backfill_text};
        }
    }

    // It takes the place of a column of its name.
    void add_formula(const std::string& name, const std::string& expression) {
        Column column;
        ShapePlan::Origin origin;
        if (const auto copied = source_.index_of(expression)) {
            column = source_.columns[*copied];
            origin.column = *copied;
        } else {
            std::vector<Column> inputs = source_.columns;
            if (!source_.index_of("_time")) inputs.push_back({.name = "_time", .type = {ValueKind::timestamptz}});
            origin.formula = formula("set " + name, expression, std::move(inputs), Formula::Use::value);
            origin.reads_time = std::ranges::contains(origin.formula->inputs(), source_.columns.size());
            column = origin.formula->result();
        }
        column.id = made_up_id(name, 0);
        column.name = name;
        if (const auto namesake = table_.index_of(name)) {
            table_.columns[*namesake] = column;
            plan_.origins[*namesake] = origin;
        } else {
            table_.columns.push_back(column);
            plan_.origins.push_back(origin);
        }
    }

    void refuse_namesakes() const {
        std::vector<std::string> names = names_of(table_.columns);
        std::ranges::sort(names);
        if (const auto twice = std::ranges::adjacent_find(names); twice != names.end())
            refuse("rename", fmt::format("two columns would be named {}", quoted_name(*twice)),
                   "Rename the other too, or leave it out.");
    }

    // No copy brings back the values of old rows, so a column whose new type could lose some becomes another column.
    void part_from_old_values() {
        for (Column& column : table_.columns) {
            const auto id_after = [first = column.id](unsigned retypes) {
                return retypes == 0 ? first : made_up_id(std::to_string(std::to_underlying(first)), retypes);
            };
            for (unsigned retypes = 0; retypes < most_retypes; ++retypes) {
                const auto held = site_.held->index_of(id_after(retypes));
                if (!held) continue;
                column.id = id_after(holds_all_of(column, site_.held->columns[*held]) ? retypes : retypes + 1);
                break;
            }
        }
    }

    [[nodiscard]] std::optional<std::uint32_t> place_of(std::uint32_t source_column) const {
        const auto found = std::ranges::find_if(plan_.origins, [&](const ShapePlan::Origin& origin) {
            return !origin.formula && origin.column == source_column;
        });
        if (found == plan_.origins.end()) return std::nullopt;
        return static_cast<std::uint32_t>(found - plan_.origins.begin());
    }

    [[nodiscard]] bool is_constant(std::uint32_t column) const {
        const std::shared_ptr<Formula>& its = plan_.origins[column].formula;
        return its && its->inputs().empty();
    }

    void choose_key() {
        const std::vector<std::string> names = names_of(table_.columns);
        for (const std::string& name : shape_.key) {
            const auto renamed = find("key", names, name) ? std::nullopt : find("key", source_names_, name);
            const auto place = renamed ? place_of(*renamed) : std::nullopt;
            const std::uint32_t column = place ? *place : expect("key", names, name);
            if (!std::ranges::contains(table_.key, column)) table_.key.push_back(column);
            table_.key_kind = KeyKind::strict;
        }
        if (shape_.key.empty()) take_source_key();
        if (table_.key_kind == KeyKind::strict || shape_.mode == Mode::changelog || !table_.tenure.keeps_rows) return;
        refuse(shape_.mode == Mode::history ? "mode" : "deletes", "that takes a key, and the table has none",
               "Give it one with `key`.");
    }

    void take_source_key() {
        for (const std::uint32_t column : source_.key) {
            if (const auto place = place_of(column)) {
                table_.key.push_back(*place);
                continue;
            }
            table_.key.clear();
            if (source_.key_kind != KeyKind::strict || shape_.mode == Mode::changelog) return;
            refuse("columns",
                   fmt::format("key column {} would not reach the target as it is", quoted_name(source_names_[column])),
                   "Include it, or give another `key`.");
        }
        table_.key_kind = source_.key_kind;
        // Two sources may well have the same keys.
        for (const std::uint32_t column :
             plan_.owns && !table_.key.empty() ? plan_.owns->inputs() : std::span<const std::uint32_t>{}) {
            if (is_constant(column)) table_.key.push_back(column);
        }
    }

    void refuse_misplaced_time() const {
        for (std::uint32_t column = 0; column < plan_.origins.size(); ++column) {
            const bool finds_rows = table_.key_kind != KeyKind::strict || std::ranges::contains(table_.key, column) ||
                                    (plan_.owns && std::ranges::contains(plan_.owns->inputs(), column));
            if (!plan_.origins[column].reads_time || (shape_.mode == Mode::mirror && !finds_rows)) continue;
            refuse(
                "set " + table_.columns[column].name, "_time cannot be used here",
                "It is for a mirror with a key, outside that key and `owns`. The other modes have times of their own.");
        }
    }

    [[nodiscard]] bool keeps_columns() const { return table_.columns == source_.columns; }

    void note_needs() {
        std::vector<std::uint32_t> from;
        for (const std::uint32_t column : table_.key) {
            if (!is_constant(column))
                from.push_back(plan_.origins[column].formula ? UINT32_MAX : plan_.origins[column].column);
        }
        plan_.has_source_key = table_.key_kind == source_.key_kind && std::ranges::is_permutation(from, source_.key);
        plan_.has_assured_key =
            table_.key_kind != KeyKind::strict || shape_.mode == Mode::changelog ||
            (source_.key_kind == KeyKind::strict && std::ranges::all_of(source_.key, [&](std::uint32_t column) {
                 return std::ranges::contains(from, column);
             }));
        plan_.owns_by_source_columns =
            plan_.owns && std::ranges::none_of(plan_.owns->inputs(), [&](std::uint32_t column) {
                return is_set(table_.columns[column].name);
            });
        // Only a value of no fixed width can be absent. A formula of one input is then unchanged too.
        const auto could_lack_input = [&](const ShapePlan::Origin& origin) {
            return origin.formula && origin.formula->inputs().size() > 1 &&
                   std::ranges::any_of(origin.formula->inputs(), [&](std::uint32_t column) {
                       return column < source_.columns.size() && source_.columns[column].type.width() == 0 &&
                              !std::ranges::contains(source_.key, column);
                   });
        };
        plan_.needs_whole_rows = plan_.filter || table_.tenure.keeps_rows || !plan_.has_source_key ||
                                 std::ranges::any_of(plan_.origins, could_lack_input);
        const auto is_in_place = [](const auto& each) {
            const auto& [index, origin] = each;
            return !origin.formula && !origin.is_printed && std::cmp_equal(origin.column, index);
        };
        plan_.keeps_cells = !plan_.needs_whole_rows && shape_.owns.empty() &&
                            plan_.origins.size() == source_.columns.size() &&
                            std::ranges::all_of(std::views::enumerate(plan_.origins), is_in_place);
    }

    // Its id does not depend on what it has to be called.
    ColumnId add_own(const std::string& name, ValueKind kind, std::string source_type) {
        Column column{made_up_id(name, most_retypes + 1), name, {kind}, std::move(source_type), Backfill::null};
        while (std::ranges::contains(table_.columns, column.name,
                                     [](const Column& each) { return lower_case(each.name); }))
            column.name.insert(0, "_");
        return table_.columns.emplace_back(std::move(column)).id;
    }

    void add_own_columns() {
        using enum ValueKind;
        if (shape_.mode == Mode::changelog) {
            table_.key_kind = KeyKind::none;
            table_.key.clear();
            table_.inserts_only = table_.whole_rows = true;
            add_own("_op", string, "text");
            add_own("_offset", int64, "bigint");
            add_own("_ordinal", int64, "bigint");
            add_own("_time", timestamptz, zoned_time);
            add_own("_txn", string, "text");
            add_own("_before", string, "json");
            add_own("_absent", string, "text[]");
        } else if (shape_.mode == Mode::history) {
            table_.tenure.since = add_own("_valid_from", timestamptz, zoned_time);
            table_.key.push_back(static_cast<std::uint32_t>(table_.columns.size()));
            table_.tenure.until = add_own("_valid_to", timestamptz, zoned_time);
        } else if (shape_.deletes == Deletes::soft) {
            table_.tenure.until = add_own("_deleted_at", timestamptz, zoned_time);
        }
    }

    const TableShape& shape_;
    const TableSchema& source_;
    const ShapeSite& site_;
    const std::vector<std::string> source_names_;
    ShapePlan plan_;
    TableSchema table_{.id = source_.id,
                       .version = source_.version,
                       .name = target_name(shape_, source_.name),
                       .inserts_only = source_.inserts_only,
                       .whole_rows = source_.whole_rows};
};

}  // namespace

bool reads_same_columns(const ShapePlan& before, const ShapePlan& after) {
    const auto ids_read = [](const ShapePlan& plan, const ShapePlan::Origin& origin) {
        std::set<ColumnId> ids;
        for (const std::uint32_t column : origin.formula ? origin.formula->inputs() : std::span{&origin.column, 1}) {
            if (column < plan.source->columns.size()) ids.insert(plan.source->columns[column].id);
        }
        return ids;
    };
    if (before.filter && ids_read(before, {.formula = before.filter}) != ids_read(after, {.formula = after.filter}))
        return false;
    return std::ranges::all_of(std::views::zip(after.rows->columns, after.origins), [&](const auto& each) {
        const auto& [column, origin] = each;
        const std::set<ColumnId> ids = ids_read(after, origin);
        if (const auto was = before.rows->index_of(column.id)) return ids == ids_read(before, before.origins[*was]);
        // Only a column that is new at the source has its backfill in every row.
        return !origin.formula && !before.source->index_of(*ids.begin());
    });
}

TableName target_name(const TableShape& shape, const TableName& source) {
    return shape.as ? shape.as->filled_from(source, usual_schema) : source;
}

bool could_need_whole_rows(const ShapePtr& shape, const SchemaPtr& source) {
    if (!shape->where.empty() || shape->mode != Mode::mirror || shape->deletes != Deletes::apply) return true;
    if (shape->key.empty() && shape->set.empty() && shape->replace.empty()) return false;
    try {
        return plan_shape(shape, source).needs_whole_rows;
    } catch (const Error&) {
        return true;
    }
}

// Capture asks often, and planning is slow.
std::function<bool(const TableSchema&)> whole_rows_for(std::vector<Shapes> sinks) {
    std::erase_if(sinks, std::mem_fn(&Shapes::is_plain));
    if (sinks.empty()) return {};
    return [sinks, answers = std::map<TableId, std::pair<TableSchema, bool>>{}](const TableSchema& table) mutable {
        auto& [asked, answer] = answers[table.id];
        if (asked == table) return answer;
        asked = table;
        return answer = std::ranges::any_of(sinks, [&](const Shapes& shapes) {
                   const ShapePtr shape = shapes.find(table.name);
                   return shape && could_need_whole_rows(shape, std::make_shared<const TableSchema>(table));
               });
    };
}

Problem share_a_target(const TableName& one, const TableName& other, const TableName& target) {
    return {fmt::format("tables {} and {} would both write target table {}", one.display(), other.display(),
                        target.display()),
            "Give each another name with `as`, or each its own rows with `owns`."};
}

ShapeSite site_of(SchemaPtr held) {
    if (!held) return {};
    std::vector<std::string> columns = names_of(held->columns);
    return {std::move(held), std::move(columns)};
}

ShapePlan plan_shape(const ShapePtr& shape, const SchemaPtr& source, const ShapeSite& site) {
    if (!shape->fault.empty()) {
        throw Error{ErrorKind::needs_person, fmt::format("table {}: {}", source->name.display(), shape->fault),
                    "Change the connector files, or write this sink in YAML."};
    }
    if (shape->digest() != 0) return Planner{shape, source, site}.plan();
    ShapePlan plan{.shape = shape,
                   .source = source,
                   .target = source,
                   .rows = source,
                   .keeps_cells = true,
                   .has_source_key = true};
    for (std::uint32_t column = 0; column < source->columns.size(); ++column) plan.origins.push_back({column});
    return plan;
}

}  // namespace tailrace
