// Exactly once rests on one thing: the checkpoint commits with the rows, and every session starts by asking the target
// for it. A commit whose reply was lost is settled that way too. Commits fall only at the end of an entry, and entries
// hold whole transactions, so the target shows only states that the source had.
//
// Most commits do not wait for the target's disk. If it crashes it goes back to an earlier checkpoint, with the rows of
// that checkpoint, and we deliver again from there. So the log may free only what a durable commit has covered.
#include "pipeline/delivery.h"

#include <fmt/format.h>

namespace tailrace {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t piece_bytes = std::size_t{12} << 20U;
// A backlog is committed in steps, so that readers see progress and a crash repeats little.
constexpr auto longest_transaction = 1s;
// Each mark may create or lock tables, and a server has room for only so many locks.
constexpr std::size_t marks_per_transaction = 100;
constexpr auto durable_commit_period = 1s;
// Entries that hold only a position are committed rarely: at a target on the source's own server, each such commit
// moves the position again.
constexpr auto idle_commit_period = 15s;
constexpr auto idle_wait = 100ms;

Cursor resume_point(const Log& log, const std::optional<Checkpoint>& checkpoint) {
    const Offset offset = checkpoint ? checkpoint->cursor.offset : Offset{};
    if (offset < log.begin()) {
        throw Error{ErrorKind::needs_person,
                    fmt::format("the target needs the log from entry {}, but retention has freed everything before {}",
                                std::to_underlying(offset), std::to_underlying(log.begin())),
                    "The target needs a new copy. Empty its tables, and sync it with another --data and --name."};
    }
    const std::optional<Cursor> cursor = log.cursor_at(offset);
    if (!cursor || (checkpoint && *cursor != checkpoint->cursor)) {
        throw Error{
            ErrorKind::needs_person,
            fmt::format("the target's checkpoint (entry {}) is not in this log: the data directory was restored or "
                        "copied, and another log wrote to the target",
                        std::to_underlying(offset)),
            "Use the data directory that last wrote to this target. If it is lost, drop the source with "
            "`tailrace drop`, drop the target's tables, and sync again."};
    }
    return *cursor;
}

class Delivery {
public:
    Delivery(const Log& log, std::unique_ptr<SinkSession> session, SharedProgress& progress,
             const std::function<void()>& progressed)
        : session_(std::move(session)), progress_(progress), progressed_(progressed) {
        SinkState state = session_->state();
        reached_ = {resume_point(log, state.checkpoint), state.checkpoint ? state.checkpoint->position : Position{}};
        durable_ = state.checkpoint ? Offset{} : reached_.cursor.offset;
        reader_ = log.read_from(reached_.cursor.offset);
        progress_.with([&](Progress& shown) {
            std::erase_if(shown.tables, [&](const auto& entry) { return !state.tables.contains(entry.first); });
            for (const auto& [id, table] : state.tables) {
                shown.tables[id].name = table.name.display();
                set_copied(shown, id, table.copied);
            }
            // A target that went back, as one restored from a backup does, needs the log from there.
            shown.durable_offset = std::min(shown.durable_offset, reached_.cursor.offset);
        });
        show();
    }

    void run(const std::stop_token& log_complete, const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            const bool complete = log_complete.stop_requested();
            if (const std::optional<StoredFrame> stored = reader_->next()) {
                take(*stored);
                if (stored->ends_entry && open_ && (marks_ >= marks_per_transaction || Clock::now() >= commit_by_))
                    commit();
                continue;
            }
            const bool owed = durable_ != reached_.cursor.offset;
            const auto period = rows_at_risk_ ? durable_commit_period : idle_commit_period;
            if (open_ || (owed && (complete || Clock::now() - last_durable_ >= period))) {
                commit(complete);
            } else {
                progressed_();
                show();
            }
            if (complete) return;
            reader_->wait(idle_wait, log_complete);
        }
        throw Stopped{};
    }

private:
    void take(const StoredFrame& stored) {
        check(stored.offset == reached_.cursor.offset, "the log's reader skipped or repeated an entry");
        Frame frame = decoder_.decode(stored.bytes, stored.size);
        std::erase_if(frame.batches, [&](const ChangeBatch& batch) { return !wanted(batch); });
        if (!frame.batches.empty()) begin();
        piece_.add(std::move(frame.batches), frame.bytes);
        if (piece_.bytes() >= piece_bytes) flush();
        for (const Mark& mark : frame.marks) follow(mark);
        if (stored.ends_entry) {
            reached_ = {{reached_.cursor.log, stored.epoch, next(stored.offset)}, std::move(frame.position)};
        }
    }

