// The log is one history: every entry continues from the position of the one before. A copy therefore has to stand in
// the log exactly where its snapshot stands in the source's history. Say table A was copied at 100, and the process
// died while copying B:
//
//   1. Take a snapshot. It stands at 170.
//   2. Stream 100..170. A's changes are recorded. B's are dropped, since its copy will hold them.
//   3. Copy B. The stream waits.
//   4. Stream both from 170.
//
// Copying B first and then skipping its changes below 170 would show consumers A at 100 beside B at 170, a state that
// the source never had. The first copy is the case where step 2 has no table, and a later copy of a table without a
// strict key is the same case again. Other later copies are made in chunks, and the stream does not wait for them.
// A source without exact positions has only chunked copies, and records a position as it opens.
//
// Confirming a position lets the source discard history, so only the durable position is ever confirmed. After a crash
// we resume from the log's position and not the source's, so what was synced but not confirmed is not repeated.
#include "pipeline/capture.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <thread>

#include "base/error_code.h"
#include "base/report.h"
#include "base/text.h"
#include "log/commons.h"
#include "pipeline/copy_queue.h"
#include "pipeline/copy_scheduler.h"
#include "pipeline/errands.h"
#include "pipeline/inheritance.h"
#include "pipeline/lull.h"
#include "pipeline/recorder.h"
#include "pipeline/row_keeping.h"
#include "pipeline/spooler.h"
#include "pipeline/whole_copy.h"

namespace tailrace {
namespace {

using namespace std::chrono_literals;

// A server that sends each message on its own pays for waking us each time. When we are behind anyway, we nap and let
// messages pile up; when we are not, we wake at once.
constexpr auto behind_threshold = 10ms;
constexpr int lag_per_nap = 8;
constexpr auto wait_for_disk = 100us;
constexpr auto longest_entry_delay = 100ms;

constexpr auto busy_wait = 2ms;
constexpr auto confirm_period = 100ms;
constexpr auto wait_in_lull = 500ms;
constexpr auto idle_position_period = 1s;
constexpr auto catalog_period = 2s;
// A change to the catalog moves the position too, and that ends a lull.
constexpr auto catalog_period_in_lull = 10s;
// A large catalog is watched less often, so that watching never takes more than this share of the time.
constexpr int catalog_duty_divisor = 50;
constexpr auto longest_catalog_period = 30s;

// A snapshot waits for the source's running transactions, and the stream waits with it. So it waits only briefly at
// first, and each time that it gives up, the stream gets several times as long before a more patient attempt.
constexpr auto first_patience = 2s;
constexpr auto longest_patience = 10min;
constexpr int streaming_per_wait = 4;

std::string describe(const std::vector<SchemaPtr>& tables) {
    constexpr std::size_t most_named = 5;
    std::string text = counted(tables.size(), "table");
    for (std::size_t i = 0; i < tables.size() && tables.size() <= most_named; ++i) {
        text += (i == 0 ? ": " : ", ") + tables[i]->name.display();
    }
    return text;
}

// The tables of the next whole copy, and whom it is for.
struct WholeCopyPlan {
    std::vector<CapturedTable> tables;
    std::string audience;
};

// What outlives an attempt.
struct Undertaking {
    Position goal;  // Of `once`. Retries do not move it.
    Errands errands;
};

class Capture {
public:
    Capture(Source& source, Recorder& recorder, const CaptureOptions& options, SharedProgress& progress,
            const std::stop_token& stop, const std::function<void()>& progressed, Undertaking& undertaking)
        : options_(options),
          progress_(progress),
          stop_(stop),
          progressed_(progressed),
          goal_(undertaking.goal),
          errands_(undertaking.errands),
          recorder_(recorder),
          session_(source.open(recorder_, stop)),
          parts_{source, *session_, recorder_, options, progress} {}

    void run() {
        join_awaited_sinks();
        watch_catalog();
        if (options_.once && goal_.encoded.empty()) goal_ = session_->present();
        bool reached = false;
        while (true) {
            if (whole_copy_is_due()) {
                copy_whole();
                continue;
            }
            tend_queue();
            show(Activity::streaming);
            if (reached && is_done()) break;
            if (reached) {
                session_->present();  // So that the stream can reach what the catalog has shown.
                stream({}, [&] { return whole_copy_is_due() || !has_work(); });
            } else {
                reached = stream(goal_, [&] { return whole_copy_is_due(); });
            }
            if (reached) watch_catalog();
        }
        recorder_.drain();
    }

private:
    [[nodiscard]] const CaptureState& state() const { return recorder_.state(); }

    void show(Activity activity) {
        progress_.with([&](Progress& shown) { shown.activity = activity; });
    }

