#include "connectors/postgres/sink_tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/report.h"
#include "connectors/postgres/sink_evolve.h"
#include "connectors/postgres/sink_fit.h"
#include "connectors/postgres/sink_leftovers.h"
#include "connectors/postgres/sink_shared.h"
#include "connectors/postgres/sink_split.h"
#include "connectors/postgres/sink_stage.h"
#include "pipeline/split.h"

namespace tailrace::postgres {
namespace {

using Chunks = Claim::Chunks;
using Lag = Layout::Lag;
using State = Claim::State;

constexpr const char* references_query =
    "SELECT conrelid::regclass, conname FROM pg_constraint WHERE confrelid = $1 AND conrelid <> $1 AND contype = 'f' "
    "AND conparentid = 0";

void note_full_copy(Claim& claim) {
    claim.state = claim.has_stage ? State::staged : State::consistent;
    claim.adopted = false;
    claim.first_copy = false;
    if (claim.layout.lag == Lag::catching_up) claim.layout.lag = Lag::none;
}

}  // namespace

const Destination& SinkTables::destination(const SchemaPtr& schema) {
    const auto found = destinations_.find(schema->id);
    if (found != destinations_.end() && found->second.schema->version == schema->version) return found->second;
    Claim claim = claims_.at(schema->id);
    if (!claim.schema) {
        claim = claims_.stored(schema->id);
        claim.schema = schema;
        claim.layout = layout_of(*schema, inspect_existing(connection_, claim.name));
        definer_.follow_types_of(*schema);
        claims_.store(claim);
    }
    TargetTable table =
        inspect_existing(connection_, claim.has_stage ? ledger_.stage_of(claim) : claims_.present_name(claim));
    if (!claim.has_stage && claim.layout.lag != Lag::behind) allow_for_early_change(claim, *schema, table);
    throw_first(check_fit(table, as_at_target(*schema, claim.layout, table), definer_.role()));
    throw_first(check_split(connection_, definer_, table, *schema));
    const std::vector<std::string> names = names_at_target(*schema, claim.layout, table);
    Destination to{schema, std::move(table), names};
    // Without its deletes, a table may have a key that is inserted.
    const bool has_deleted_rows =
        schema->tenure.keeps_rows && !schema->tenure.since && schema->key_kind == KeyKind::strict;
    to.lenient = claim.adopted || claim.chunks != Chunks::none || has_deleted_rows;
    if (claim.records_keys()) to.written_keys = ledger_.written_keys_of(claim);
    return destinations_.insert_or_assign(schema->id, std::move(to)).first->second;
}

// The user may have made a change that the log has yet to bring, and rows from before it may share its transaction.
// They go to wherever their columns are now, but are committed only if the change does come.
void SinkTables::allow_for_early_change(Claim& claim, const TableSchema& schema, const TargetTable& table) {
    const auto moved = std::ranges::find_if(schema.columns, [&](const Column& column) {
        const TargetColumn* found = claim.layout.locate(table, column.id, column.name);
        return found == nullptr || found->name != column.name;
    });
    if (table.name == claim.name && moved == schema.columns.end()) return;
    const std::string name = claim.name.display();
    const bool is_gone = moved != schema.columns.end() && claim.layout.locate(table, moved->id, moved->name) == nullptr;
    unexplained_[schema.id] =
        is_gone
            ? Problem{fmt::format("target table {} lacks column {}", name, quote(moved->name)),
                      fmt::format("Its values have gone with it. To add and fill it again, run `tailrace snapshot {}`.",
                                  name)}
            : Problem{
                  fmt::format("table {} or one of its columns was renamed at the target, and not at the source", name),
                  "Put the name back, and run the same command again."};
    claim.layout.lag = Lag::behind;
}

void SinkTables::expect_changes_explained() const {
    if (!unexplained_.empty()) throw unexplained_.begin()->second.error();
}

bool SinkTables::has_deferrable(TableId table) {
    const Claim* claim = claims_.find(table);
    const std::optional<TargetTable> found = claim != nullptr ? inspect(connection_, claim->name) : std::nullopt;
    return found && found->has_deferrable;
}

void SinkTables::store(const Claim& claim) {
    claims_.store(claim);
    destinations_.erase(claim.table);
}

std::optional<Claim> SinkTables::surviving_claim(const TableSchema& schema) {
    if (claims_.find(schema.id) == nullptr) return std::nullopt;
    Claim claim = claims_.stored(schema.id);
    claims_.notice_rename(claim, schema.name);
    if (inspect(connection_, claim.name)) return claim;
    drop_working_tables(claim);
    claims_.release(schema.id);
    return std::nullopt;
}

// A table that has fallen behind catches up only with a copy: the values of the columns that it did without are lost.
void SinkTables::conform(Claim& claim, const SchemaPtr& schema, bool before_full_copy) {
    if (schema->tenure.shares_columns) {
        conform_shared(claim, schema, before_full_copy);
        return;
    }
    const bool behind = claim.layout.lag == Lag::behind;
    const bool stale = claim.state == State::copying || (behind && before_full_copy);
    const bool renamed = claims_.notice_rename(claim, schema->name);
    const SchemaPtr before = claim.schema;
    definer_.follow_types_of(before ? *before : *schema);
    definer_.make_types(*schema, stale && before_full_copy);
    if (definer_.options().on_schema_change == SchemaChangePolicy::ignore || (behind && !before_full_copy)) {
        leave_behind(claim, *schema);
    } else {
        if (!renamed) claims_.rename(claim, schema->name);
        const Lag lag = behind ? Lag::catching_up : claim.layout.lag;
        claim.layout =
            evolve(connection_, definer_,
                   {claim.name, claim.layout, before.get(), schema.get(), stale && before_full_copy, claim.created});
        claim.layout.lag = lag;
    }
    claim.schema = schema;
    definer_.follow_types_of(*schema);
    // A type, or a name that was vacated, may be another table's too.
    if (!before || before->types != schema->types || !renamed) destinations_.clear();
}

void SinkTables::conform_shared(Claim& claim, const SchemaPtr& schema, bool before_full_copy) {
    take_turn_to_define(connection_);
    definer_.follow_types_of(claim.schema ? *claim.schema : *schema);
    definer_.make_types(*schema, false);
    if (is_key_share(schema->tenure.owns) && claim.schema && !before_full_copy)
        backfill_share(connection_, definer_, *schema, *claim.schema);
    add_shared_columns(connection_, definer_, *schema, claim.schema.get());
    claim.layout = layout_of(*schema, inspect_existing(connection_, claim.name));
    claim.schema = schema;
    definer_.follow_types_of(*schema);
    destinations_.clear();
}

void SinkTables::leave_behind(Claim& claim, const TableSchema& schema) {
    const TargetTable table = inspect_existing(connection_, claim.name);
    bool differs = claim.name != schema.name;
    for (const Column& column : schema.columns) {
        const TargetColumn* found = claim.layout.locate(table, column.id, column.name);
        differs |= found == nullptr || found->name != column.name;
        if (found == nullptr || claim.layout.find(column.id) != nullptr) continue;
        if (claim.schema && !has_column(*claim.schema, column.id)) definer_.add_column(table, column);
        claim.layout.places.push_back({column.id, found->name, found->number});
    }
    for (const ComputedColumn& column : schema.computed) differs |= table.find(column.name) == nullptr;
    if (differs) claim.layout.lag = Lag::behind;
}

void SinkTables::make_key(const Claim& claim) {
    std::vector<TargetTable> tables{inspect_existing(connection_, claim.name)};
    if (claim.has_stage) tables.push_back(inspect_existing(connection_, ledger_.stage_of(claim)));
    for (const TargetTable& table : tables) {
        const TableSchema schema = as_at_target(*claim.schema, claim.layout, table);
        throw_first(check_fit(table, schema, definer_.role()));
        (table.name == claim.name ? definer_ : bookkeeper_).make_key(table, schema);
    }
}

// With the target's types, so that rows arrive through it just as they would directly.
void SinkTables::make_stage(Claim& claim, const TargetTable& table) {
    TableSchema shape = as_at_target(*claim.schema, claim.layout, table);
    for (Column& column : shape.columns) column.source_type = table.find(column.name)->type_name;
    bookkeeper_.make_table(ledger_.stage_of(claim), shape);
    ledger_.label(ledger_.stage_of(claim), "rows on their way to " + claim.name.display());
    claim.has_stage = true;
}

void SinkTables::stop_chunks(Claim& claim) {
    if (sweeps_.erase(claim.table) > 0) delete_leftovers(connection_, destination(claim.schema));
    if (claim.records_keys()) connection_.execute("DROP TABLE IF EXISTS " + quote(ledger_.written_keys_of(claim)));
    claim.chunks = Chunks::none;
}

void SinkTables::drop_working_tables(Claim& claim) {
    sweeps_.erase(claim.table);
    ledger_.drop_working_tables(claim);
    if (claim.has_stage && claim.copied_rows) claim.copied_rows = 0;
    claim.has_stage = false;
    claim.chunks = Chunks::none;
}

void SinkTables::begin_copy(const SchemaPtr& schema) {
    std::optional<Claim> claim = surviving_claim(*schema);
    if (claim) {
        drop_working_tables(*claim);
        if (!schema->tenure.keeps_rows) empty(inspect_existing(connection_, claim->name), *claim);
        claim->state = State::copying;
        conform(*claim, schema, true);
    } else {
        claim = claims_.take(schema, false);
    }
    if (!schema->tenure.keeps_rows) claim->copied_rows = 0;
    store(*claim);
    if (const TargetTable table = destination(schema).table; table.has_parents && !schema->tenure.keeps_rows) {
        make_stage(*claim, table);
        store(*claim);
    }
}

void SinkTables::empty(const TargetTable& table, const Claim& claim) {
    const std::string owned = where_owned(claim.tenure());
    if (claim.copied_rows) {
        const auto rows =
            connection_.execute("SELECT count(*) FROM " + table.only() + owned).first().number<std::uint64_t>();
        if (rows > *claim.copied_rows) throw foreign_rows(table, claim.tenure()).error();
        if (rows == 0) return;
    }
    if (table.has_children && owned.empty()) {
        for (Fields row : connection_.query(references_query, {std::to_string(table.oid)})) {
            const std::string child = row.text();
            if (connection_.execute(fmt::format("SELECT FROM {} LIMIT 1", child)).empty()) continue;
            throw Error{
                ErrorKind::needs_person,
                fmt::format("table {} must be copied again, but a foreign key of {} keeps it from being emptied",
                            table.name.display(), child),
                fmt::format("Let role {} set session_replication_role, or drop that foreign key for now.",
                            quote(definer_.role()))};
        }
    }
    // TRUNCATE shows older snapshots an empty table, which matters only once the table has been worth reading.
    const bool may_truncate = claim.copied_rows && table.owned && !table.referenced && owned.empty();
    connection_.execute((may_truncate ? "TRUNCATE " : "DELETE FROM ") + table.only() + owned);
}

void SinkTables::finish_copy(const SchemaPtr& schema) {
    destination(schema);
    Claim claim = claims_.at(schema->id);
    make_key(claim);
    note_full_copy(claim);
    claim.copied_rows = claim.has_stage ? std::optional<std::uint64_t>{0} : std::nullopt;
    store(claim);
}

// A new row may refer to one that its parent has yet to get, and a leftover may be referred to by a child's.
bool SinkTables::waits_for_neighbours(const TargetTable& table, bool occupied) {
    if (!table.has_parents && !table.has_children) return false;
    return std::ranges::any_of(neighbours_of(connection_, table), [&](const Neighbour& neighbour) {
        if (neighbour.name == table.name) return true;
        const std::optional<Claim> claim = ledger_.claim_on(neighbour.name);
        const bool unfinished = claim && (claim->state == State::copying || claim->state == State::staged);
        return neighbour.is_parent ? unfinished || !claim : unfinished && occupied;
    });
}

void SinkTables::begin_chunks(const SchemaPtr& schema, bool all_rows) {
    check(schema->key_kind == KeyKind::strict, "a table without a strict key was to be copied in chunks");
    std::optional<Claim> claim = surviving_claim(*schema);
    if (!claim) {
        claim = claims_.take(schema, false);
        claim->first_copy = true;
    } else if (claim->is_copied()) {
        stop_chunks(*claim);
        store(*claim);
        if (claim->has_stage) {
            alter(claim->schema ? claim->schema : schema, schema);
            claim = claims_.at(schema->id);
        } else {
            conform(*claim, schema, all_rows);
        }
    } else {
        drop_working_tables(*claim);
        claim->first_copy |= claim->copied_rows.has_value();
        conform(*claim, schema, true);
    }
    claim->copied_rows.reset();
    store(*claim);

    const TargetTable table = destination(schema).table;
    bool occupied = has_rows(connection_, table, schema->tenure);
    if (occupied && (all_rows || !claim->is_copied())) delete_duplicates(connection_, destination(schema));
    const bool may_be_staged = !occupied || !schema->tenure.keeps_rows;
    if (all_rows && !claim->is_copied() && may_be_staged && waits_for_neighbours(table, occupied)) {
        make_stage(*claim, table);
        occupied = false;
    }
    make_key(*claim);
    claim->chunks = occupied ? Chunks::replacing : Chunks::all_rows;
    if (!all_rows) claim->chunks = Chunks::some_rows;
    store(*claim);
    if (const Destination& to = destination(schema); to.written_keys) {
        make_written_keys(connection_, to);
        ledger_.label(*to.written_keys, "the keys that a copy has written to " + claim->name.display());
    }
}

void SinkTables::end_chunks(const SchemaPtr& schema, bool abandoned) {
    Claim claim = claims_.at(schema->id);
    const bool has_all_rows = !abandoned && (claim.chunks == Chunks::replacing || claim.chunks == Chunks::all_rows);
    const bool has_leftovers = has_all_rows && claim.chunks == Chunks::replacing && !schema->tenure.keeps_rows;
    const bool sweeps_later = has_leftovers && may_sweep_later(claim, destination(schema).table);
    if (has_leftovers && !sweeps_later) delete_leftovers(connection_, destination(schema));
    if (has_all_rows) note_full_copy(claim);
    if (sweeps_later) {
        claim.chunks = Chunks::sweeping;
        sweeps_[claim.table].reset();
    } else {
        stop_chunks(claim);
    }
    store(claim);
}

// Not where what follows the copy could trip over a leftover: a neighbour's rows, or constraints that are put back.
bool SinkTables::may_sweep_later(const Claim& claim, const TargetTable& table) {
    const bool gets_constraints = definer_.options().schema == SchemaPolicy::full && !claim.is_copied();
    return !gets_constraints && !claim.has_stage && !table.notices_order() && is_slow_to_sweep(connection_, table);
}

void SinkTables::resume_sweeps() {
    for (const auto& [id, claim] : claims_.all()) {
        if (claim.chunks == Chunks::sweeping) sweeps_[id].reset();
    }
}

void SinkTables::search_for_leftovers(const LeftoverSearch::Connect& connect) {
    for (auto& [id, search] : sweeps_) {
        if (!search) search.emplace(destination(claims_.at(id).schema), connect);
    }
}

std::set<TableId> SinkTables::sweeping() const { return std::ranges::to<std::set>(std::views::keys(sweeps_)); }

bool SinkTables::can_sweep() const {
    return std::ranges::any_of(sweeps_, [](const auto& each) { return each.second && each.second->is_done(); });
}

void SinkTables::sweep() {
    for (const TableId id : sweeping()) {
        std::optional<LeftoverSearch>& search = sweeps_.at(id);
        if (!search || !search->is_done()) continue;
        Claim claim = claims_.at(id);
        const bool found_some = search->delete_found(connection_, destination(claim.schema));
        search.reset();
        if (found_some) continue;
        sweeps_.erase(id);
        stop_chunks(claim);
        store(claim);
    }
}

void SinkTables::adopt(const SchemaPtr& schema) {
    std::optional<Claim> claim = surviving_claim(*schema);
    if (claim) {
        drop_working_tables(*claim);
        conform(*claim, schema, false);
    } else {
        claim = claims_.take(schema, true);
    }
    claim->state = State::consistent;
    claim->adopted = true;
    claim->first_copy = false;
    claim->copied_rows.reset();
    make_key(*claim);
    store(*claim);
}

void SinkTables::publish_staged() {
    std::vector<Claim> claims;
    std::vector<StagedTable> staged;
    for (const auto& [id, claim] : claims_.all()) {
        if (claim.state != State::staged) continue;
        claims.push_back(claim);
        StagedTable& next = staged.emplace_back(inspect_existing(connection_, claim.name),
                                                inspect_existing(connection_, ledger_.stage_of(claim)));
        next.tenure = claim.tenure();
        if (!has_rows(connection_, next.table, next.tenure)) continue;
        if (claim.copied_rows) throw foreign_rows(next.table).error();
        const TableSchema schema = as_at_target(*claim.schema, claim.layout, next.table);
        for (const std::uint32_t index : schema.key) next.key.push_back(schema.columns[index].name);
    }
    if (staged.empty()) return;
    move_staged_rows(connection_, staged);
    for (Claim& claim : claims) {
        connection_.execute("DROP TABLE " + quote(ledger_.stage_of(claim)));
        claim.state = State::consistent;
        claim.has_stage = false;
        claim.copied_rows.reset();
        store(claim);
    }
}

void SinkTables::alter(const SchemaPtr& before, const SchemaPtr& after) {
    if (claims_.find(after->id) == nullptr) return;
    Claim claim = claims_.stored(after->id);
    if (!claim.schema) {
        claims_.notice_rename(claim, after->name);
        claim.schema = before;
        if (const auto table = inspect(connection_, claim.name)) claim.layout = layout_of(*before, *table);
        store(claim);
    }
    if (!claim.is_copied() && claim.chunks == Chunks::none) return;

    const Claim was = claim;
    unexplained_.erase(after->id);
    if (sweeps_.contains(after->id)) sweeps_.at(after->id).reset();  // Its lock would be in the way.
    conform(claim, after, false);
    if (claim.has_stage) {
        const TargetTable table = inspect_existing(connection_, claim.name);
        const TargetTable stage = inspect_existing(connection_, ledger_.stage_of(claim));
        const TableSchema from = as_at_target(*was.schema, was.layout, stage);
        const TableSchema to = as_at_target(*after, claim.layout, table);
        evolve(connection_, bookkeeper_, {stage.name, layout_of(from, stage), &from, &to, false, true});
    }
    make_key(claim);
    store(claim);
    if (const Destination& to = destination(after); to.written_keys) retype_written_keys(connection_, to);
    if (const auto other = was.name != claim.name ? claims_.give_back(was.name) : std::nullopt)
        destinations_.erase(*other);
}

void SinkTables::invalidate(TableId table) {
    if (claims_.find(table) == nullptr) return;
    Claim claim = claims_.stored(table);
    drop_working_tables(claim);
    claim.state = State::copying;
    store(claim);
    unexplained_.erase(table);
}

void SinkTables::release(TableId table) {
    if (claims_.find(table) == nullptr) return;
    Claim claim = claims_.stored(table);
    drop_working_tables(claim);
    // Part of a first copy is of no use to anyone, and would be in the way of the next.
    if (const auto unfinished =
            claim.copied_rows || claim.first_copy ? inspect(connection_, claim.name) : std::nullopt) {
        empty(*unfinished, claim);
        if (claim.created) connection_.execute("DROP TABLE " + quote(claim.name));
    }
    claims_.release(table);
    destinations_.erase(table);
}

void SinkTables::drop(TableId table) {
    const Claim* found = claims_.find(table);
    const std::optional<TargetTable> target = found != nullptr ? inspect(connection_, found->name) : std::nullopt;
    if (!target || found->copied_rows || found->first_copy) {
        release(table);
        return;
    }
    Claim claim = *found;
    drop_working_tables(claim);
    destinations_.clear();
    // Other parts may have changes left for the table.
    if (is_key_share(claim.tenure().owns)) {
        if (definer_.drops()) {
            empty(*target, claim);
        } else if (definer_.options().share.part == 1) {
            const Problem kept = kept_table_warning(claim.name, {});
            report::warning(kept.message, "Drop it at the target once every part has caught up.");
        }
        claims_.release(table);
        return;
    }
    if (!definer_.drops() && definer_.options().on_schema_change != SchemaChangePolicy::stop) {
        claims_.keep_dropped(table);
        return;
    }
    std::string sql;
    for (Fields row : connection_.query(references_query, {std::to_string(target->oid)})) {
        const std::string child = row.text();
        sql += fmt::format("ALTER TABLE {} DROP CONSTRAINT {}; ", child, quote(row.text()));
    }
    definer_.change(fmt::format("{}DROP TABLE {};", sql, quote(claim.name)));
    claims_.release(table);
}

}  // namespace tailrace::postgres
