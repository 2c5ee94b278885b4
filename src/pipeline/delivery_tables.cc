#include "pipeline/delivery_tables.h"

#include <fmt/format.h>

#include <algorithm>

namespace tailrace {
namespace {

// Of new columns, older logs say only how many there are.
SchemaPtr schema_before(const mark::TableDefined& defined) {
    TableSchema before = *defined.schema;
    check(defined.added_columns <= before.columns.size(), "a table has fewer columns than were added to it");
    before.columns.resize(before.columns.size() - defined.added_columns);
    return std::make_shared<const TableSchema>(std::move(before));
}

}  // namespace

// Acts on a mark that is due. `table_` is null unless the mark is about a table that the sink has.
class DeliveryTables::Follower {
public:
    Follower(DeliveryTables& all, Table* table) : all_(all), table_(table) {}

    void operator()(const mark::TableDefined& defined) {
        if (table_ == nullptr || !table_->copied) return;
        if (defined.added_columns > 0) session().alter(schema_before(defined), defined.schema);
        session().remember(defined.schema->id, defined.note);
    }
    void operator()(const mark::TableAltered& altered) {
        if (table_ == nullptr) {
            if (!all_.shaped_.takes(*altered.before) && all_.shaped_.takes(*altered.after))
                all_.lacking_.insert(altered.after->id);
            if (!all_.shaped_.takes(*altered.after)) all_.lacking_.erase(altered.after->id);
            return;
        }
        session().alter(altered.before, altered.after);
        if (table_->copied) session().remember(altered.after->id, altered.note);
        all_.show(altered.after->id, &altered.after->name);
    }
    void operator()(const mark::TableStale& stale) { all_.invalidate(stale.table); }
    void operator()(const mark::TableRemoved& removed) {
        session().release(removed.table);
        all_.forget(removed.table);
    }
    void operator()(const mark::TableDropped& dropped) {
        if (table_ != nullptr) session().drop(dropped.table);
        all_.forget(dropped.table);
    }

    void operator()(const mark::CopyBegun& begun) {
        if (is_superseded() || !all_.shaped_.takes(*begun.schema)) return;
        session().begin_copy(begun.schema);
        Table& table = restart(*begun.schema);
        table.copied = table.in_chunks = false;
        table.filling = true;
        all_.show(begun.schema->id);
    }
    void operator()(const mark::CopyFinished& finished) {
        all_.has_missed_copy_ |= all_.lacking_.contains(finished.schema->id);
        if (table_ == nullptr || !table_->filling) return;
        session().finish_copy(finished.schema);
        table_->filling = false;
        table_->copied = true;
        all_.show(finished.schema->id);
    }
    void operator()(const mark::CopySkipped& skipped) {
        if (!all_.shaped_.takes(*skipped.schema)) return;
        session().adopt(skipped.schema);
        restart(*skipped.schema).copied = true;
        all_.show(skipped.schema->id);
    }

    // A copy of some rows is of no use to a sink that waits for all of them.
    void operator()(const mark::ChunksBegun& begun) {
        if (is_superseded() || (!begun.all_rows && (table_ == nullptr || !table_->copied))) return;
        if (!all_.shaped_.takes(*begun.schema)) return;
        session().begin_chunks(begun.schema, begun.all_rows);
        Table& table = begun.all_rows ? restart(*begun.schema) : *table_;
        table.filling = false;
        table.in_chunks = true;
        all_.show(begun.schema->id);
    }
    void operator()(const mark::ChunksEnded& ended) {
        if (table_ == nullptr || !table_->in_chunks) return;
        session().end_chunks(ended.schema, ended.abandoned);
        table_->in_chunks = false;
        table_->copied |= !ended.abandoned;
        all_.show(ended.schema->id);
    }

    void operator()(const mark::RowsKept& kept) { all_.shaped_.rows_are_kept(kept.schema->id); }
    void operator()(const mark::RowsForgotten& forgotten) {
        if (!all_.shaped_.depends_on_kept_rows(forgotten.table)) return;
        session();
        all_.shaped_.rows_are_forgotten(forgotten.table);
    }

