// Exactly once rests on one thing: the checkpoint commits with the rows, and every session starts by asking the target
// for it. A commit whose reply was lost is settled that way too. Commits fall only at the end of an entry, and entries
// hold whole transactions, so the target shows only states that the source had.
//
// Most commits do not wait for the target's disk. If it crashes it goes back to an earlier checkpoint, with the rows of
// that checkpoint, and we deliver again from there. So the log may free only what a durable commit has covered.
#include "pipeline/delivery.h"

#include <algorithm>

#include "base/error_code.h"
#include "base/report.h"
#include "log/commons.h"
#include "pipeline/capture_desk.h"
#include "pipeline/delivery_start.h"
#include "pipeline/delivery_tables.h"
#include "pipeline/lull.h"
#include "pipeline/owed_copies.h"
#include "pipeline/sink_claims.h"
#include "pipeline/split.h"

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
constexpr auto wait_in_lull = 5s;
constexpr auto turn_poll = 10ms;

// Tables, each with the entry from which a copy of all its rows is sure to follow.
using ComingCopies = std::map<TableId, Offset>;

bool is_chunk(const Frame& frame) {
    return std::ranges::any_of(frame.marks,
                               [](const Mark& mark) { return std::holds_alternative<mark::ChunkAdded>(mark); });
}

class Delivery {
public:
    Delivery(const Log& log, ShapedSession& shaped, const SinkState& state, const DeliveryStart& start,
             const DeliveryOptions& options, SharedProgress& progress, const std::function<void()>& progressed)
        : log_(log),
          shaped_(shaped),
          session_(shaped.session()),
          options_(options),
          progress_(progress),
          progressed_(progressed),
          deduper_(options, shaped, state, start.from.cursor.offset),
          tables_(
              options.name, state, start.awaits_copies, shaped, deduper_, [this] -> SinkSession& { return barrier(); },
              progress),
          reached_(start.from),
          read_to_(reached_.cursor.offset),
          reader_(log.read_from(read_to_)),
          durable_(state.checkpoint ? Offset{} : read_to_),
          is_new_(!state.checkpoint && !state.has_predecessor) {
        // A target that went back, as one restored from a backup does, needs the log from there.
        progress_.with([&](Progress& shown) { shown.durable_offset = std::min(shown.durable_offset, read_to_); });
        // With no checkpoint, the next start would ask for a new copy, though events of this one may have gone out.
        commit_now_ |= !state.checkpoint && shaped.sends_events();
        show_health();
        show();
    }

    void wait_for(const ComingCopies& copies) {
        for (const auto& [table, offset] : copies) tables_.wait_for_copy(table, offset);
    }

    // After a failure: the entry of the mark that was being followed, if one was.
    [[nodiscard]] std::optional<Offset> refused_mark() const {
        return at_barrier_ ? std::optional{read_to_} : std::nullopt;
    }
    void commit_before(std::optional<Offset> entry) { commit_before_ = entry; }

    // Rows that wait for another sink's must not hold back those that it may be waiting for.
    void commit_each_entry_before(Offset entry) { careful_before_ = entry; }
    [[nodiscard]] Offset read_to() const { return read_to_; }

    // Before capture is told that the sink has arrived, so that it stays for the copies that this asks for.
    void prepare(bool has_checkpoint) {
        if (has_checkpoint) look_for_lacking_tables();
        follow_shapes();
    }

