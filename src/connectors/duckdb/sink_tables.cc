#include "connectors/duckdb/sink_tables.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/random.h"
#include "connectors/duckdb/apply.h"
#include "connectors/duckdb/tenure.h"
#include "pipeline/sink_obstacles.h"

namespace tailrace::duckdb {
namespace {

using State = Claim::State;
using Chunks = Claim::Chunks;

void note_whole(Claim& claim) {
    claim.state = State::consistent;
    claim.first_copy = claim.adopted = false;
}

}  // namespace

Problems obstacles_to_claim(OpenFile& file, Ledger* ledger, const Feed& feed, const SinkOptions& options,
                            const TableSchema& schema) {
    const Tenure& tenure = schema.tenure;
    const std::optional<Claim> claim =
        ledger != nullptr ? ledger->claim_on(claim_name(schema.name, tenure)) : std::nullopt;
    if (claim && claim->log == feed.log) return {};
    const std::optional<FileTable> table = inspect(file, schema.name);
    if (!table && options.schema == SchemaPolicy::none) return {target_lacks_table(schema.name)};
    if (!table) return {};
    if (ledger != nullptr && ledger->is_claimed_otherwise(schema.name, tenure)) return {whole_and_shared(schema.name)};
    if (claim && ledger->source_of(claim->log) != feed.source_identity)
        return {written_from_another_source(schema.name)};
    // A predicate may name a column that is still to be added.
    const bool is_early = !tenure.owns.empty() && std::ranges::any_of(schema.columns, [&](const Column& column) {
        return table->find(column.name) == nullptr;
    });
    if (feed.skips_copies || is_early || !has_rows(file, schema.name, tenure)) return check_types(schema, *table);
    if (claim) return {written_by_another_log(schema.name)};
    return {tenure.owns.empty() ? holds_foreign_rows(schema.name) : share_is_not_empty(schema.name)};
}

void SinkTables::store(const Claim& claim) {
    unclaim(claim.table);
    ledger_.add(claim);
    claims_[claim.table] = claim;
}

void SinkTables::unclaim(TableId table) {
    if (const auto known = claims_.extract(table)) ledger_.remove(known.mapped().entry());
    destinations_.erase(table);
    has_changed_claims_ = true;
}

void SinkTables::update(TableId table, const std::function<void(Claim&)>& change) {
    if (!claims_.contains(table)) return;
    Claim claim = claims_.at(table);
    change(claim);
    store(claim);
}

Destination SinkTables::destination(const Claim& claim, const SchemaPtr& schema) {
    Destination to = Destination::of(file_, claim.name, schema);
    if (to.text_columns() != claim.text_columns) {
        throw Error{ErrorKind::needs_person,
                    fmt::format("a column of target table {} has been given another type", claim.name.display()),
                    fmt::format("To fill it again, run `tailrace snapshot {}`.", schema->name.display())};
    }
    return to;
}

const Destination& SinkTables::destination(const SchemaPtr& schema) {
    auto known = destinations_.find(schema->id);
    if (known == destinations_.end() || known->second.schema->version != schema->version)
        known = destinations_.insert_or_assign(schema->id, destination(claims_.at(schema->id), schema)).first;
    return known->second;
}

void SinkTables::retire(const SchemaPtr& schema, Timestamp at, Retiring which) {
    const Claim& claim = claims_.at(schema->id);
    if (which == Retiring::leftovers && claim.written_keys.empty()) return;
    const Destination& to = destination(schema);
    definer_.note_write(claim.name);
    retire_rows(file_, to, at,
                which == Retiring::leftovers ? is_unwritten(to, ledger_.table(claim.written_keys)) : "true");
}

std::vector<std::optional<LiveVersion>> SinkTables::look_up(const SchemaPtr& schema, std::span<const Row> rows) {
    return look_up_versions(file_, destination(schema), rows);
}

void SinkTables::apply(std::span<const Change> changes) {
    const SchemaPtr& schema = changes.front().batch->schema;
    const Claim& claim = claims_.at(schema->id);
    const Destination& to = destination(schema);
    definer_.note_write(claim.name);
    apply_changes(file_, to, changes,
                  {claim.adopted || claim.chunks != Chunks::none,
                   claim.written_keys.empty() ? "" : ledger_.table(claim.written_keys)});
}

// Our table of that name is one that the source has dropped, or one whose own rename is still to come.
void SinkTables::vacate(const TableName& name) {
    std::optional<Claim> holder = ledger_.claim_on(name);
    if (!holder || holder->log != feed_.log) return;
    const bool is_dropped = holder->state == State::dropped;
    if (!is_dropped && holder->name != name) throw names_collide(holder->name, name).error();
    const TableName aside = definer_.unused_name(name, is_dropped ? "_dropped" : "_replaced");
    const bool exists = inspect(file_, name).has_value();
    if (exists) definer_.move(holder->name, aside);
    holder->name = aside;
    ledger_.remove(name);
    if (!is_dropped) store(*holder);
    if (is_dropped && exists) ledger_.add(*holder);
}

void SinkTables::conform(Claim& claim, const SchemaPtr& schema, Definer::Rows rows) {
    if (claim.name != schema->name) {
        if (!same_name(claim.name, schema->name)) {
            vacate(schema->name);
            if (inspect(file_, schema->name) || ledger_.claim_on(schema->name)) {
                throw Error{ErrorKind::needs_person,
                            fmt::format("table {} is now {} at the source, but that name is taken at the target",
                                        claim.name.display(), schema->name.display()),
                            "Rename or drop what has it, and run the same command again."};
            }
        }
        definer_.move(claim.name, schema->name);
        claim.name = schema->name;
    }
    if (schema->tenure.shares_columns) {
        definer_.add_missing_columns(*(claim.schema = schema));
        claim.kept.clear();
        destinations_.clear();
    } else {
        definer_.evolve(claim, schema, rows);
    }
    claim.text_columns = Destination::of(file_, claim.name, schema).text_columns();
}

// A paused table, as it catches up, may pass through a name that another table has since been given.
void SinkTables::give_back(const TableName& name) {
    const auto found =
        std::ranges::find_if(claims_, [&](const auto& each) { return each.second.schema->name == name; });
    if (found == claims_.end() || inspect(file_, name) || !inspect(file_, found->second.name)) return;
    update(found->first, [&](Claim& claim) { definer_.move(std::exchange(claim.name, name), name); });
}

// The table then has the schema's columns.
Claim SinkTables::claim_for(const SchemaPtr& schema, Definer::Rows rows, bool with_its_rows) {
    std::optional<Offset> held_at;
    if (claims_.contains(schema->id)) {
        Claim claim = claims_.at(schema->id);
        stop_chunks(claim);
        if (rows == Definer::Rows::stay_right && !with_its_rows) destination(claim, claim.schema);
        if (inspect(file_, claim.name)) {
            conform(claim, schema, rows);
            if (claim.text_columns != claims_.at(schema->id).text_columns) claim.state = State::copying;
            return claim;
        }
        held_at = claim.held_at;
        unclaim(schema->id);
    }
    if (schema->tenure.owns.empty()) vacate(schema->name);
    Feed feed = feed_;
    feed.skips_copies = with_its_rows;
    throw_first(check_columns(*schema));
    if (!schema->tenure.owns.empty() && inspect(file_, schema->name)) definer_.add_missing_columns(*schema);
    throw_first(obstacles_to_claim(file_, &ledger_, feed, options_, *schema));
    ledger_.remove(claim_name(schema->name, schema->tenure));
    Claim claim{.log = feed_.log,
                .table = schema->id,
                .name = schema->name,
                .schema = schema,
                .first_copy = true,
                .held_at = held_at};
    if (inspect(file_, claim.name)) {
        conform(claim, schema, rows);
    } else {
        definer_.create(*schema);
    }
    return claim;
}

void SinkTables::empty(const Claim& claim) {
    if (file_.count(fmt::format("DELETE FROM {} WHERE {}", file_.name_of(claim.name), is_owned(claim.schema->tenure))) >
        0)
        definer_.note_write(claim.name);
}

void SinkTables::stop_chunks(Claim& claim) {
    if (!claim.written_keys.empty()) file_.run("DROP TABLE IF EXISTS " + ledger_.table(claim.written_keys));
    claim.written_keys.clear();
    claim.chunks = Chunks::none;
}

void SinkTables::begin_copy(const SchemaPtr& schema) {
    Claim claim = claim_for(schema, Definer::Rows::are_stale);
    if (!schema->tenure.keeps_rows) empty(claim);
    claim.state = State::copying;
    claim.adopted = false;
    store(claim);
}

void SinkTables::finish_copy(TableId table) { update(table, note_whole); }

void SinkTables::adopt(const SchemaPtr& schema) {
    Claim claim = claim_for(schema, Definer::Rows::stay_right, true);
    note_whole(claim);
    claim.adopted = true;
    store(claim);
}

void SinkTables::begin_chunks(const SchemaPtr& schema, bool all_rows) {
    const bool awaits_copy = claims_.contains(schema->id) && claims_.at(schema->id).state == State::copying;
    Claim claim = claim_for(schema, all_rows || awaits_copy ? Definer::Rows::are_stale : Definer::Rows::stay_right);
    claim.chunks = all_rows ? Chunks::all_rows : Chunks::some_rows;
    if (all_rows && has_rows(file_, claim.name, schema->tenure)) {
        claim.written_keys = "written_" + random_hex(8);
        make_written_keys(file_, Destination::of(file_, claim.name, schema), ledger_.table(claim.written_keys));
    }
    store(claim);
}

void SinkTables::end_chunks(TableId table, bool abandoned) {
    update(table, [&](Claim& claim) {
        if (!abandoned && !claim.written_keys.empty() && !claim.schema->tenure.keeps_rows) {
            definer_.note_write(claim.name);
            const Destination to = Destination::of(file_, claim.name, claim.schema);
            file_.run(fmt::format("DELETE FROM {} t WHERE {} AND {}", to.sql_name, is_owned(claim.schema->tenure),
                                  is_unwritten(to, ledger_.table(claim.written_keys))));
        }
        if (!abandoned && claim.chunks == Chunks::all_rows) note_whole(claim);
        stop_chunks(claim);
    });
}

void SinkTables::alter(const SchemaPtr& after) {
    if (!claims_.contains(after->id)) return;
    const TableName old_name = claims_.at(after->id).name;
    update(after->id, [&](Claim& claim) {
        if (claim.state == State::copying && claim.chunks == Chunks::none) return;
        if (!after->tenure.shares_columns) destination(claim, claim.schema);
        conform(claim, after, Definer::Rows::stay_right);
    });
    if (old_name != after->name) give_back(old_name);
}

void SinkTables::invalidate(TableId table) {
    update(table, [&](Claim& claim) {
        stop_chunks(claim);
        claim.state = State::copying;
    });
}

// Part of a first copy is of no use to anyone, and would be in the way of the next.
void SinkTables::release(TableId table) {
    update(table, [&](Claim& claim) {
        stop_chunks(claim);
        if (claim.first_copy && inspect(file_, claim.name)) empty(claim);
    });
    unclaim(table);
}

void SinkTables::drop(TableId table) {
    if (!claims_.contains(table)) return;
    const Claim claim = claims_.at(table);
    release(table);
    if (options_.allow_drops) {
        file_.run("DROP TABLE IF EXISTS " + file_.name_of(claim.name));
    } else if (!claim.first_copy) {
        ledger_.add({feed_.log, table, claim.name, claim.schema, State::dropped});
    }
}

}  // namespace tailrace::duckdb