    // A table that has gone stale would not take its changes, and its next copy will hold them.
    [[nodiscard]] bool wanted(const ChangeBatch& batch) const {
        const auto found = copied_.find(batch.schema->id);
        if (found == copied_.end()) {
            throw Error{
                ErrorKind::needs_person,
                fmt::format("the target has no record of table {}", batch.schema->name.display()),
                "Its bookkeeping was changed. Drop the sink with `tailrace drop`, drop its tables, and sync again."};
        }
        return batch.size > 0 && found->second != (batch.ops[0] == Op::read);
    }

    void follow(const Mark& mark) {
        const auto is_copied = [&](TableId table) { return copied_.contains(table) && copied_.at(table); };
        const auto note = [&](TableId table, bool copied) {
            progress_.with([&](Progress& shown) { set_copied(shown, table, copied); });
        };
        std::visit(Overloaded{
                       [&](const mark::TableDefined& defined) {
                           if (defined.added_columns == 0 || !is_copied(defined.schema->id)) return;
                           barrier().add_columns(defined.schema, defined.added_columns);
                       },
                       [&](const mark::TableStale& stale) {
                           if (!is_copied(stale.table)) return;
                           barrier().invalidate(stale.table);
                           note(stale.table, false);
                       },
                       [&](const mark::TableRemoved& removed) {
                           barrier().release(removed.table);
                           copied_.erase(removed.table);
                           progress_.with([&](Progress& shown) { shown.tables.erase(removed.table); });
                       },
                       [&](const mark::CopyBegun& begun) {
                           barrier().begin_copy(begun.schema);
                           progress_.with([&](Progress& shown) {
                               shown.tables[begun.schema->id] = {.name = begun.schema->name.display()};
                               set_copied(shown, begun.schema->id, false);
                           });
                       },
                       [&](const mark::CopyFinished& finished) {
                           barrier().finish_copy(finished.schema);
                           note(finished.schema->id, true);
                       },
                       [&](const mark::SnapshotEnded& ended) {
                           if (!ended.abandoned) barrier().finish_snapshot();
                       },
                       [](const auto&) {},
                   },
                   mark);
    }

    void set_copied(Progress& shown, TableId table, bool copied) {
        copied_[table] = copied;
        shown.tables[table].phase = copied ? TablePhase::current : TablePhase::copying;
        tables_changed_ = true;
    }

    // The session, with every earlier change applied.
    SinkSession& barrier() {
        begin();
        flush();
        ++marks_;
        return *session_;
    }

    void begin() {
        if (std::exchange(open_, true)) return;
        session_->begin();
        commit_by_ = Clock::now() + longest_transaction;
        marks_ = 0;
    }

    void flush() {
        if (piece_.size() == 0) return;
        session_->apply(piece_);
        progress_.with([&](Progress& shown) {
            for (const auto& frame : piece_.frames()) {
                for (const ChangeBatch& batch : frame) shown.tables[batch.schema->id].rows += batch.size;
            }
        });
        piece_.clear();
    }

    void commit(bool last = false) {
        const bool durable = last || !open_ || Clock::now() - last_durable_ >= durable_commit_period;
        begin();
        flush();
        session_->commit(reached_, durable);
        open_ = false;
        rows_at_risk_ = !durable;
        if (durable) {
            durable_ = reached_.cursor.offset;
            last_durable_ = Clock::now();
        }
        progressed_();
        show();
    }

    void show() {
        if (std::exchange(tables_changed_, false)) {
            copying_ = std::ranges::any_of(copied_, [](const auto& entry) { return !entry.second; });
        }
        progress_.with([&](Progress& shown) {
            shown.activity = copying_ ? Activity::copying : Activity::streaming;
            shown.offset = reached_.cursor.offset;
            shown.durable_offset = std::max(shown.durable_offset, durable_);
        });
    }

    std::unique_ptr<SinkSession> session_;
    SharedProgress& progress_;
    const std::function<void()>& progressed_;
    std::unique_ptr<LogReader> reader_;
    FrameDecoder decoder_;
    std::unordered_map<TableId, bool> copied_;
    bool tables_changed_ = false;
    bool copying_ = false;

    Checkpoint reached_;  // After the last whole entry read.
    Piece piece_;
    bool open_ = false;
    std::size_t marks_ = 0;
    Clock::time_point commit_by_;

    Offset durable_{};
    bool rows_at_risk_ = true;  // An earlier session's last commits may not be durable either.
    Clock::time_point last_durable_ = Clock::now();
};

}  // namespace

bool deliver(const Log& log, Sink& sink, const DeliveryOptions& options, SharedProgress& progress,
             const std::stop_token& log_complete, const std::stop_token& stop) {
    return run_with_retries(options.name, options.retry, progress, stop, [&](const std::function<void()>& progressed) {
        Delivery{log, sink.open(options.feed, stop), progress, progressed}.run(log_complete, stop);
    });
}

}  // namespace tailrace
