#include "connectors/mysql/sink_layouts.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/random.h"
#include "base/text.h"
#include "change/value_parser.h"
#include "connectors/mysql/sink_survey.h"
#include "connectors/mysql/sink_types.h"
#include "connectors/mysql/slot.h"
#include "connectors/mysql/sql.h"
#include "pipeline/sink_claims.h"

namespace tailrace::mysql::target {

void Layouts::load(const LogId& log) {
    definer_.exclusively([&] {
        for (const LayoutRecord& record : ledger_.layouts_of(definer_.connection(), log)) {
            if (std::optional<Layout> layout = definer_.recover(record)) {
                layouts_[record.id] = *std::move(layout);
            } else {
                remove(record.id);
            }
        }
    });
}

const Layout& Layouts::at(LayoutId id) const {
    const auto found = layouts_.find(id);
    if (found != layouts_.end()) return found->second;
    throw Error{ErrorKind::needs_person, "the target's bookkeeping lacks the layout of a table",
                "Drop the sink, and add it again."};
}

TableName Layouts::place_of(const TableSchema& schema) const {
    return writer_.server.place_of(schema.name, feed_.database);
}

const Claim* Layouts::claim_on(LayoutId id) const {
    const auto found = claims_.find(id);
    return found != claims_.end() ? &found->second : nullptr;
}

const Layout* Layouts::holder_of(const TableName& name) const {
    for (const auto& [id, layout] : layouts_) {
        if (layout.name != name || !layout.schema->tenure.owns.empty()) continue;
        if (const Claim* claim = claim_on(id); claim == nullptr || claim->state != Claim::State::released)
            return &layout;
    }
    return nullptr;
}

void Layouts::remove(LayoutId id) {
    ledger_.remove(definer_.connection(), id);
    layouts_.erase(id);
}

void Layouts::carry_out(const Plan& plan, const TargetTable* table) {
    const bool stops = options_.on_schema_change == SchemaChangePolicy::stop || plan.is_for_the_user;
    if (table != nullptr && !plan.sql.empty() && stops) definer_.leave_to_user(plan, *table);
    definer_.carry_out(plan, table);
    layouts_[plan.next.id] = plan.next;
}

Plan Layouts::plan(const Layout& layout, const TargetTable& table, const SchemaPtr& after, const TableName& name,
                   OldRows rows) {
    const auto is_unused = [&](const TargetColumn& there, const Column& column) {
        if (!there.type || !can_hold(*there.type, column)) return false;
        if (there.is_generated) return true;
        const Slot slot{column, there.name, *there.type, writer_.server.is_mariadb};
        Buffer room;
        Buffer match;
        slot.write_exact_match(
            match, column.backfill == Backfill::value ? parse_cell(room, column.type, column.backfill_text) : Cell{});
        return definer_.connection().execute(
                   fmt::format("SELECT 1 FROM {} WHERE NOT {} <=> NULL AND ({}) IS NOT TRUE LIMIT 1", quote(table.name),
                               slot.quoted(), match.view())) == 0;
    };
    return plan_evolution({writer_.server, options_, layout, table, after, name, rows, is_unused});
}

// A read by the writer would lock the table against the definer.
void Layouts::expect_no_rows(const TableSchema& schema, const TableName& name,
                             const std::vector<LayoutRecord>& holders) {
    if (has_rows(writer_.touched.contains(name) ? writer_.connection : definer_.connection(), name, schema.tenure))
        throw is_not_empty(schema, name, !holders.empty()).error();
}

LayoutId Layouts::take(const SchemaPtr& schema, bool with_its_rows) {
    const auto made = std::ranges::find_if(layouts_, [&](const auto& each) {
        return each.second.table == schema->id && claim_on(each.first) == nullptr && each.second.step_of(*schema);
    });
    LayoutId id{};
    if (made != layouts_.end() && has_table(definer_.connection(), made->second.name)) {
        id = made->first;
    } else {
        definer_.exclusively([&] { id = take_anew(schema, with_its_rows); });
    }
    if (!with_its_rows) expect_no_rows(*schema, at(id).name, {});
    return id;
}

LayoutId Layouts::take_anew(const SchemaPtr& schema, bool with_its_rows) {
    throw_first(check_definable(*schema));
    const TableName name = place_of(*schema);
    if (schema->tenure.owns.empty()) vacate(name, *schema);
    const Layout blank{.id = LayoutId{random_u64()}, .table = schema->id, .name = name, .schema = schema};
    const std::optional<TargetTable> table = inspect(definer_.connection(), name);
    std::vector<LayoutRecord> holders = ledger_.layouts_named(definer_.connection(), name);
    std::erase_if(holders, [&](const LayoutRecord& each) {
        const Claim* claim = claim_on(each.id);
        return layouts_.contains(each.id) && (claim == nullptr || !claim->is_live());
    });
    throw_first(obstacles_to_claim({writer_.server, options_, feed_, *schema, name, table, holders, with_its_rows}));
    std::erase_if(holders, [&](const LayoutRecord& each) {
        return layouts_.contains(each.id) || (table && each.layout->schema->tenure.owns != schema->tenure.owns);
    });
    if (table && !with_its_rows && can_tell_its_rows(*schema, *table)) expect_no_rows(*schema, name, holders);
    for (const LayoutRecord& outdated : holders) remove(outdated.id);
    carry_out(table ? plan(blank, *table, schema, name, OldRows::are_stale)
                    : plan_creation(writer_.server, blank, schema, name),
              table ? &*table : nullptr);
    return blank.id;
}

bool Layouts::follow(LayoutId id, const SchemaPtr& schema, OldRows rows) {
    Layout layout = at(id);
    const bool is_known = layout.step_of(*schema).has_value();
    if (is_known && (rows == OldRows::stay_right || !layout.is_at(*schema))) return false;
    throw_first(check_definable(*schema));
    const bool keeps_name = options_.on_schema_change == SchemaChangePolicy::ignore || schema->tenure.shares_columns ||
                            (is_known && layout.is_aside);
    const TableName name = keeps_name ? layout.name : place_of(*schema);
    bool voids_rows = false;
    definer_.exclusively([&] {
        std::optional<TargetTable> table = inspect(definer_.connection(), layout.name);
        // The user may have renamed it already.
        if (!table && rows == OldRows::stay_right && holder_of(name) == nullptr)
            table = inspect(definer_.connection(), name);
        if (name != (table ? table->name : layout.name)) {
            vacate(name, *schema);
            if (has_table(definer_.connection(), name)) {
                throw Error{ErrorKind::needs_person,
                            fmt::format("target table {} is now {} at the source, but that name is taken at the target",
                                        layout.name.display(), schema->name.display()),
                            "Rename or drop what has it, and run the same command again."};
            }
        }
        if (!table && rows == OldRows::stay_right) throw table_has_gone(layout.name).error();
        if (!table) throw_first(obstacles_to_claim({writer_.server, options_, feed_, *schema, name, table, {}}));
        const Plan next =
            table ? plan(layout, *table, schema, name, rows) : plan_creation(writer_.server, layout, schema, name);
        carry_out(next, table ? &*table : nullptr);
        voids_rows = next.voids_rows;
    });
    return voids_rows;
}

// Our table of that name is one that the source has dropped, or one whose own rename is still to come.
void Layouts::vacate(const TableName& name, const TableSchema& wanted_by) {
    const Layout* holder = holder_of(name);
    if (holder == nullptr) return;
    const Claim* claim = claim_on(holder->id);
    if (claim == nullptr) {
        remove(holder->id);
        return;
    }
    if (claim->is_live() && claim->schema->name != wanted_by.name && place_of(*claim->schema) == name)
        throw names_collide(claim->schema->name, wanted_by.name, name).error();
    TableName aside = name;
    for (int number = 1; aside == name || holder_of(aside) != nullptr || has_table(definer_.connection(), aside);
         ++number)
        aside.table = with_suffix(name.table, claim->is_live() ? "_replaced" : "_dropped", number);
    rename_table(*holder, aside, true);
}

void Layouts::rename_table(const Layout& layout, const TableName& name, bool is_aside) {
    const std::optional<TargetTable> table = inspect(definer_.connection(), layout.name);
    Plan plan{layout, table ? fmt::format("ALTER TABLE {} RENAME TO {}", quote(layout.name), quote(name)) : ""};
    plan.next.name = name;
    plan.next.is_aside = is_aside;
    carry_out(plan, table ? &*table : nullptr);
}

void Layouts::give_back_names() {
    for (const auto& [id, claim] : claims_) {
        if (!claim.is_live() || !at(id).is_aside || options_.on_schema_change != SchemaChangePolicy::evolve) continue;
        const TableName name = place_of(*claim.schema);
        if (holder_of(name) != nullptr || !at(id).is_at(*claim.schema)) continue;
        const Layout& layout = at(id);
        definer_.exclusively([&] {
            if (!has_table(definer_.connection(), name)) rename_table(layout, name, false);
        });
    }
}

bool Layouts::settle(const Claim& claim) {
    Layout layout = at(claim.layout);
    if (claim.state == Claim::State::doomed) drop_doomed_table(layout.name);
    if (!claim.is_live()) {
        if (claim.state != Claim::State::released && has_table(definer_.connection(), layout.name)) return true;
        remove(layout.id);
        return false;
    }
    if (const std::size_t passed = layout.step_of(*claim.schema).value_or(0); passed > 0) {
        layout.steps.erase(layout.steps.begin(), layout.steps.begin() + static_cast<std::ptrdiff_t>(passed));
        carry_out({layout}, nullptr);
    }
    if (layout.steps.size() == 1 && std::ranges::any_of(layout.places, &Layout::Place::is_kept))
        definer_.exclusively([&] { drop_doomed_columns(layout); });
    return true;
}

void Layouts::drop_doomed_table(const TableName& name) {
    if (options_.on_schema_change != SchemaChangePolicy::stop) {
        if (options_.allow_drops) definer_.exclusively([&] { definer_.drop_table(name); });
    } else if (has_table(definer_.connection(), name)) {
        throw Error{
            ErrorKind::needs_person,
            fmt::format("target table {} was dropped at the source, and on_schema_change is stop", name.display()),
            fmt::format("Rename it or run this at the target, then resume the sink: DROP TABLE {};", quote(name))};
    }
}

// Those that the user has dropped are forgotten too.
void Layouts::drop_doomed_columns(const Layout& layout) {
    const std::optional<TargetTable> table = inspect(definer_.connection(), layout.name);
    if (!table) return;
    Plan plan{layout};
    std::vector<std::string> actions;
    const std::size_t gone = std::erase_if(plan.next.places, [&](const Layout::Place& place) {
        const bool exists = table->find(place.name) != nullptr;
        if (exists && place.is_doomed) actions.push_back("DROP COLUMN " + quote(place.name));
        return place.is_doomed || (place.is_kept && !exists);
    });
    if (!actions.empty()) plan.sql = fmt::format("ALTER TABLE {} {}", quote(layout.name), join(actions));
    if (gone > 0) carry_out(plan, &*table);
}

}  // namespace tailrace::mysql::target