    void operator()(const mark::SnapshotEnded& ended) {
        if (ended.abandoned) return;
        session().finish_snapshot();
        if (!all_.again_) all_.awaits_copies_ = false;
    }
    void operator()(const mark::Message& message) {
        if (all_.shaped_.sends_events() && !all_.again_) session().take_message(message, all_.epoch_, all_.offset_);
    }
    void operator()(const mark::Details& details) { session().add_details(details.details); }
    void operator()(const mark::SinkJoined& joined) {
        if (joined.sink == all_.sink_ && !all_.again_) all_.join(joined);
    }
    void operator()(const auto& /*other*/) {}

private:
    SinkSession& session() { return all_.barrier_(); }
    [[nodiscard]] bool is_superseded() const { return table_ != nullptr && all_.offset_ < table_->copy_from; }

    Table& restart(const TableSchema& schema) {
        all_.progress_.with([&](Progress& shown) { shown.tables[schema.id] = {.name = schema.name.display()}; });
        all_.lacking_.erase(schema.id);
        all_.deduper_.forget(schema.id, all_.offset_);
        return all_.tables_[schema.id];
    }

    DeliveryTables& all_;
    Table* table_;
};

DeliveryTables::DeliveryTables(std::string sink, const SinkState& state, bool awaits_copies, ShapedSession& shaped,
                               SinkDeduper& deduper, std::function<SinkSession&()> barrier, SharedProgress& progress)
    : sink_(std::move(sink)),
      shaped_(shaped),
      deduper_(deduper),
      barrier_(std::move(barrier)),
      progress_(progress),
      has_predecessor_(state.has_predecessor),
      awaits_copies_(awaits_copies) {
    load(state.tables);
}

void DeliveryTables::load(const std::map<TableId, SinkState::Table>& tables) {
    tables_.clear();
    unfinished_.clear();
    progress_.with([&](Progress& shown) {
        std::erase_if(shown.tables, [&](const auto& entry) { return !tables.contains(entry.first); });
    });
    for (const auto& [id, table] : tables) {
        tables_[id] = {table.copied, table.in_chunks, !table.copied && !table.in_chunks, table.held_at};
        show(id, &table.name);
    }
}

bool DeliveryTables::is_due(const Table* table) const {
    if (table == nullptr || !table->held_at) return !again_;
    return again_ && table->resumed && offset_ >= *table->held_at;
}

// A table that has gone stale would not take its changes, and its next copy will hold them.
bool DeliveryTables::wants(const ChangeBatch& batch, bool is_chunk) {
    const auto found = tables_.find(batch.schema->id);
    if (found == tables_.end()) {
        if (awaits_copies_ || again_ || is_chunk || lacking_.contains(batch.schema->id)) return false;
        if (shaped_.selects()) {
            if (shaped_.takes(*batch.schema)) lacking_.insert(batch.schema->id);
            return false;
        }
        throw Error{
            ErrorKind::needs_person, fmt::format("the target has no record of table {}", batch.schema->name.display()),
            fmt::format("Its bookkeeping was changed. Copy to it again with `tailrace snapshot --sink {}`.", sink_)};
    }
    const Table& table = found->second;
    if (batch.size == 0 || !is_due(&table)) return false;
    if (is_chunk) return table.in_chunks;
    if (batch.ops[0] == Op::read) return table.filling;
    return table.copied || table.in_chunks ||
           (shaped_.takes_every_change(batch.schema->id) && offset_ >= table.copy_from);
}

void DeliveryTables::follow(const Mark& mark) {
    const std::optional<TableId> id = table_of(mark);
    Table* table = id ? find(*id) : nullptr;
    if (!id || (is_due(table) && !gives_way(mark))) std::visit(Follower{*this, table}, mark);
    if (!std::holds_alternative<mark::RowsKept>(mark)) shaped_.rows_are_kept(std::nullopt);
}

// True if the mark shows a table as one that this part of a split sink must leave first. The mark is then passed over.
bool DeliveryTables::gives_way(const Mark& mark) {
    SchemaPtr schema;
    if (const auto* altered = std::get_if<mark::TableAltered>(&mark)) {
        shaped_.expect_entry_after(*altered);
        schema = altered->after;
    }
    if (const auto* begun = std::get_if<mark::CopyBegun>(&mark)) schema = begun->schema;
    if (const auto* begun = std::get_if<mark::ChunksBegun>(&mark)) schema = begun->schema;
    if (const auto* skipped = std::get_if<mark::CopySkipped>(&mark)) schema = skipped->schema;
    if (!schema || !shaped_.is_displaced(*schema)) return false;
    vacate(*schema);
    return true;
}

void DeliveryTables::vacate(const TableSchema& schema) {
    barrier_();
    shaped_.vacate(schema);
    forget(schema.id);
    if (shaped_.takes(schema)) lacking_.insert(schema.id);
    has_missed_copy_ = true;
}

DeliveryTables::Table* DeliveryTables::find(TableId id) {
    const auto found = tables_.find(id);
    return found != tables_.end() ? &found->second : nullptr;
}

void DeliveryTables::invalidate(TableId id) {
    Table* table = find(id);
    if (table == nullptr) return;
    if (table->copied || table->in_chunks) barrier_().invalidate(id);
    table->copied = table->in_chunks = table->filling = false;
    show(id);
}

void DeliveryTables::forget(TableId id) {
    deduper_.forget(id, offset_);
    tables_.erase(id);
    unfinished_.erase(id);
    lacking_.erase(id);
    progress_.with([&](Progress& shown) { shown.tables.erase(id); });
}

void DeliveryTables::join(const mark::SinkJoined& joined) {
    SinkSession& session = barrier_();
    if (std::exchange(has_predecessor_, false)) load(session.take_over());
    shaped_.join();
    awaits_copies_ = joined.kept.size() < joined.tables.size();
    for (const auto& [id, table] : std::map{tables_}) {
        if (table.held_at) session.hold(id, std::nullopt);
        tables_[id].held_at.reset();
        if (!std::ranges::contains(joined.tables, id)) {
            session.release(id);
            forget(id);
        } else if (!std::ranges::contains(joined.kept, id)) {
            invalidate(id);
        }
    }
}

void DeliveryTables::wait_for_copy(TableId id, Offset copy_requested_at) {
    invalidate(id);
    if (Table* table = find(id)) {
        table->copy_from = copy_requested_at;
    } else {
        awaits_copies_ = true;
    }
}

std::set<TableId> DeliveryTables::follow_shapes() {
    for (const SchemaPtr& schema : shaped_.take_displaced()) vacate(*schema);
    if (shaped_.look_for_changes()) {
        barrier_();
        shaped_.follow_changes();
    }
    std::set<TableId> owed = shaped_.unfit();
    for (const TableId id : owed) {
        const Table* table = find(id);
        if (table != nullptr && (table->copied || table->in_chunks || table->filling)) invalidate(id);
    }
    owed.insert_range(lacking_);
    return owed;
}

std::optional<Offset> DeliveryTables::pause_only(const std::set<TableId>& paused, Offset next) {
    std::optional<Offset> from;
    for (auto& [id, table] : tables_) {
        if (paused.contains(id) && !table.held_at) {
            barrier_().hold(id, next);
            table.held_at = next;
            show(id);
        } else if (!paused.contains(id) && table.held_at) {
            table.resumed = true;
            from = std::min(from.value_or(next), *table.held_at);
        }
    }
    return from;
}

void DeliveryTables::advance_resumed(Offset next, bool caught_up) {
    for (auto& [id, table] : tables_) {
        if (!table.resumed) continue;
        table.resumed = !caught_up;
        table.held_at = caught_up ? std::nullopt : std::max(table.held_at, std::optional{next});
        barrier_().hold(id, table.held_at);
        show(id);
    }
}

std::optional<Offset> DeliveryTables::earliest_hold() const {
    std::optional<Offset> earliest;
    for (const auto& [id, table] : tables_) {
        if (table.held_at) earliest = std::min(earliest.value_or(*table.held_at), *table.held_at);
    }
    return earliest;
}

void DeliveryTables::show_sweeping(const std::set<TableId>& tables) {
    if (tables == sweeping_) return;
    sweeping_ = tables;
    for (const auto& [id, table] : tables_) show(id);
}

void DeliveryTables::show(TableId id, const TableName* name) {
    const Table& table = tables_.at(id);
    const bool copying = !table.copied || table.in_chunks || sweeping_.contains(id);
    if (copying && !table.held_at) {
        unfinished_.insert(id);
    } else {
        unfinished_.erase(id);
    }
    const TablePhase phase = copying ? TablePhase::copying : TablePhase::current;
    progress_.with([&](Progress& shown) {
        if (name != nullptr) shown.tables[id].name = name->display();
        shown.tables[id].phase = table.held_at ? TablePhase::paused : phase;
    });
}

}  // namespace tailrace