    // Each has all that came before its position and nothing after, so the stream stops exactly there.
    void join_awaited_sinks() {
        while (!state().awaited.empty()) {
            const Position position = state().awaited.front().position;
            if (!state().position.encoded.empty() && !parts_.has_passed(position)) {
                watch_catalog();
                while (!stream(position, {})) continue;
            }
            join_awaited_sink(recorder_);
        }
    }

    void watch_catalog() {
        const auto start = catalog_watched_ = Clock::now();
        SourceHealth health = session_->watch_catalog();
        catalog_.postpone(std::clamp<Clock::duration>((Clock::now() - start) * catalog_duty_divisor, catalog_period,
                                                      longest_catalog_period));
        stream_is_outdated_ |= health.stream_is_outdated;
        if (health.held_up) {
            if (options_.once || !state().any_in_log()) throw Error{*health.held_up};
            health.warnings.push_back(Problem::from(health.held_up->within("not captured for now")));
        }
        health.warnings.append_range(copies_.warnings());
        const Problems known = progress_.with([&](Progress& shown) {
            shown.held_bytes = health.held_bytes;
            shown.room_bytes = health.room_bytes;
            shown.lineage = std::move(health.lineage);
            for (auto& [id, table] : shown.tables) table.held_up = is_held_up(id);
            return std::exchange(shown.warnings, health.warnings);
        });
        for (const Problem& warning : health.warnings) {
            if (!std::ranges::contains(known, warning)) report::warning(warning.message, warning.fix());
        }
    }

    [[nodiscard]] bool is_held_up(TableId table) const {
        if (session_->is_suspended(table)) return true;
        if (!state().copies_paused) return false;
        auto its = state().jobs | std::views::filter([&](const CopyJob& job) { return job.table == table; });
        return !its.empty() && std::ranges::all_of(its, [&](const CopyJob& job) { return state().is_paused(job); });
    }

    [[nodiscard]] bool any_table_is_changing() const {
        return std::ranges::any_of(state().tables, [&](const auto& each) { return session_->is_changing(each.first); });
    }

    [[nodiscard]] bool copies_in_chunks() const {
        const SourceTraits traits = parts_.source.traits();
        return traits.chunks && (state().first_copy_done || !traits.exact_positions) &&
               !state().position.encoded.empty();
    }

    [[nodiscard]] bool waits_for_copy() const {
        const auto waits = [&](TableId table) { return !session_->is_suspended(table); };
        return state().position.encoded.empty() || std::ranges::any_of(state().awaiting_copy(), waits) ||
               std::ranges::any_of(state().jobs, &CopyJob::is_mandatory_and_whole);
    }

    [[nodiscard]] bool has_work() const {
        return waits_for_copy() || copies_.has_work() || errands_.any() || any_table_is_changing();
    }

    // A sink that has yet to join may ask for copies.
    bool is_done() {
        while (!has_work() && options_.desk != nullptr && options_.desk->expects_sinks()) sleep_for(busy_wait, stop_);
        return !has_work();
    }

    // Queues the copies that are needed, and says so in the log once none is.
    void tend_queue() {
        if (!state().awaited.empty()) return;
        if (copies_in_chunks()) queue_needed_copies(recorder_);
        if (copies_in_chunks() && !errands_.any()) keeping_.tend();
        if ((!state().snapshot_open && state().first_copy_done) || waits_for_copy() || any_table_is_changing()) return;
        std::vector<TableDetail> details = session_->read_details();
        recorder_.mark(mark::SnapshotEnded{state().last_snapshot, false});
        if (!details.empty()) recorder_.mark(mark::Details{std::move(details)});
    }

    [[nodiscard]] WholeCopyPlan plan_whole_copy() const {
        WholeCopyPlan plan;
        const auto add = [&](TableId id) {
            const CapturedTable& table = *state().find(id);
            const bool in_chunks = copies_in_chunks() && table.schema->key_kind == KeyKind::strict;
            if (!in_chunks && !session_->is_changing(id) && !session_->is_suspended(id)) plan.tables.push_back(table);
        };
        for (const TableId id : state().awaiting_copy()) add(id);
        if (!plan.tables.empty()) return plan;
        std::set<TableId> planned;
        for (const CopyJob& job : state().jobs) {
            if (plan.tables.empty()) plan.audience = job.audience;
            if (job.audience == plan.audience && planned.insert(job.table).second) add(job.table);
            if (plan.tables.empty()) planned.clear();
        }
        if (plan.tables.empty()) plan.audience.clear();
        return plan;
    }

    [[nodiscard]] bool whole_copy_is_due() const {
        return Clock::now() >= next_copy_ && (state().position.encoded.empty() || !plan_whole_copy().tables.empty());
    }

