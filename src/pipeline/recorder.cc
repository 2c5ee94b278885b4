#include "pipeline/recorder.h"

namespace tailrace {

Recorder::Recorder(Log& log, SharedProgress& progress)
    : progress_(progress),
      appender_(log.open_writer()),
      state_(CaptureState::read(log)),
      recovered_position_(state_.position) {
    progress_.with([&](Progress& shown) {
        std::erase_if(shown.tables, [&](const auto& entry) { return state_.find(entry.first) == nullptr; });
        for (const auto& [id, table] : state_.tables) {
            shown.tables[id].name = table.schema->name.display();
            shown.tables[id].phase = table.needs_copy ? TablePhase::waiting : TablePhase::current;
        }
    });
}

void Recorder::begin(Transaction transaction) {
    check(!in_transaction_, "a transaction began inside another");
    in_transaction_ = true;
    time_ = transaction.commit_time;
    frame_.begin(std::move(transaction));
}

void Recorder::commit(Position position) {
    check(in_transaction_, "a commit came outside a transaction");
    in_transaction_ = false;
    advance(std::move(position));
    if (entry_has_frames_ || frame_.full()) end_entry();
}

void Recorder::advance(Position position) {
    check(!in_transaction_, "the position moved inside a transaction");
    position_moved_ |= position != state_.position;
    state_.position = std::move(position);
}

void Recorder::mark(const Mark& mark) {
    if (frame_.bytes() >= frame_target_bytes) submit(frame_, false);
    frame_.add(mark);
    state_.apply(mark);
    if (!std::holds_alternative<mark::Message>(mark)) ++table_revision_;
    show(mark);
}

void Recorder::end_entry() {
    check(!in_transaction_, "an entry would end inside a transaction");
    if (has_content() || position_moved_) submit(frame_, true);
}

void Recorder::drain() {
    end_entry();
    appender_.drain();
}

Position Recorder::durable_position() const {
    Position durable = appender_.durable_position();
    return durable.encoded.empty() ? recovered_position_ : durable;
}

void Recorder::append_alone(FrameBuilder& rows) {
    const std::scoped_lock lock{alone_mutex_};
    check(!has_content(), "snapshot rows would land inside another entry");
    time_ = wall_time();
    submit(rows, true);
}

void Recorder::append_alone(const Mark& mark) {
    const std::scoped_lock lock{alone_mutex_};
    time_ = wall_time();
    this->mark(mark);
    end_entry();
}

void Recorder::submit(FrameBuilder& frame, bool ends_entry) {
    progress_.with([&](Progress& shown) {
        for (const BatchBuilder& batch : frame.batches()) shown.tables[batch.schema()->id].rows += batch.size();
    });
    Appender::Item item{.time = time_, .ends_entry = ends_entry};
    if (ends_entry) {
        item.payload = frame.finish_entry(state_.position);
        item.position = state_.position;
        if (appender_.take_restart_request()) item.restart_state = state_.encode();
        position_moved_ = false;
    } else {
        item.payload = frame.finish_frame();
    }
    entry_has_frames_ = !ends_entry;
    appender_.submit(std::move(item));
}

void Recorder::show(const Mark& mark) {
    progress_.with([&](Progress& shown) {
        std::visit(Overloaded{
                       [&](const mark::TableDefined& defined) {
                           shown.tables[defined.schema->id].name = defined.schema->name.display();
                       },
                       [&](const mark::TableStale& stale) { shown.tables[stale.table].phase = TablePhase::waiting; },
                       [&](const mark::TableRemoved& removed) { shown.tables.erase(removed.table); },
                       [&](const mark::CopyBegun& begun) {
                           shown.tables[begun.schema->id].phase = TablePhase::copying;
                           shown.tables[begun.schema->id].rows = 0;
                       },
                       [&](const mark::CopyFinished& finished) {
                           shown.tables[finished.schema->id].phase = TablePhase::current;
                           shown.tables[finished.schema->id].expected_rows = finished.rows;
                       },
                       [](const auto&) {},
                   },
                   mark);
    });
}

}  // namespace tailrace
