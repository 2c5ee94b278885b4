// CQL has no snapshot. So a table is scanned into the cell store while its writes are merged there too, and the log's
// copy is then made of the store, which stands at an exact position.
#include "connectors/cassandra/keeper.h"

#include <algorithm>
#include <ranges>

#include "change/calendar.h"
#include "pipeline/table_marks.h"

namespace tailrace::cassandra {
namespace {

using Phase = TableProgress::Phase;

// Nodes note a truncation at times that differ a little, and one is noted before it is over.
constexpr Stamp longest_truncation = 60 * micros_per_second;

constexpr std::chrono::seconds pause_after_refusal{15};

Stamp truncation_of(const Cluster& cluster, const Table& table) {
    const auto found = cluster.truncated_at.find(table.layout.id);
    return found != cluster.truncated_at.end() ? found->second : 0;
}

}  // namespace

Keeper::Keeper(const Address& address, const SourceOptions& options, Connection& connection, Recorder& recorder,
               Store& store, Tables& tables)
    : address_(address),
      options_(options),
      connection_(connection),
      recorder_(recorder),
      store_(store),
      tables_(tables),
      cluster_(Cluster::read(connection)) {
    load_tables(false);
    store.recover();
}

const CaptureState& Keeper::state() const { return recorder_.state(); }

void Keeper::load_tables(bool are_reviewed) {
    tables_.clear();
    captured_.clear();
    for (const auto& [id, logged] : state().tables) {
        const bool is_suspended = review_.suspended.contains(id);
        // A dropped table's masks may be no longer set, and then its last writes cannot be followed.
        const bool has_masks = are_reviewed && !is_suspended && !gone_.contains(id);
        auto table = std::make_unique<Table>(logged.schema, Note::decode(logged.note).layout,
                                             has_masks ? &options_.concealment : nullptr);
        table->progress = &store_.ledger().tables[id];
        table->selection = std::make_unique<Selection>(address_, cluster_, table->layout, true);
        if (const auto gone = gone_.find(id); gone != gone_.end()) table->gone_at = gone->second;
        const auto is_masked = [](const Field& field) { return field.mask != nullptr; };
        table->is_suspended = is_suspended || (!has_masks && std::ranges::any_of(table->layout.fields, is_masked));
        captured_[table->layout.id_bytes()] = table.get();
        tables_[id] = std::move(table);
    }
    std::erase_if(store_.ledger().tables, [&](const auto& each) {
        if (!tables_.contains(each.first)) store_.retire(each.second.space);
        return !tables_.contains(each.first);
    });
}

void Keeper::note_log() {
    for (const auto& [id, table] : tables_) {
        const CapturedTable& logged = *state().find(id);
        table->is_in_log = logged.in_log && !logged.needs_copy;
    }
}

const Layout* Keeper::layout_of(std::string_view id) const {
    if (const auto found = captured_.find(id); found != captured_.end()) return &found->second->layout;
    const auto found = keyspace_.tables.find(in_hex(id));
    return found != keyspace_.tables.end() && !found->second.unreadable ? &found->second.layout : nullptr;
}

void Keeper::record(const Review::Captured& captured) {
    auto schema = std::make_shared<TableSchema>(captured.schema);
    const std::string note = captured.note.encode();
    const CapturedTable* known = state().find(schema->id);
    if (known == nullptr) {
        recorder_.mark(mark::TableDefined{schema, 0, note});
        return;
    }
    if (!captured.why_stale.empty()) mark_stale(recorder_, schema->id, captured.why_stale);
    if (*schema != *known->schema) {
        ++schema->version;
        recorder_.mark(mark::TableAltered{known->schema, schema, note});
    } else if (note != known->note) {
        recorder_.mark(mark::TableDefined{known->schema, 0, note});
    }
}

void Keeper::follow_catalog(bool thoroughly) {
    store_.commit();
    scan_has_ended_ = false;
    cluster_ = Cluster::read(connection_);
    const Stamp read_up_to = Milestone::decode(state().position).as_of;
    const auto has_left = [&](const auto& gone) { return gone.second <= read_up_to; };
    if (thoroughly || cluster_.schema_version != keyspace_.schema_version || std::ranges::any_of(gone_, has_left)) {
        // So that a sink which stops at a change can first commit all that came before it.
        recorder_.end_entry();
        for (const auto& gone : gone_ | std::views::filter(has_left)) {
            report::info(state().find(gone.first)->schema->name.display() + " was dropped at the source");
            recorder_.mark(mark::TableDropped{gone.first});
        }
        std::erase_if(gone_, has_left);
        keyspace_ = Keyspace::read(connection_, address_.keyspace);
        review_ = review(keyspace_, state(), address_, options_);
        for (const TableId id : review_.removed) recorder_.mark(mark::TableRemoved{id});
        for (const TableId id : review_.dropped) gone_.try_emplace(id, wall_time().time_since_epoch().count());
        for (const auto& [id, why] : review_.suspended) mark_stale(recorder_, id, why.message);
        for (const Review::Captured& captured : review_.tables) record(captured);
        // A batch in the store is read by the definitions that the log has.
        recorder_.drain();
        load_tables(true);
        for (const auto& [id, table] : tables_) {
            const std::string generation = Note::decode(state().find(id)->note).generation;
            if (std::exchange(table->progress->generation, generation) == generation && !table->is_suspended) continue;
            if (!table->gone_at) mark_stale(recorder_, id, "the cells that were kept for it are lost");
            empty(*table->progress);
        }
        recorder_.drain();
    }
    note_log();
    for (const auto& table : tables_ | std::views::values) tend(*table);
    store_.commit();
    if (options_.skip_first_copy && !is_any_filling()) skip_first_copy(recorder_);
    note_log();
}

void Keeper::empty(TableProgress& progress) {
    store_.retire(progress.space);
    progress = {progress.generation, ++store_.ledger().last_space};
}

bool Keeper::is_asked_for(const Table& table) const {
    return std::ranges::any_of(state().jobs, [&](const CopyJob& job) {
        return job.table == table.schema->id && job.id > table.progress->scanned_for;
    });
}

// TRUNCATE is not in the commit log.
void Keeper::tend(Table& table) {
    TableProgress& progress = *table.progress;
    if (table.gone_at || progress.phase == Phase::waiting) return;
    const Stamp truncated = truncation_of(cluster_, table);
    if (truncated > progress.truncated_at && truncated > progress.horizon - longest_truncation) {
        table.truncated_at = truncated;
    } else if (progress.phase == Phase::following && is_asked_for(table)) {
        begin_scan(table, true);
    }
}

void Keeper::truncate_before(Table& table, Stamp stamp) {
    if (stamp <= table.truncated_at.value_or(never)) return;
    table.truncated_at.reset();
    store_.add_change(table, Op::truncate, {"truncate", wall_time().time_since_epoch().count()}, {});
    empty(*table.progress);
    cluster_ = Cluster::read(connection_);
    begin_scan(table, false);
}

void Keeper::begin_scan(Table& table, bool is_trusted) {
    TableProgress& progress = *table.progress;
    if (progress.phase == Phase::waiting) progress.truncated_at = truncation_of(cluster_, table);
    if (progress.phase != Phase::scanning) report::info("reading " + table.schema->name.display() + " from Cassandra");
    if (!is_trusted) progress.horizon = cluster_.now;
    progress.phase = Phase::scanning;
    progress.is_trusted = is_trusted;
    progress.scanned_for = state().last_copy;
    ++progress.scan;
    progress.ranges = table.selection->ranges();
    progress.swept_to.clear();
}

void Keeper::truncate_all_due() {
    for (const auto& table : tables_ | std::views::values) truncate_before(*table, never);
}

void Keeper::begin_waiting_scans() {
    bool knows_time = false;
    for (const auto& table : tables_ | std::views::values) {
        if (table->progress->phase != Phase::waiting || table->is_suspended || table->gone_at) continue;
        if (!std::exchange(knows_time, true)) cluster_ = Cluster::read(connection_);
        begin_scan(*table, false);
    }
}

void Keeper::distrust(Table& table) {
    if (table.progress->phase == Phase::waiting || table.gone_at) return;
    cluster_ = Cluster::read(connection_);
    begin_scan(table, false);
}

bool Keeper::scan(Resolver& resolver) {
    for (const auto& table : tables_ | std::views::values) {
        const Phase phase = table->progress->phase;
        if (table->gone_at || phase == Phase::waiting || phase == Phase::following ||
            Clock::now() < table->scan_again_at)
            continue;
        try {
            scan_more(*table, resolver);
            table->trouble.reset();
        } catch (const Refused& error) {
            table->trouble = error.within("scanning " + table->schema->name.display());
            table->scan_again_at = Clock::now() + pause_after_refusal;
        }
        return true;
    }
    return false;
}

void Keeper::scan_more(Table& table, Resolver& resolver) {
    TableProgress& progress = *table.progress;
    // The ledger may be committed before all of the rows are in.
    std::vector<ScanRange> ranges = progress.ranges;
    if (const auto rows = table.selection->next_pages(connection_, ranges)) {
        std::string last_partition;
        for (const Values& row : *rows) resolver.take_scanned(table, row, last_partition);
        progress.ranges = std::move(ranges);
        return;
    }
    progress.phase = resolver.sweep(table) ? Phase::sweeping : Phase::following;
    scan_has_ended_ |= progress.phase == Phase::following;
}

bool Keeper::is_any_filling() const {
    return std::ranges::any_of(tables_ | std::views::values, [](const auto& table) {
        return table->progress->phase != Phase::following && !table->is_suspended && !table->gone_at;
    });
}

bool Keeper::is_changing(TableId table) const {
    const auto found = tables_.find(table);
    if (found == tables_.end()) return false;
    const Table& its = *found->second;
    if (its.gone_at || its.truncated_at) return true;
    if (its.is_suspended) return false;
    // The tables of the first start are copied together.
    const bool waits_for_others = !state().any_in_log() && (scan_has_ended_ || is_any_filling());
    return its.progress->phase != Phase::following || is_asked_for(its) || waits_for_others;
}

bool Keeper::has_news() const {
    const auto can_begin = [&](const CopyJob& job) {
        const auto found = tables_.find(job.table);
        return found != tables_.end() && !found->second->gone_at &&
               found->second->progress->phase == Phase::following && job.id > found->second->progress->scanned_for;
    };
    return scan_has_ended_ || std::ranges::any_of(state().jobs, can_begin) ||
           (!gone_.empty() && awaited() <= Milestone::decode(state().position).as_of);
}

Stamp Keeper::awaited() const { return gone_.empty() ? 0 : std::ranges::max(gone_ | std::views::values); }

}  // namespace tailrace::cassandra
