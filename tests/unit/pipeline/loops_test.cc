// The capture and delivery loops, between fakes that check the promises at every call.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cstdio>
#include <thread>

#include "common.h"
#include "log/local_log.h"
#include "pipeline/fake_sink.h"
#include "pipeline/fake_source.h"
#include "pipeline/pipeline.h"

namespace tailrace {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using Kind = Script::Step::Kind;

constexpr auto patience = 60s;
constexpr std::size_t mib = std::size_t{1} << 20U;
constexpr Retention keep_nothing{.bytes = 0};

// Calls `tick` on this thread a few times a second.
PipelineOutcome run_pipeline(const Pipeline& pipeline, const std::stop_token& stop, const std::function<void()>& tick) {
    Bell bell;
    const std::stop_callback wake{stop, [&] { bell.ring(); }};
    PipelineLoops loops{pipeline, bell};
    // A sink that failed in an earlier run gets another try.
    for (const PipelineSink& sink : pipeline.sinks)
        sink.progress->with([](Progress& shown) { shown.activity = Activity::starting; });
    loops.start();
    while (!stop.stop_requested() && !loops.outcome()) {
        bell.wait();
        tick();
    }
    loops.halt();
    return loops.outcome().value_or(PipelineOutcome::stopped);
}

struct Rig {
    explicit Rig(std::uint64_t seed = test_seed()) : script(seed) {}

    // Returns "finished", "stopped", or the errors that ended it.
    std::string run(const std::function<void()>& tick = [] {}) {
        Pipeline pipeline{&source, &log, options, &progress};
        for (FakeSink* each : sinks) pipeline.sinks.push_back({each, {.name = "target"}, &each->progress});
        const auto deadline = Clock::now() + patience;
        const PipelineOutcome outcome = run_pipeline(pipeline, stop.get_token(), [&] {
            if (Clock::now() > deadline) stop.request_stop();
            tick();
        });
        stop = {};
        if (Clock::now() > deadline) return "timed out";
        if (outcome != PipelineOutcome::failed) return outcome == PipelineOutcome::finished ? "finished" : "stopped";
        std::string errors = error_of(progress);
        for (const FakeSink* each : sinks) errors += error_of(each->progress);
        return errors;
    }

    static std::string error_of(const SharedProgress& of) {
        const Progress shown = of.copy();
        return shown.activity == Activity::failed ? shown.error->message() + ". " : "";
    }

    [[nodiscard]] bool holds_everything(const FakeSink& target) const {
        return target.durable.tables == script.state_at(script.size()) &&
               target.durable.checkpoint().cursor == log.cursor_at(log.end());
    }

    void free_delivered_entries() { log.retain(keep_nothing, sink.progress.copy().durable_offset, wall_time()); }

    // Left alone, the loops might take a whole script in one entry and one commit.
    void wait_for_the_sink_every(std::size_t transactions) {
        source.pauses_at = [this, transactions](std::size_t at) {
            return at % transactions == 0 && sink.position < at;
        };
    }