    std::unique_ptr<Snapshot> take_snapshot() {
        std::unique_ptr<Snapshot> snapshot = session_->take_snapshot(patience_);
        if (snapshot) {
            patience_ = first_patience;
            return snapshot;
        }
        if (options_.once && patience_ >= options_.retry.give_up_after.value_or(longest_patience)) {
            throw Error{ErrorKind::needs_person, "gave up waiting for a transaction at the source to end",
                        "Commit or end the transaction named above, and run the same command again."};
        }
        if (state().any_in_log() && !state().position.encoded.empty() && !options_.once)
            next_copy_ = Clock::now() + (patience_ * streaming_per_wait);
        patience_ = std::min<Clock::duration>(patience_ * 2, longest_patience);
        return nullptr;
    }

    void copy_whole() {
        show(Activity::copying);
        const WholeCopyPlan plan = plan_whole_copy();
        const std::unique_ptr<Snapshot> snapshot = take_snapshot();
        if (!snapshot) return;
        while (state().any_in_log() && !stream(snapshot->position(), {})) continue;
        recorder_.advance(snapshot->position());

        // The snapshot may lie on either side of a change to a table since the plan was made. That table waits.
        watch_catalog();
        std::vector<SchemaPtr> tables;
        mark::SnapshotBegun begun{SnapshotId{std::to_underlying(state().last_snapshot) + 1}, {}, plan.audience};
        for (const CapturedTable& before : plan.tables) {
            const CapturedTable* now = state().find(before.schema->id);
            if (now == nullptr || now->note != before.note || *now->schema != *before.schema ||
                session_->is_changing(before.schema->id) || (now->needs_copy && !plan.audience.empty())) {
                continue;
            }
            tables.push_back(now->schema);
            begun.tables.push_back(now->schema->id);
        }
        if (state().snapshot_open) recorder_.mark(mark::SnapshotEnded{state().last_snapshot, true});
        recorder_.append_alone(begun);

        report::info(fmt::format("{}: copying {}{}", options_.name, describe(tables),
                                 plan.audience.empty() ? "" : " for " + plan.audience));
        std::map<TableId, std::vector<Mark>> first_marks;
        for (const SchemaPtr& table : tables) first_marks[table->id] = marks_before_copy(parts_, table);
        const std::size_t waiting = state().awaiting_copy().size();
        try {
            // A spool holds what the source has been told to forget, and would be lost with the data directory.
            Spooler spooler{*session_, snapshot->position()};
            const auto meanwhile = [&] {
                if (!options_.confirm_for_sinks) spooler.tick();
            };
            copy_tables(*snapshot, tables, recorder_, options_.copy_workers, progress_, stop_, plan.audience, meanwhile,
                        first_marks);
        } catch (const Error&) {
            if (state().awaiting_copy().size() < waiting) progressed_();
            throw;
        }
        recorder_.drain();
        progressed_();
        watch_catalog();
    }

    // True once `until` is reached. False if `yields` says so, or the stream must be opened again. Without `yields`
    // nothing else is done meanwhile.
    bool stream(const Position& until, const std::function<bool()>& yields) {
        stream_is_outdated_ = false;
        const std::unique_ptr<ChangeStream> changes = session_->open_stream(until);
        ChangeStream::Outcome outcome{};
        while (true) {
            if (stop_.stop_requested()) throw Stopped{};
            outcome = changes->read();
            if (outcome == ChangeStream::Outcome::reached) break;
            const bool dry = outcome == ChangeStream::Outcome::dry;
            const bool behind = changes->lag() > behind_threshold;
            if (!recorder_.in_transaction()) {
                if (between_transactions(yields)) break;
                end_entry_if_due(dry && !behind);
            }
            if (confirm_.due()) confirm(*changes);
            if (!dry) continue;
            if (behind) {
                std::this_thread::sleep_for(std::min(changes->lag() / lag_per_nap, changes->longest_nap()));
            } else if (recorder_.has_content() && !recorder_.in_transaction()) {
                std::this_thread::sleep_for(wait_for_disk);
            } else {
                changes->wait(time_to_wait());
            }
        }
        recorder_.drain();
        confirm(*changes);
        changes->close();
        return outcome == ChangeStream::Outcome::reached;
    }

    [[nodiscard]] bool is_at_rest() const { return lull_.has_set_in() && !options_.once && !has_work(); }

    [[nodiscard]] Clock::duration time_to_wait() const {
        if (copies_.busy()) return busy_wait;
        return is_at_rest() ? wait_in_lull : confirm_period;
    }

    bool catalog_is_due() {
        const bool can_wait =
            lull_.has_set_in() && Clock::now() - catalog_watched_ < catalog_period_in_lull && is_at_rest();
        return (!can_wait && catalog_.due()) || session_->catalog_is_due();
    }