    // With `at_join`, what the target has counts for nothing until the join's entry is delivered.
    void run(bool at_join, const std::stop_token& log_complete, const std::stop_token& stop) {
        doubts_join_ = at_join && (is_new_ || is_split(options_.shapes));
        if (!at_join) heed_wishes();
        while (!stop.stop_requested()) {
            if (!open_ && !log_complete.stop_requested() && Clock::now() < session_.next_turn()) {
                sleep_for(turn_poll, stop);
                continue;
            }
            const bool complete = log_complete.stop_requested();
            if (const std::optional<StoredFrame> stored = reader_->next()) {
                take(*stored);
                if (!stored->ends_entry || !is_commit_due()) continue;
                commit();
                heed_wishes();
                continue;
            }
            if (open_ && !complete && Clock::now() < session_.next_commit()) {
                reader_->wait(idle_wait, log_complete);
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
            if (heed_wishes()) continue;
            if (complete && !tables_.any_sweeping()) return;
            if (complete || !is_at_rest()) {
                reader_->wait(idle_wait, complete ? stop : log_complete);
            } else {
                rest(log_complete, stop);
                heed_wishes();
            }
        }
        throw Stopped{};
    }

private:
    [[nodiscard]] bool is_reading_again() const { return read_to_ < reached_.cursor.offset; }

    // Heartbeats, sweeps and the copies that it has asked for are all found by looking.
    [[nodiscard]] bool is_at_rest() const {
        return lull_.has_set_in() && !shaped_.sends_events() && !tables_.any_sweeping() && !is_owed_copies_;
    }

    void rest(const std::stop_token& log_complete, const std::stop_token& stop) {
        const std::stop_source woken;
        const auto wake = [&] { woken.request_stop(); };
        const std::stop_callback when_complete{log_complete, wake};
        const std::stop_callback when_stopped{stop, wake};
        const std::stop_callback when_wished{wishes_changed_, wake};
        reader_->wait(wait_in_lull, woken.get_token());
    }

    void take(const StoredFrame& stored) {
        check(stored.offset == read_to_, "the log's reader skipped or repeated an entry");
        const bool again = is_reading_again();
        Frame frame = decoder_.decode(stored.bytes, stored.size);
        if (frame.is_for(options_.name)) {
            tables_.at(stored.epoch, stored.offset, again);
            shaped_.reach(stored.offset, stored.time);
            const bool chunk = is_chunk(frame);
            std::erase_if(frame.batches, [&](const ChangeBatch& batch) { return !tables_.wants(batch, chunk); });
            if (!frame.batches.empty()) begin();
            if (!frame.batches.empty() || !frame.marks.empty()) lull_.end();
            for (ChangeBatch& batch : frame.batches) {
                batch.offset = stored.offset;
                batch.epoch = stored.epoch;
            }
            deduper_.filter(frame.batches, chunk);
            // Capture holds the next chunk back until this one is committed.
            commit_now_ |= chunk && !again;
            piece_.add(std::move(frame.batches), frame.bytes);
            if (piece_.bytes() >= piece_bytes) flush();
            for (const Mark& mark : frame.marks) tables_.follow(mark);
        }
        if (!stored.ends_entry) return;
        read_to_ = next(stored.offset);
        commit_now_ |= read_to_ == commit_before_ || (open_ && read_to_ <= careful_before_);
        if (again) {
            commit_now_ |= !is_reading_again();
        } else {
            reached_ = {{reached_.cursor.log, stored.epoch, read_to_}, std::move(frame.position)};
        }
    }

    [[nodiscard]] bool is_commit_due() const {
        return commit_now_ ||
               (open_ && (marks_ >= marks_per_transaction || session_.wants_commit() || Clock::now() >= commit_by_));
    }

    void look_for_lacking_tables() {
        if (options_.desk == nullptr) return;
        tables_.lack(owed_.among_the_logs(
            [&](const TableSchema& table) { return !tables_.has(table.id) && shaped_.takes(table); }));
    }

    void follow_shapes() {
        // The join may be that of a dropped sink of the same name, which asked for other tables.
        if (std::exchange(doubts_join_, false)) look_for_lacking_tables();
        const std::set<TableId> owed = tables_.follow_shapes();
        is_owed_copies_ = !owed.empty();
        progress_.with([&](Progress& shown) { shown.is_owed_copies = is_owed_copies_; });
        if (options_.desk != nullptr && std::exchange(shapes_revision_, shaped_.revision()) != shaped_.revision())
            options_.desk->want_whole_rows(options_.name, shaped_.in_need_of_whole_rows());
        if (tables_.has_missed_copy()) owed_.look_again();
        owed_.see_to(owed, std::min(read_to_, tables_.earliest_hold().value_or(read_to_)));
    }

    // Between entries. True if it has gone back in the log.
    bool heed_wishes() {
        if (is_reading_again()) return false;
        const DeliveryWishes wishes = options_.wishes != nullptr ? options_.wishes->copy() : DeliveryWishes{};
        wishes_changed_ = wishes.changed.get_token();
        const bool retries = wishes.retries_wanted > wishes.retries_done;
        follow_shapes();
        if (retries) barrier().retry_parked();
        if (session_.is_beat_due()) barrier();
        if (session_.can_sweep()) barrier().sweep();
        const std::optional<Offset> again_from = tables_.pause_only(wishes.paused_tables, read_to_);
        if (again_from) {
            if (*again_from < log_.begin()) {
                throw Error{ErrorKind::needs_person, "retention has freed changes of a table that was paused",
                            "Copy to the target again with `tailrace snapshot --sink " + options_.name + "`.",
                            error_code::detached};
            }
            read_to_ = *again_from;
            reader_ = log_.read_from(read_to_);
            resuming_ = true;
        }
        if (open_ || resuming_) commit(true);
        if (retries) options_.wishes->with([&](DeliveryWishes& now) { now.retries_done = wishes.retries_wanted; });
        return is_reading_again();
    }

    // The session, with every earlier change applied.
    SinkSession& barrier() {
        begin();
        flush();
        ++marks_;
        at_barrier_ = true;
        return session_;
    }

    void begin() {
        if (std::exchange(open_, true)) return;
        session_.begin();
        commit_by_ = std::max(Clock::now() + longest_transaction, session_.next_commit());
        marks_ = 0;
    }

    void flush() {
        at_barrier_ = false;
        if (piece_.size() == 0) return;
        session_.apply(piece_);
        progress_.with([&](Progress& shown) {
            for (const auto& frame : piece_.frames()) {
                for (const ChangeBatch& batch : frame) shown.tables[batch.schema->id].rows += batch.size;
            }
        });
        piece_.clear();
    }

    void commit(bool last = false) {
        const bool durable = last || (!open_ && !commit_now_) || Clock::now() - last_durable_ >= durable_commit_period;
        begin();
        flush();
        if (resuming_) tables_.advance_resumed(read_to_, !is_reading_again());
        resuming_ = is_reading_again();
        deduper_.before_commit();
        session_.commit(reached_, durable);
        open_ = commit_now_ = false;
        rows_at_risk_ = !durable;
        if (durable) {
            durable_ = reached_.cursor.offset;
            last_durable_ = Clock::now();
            progress_.with([&](Progress& shown) {
                shown.durable_offset = tables_.earliest_hold().value_or(durable_);
                shown.durable_position = reached_.position;
            });
            deduper_.after_durable_commit();
        }
        progressed_();
        show_health();
        show();
    }

    void show_health() {
        const SinkHealth health = session_.health();
        tables_.show_sweeping(health.sweeping);
        const Problems known = progress_.with([&](Progress& shown) {
            shown.parked_changes = health.parked_changes;
            return std::exchange(shown.warnings, health.warnings);
        });
        for (const Problem& warning : health.warnings) {
            if (!std::ranges::contains(known, warning.message, &Problem::message))
                report::warning(options_.name + ": " + warning.message, warning.fix());
        }
    }

    void show() {
        progress_.with([&](Progress& shown) {
            shown.activity = tables_.any_copying() ? Activity::copying : Activity::streaming;
            shown.offset = read_to_;
        });
        if (options_.desk != nullptr) options_.desk->report(options_.name, read_to_);
    }

    const Log& log_;
    ShapedSession& shaped_;
    SinkSession& session_;
    const DeliveryOptions& options_;
    SharedProgress& progress_;
    const std::function<void()>& progressed_;
    SinkDeduper deduper_;
    DeliveryTables tables_;
    OwedCopies owed_{log_, options_.desk, options_.name};
    std::optional<std::uint64_t> shapes_revision_;

    Checkpoint reached_;  // After the last whole entry read.
    Offset read_to_;      // The same, unless the log is being read again for a resumed table.
    std::unique_ptr<LogReader> reader_;
    FrameDecoder decoder_;
    bool resuming_ = false;
    Lull lull_;
    bool is_owed_copies_ = false;
    bool doubts_join_ = false;
    std::stop_token wishes_changed_;

    Piece piece_;
    bool open_ = false;
    bool commit_now_ = false;
    std::optional<Offset> commit_before_;
    Offset careful_before_{};
    bool at_barrier_ = false;
    std::size_t marks_ = 0;
    Clock::time_point commit_by_;

    Offset durable_;
    bool rows_at_risk_ = true;  // An earlier session's last commits may not be durable either.
    Clock::time_point last_durable_ = Clock::now();
    const bool is_new_;
};

// One call of deliver(), through all its sessions.
class Sessions {
public:
    Sessions(const Log& log, Sink& sink, const DeliveryOptions& options, SharedProgress& progress)
        : log_(log), sink_(sink), options_(options), progress_(progress) {}
    Sessions(const Sessions&) = delete;
    Sessions& operator=(const Sessions&) = delete;
    ~Sessions() {
        if (options_.desk == nullptr) return;
        options_.desk->sink_arrived(options_.name);
        options_.desk->report(options_.name, std::nullopt);
    }

