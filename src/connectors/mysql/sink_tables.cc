// MySQL commits at each DDL statement, and a checkpoint can fall only at the end of an entry. So DDL cannot stand among
// the rows, where the log has it. It runs ahead of them instead, and a table has two records:
//
//   its claim    says what its rows are. It commits with them, and with the checkpoint.
//   its layout   says which table and columns hold which of the source's. It is written with each statement.
//
// Say entry 7 has an insert, a rename of column a to b, and an update. The insert locks the table, so at the rename the
// transaction is rolled back, the column is renamed, and entry 7 is delivered again. The insert now finds its column
// through the layout, the rename is among the layout's steps and does nothing, and the rows commit together. A crash at
// any point leads to the same second delivery.
//
// For that, earlier changes must fit the later table. So a column or a table is dropped only after the commit. Where
// they might not fit, under another type or key, a copy is about to replace them: the claim is marked as awaiting it
// before the statement, and they are passed over.
#include "connectors/mysql/sink_tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/random.h"
#include "change/value_parser.h"
#include "connectors/mysql/sink_details.h"
#include "connectors/mysql/sink_tenure.h"
#include "connectors/mysql/sink_types.h"
#include "connectors/mysql/sql.h"
#include "pipeline/sink_claims.h"

namespace tailrace::mysql::target {
namespace {

using State = Claim::State;
using Chunks = Claim::Chunks;

// The user may alter a table too.
constexpr std::chrono::seconds look_period{5};

}  // namespace

void SinkTables::load(const LogId& log) {
    layouts_.load(log);
    for (const Claim& claim : ledger_.claims_of(definer_.connection(), log)) {
        if (log == feed_.log && !layouts_.settle(claim)) continue;
        claims_[claim.layout] = claim;
        if (claim.is_live()) live_[claim.schema->id] = claim.layout;
        if (log != feed_.log) edited_.insert(claim.layout);
        if (log == feed_.log) make_details(claims_[claim.layout]);
    }
}

std::map<TableId, SinkState::Table> SinkTables::states() const {
    return tables_among(std::ranges::to<std::vector>(std::views::values(claims_)));
}

Problems SinkTables::warnings() const {
    Problems warnings;
    for (const auto& [id, claim] : claims_) {
        const Layout& layout = layouts_.at(id);
        const std::string name = layout.name.display();
        if (claim.state == State::dropped || claim.state == State::doomed)
            warnings.push_back(kept_table_warning(layout.name, fmt::format("DROP TABLE {};", quote(layout.name))));
        if (!claim.is_live() || !layout.is_at(*claim.schema)) continue;
        for (const Layout::Place& place : layout.places) {
            if (!place.is_kept) continue;
            warnings.push_back(kept_column_warning(
                layout.name, quote(place.name),
                fmt::format("ALTER TABLE {} DROP COLUMN {};", quote(layout.name), quote(place.name))));
        }
        for (const Column& column : claim.schema->columns) {
            if (!layout.skipped.contains(column.id)) continue;
            warnings.push_back(Problem::warning(
                fmt::format("target table {} goes without column {}: that change was ignored", name,
                            quote(column.name)),
                fmt::format("To catch up, set on_schema_change: evolve and run `tailrace snapshot {}`.",
                            claim.schema->name.display())));
        }
        if (layout.name != writer_.server.place_of(claim.schema->name, feed_.database)) {
            warnings.push_back(
                Problem::warning(fmt::format("table {} is {} at the target", claim.schema->name.display(), name),
                                 layout.is_aside ? "Another has its name. Resume any table that is paused."
                                                 : "To have it renamed, set on_schema_change: evolve."));
        }
        if (details_left_out_.contains(id)) warnings.append_range(details_left_out_.at(id));
        if (claim.is_adopted) warnings.push_back(adopted_warning("table " + name + " was"));
        if (const auto computed = warn_of_computed(*claim.schema)) warnings.push_back(*computed);
    }
    return warnings;
}

const Claim* SinkTables::find(TableId table) const {
    const auto found = live_.find(table);
    return found != live_.end() ? &claims_.at(found->second) : nullptr;
}

Claim* SinkTables::edit(TableId table) {
    const auto found = live_.find(table);
    if (found == live_.end()) return nullptr;
    edited_.insert(found->second);
    destinations_.erase(table);
    return &claims_.at(found->second);
}

void SinkTables::save() {
    for (const LayoutId id : edited_) ledger_.save(writer_.connection, claims_.at(id), layouts_.at(id).name);
}

bool SinkTables::settle() {
    if (std::exchange(has_settled_, true) && edited_.empty()) return false;
    for (const LayoutId id : std::exchange(edited_, {})) {
        if (layouts_.settle(claims_.at(id))) {
            make_details(claims_.at(id));
        } else {
            claims_.erase(id);
        }
    }
    layouts_.give_back_names();
    destinations_.clear();
    return true;
}

bool SinkTables::is_void(const Claim& claim) const {
    const Layout& layout = layouts_.at(claim.layout);
    return layout.steps.size() > 1 && layout.is_void_for(*claim.schema);
}

const Destination& SinkTables::destination(const SchemaPtr& schema) {
    const Claim& claim = claims_.at(live_.at(schema->id));
    const Layout& layout = layouts_.at(claim.layout);
    writer_.touched.insert(layout.name);
    if (const auto known = destinations_.find(schema->id); known != destinations_.end()) {
        const auto& [to, at] = known->second;
        if (to.schema->version == schema->version && to.table.name == layout.name && Clock::now() - at < look_period)
            return to;
        destinations_.erase(known);
    }
    std::optional<TargetTable> table = inspect(writer_.connection, layout.name);
    if (!table) throw table_has_gone(layout.name).error();
    Destination to{writer_.server, layout, *std::move(table), schema};
    to.is_lenient = claim.is_adopted || claim.chunks != Chunks::none;
    to.written_keys = claim.written_keys;
    to.written_keys_table = ledger_.written_keys();
    return destinations_.try_emplace(schema->id, std::move(to), Clock::now()).first->second.destination;
}

const Destination* SinkTables::destination_unless_void(const SchemaPtr& schema) {
    return is_void(claims_.at(live_.at(schema->id))) ? nullptr : &destination(schema);
}

void SinkTables::add_details(const std::vector<TableDetail>& details) {
    std::map<TableId, std::vector<TableDetail>> by_table;
    for (const TableDetail& detail : details) by_table[detail.table].push_back(detail);
    for (auto& [table, its] : by_table) {
        if (Claim* claim = edit(table)) claim->details = std::move(its);
    }
}

// Not ahead of the rows, like other DDL: those that were delivered again would take a new column's later default.
void SinkTables::make_details(Claim& claim) {
    const Layout& layout = layouts_.at(claim.layout);
    if (claim.details.empty()) return;
    if (claim.state == State::consistent && layout.mirrors(*claim.schema) && options_.schema == SchemaPolicy::full) {
        definer_.exclusively([&] {
            // A new index would pass for the effect of a statement that was only intended.
            ledger_.save(definer_.connection(), layout);
            details_left_out_[claim.layout] =
                TargetDetails{definer_.connection(), {{claim.schema->id, {layout.name, claim.schema}}}}.create(
                    claim.details, Writes::continue_to_arrive);
        });
    }
    claim.details.clear();
    ledger_.save(definer_.connection(), claim, layout.name);
}

void SinkTables::retire(const SchemaPtr& schema, Timestamp at, Retiring which) {
    const Destination& to = destination(schema);
    if (which == Retiring::leftovers && to.written_keys == KeySetId{}) return;
    retire_rows(writer_.connection, to, at, which == Retiring::leftovers ? to.is_unwritten() : "TRUE");
}

std::vector<std::optional<LiveVersion>> SinkTables::look_up(const SchemaPtr& schema, std::span<const Row> rows) {
    return look_up_versions(writer_.connection, destination(schema), rows);
}

void SinkTables::follow(Claim& claim, const SchemaPtr& schema, OldRows rows) {
    if (layouts_.follow(claim.layout, schema, rows)) claim.state = State::copying;
    const SchemaPtr before = std::exchange(claim.schema, schema);
    if (*before != *schema) claim.details.clear();
    if ((rows == OldRows::stay_right || schema->tenure.keeps_rows) && !schema->tenure.shares_columns && !is_void(claim))
        backfill(claim, *before);
}

void SinkTables::backfill(const Claim& claim, const TableSchema& before) {
    const TableSchema& schema = *claim.schema;
    for (std::uint32_t index = 0; index < schema.columns.size(); ++index) {
        const Column& column = schema.columns[index];
        const Layout::Place* place = layouts_.at(claim.layout).find(column.id);
        if (column.backfill != Backfill::value || before.index_of(column.id) || place == nullptr || place->has_backfill)
            continue;
        const Destination& to = destination(claim.schema);
        if (!std::ranges::contains(to.written, index) || !has_rows(writer_.connection, to.table.name, {})) continue;
        Buffer room;
        std::vector<Cell> cells(schema.columns.size(), {CellState::absent, {}});
        cells[index] = parse_cell(room, column.type, column.backfill_text);
        Buffer sql;
        sql.append(fmt::format("UPDATE {} SET ", to.sql_name));
        to.write_assignments(sql, Row{cells.data()});
        writer_.connection.execute(sql.view());
    }
    destinations_.erase(schema.id);
}

Claim& SinkTables::claim_for(const SchemaPtr& schema, OldRows rows, bool with_its_rows) {
    if (Claim* claim = edit(schema->id)) {
        stop_chunks(*claim);
        follow(*claim, schema, rows);
        return *claim;
    }
    const LayoutId id = layouts_.take(schema, with_its_rows);
    claims_[id] = {.layout = id, .schema = schema, .is_first_copy = true};
    live_[schema->id] = id;
    return *edit(schema->id);
}

void SinkTables::empty(const Claim& claim) {
    const TableName& name = layouts_.at(claim.layout).name;
    if (!writer_.touched.contains(name) &&
        (!has_table(definer_.connection(), name) || !has_rows(definer_.connection(), name, claim.schema->tenure)))
        return;
    writer_.touched.insert(name);
    writer_.connection.execute(fmt::format("DELETE FROM {} WHERE {}", quote(name), is_owned(claim.schema->tenure)));
}

void SinkTables::stop_chunks(Claim& claim) {
    ledger_.clear(writer_.connection, std::exchange(claim.written_keys, KeySetId{}));
    claim.chunks = Chunks::none;
}

void SinkTables::note_whole(Claim& claim) const {
    if (is_void(claim)) return;
    claim.state = State::consistent;
    claim.is_first_copy = claim.is_adopted = false;
}

void SinkTables::begin_copy(const SchemaPtr& schema) {
    const bool is_new = !live_.contains(schema->id);
    Claim& claim = claim_for(schema, OldRows::are_stale);
    if (!is_new && !schema->tenure.keeps_rows) empty(claim);
    claim.state = State::copying;
    claim.is_adopted = false;
}

void SinkTables::finish_copy(TableId table) {
    if (Claim* claim = edit(table)) note_whole(*claim);
}

void SinkTables::adopt(const SchemaPtr& schema) {
    Claim& claim = claim_for(schema, OldRows::stay_right, true);
    note_whole(claim);
    claim.is_adopted = true;
}

void SinkTables::begin_chunks(const SchemaPtr& schema, bool all_rows) {
    const Claim* known = edit(schema->id);
    const bool awaits_copy = known != nullptr && known->state == State::copying;
    Claim& claim = claim_for(schema, all_rows || awaits_copy ? OldRows::are_stale : OldRows::stay_right);
    claim.chunks = all_rows ? Chunks::all_rows : Chunks::some_rows;
    const TableName& name = layouts_.at(claim.layout).name;
    if (all_rows &&
        has_rows(writer_.touched.contains(name) ? writer_.connection : definer_.connection(), name, schema->tenure))
        claim.written_keys = KeySetId{random_u64() | 1U};
}

void SinkTables::end_chunks(TableId table, bool abandoned) {
    if (!live_.contains(table)) return;
    if (const Claim& claim = claims_.at(live_.at(table));
        !abandoned && claim.written_keys != KeySetId{} && !claim.schema->tenure.keeps_rows && !is_void(claim)) {
        const Destination& to = destination(claim.schema);
        writer_.connection.execute(fmt::format("DELETE FROM {} WHERE {} AND {}", to.sql_name,
                                               is_owned(claim.schema->tenure), to.is_unwritten()));
    }
    Claim& claim = *edit(table);
    if (!abandoned && claim.chunks == Chunks::all_rows) note_whole(claim);
    stop_chunks(claim);
}

void SinkTables::alter(const SchemaPtr& after) {
    Claim* claim = edit(after->id);
    if (claim != nullptr && (claim->state != State::copying || claim->chunks != Chunks::none))
        follow(*claim, after, OldRows::stay_right);
}

void SinkTables::invalidate(TableId table) {
    if (Claim* claim = edit(table)) {
        stop_chunks(*claim);
        claim->state = State::copying;
    }
}

// Part of a first copy is of no use to anyone, and would be in the way of the next.
void SinkTables::release(TableId table) {
    Claim* claim = edit(table);
    if (claim == nullptr) return;
    stop_chunks(*claim);
    if (claim->is_first_copy) empty(*claim);
    claim->state = State::released;
    live_.erase(table);
}

void SinkTables::drop(TableId table) {
    Claim* claim = edit(table);
    if (claim == nullptr) return;
    release(table);
    if (options_.allow_drops || options_.on_schema_change == SchemaChangePolicy::stop) {
        claim->state = State::doomed;
    } else if (!claim->is_first_copy) {
        claim->state = State::dropped;
    }
}

}  // namespace tailrace::mysql::target
