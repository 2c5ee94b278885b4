#include "pipeline/recorder.h"

#include <algorithm>

#include "pipeline/filling_writer.h"

namespace tailrace {

Recorder::Recorder(Log& log, SharedProgress& progress, const std::filesystem::path& row_store,
                   const std::stop_token& stop)
    : progress_(progress),
      log_id_(log.id()),
      appender_(take_log(log, row_store, stop)),
      recovered_position_(state_.position) {
    progress_.with([&](Progress& shown) {
        std::erase_if(shown.tables, [&](const auto& entry) { return state_.find(entry.first) == nullptr; });
        for (const auto& [id, table] : state_.tables) show_table(shown, id);
    });
    if (row_store.empty()) return;
    for (const auto& [id, table] : state_.tables) {
        if (table.keeping != Keeping::none && !in_store_.contains(id)) mark(mark::RowsForgotten{id});
    }
    end_entry();
}

std::unique_ptr<LogWriter> Recorder::take_log(Log& log, const std::filesystem::path& row_store,
                                              const std::stop_token& stop) {
    std::unique_ptr<LogWriter> writer = log.open_writer();
    state_ = CaptureState::read(log);
    if (row_store.empty()) return writer;
    return open_filling_writer(log, std::move(writer), state_, row_store, in_store_, stop);
}

void Recorder::begin(Transaction transaction) {
    check(!in_transaction_, "a transaction began inside another");
    in_transaction_ = true;
    time_ = std::max(time_, transaction.commit_time);
    frame_.begin(std::move(transaction));
}

void Recorder::commit(Position position, std::uint64_t end_place) {
    check(in_transaction_, "a commit came outside a transaction");
    in_transaction_ = false;
    frame_.end_transaction(end_place);
    advance(std::move(position));
    if (entry_has_frames_ || frame_.full()) end_entry();
}

void Recorder::advance(Position position) {
    check(!in_transaction_, "the position moved inside a transaction");
    position_moved_ |= position != state_.position;
    state_.position = std::move(position);
}

void Recorder::mark(const Mark& mark) {
    if (frame_.bytes() >= frame_target_bytes) cut_frame();
    add_mark(frame_, mark);
}

void Recorder::mark(const Mark& mark, const std::string& audience) {
    if (audience.empty()) {
        this->mark(mark);
        return;
    }
    while (!frame_.empty()) cut_frame();
    FrameBuilder frame;
    frame.set_audience(audience);
    add_mark(frame, mark);
    appender_.submit(finish(frame, false));
}

void Recorder::end_entry() {
    check(!in_transaction_, "an entry would end inside a transaction");
    if (!tapped_tables().empty()) cut_frame();
    if (has_content() || position_moved_ || appender_.has_restart_request()) appender_.submit(finish(frame_, true));
}

void Recorder::drain() {
    end_entry();
    appender_.drain();
}

void Recorder::expect_unfenced() {
    position_moved_ = true;
    drain();
}

Position Recorder::durable_position() const {
    Position durable = appender_.durable_position();
    return durable.encoded.empty() ? recovered_position_ : durable;
}

void Recorder::append_alone(FrameBuilder& rows) { append_alone(rows, {}); }

void Recorder::append_alone(FrameBuilder& rows, std::span<const Mark> marks) {
    const std::scoped_lock lock{alone_mutex_};
    check(!has_content(), "snapshot rows would land inside another entry");
    time_ = wall_time();
    for (const Mark& mark : marks) add_mark(rows, mark);
    appender_.submit(finish(rows, true));
}

void Recorder::append_alone(const Mark& mark) {
    const std::scoped_lock lock{alone_mutex_};
    time_ = wall_time();
    this->mark(mark);
    end_entry();
}

void Recorder::cut_frame() {
    const std::vector<TableId> tables = tapped_tables();
    Appender::Item item = finish(frame_, false);
    std::vector<ChangeBatch> tapped;
    for (const TableId table : tables)
        tapped.append_range(tap_decoder_.decode_copy(item.payload.view(), table).batches);
    appender_.submit(std::move(item));
    for (const ChangeBatch& batch : tapped) tap_(batch);
}

std::vector<TableId> Recorder::tapped_tables() const {
    std::vector<TableId> tables;
    if (!tap_) return tables;
    for (const CopyJob& job : state_.jobs) {
        const auto is_its = [&](const BatchBuilder& batch) { return batch.schema()->id == job.table; };
        if (job.begun && std::ranges::any_of(frame_.batches(), is_its)) tables.push_back(job.table);
    }
    return tables;
}

Appender::Item Recorder::finish(FrameBuilder& frame, bool ends_entry) {
    progress_.with([&](Progress& shown) {
        for (const BatchBuilder& batch : frame.batches()) {
            const auto table = shown.tables.find(batch.schema()->id);
            if (table != shown.tables.end()) table->second.rows += batch.size();
        }
    });
    Appender::Item item{.time = time_, .ends_entry = ends_entry};
    if (ends_entry) {
        item.payload = frame.finish_entry(state_.position);
        item.position = state_.position;
        state_.offset = next(state_.offset);
        if (appender_.take_restart_request()) item.restart_state = state_.encode();
        position_moved_ = false;
    } else {
        item.payload = frame.finish_frame();
    }
    entry_has_frames_ = !ends_entry;
    return item;
}

void Recorder::add_mark(FrameBuilder& frame, const Mark& mark) {
    frame.add(mark);
    state_.apply(mark, frame.audience());
    // No commit says when these happened, and a query by time must find them.
    if (std::holds_alternative<mark::ChunksBegun>(mark) || std::holds_alternative<mark::CopySkipped>(mark))
        time_ = std::max(time_, wall_time());
    if (std::holds_alternative<mark::Message>(mark) || std::holds_alternative<mark::ChunkAdded>(mark) ||
        std::holds_alternative<mark::RevisitWanted>(mark)) {
        return;
    }
    ++table_revision_;
    show(mark);
}

void Recorder::show(const Mark& mark) {
    progress_.with([&](Progress& shown) {
        if (const std::optional<TableId> table = table_of(mark)) show_table(shown, *table);
        const auto show_all = [&] {
            for (const auto& [id, table] : state_.tables) show_table(shown, id);
        };
        std::visit(Overloaded{
                       [&](const mark::CopyBegun& begun) {
                           shown.tables[begun.schema->id].phase = TablePhase::copying;
                           shown.tables[begun.schema->id].rows = 0;
                       },
                       [&](const mark::CopyFinished& finished) {
                           shown.tables[finished.schema->id].expected_rows = finished.rows;
                       },
                       [&](const mark::ChunksBegun& begun) {
                           if (begun.all_rows) shown.tables[begun.schema->id].rows = 0;
                       },
                       [&](const mark::CopyRequested& requested) { shown.tables[requested.table].given_up.reset(); },
                       [&](const mark::CopiesPaused&) { show_all(); },
                       [&](const mark::SinkJoined&) { show_all(); },
                       [](const auto&) {},
                   },
                   mark);
    });
}

void Recorder::show_table(Progress& shown, TableId id) const {
    const CapturedTable* table = state_.find(id);
    if (table == nullptr) {
        shown.tables.erase(id);
        return;
    }
    TableProgress& its = shown.tables[id];
    its.name = table->schema->name.display();
    its.phase = table->needs_copy ? TablePhase::waiting : TablePhase::current;
    its.copies_queued = 0;
    for (const CopyJob& job : state_.jobs) {
        if (job.table != id) continue;
        ++its.copies_queued;
        if (job.begun) its.phase = state_.is_paused(job) ? TablePhase::paused : TablePhase::copying;
    }
}

}  // namespace tailrace