    // A change that the target refuses need not stop it if the table is about to be copied again. That is how
    // `snapshot` gets a failed sink going.
    void attempt(const std::function<void()>& progressed, const std::stop_token& log_complete,
                 const std::stop_token& stop) {
        throw_first(sink_.refusals());
        if (!late_) late_ = is_late_for(log_);
        std::optional<Offset> refused_mark;
        std::optional<Offset> looked_again_at;
        for (std::optional<Offset> refused_at;;) {
            const std::unique_ptr<SinkSession> session = sink_.open(options_.feed, stop);
            ShapedSession shaped{*session, options_.shapes, options_.name,
                                 [this](const SchemaPtr& table) { return sink_.refusals({table}); }};
            SinkState state = shaped.state();
            // A part's target knows the log by another id.
            if (state.checkpoint && is_split(options_.shapes)) state.checkpoint->cursor.log = log_.id();
            if (const auto left = state.has_predecessor ? sink_.predecessor(options_.feed, stop) : std::nullopt;
                left && left->checkpoint)
                shaped.follow_on_from(left->checkpoint->cursor.offset);
            const Offset known = progress_.with([](const Progress& shown) { return shown.offset; });
            const DeliveryStart start = find_start({log_, sink_, state, options_, known, *late_}, log_complete, stop);
            Delivery delivery{log_, shaped, state, start, options_, progress_, progressed};
            try {
                if (!start.at_join) delivery.prepare(state.checkpoint.has_value());
                if (options_.desk != nullptr) options_.desk->sink_arrived(options_.name);
                delivery.commit_each_entry_before(waited_at_);
                if (refused_at && !start.at_join) delivery.wait_for(coming_copies(state, start.from.cursor.offset));
                delivery.commit_before(refused_mark);
                delivery.run(start.at_join, log_complete, stop);
                return;
            } catch (const Error& error) {
                if (asks_to_start_again(error)) continue;
                const Offset offset = progress_.with([](const Progress& shown) { return shown.offset; });
                if (error.code() == error_code::awaits_other_source) waited_at_ = delivery.read_to();
                if (error.kind() != ErrorKind::needs_person || error.code() == error_code::detached) throw;
                // The target may have lost a common column since the last look.
                if (shaped.follows_the_target() && std::exchange(looked_again_at, offset) != offset) continue;
                // The user may now change the table, so it must have all that was written for it as it is.
                if (const auto mark = delivery.refused_mark();
                    mark > offset && std::exchange(refused_mark, mark) != mark)
                    continue;
                if (std::exchange(refused_at, offset) == offset || coming_copies(state, offset).empty()) throw;
            }
        }
    }

private:
    [[nodiscard]] ComingCopies coming_copies(const SinkState& state, Offset offset) const {
        ComingCopies copies;
        for (const auto& [id, table] : CaptureState::read(log_).tables) {
            const auto at_sink = state.tables.find(id);
            const Offset from = at_sink != state.tables.end() ? at_sink->second.held_at.value_or(offset) : offset;
            for (const auto& [audience, requested_at] : table.copy_requested_at) {
                if ((audience.empty() || audience == options_.name) && requested_at >= from)
                    copies[id] = std::max(copies[id], requested_at);
            }
        }
        return copies;
    }

    const Log& log_;
    Sink& sink_;
    const DeliveryOptions& options_;
    SharedProgress& progress_;
    std::optional<bool> late_;
    Offset waited_at_{};
};

}  // namespace

bool deliver(const Log& log, Sink& sink, const DeliveryOptions& options, SharedProgress& progress,
             const std::stop_token& log_complete, const std::stop_token& stop) {
    Sessions sessions{log, sink, options, progress};
    std::optional<Offset> doubted_at;
    return run_with_retries(options.name, options.retry, progress, stop, [&](const std::function<void()>& progressed) {
        try {
            sessions.attempt(progressed, log_complete, stop);
        } catch (const Error& error) {
            // A former owner may have been at the target for a moment. So a stop counts if a new session meets it too.
            const Offset offset = progress.with([](const Progress& shown) { return shown.offset; });
            if (error.kind() != ErrorKind::needs_person || !common_place(options.feed.folder) ||
                std::exchange(doubted_at, offset) == offset)
                throw;
            throw Error{ErrorKind::passing, error.message()};
        }
    });
}

}  // namespace tailrace
