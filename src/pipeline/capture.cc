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
// the source never had. The first copy is the case where step 2 has no table, and a table that is new or has gone stale
// is the same case again.
//
// Confirming a position lets the source discard history, so only the durable position is ever confirmed. After a crash
// we resume from the log's position and not the source's, so what was synced but not confirmed is not repeated.
#include "pipeline/capture.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "base/report.h"
#include "base/text.h"
#include "pipeline/recorder.h"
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

constexpr auto confirm_period = 100ms;
constexpr auto idle_position_period = 1s;
constexpr auto catalog_period = 2s;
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

class Capture {
public:
    Capture(Source& source, Log& log, const CaptureOptions& options, SharedProgress& progress,
            const std::stop_token& stop, const std::function<void()>& progressed)
        : options_(options),
          progress_(progress),
          stop_(stop),
          progressed_(progressed),
          recorder_(log, progress),
          session_(source.open(recorder_, stop)) {}

    // `goal` outlives the attempt, so that retries do not move it.
    void run(Position& goal) {
        if (options_.once && goal.encoded.empty()) goal = session_->present();
        watch_catalog();
        while (true) {
            if (copy_is_due()) {
                copy();
                continue;
            }
            if (state().snapshot_open && !needs_copy())
                recorder_.mark(mark::SnapshotEnded{state().last_snapshot, false});
            show(Activity::streaming);
            if (!stream(goal, true)) continue;
            watch_catalog();
            if (!needs_copy()) break;
        }
        recorder_.drain();
    }

private:
    [[nodiscard]] const CaptureState& state() const { return recorder_.state(); }
    [[nodiscard]] bool needs_copy() const {
        return state().position.encoded.empty() || !state().awaiting_copy().empty();
    }

    [[nodiscard]] bool copy_is_due() const { return Clock::now() >= next_copy_ && needs_copy(); }

    void show(Activity activity) {
        progress_.with([&](Progress& shown) { shown.activity = activity; });
    }

    void watch_catalog() {
        const auto start = Clock::now();
        SourceHealth health = session_->watch_catalog();
        catalog_.postpone(std::clamp<Clock::duration>((Clock::now() - start) * catalog_duty_divisor, catalog_period,
                                                      longest_catalog_period));
        if (health.held_up) {
            if (options_.once || !state().any_in_log()) throw Error{*health.held_up};
            health.warnings.push_back(Problem::from(health.held_up->within("not captured yet")));
        }
        const Problems known = progress_.with([&](Progress& shown) {
            shown.held_bytes = health.held_bytes;
            return std::exchange(shown.warnings, health.warnings);
        });
        for (const Problem& warning : health.warnings) {
            if (!std::ranges::contains(known, warning)) report::warning(warning.message, warning.fix());
        }
    }

    void copy() {
        show(Activity::copying);
        std::vector<CapturedTable> wanted;
        for (const TableId table : state().awaiting_copy()) wanted.push_back(*state().find(table));
        const std::unique_ptr<Snapshot> snapshot = session_->take_snapshot(patience_);
        if (!snapshot) {
            if (options_.once && patience_ >= options_.retry.give_up_after.value_or(longest_patience)) {
                throw Error{ErrorKind::needs_person, "gave up waiting for a transaction at the source to end",
                            "Commit or end the transaction named above, and run the same command again."};
            }
            if (state().any_in_log() && !options_.once) next_copy_ = Clock::now() + (patience_ * streaming_per_wait);
            patience_ = std::min<Clock::duration>(patience_ * 2, longest_patience);
            return;
        }
        patience_ = first_patience;
        if (state().any_in_log()) stream(snapshot->position(), false);
        recorder_.advance(snapshot->position());

        // The snapshot may lie on either side of a change to a table since `wanted` was made. That table waits.
        watch_catalog();
        std::vector<SchemaPtr> tables;
        mark::SnapshotBegun begun{.snapshot = SnapshotId{std::to_underlying(state().last_snapshot) + 1}};
        for (const CapturedTable& before : wanted) {
            const CapturedTable* now = state().find(before.schema->id);
            if (now == nullptr || now->note != before.note || *now->schema != *before.schema) continue;
            tables.push_back(now->schema);
            begun.tables.push_back(now->schema->id);
        }
        if (state().snapshot_open) recorder_.mark(mark::SnapshotEnded{state().last_snapshot, true});
        recorder_.append_alone(begun);

        report::info(fmt::format("{}: copying {}", options_.name, describe(tables)));
        const std::size_t waiting = state().awaiting_copy().size();
        try {
            copy_tables(*snapshot, tables, recorder_, options_.copy_workers, progress_, stop_);
        } catch (const Error&) {
            if (state().awaiting_copy().size() < waiting) progressed_();
            throw;
        }
        recorder_.drain();
        progressed_();
        watch_catalog();
    }

    // True once `until` is reached. With `yield_to_copy`, false as soon as a table needs a copy.
    bool stream(const Position& until, bool yield_to_copy) {
        const std::unique_ptr<ChangeStream> changes = session_->open_stream(until);
        std::uint64_t revision = recorder_.table_revision();
        ChangeStream::Outcome outcome{};
        while (true) {
            if (stop_.stop_requested()) throw Stopped{};
            outcome = changes->read();
            if (outcome == ChangeStream::Outcome::reached) break;
            const bool dry = outcome == ChangeStream::Outcome::dry;
            const bool behind = changes->lag() > behind_threshold;
            if (!recorder_.in_transaction()) {
                const bool looked = catalog_.due();
                if (looked) watch_catalog();
                const bool revised = std::exchange(revision, recorder_.table_revision()) != recorder_.table_revision();
                if (yield_to_copy && (revised || looked) && copy_is_due()) break;
                end_entry_if_due(dry && !behind);
            }
            if (confirm_.due()) confirm(*changes);
            if (!dry) continue;
            if (behind) {
                std::this_thread::sleep_for(std::min(changes->lag() / lag_per_nap, changes->longest_nap()));
            } else if (recorder_.has_content() && !recorder_.in_transaction()) {
                std::this_thread::sleep_for(wait_for_disk);
            } else {
                changes->wait(confirm_period);
            }
        }
        recorder_.drain();
        confirm(*changes);
        changes->close();
        return outcome == ChangeStream::Outcome::reached;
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
        changes.confirm(durable);
        if (durable != started_at_ || Clock::now() - started_ > catalog_period) progressed_();
        progress_.with([&](Progress& shown) {
            shown.position = std::move(durable);
            shown.lag_seconds = std::chrono::duration<double>(changes.lag()).count();
        });
    }

    const CaptureOptions& options_;
    SharedProgress& progress_;
    const std::stop_token& stop_;
    const std::function<void()>& progressed_;
    Recorder recorder_;
    std::unique_ptr<SourceSession> session_;
    const Position started_at_ = recorder_.durable_position();
    const Clock::time_point started_ = Clock::now();
    Clock::time_point last_entry_;
    Clock::time_point next_copy_;
    Clock::duration patience_ = first_patience;
    Interval catalog_{catalog_period};
    Interval confirm_{confirm_period};
};

}  // namespace

bool capture(Source& source, Log& log, const CaptureOptions& options, SharedProgress& progress,
             const std::stop_token& stop) {
    check(source.traits().exact_positions, "a whole copy needs a source with exact positions");
    Position goal;
    return run_with_retries(options.name, options.retry, progress, stop, [&](const std::function<void()>& progressed) {
        Capture{source, log, options, progress, stop, progressed}.run(goal);
    });
}

}  // namespace tailrace