    // True if the stream should end.
    bool between_transactions(const std::function<bool()>& yields) {
        const bool looked = catalog_is_due() || (yields && copies_.step());
        if (looked) watch_catalog();
        if (!yields || stream_is_outdated_) return stream_is_outdated_;
        const bool served = errands_.any();
        if (served) {
            lull_.end();
            errands_.serve(parts_, [&] {
                watch_catalog();
                return !any_table_is_changing();
            });
        }
        if (!looked && !served && revision_ == recorder_.table_revision()) return false;
        tend_queue();
        revision_ = recorder_.table_revision();
        return yields();
    }

    // Group commit: while the disk is busy, transactions join the entry that is waiting.
    void end_entry_if_due(bool caught_up) {
        const auto now = Clock::now();
        const auto age = now - last_entry_;
        const bool due = recorder_.has_content() ? (caught_up && !recorder_.disk_busy()) || age >= longest_entry_delay
                                                 : age >= idle_position_period;
        if (!due) return;
        recorder_.end_entry();
        last_entry_ = now;
    }

    void confirm(ChangeStream& changes) {
        Position durable = recorder_.durable_position();
        if (!options_.confirm_for_sinks) {
            changes.confirm(durable);
        } else if (const Position acknowledged = options_.desk->acknowledged(); !acknowledged.encoded.empty()) {
            // A sink may still speak of the history before a gap, or of a lost log's.
            changes.confirm(parts_.source.is_before(durable, acknowledged) ? Position{} : acknowledged);
        }
        if (durable != started_at_ || Clock::now() - started_ > catalog_period) progressed_();
        progress_.with([&](Progress& shown) {
            if (shown.position != durable) lull_.end();
            shown.position = std::move(durable);
            shown.lag_seconds = std::chrono::duration<double>(changes.lag()).count();
        });
    }

    const CaptureOptions& options_;
    SharedProgress& progress_;
    const std::stop_token& stop_;
    const std::function<void()>& progressed_;
    Position& goal_;
    Errands& errands_;
    Recorder& recorder_;
    std::unique_ptr<SourceSession> session_;
    const CaptureParts parts_;
    CopyScheduler copies_{parts_};
    RowKeeping keeping_{parts_};
    std::uint64_t revision_ = 0;
    bool stream_is_outdated_ = false;
    const Position started_at_ = recorder_.durable_position();
    const Clock::time_point started_ = Clock::now();
    Clock::time_point last_entry_;
    Clock::time_point next_copy_;
    Clock::duration patience_ = first_patience;
    Lull lull_;
    Clock::time_point catalog_watched_;
    Interval catalog_{catalog_period};
    Interval confirm_{confirm_period};
};

// To a worker that has been replaced unawares, the source seems to have gone on without the log. That is a gap only if
// the log still stands where that worker left it.
void expect_log_at(const Position& position, Log& log, SharedProgress& progress) {
    if (Recorder{log, progress}.state().position != position)
        throw Error{ErrorKind::passing, "the log has gone on since the source was looked at"};
}

// A crash between the two steps leaves a gap, as before.
void start_new_history(Source& source, Log& log, SharedProgress& progress, const std::stop_token& stop) {
    source.discard_history(stop);
    Recorder recorder{log, progress};
    for (const auto& [id, table] : recorder.state().tables)
        recorder.mark(mark::TableStale{id, "the source's history has a gap"});
    recorder.advance({});
    recorder.drain();
}

}  // namespace

bool capture(Source& source, Log& log, const CaptureOptions& options, SharedProgress& progress,
             const std::stop_token& stop) {
    check(source.traits().exact_positions || source.traits().chunks, "a source without exact positions needs chunks");
    check(!options.confirm_for_sinks || options.desk != nullptr, "sinks acknowledge through a desk");
    Undertaking undertaking{.errands = Errands{options.desk}};
    return run_with_retries(options.name, options.retry, progress, stop, [&](const std::function<void()>& progressed) {
        std::optional<Recorder> recorder{std::in_place, log, progress, options.row_store, stop};
        try {
            Capture{source, *recorder, options, progress, stop, progressed, undertaking}.run();
        } catch (const Error& error) {
            if (error.code() != error_code::history_gap) throw;
            const Position durable = recorder->durable_position();
            recorder.reset();
            if (common_place(options.row_store)) expect_log_at(durable, log, progress);
            if (options.on_gap != GapPolicy::recopy) throw;
            start_new_history(source, log, progress, stop);
            undertaking.goal = {};
            undertaking.errands.forget_positions();
            if (options.desk != nullptr) options.desk->acknowledge({});
            throw Error{ErrorKind::passing, error.message() + "; every table will be copied again"};
        }
    });
}

}  // namespace tailrace