    ScratchDirectory directory;
    Faults faults;
    Script script;
    WatchedLog log{open_local_log(directory.path() / "log", {.segment_bytes = 16'000}), faults};
    FakeSource source{script, log, faults};
    FakeSink sink{"sink", script, faults};
    std::vector<FakeSink*> sinks{&sink};
    CaptureOptions options{.name = "source", .once = true};
    SharedProgress progress;
    std::stop_source stop;
};

class Loops : public testing::Test {
protected:
    // Arrow is not instrumented, so the thread sanitizer takes the first use of its statics for a race.
    static void SetUpTestSuite() {  // NOLINT(readability-identifier-naming)
        FrameBuilder builder;
        const SchemaPtr schema = make_schema(1, {{ValueKind::int64}, {ValueKind::binary}});
        fill(builder.add(schema, Op::insert, 0).columns(), Cells(2));
        decode_frame(builder.finish_frame().view());
    }

    // Drops the loops' reports. Sanitizers write to the descriptor, and are still heard.
    Loops() { stderr = std::tmpfile(); }
    ~Loops() override { static_cast<void>(std::fclose(std::exchange(stderr, real_stderr_))); }

private:
    std::FILE* real_stderr_ = stderr;
};

struct Site {
    const char* name;
    std::uint64_t calls;  // At least so many in survive().
};

constexpr auto sites = std::to_array<Site>({
    {"source open", 1},       {"source present", 1},  {"source catalog", 5},   {"source snapshot", 2},
    {"copy plan", 2},         {"copy open", 2},       {"copy row", 27},        {"stream open", 3},
    {"stream begin", 27},     {"stream change", 100}, {"stream commit", 27},   {"stream confirm", 3},
    {"stream close", 3},      {"log append", 25},     {"log sync", 6},         {"log synced", 6},
    {"log restart point", 1}, {"sink open", 1},       {"sink state", 1},       {"sink begin", 4},
    {"sink change", 120},     {"sink begin copy", 4}, {"sink finish copy", 4}, {"sink finish snapshot", 2},
    {"sink alter", 1},        {"sink invalidate", 1}, {"sink release", 150},   {"sink commit", 4},
    {"sink crash", 4},        {"sink reply", 4},
});

// Plays a script with every kind of step, while each of `failing` fails at a call drawn from `seed`.
void survive(std::uint64_t seed, const std::vector<Site>& failing) {
    Rig rig{seed};
    rig.script.add_transactions(8, {{.table = journal, .kind = Kind::add_column}});
    rig.script.add_transactions(4, {{.table = journal, .kind = Kind::drop_many_tables}});
    rig.script.add_transactions(5, {{.table = orders, .kind = Kind::rewrite}});
    rig.script.add_transactions(13);
    rig.wait_for_the_sink_every(5);

    std::mt19937_64 random{seed};
    std::string plan = "seed " + std::to_string(seed);
    for (const Site& site : failing) {
        const std::uint64_t call = 1 + (random() % site.calls);
        rig.faults.plan(site.name, call);
        plan += std::string(", ") + site.name + " " + std::to_string(call);
    }
    SCOPED_TRACE(plan);
    ASSERT_EQ(rig.run([&] { rig.free_delivered_entries(); }), "finished");
    EXPECT_TRUE(rig.holds_everything(rig.sink));
    EXPECT_EQ(rig.source.confirmed, rig.script.size());
    EXPECT_GT(rig.faults.fired(), 0);
}

// A run spends most of its time backing off, so several share the cores.
void side_by_side(std::size_t runs, const std::function<void(std::size_t)>& run) {
    std::atomic<std::size_t> next = 0;
    std::array<std::jthread, 6> threads;
    for (std::jthread& thread : threads) {
        thread = std::jthread{[&] {
            for (std::size_t index = next++; index < runs && !testing::Test::HasFailure(); index = next++) run(index);
        }};
    }
}

TEST_F(Loops, NothingIsLostOrRepeatedWhicheverCallFails) {
    side_by_side(sites.size(), [](std::size_t index) { survive(test_seed() + index, {sites[index]}); });
}

TEST_F(Loops, NothingIsLostOrRepeatedWhenFailuresPileUp) {
    side_by_side(18, [](std::size_t index) {
        std::mt19937_64 random{test_seed() + index};
        std::vector<Site> failing(5);
        for (Site& site : failing) site = sites[random() % sites.size()];
        survive(test_seed() + index, failing);
    });
}

TEST_F(Loops, APositionIsConfirmedOnlyOnceItsEntryIsSynced) {
    constexpr std::size_t held_from = 5;
    Rig rig;
    rig.options.once = false;
    rig.script.add_transactions(10);
    rig.source.pauses_at = [&](std::size_t at) { return at == held_from && !rig.log.holds_syncs; };
    std::string outcome;
    std::atomic<bool> ended = false;
    std::jthread running{[&] {
        outcome = rig.run([&] {
            if (rig.source.confirmed == rig.script.size()) rig.stop.request_stop();
        });
        ended = true;
    }};
    const auto wait_until = [&](const std::function<bool()>& condition) {
        while (!condition() && !ended && !rig.source.hung_up) std::this_thread::sleep_for(1ms);
    };

    wait_until([&] { return rig.source.confirmed == held_from; });
    rig.log.holds_syncs = true;
    wait_until([&] { return rig.log.sync_is_held.load(); });
    const int confirmations = rig.source.confirmations;
    wait_until([&] { return rig.source.confirmations >= confirmations + 2; });
    EXPECT_EQ(rig.source.confirmed, held_from);
    EXPECT_LE(rig.sink.position, held_from);

    rig.log.holds_syncs = false;
    rig.log.holds_syncs.notify_all();
    running.join();
    EXPECT_EQ(outcome, "stopped");
    EXPECT_EQ(rig.source.confirmed, rig.script.size());
}

TEST_F(Loops, AFailedCopyKeepsFinishedTablesAndTakesTheRestAtANewPosition) {
    Rig rig;
    rig.options.copy_workers = 1;
    rig.script.add_transactions(10);
    rig.faults.plan("copy row", (2 * Script::first_rows) - 1);
    ASSERT_EQ(rig.run(), "finished");
    EXPECT_THAT(rig.source.copies,
                testing::ElementsAre(FakeSource::Copy{FakeSource::drift, {accounts, orders, journal}},
                                     FakeSource::Copy{2 * FakeSource::drift, {orders}}));
    EXPECT_TRUE(rig.holds_everything(rig.sink));
}

TEST_F(Loops, AFailedSinkStopsAloneAndCatchesUpLater) {
    Rig rig;
    FakeSink other{"other", rig.script, rig.faults};
    rig.sinks.push_back(&other);
    rig.script.add_transactions(10);
    rig.faults.plan("other change", 5, ErrorKind::needs_person);
    // The stream goes on only after the failure has been seen.
    std::atomic<bool> seen = false;
    rig.source.pauses_at = [&](std::size_t) { return !seen; };
    EXPECT_EQ(rig.run([&] { seen = !Rig::error_of(other.progress).empty(); }), "target: fault at other change. ");
    EXPECT_TRUE(rig.holds_everything(rig.sink));
    EXPECT_FALSE(rig.holds_everything(other));

    EXPECT_EQ(rig.run(), "finished");
    EXPECT_TRUE(rig.holds_everything(other));
}

TEST_F(Loops, TheLastSinkToFailEndsThePipeline) {
    Rig rig;
    FakeSink only{"only", rig.script, rig.faults};
    rig.sinks = {&only};
    rig.options.once = false;
    rig.faults.plan("only commit", 1, ErrorKind::needs_person);
    EXPECT_EQ(rig.run(), "target: fault at only commit. ");
}

TEST_F(Loops, AFailedSourceDoesNotWaitForATargetThatIsAway) {
    Rig rig;
    rig.faults.plan("source open", 1, ErrorKind::needs_person);
    for (std::uint64_t call = 1; call < 100; ++call) rig.faults.plan("sink open", call);
    EXPECT_EQ(rig.run(), "source: fault at source open. ");
}

TEST_F(Loops, RetriesEndWhenThePolicySaysSo) {
    Rig rig;
    rig.options.retry.give_up_after = 1ms;
    for (std::uint64_t call = 1; call < 100; ++call) rig.faults.plan("source open", call);
    EXPECT_EQ(rig.run(), "source: fault at source open. ");
}

TEST_F(Loops, ACheckpointThatIsNotOfThisLogIsRefused) {
    Rig rig;
    rig.script.add_transactions(5);
    ASSERT_EQ(rig.run(), "finished");
    const Cursor own = rig.sink.committed.checkpoint().cursor;
    rig.script.add_transactions(5);
    for (const Cursor& foreign :
         {Cursor{own.log, Epoch{std::to_underlying(own.epoch) + 1}, own.offset},
          Cursor{{std::string(32, '0')}, own.epoch, own.offset}, Cursor{own.log, own.epoch, Offset{1'000'000}}}) {
        FakeSink target{"other", rig.script, rig.faults};
        target.committed = rig.sink.committed;
        target.committed.state.checkpoint->cursor = foreign;
        rig.sinks = {&target};
        EXPECT_THAT(rig.run(), HasSubstr("is not in this log"));
        EXPECT_TRUE(target.committed.tables == rig.script.state_at(5));
    }
}

TEST_F(Loops, AHugeTransactionGoesInBoundedFramesAndPiecesAndCommitsWhole) {
    constexpr std::size_t row_bytes = mib / 4;
    constexpr std::size_t total_bytes = 80 * mib;
    std::vector<Script::Step> rows(total_bytes / row_bytes);
    for (std::int64_t key = 1000; Script::Step& row : rows) row = {journal, Op::insert, key++, 0, row_bytes};
    Rig rig;
    rig.script.add_transactions(5, rows);
    // By then some of its frames are in the log's file.
    rig.faults.plan("stream change", 30);
    ASSERT_EQ(rig.run(), "finished");
    EXPECT_TRUE(rig.holds_everything(rig.sink));
    EXPECT_LT(rig.log.largest_frame, frame_target_bytes + (2 * row_bytes));
    EXPECT_THAT(rig.sink.largest_piece, testing::AllOf(testing::Gt(0U), testing::Le(total_bytes / 2)));
}

TEST_F(Loops, TheStateOutlivesTheEntriesThatMadeIt) {
    Rig rig;
    rig.script.add_transactions(40);
    rig.wait_for_the_sink_every(2);
    ASSERT_EQ(rig.run(), "finished");
    rig.free_delivered_entries();
    const auto reader = rig.log.read_from(rig.log.begin());
    while (const auto frame = reader->next()) {
        ASSERT_TRUE(FrameDecoder::decode_without_changes(frame->payload()).marks.empty());
    }

    const CaptureState state = CaptureState::read(*open_local_log(rig.directory.path() / "log"));
    EXPECT_EQ(state.source_identity, "fake");
    EXPECT_EQ(state.position.encoded, "40");
    EXPECT_TRUE(state.last_snapshot == SnapshotId{1} && !state.snapshot_open);
    EXPECT_EQ(state.tables.size(), 3U);
    for (const auto& [id, table] : state.tables) EXPECT_TRUE(table.in_log && !table.needs_copy && table.note == "note");

    rig.script.add_transactions(5);
    FakeSink latecomer{"latecomer", rig.script, rig.faults};
    rig.sinks.push_back(&latecomer);
    EXPECT_THAT(rig.run(), HasSubstr("retention has freed"));
    EXPECT_TRUE(latecomer.committed.tables.empty());
    EXPECT_TRUE(rig.holds_everything(rig.sink));
    EXPECT_EQ(rig.source.copies.size(), 1U);
}

}  // namespace
}  // namespace tailrace
