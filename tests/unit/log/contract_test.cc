#include "log/contract.h"

#include <algorithm>
#include <random>

#include "log/support.h"

namespace tailrace {

void LogContract::fill_stretches(int count) {
    for (int second = 0; second < count; ++second) {
        commit(*writer, {noise(1000)}, at_second(second));
        writer->add_restart_point(std::to_string(second));
    }
}

namespace {

using namespace std::chrono_literals;

constexpr std::size_t kib = 1024;
constexpr Retention keep_nothing{.bytes = 0};

TEST_P(LogContract, StartsEmpty) {
    EXPECT_EQ(log->id().hex.size(), 32U);
    EXPECT_EQ(log->cursor_at(Offset{0}), (Cursor{.log = open()->id()}));
    EXPECT_EQ(log->offset_for_time(at_second(0)), Offset{0});
    EXPECT_EQ(log->last_restart_point().state, "");
    EXPECT_TRUE(read_all(*log).empty());
    EXPECT_TRUE(fails_saying([&] { std::ignore = log->read_from(Offset{1}); }, {"past the end"}));
}

TEST_P(LogContract, ShowsNoPartOfAnEntryThatHasNotEnded) {
    const std::string large = noise(3000 * kib);
    const auto reader = log->read_from(Offset{0});
    append(*writer, {"a", large});
    writer->append(large, false, {});
    writer->sync();
    EXPECT_EQ(drain(*reader), (std::vector<Entry>{{"a", large}}));
    EXPECT_FALSE(reader->wait(0s, {}));
    EXPECT_EQ(open()->end(), Offset{1});
    commit(*writer, {""});
    EXPECT_EQ(drain(*reader), (std::vector<Entry>{{large, ""}}));
}

TEST_P(LogContract, TheNextWriterCutsOffAnUnfinishedEntry) {
    commit(*writer, {"kept"});
    for (int frame = 0; frame < 12; ++frame) writer->append(noise(1000 * kib), false, {});
    writer.reset();
    const auto other = open();
    EXPECT_EQ(read_all(*other), (std::vector<Entry>{{"kept"}}));
    commit(*other->open_writer(), {"instead"});
    EXPECT_EQ(read_all(*open()), (std::vector<Entry>{{"kept"}, {"instead"}}));
    EXPECT_NE(other->cursor_at(Offset{1})->epoch, other->cursor_at(Offset{2})->epoch);
}

TEST_P(LogContract, NeverHasTwoWriters) {
    commit(*writer, {"first"});
    const auto other = open();
    std::unique_ptr<LogWriter> second;
    try {
        second = other->open_writer();
    } catch (const Error&) {
        commit(*writer, {"next"});  // It was kept out.
    }
    if (second) {
        EXPECT_THROW(commit(*writer, {"fenced"}), Error);
        EXPECT_THROW(commit(*writer, {"still fenced"}), Error);
        commit(*second, {"next"});
    }
    EXPECT_EQ(read_all(*open()), (std::vector<Entry>{{"first"}, {"next"}}));
}

TEST_P(LogContract, AReaderElsewhereHearsOfEachCommit) {
    const auto other = open();
    const auto reader = other->read_from(Offset{0});
    for (const char* payload : {"news", "more"}) {
        EXPECT_FALSE(reader->wait(0s, {}));
        commit(*writer, {payload});
        EXPECT_TRUE(reader->wait(1min, {}));
        EXPECT_EQ(drain(*reader), (std::vector<Entry>{{payload}}));
    }
}

TEST_P(LogContract, KeepsEachRestartPointsState) {
    fill_stretches(3);
    const std::string state = noise(2500 * kib);
    writer->add_restart_point(state);
    commit(*writer, {"after"});
    const auto other = open();
    EXPECT_EQ(other->last_restart_point().offset, Offset{3});
    EXPECT_TRUE(other->last_restart_point().state == state);
    EXPECT_EQ(other->restart_point_for(Offset{0}).state, "");
    EXPECT_EQ(other->restart_point_for(Offset{2}).state, "1");
    EXPECT_EQ(other->restart_point_for(Offset{2}).time, at_second(1));
}

TEST_P(LogContract, AReaderElsewhereIsToldWhatRetentionHasFreed) {
    fill_stretches(3);
    const auto other = open();
    log->retain(keep_nothing, Offset{2}, {});
    EXPECT_TRUE(fails_saying([&] { other->read_from(Offset{1})->next(); }, {"offset 1", "retention has freed"}));
    EXPECT_EQ(open()->begin(), Offset{2});
    EXPECT_FALSE(open()->cursor_at(Offset{1}));
}

TEST_P(LogContract, PublishersTakeTurns) {
    writer.reset();
    const auto other = open();
    for (SharedLog* each : {log.get(), log.get(), other.get(), log.get()}) {
        each->take_turn([&](LogWriter& its, Offset) { commit(its, {std::to_string(std::to_underlying(each->end()))}); },
                        {});
    }
    const auto fail_half_way = [](LogWriter& its, Offset) {
        its.append("half", false, {});
        throw Stopped{};
    };
    EXPECT_THROW(other->take_turn(fail_half_way, {}), Stopped);
    other->take_turn([](LogWriter& its, Offset) { commit(its, {"4"}); }, {});
    EXPECT_EQ(read_all(*open()), (std::vector<Entry>{{"0"}, {"1"}, {"2"}, {"3"}, {"4"}}));
}

TEST_P(LogContract, WantsARestartPointBySizeBetweenEntries) {
    append(*writer, {noise(400)});
    EXPECT_FALSE(writer->wants_restart_point());
    append(*writer, {noise(400)});
    EXPECT_TRUE(writer->wants_restart_point());
    writer->append("open", false, {});
    EXPECT_FALSE(writer->wants_restart_point());
    writer->append("ended", true, {});
    writer->add_restart_point(noise(1000));
    EXPECT_FALSE(writer->wants_restart_point());
    EXPECT_EQ(log->end(), Offset{3});
}

TEST_P(LogContract, WantsARestartPointByAgeUnlessEmpty) {
    writer.reset();
    log = open({.segment_age = 0s});
    writer = log->open_writer();
    EXPECT_FALSE(writer->wants_restart_point());
    commit(*writer, {"a"});
    EXPECT_TRUE(writer->wants_restart_point());
}

TEST_P(LogContract, RetentionByAgeFreesOnlyWhatIsOlder) {
    fill_stretches(5);
    log->retain({.age = std::chrono::seconds::max()}, log->end(), at_second(12));
    EXPECT_EQ(log->begin(), Offset{0});
    log->retain({.age = 10s}, log->end(), at_second(12));
    EXPECT_EQ(log->begin(), Offset{2});
    EXPECT_TRUE(fails_saying([&] { log->read_from(Offset{1})->next(); }, {"offset 1", "retention has freed"}));
}

TEST_P(LogContract, RetentionBySizeStopsOnceWithinIt) {
    fill_stretches(5);
    log->retain({.bytes = 2500}, log->end(), {});
    EXPECT_EQ(log->begin(), Offset{3});
    EXPECT_LE(log->stored_bytes(), 2500U);
}

TEST_P(LogContract, RetentionKeepsWhatIsNeededAndTheLastStretch) {
    fill_stretches(3);
    commit(*writer, {"last"});
    log->retain(keep_nothing, Offset{2}, {});
    EXPECT_EQ(log->begin(), Offset{2});
    log->retain(keep_nothing, Offset{100}, {});
    EXPECT_EQ(read_all(*log), (std::vector<Entry>{{"last"}}));
}

// What a log should answer, kept the plain way.
struct Model {
    struct Stored {
        Entry entry;
        Timestamp time;  // The running maximum.
        int writer = 0;
    };
    std::vector<Stored> entries;
    RestartPoint restart;
};

void expect_like_model(const Log& log, const Model& model) {
    const std::size_t begin = std::to_underlying(log.begin());
    const std::size_t end = model.entries.size();
    ASSERT_EQ(log.end(), Offset{end});
    EXPECT_EQ(log.last_restart_point().offset, model.restart.offset);
    EXPECT_EQ(log.last_restart_point().state, model.restart.state);
    EXPECT_FALSE(log.cursor_at(Offset{end + 1}));
    EXPECT_EQ(log.cursor_at(Offset{0}).has_value(), begin == 0);
    for (std::size_t offset = begin; offset < end; ++offset) {
        const Model::Stored& stored = model.entries[offset];
        const auto reader = log.read_from(Offset{offset});
        StoredFrame frame;
        for (const std::string& payload : stored.entry) {
            frame = reader->next().value();
            EXPECT_TRUE(frame.payload() == payload);
            EXPECT_EQ(frame.offset, Offset{offset});
            EXPECT_EQ(frame.ends_entry, &payload == &stored.entry.back());
            EXPECT_EQ(reinterpret_cast<std::uintptr_t>(frame.bytes.get()) % 8, 0U);
        }
        EXPECT_EQ(frame.time, stored.time);
        EXPECT_EQ(log.cursor_at(Offset{offset + 1}).value().epoch, frame.epoch);
        const bool same_writer = offset > 0 && model.entries[offset - 1].writer == stored.writer;
        EXPECT_EQ(log.cursor_at(Offset{offset}).value().epoch == frame.epoch, same_writer);
        for (const Timestamp time : {stored.time - 1us, stored.time, stored.time + 1us}) {
            std::size_t expected = begin;
            while (expected < end && model.entries[expected].time < time) ++expected;
            EXPECT_EQ(log.offset_for_time(time), Offset{expected});
        }
    }
}

TEST_P(LogContract, AnswersLikeAPlainModel) {
    for (std::uint64_t seed = 0; seed < GetParam().random_histories && !HasFailure(); ++seed) {
        SCOPED_TRACE("seed " + std::to_string(seed));
        std::mt19937_64 random{seed};
        Model model;
        if (seed > 0) {
            writer.reset();
            log.reset();
            site = GetParam().make_site();
            log = open();
            writer = log->open_writer();
        }
        int writers = 0;
        for (std::int64_t step = 0; step < 40; ++step) {
            const std::uint64_t choice = random() % 12;
            if (choice < 8) {
                Entry entry(1 + (random() % 3));
                for (std::string& payload : entry) {
                    payload = noise(random() % (random() % 10 == 0 ? 150 * kib : 50), random());
                    if (random() % 20 == 0) payload.resize(payload.size() + (100 * kib));
                }
                const Timestamp time = at_second(step - static_cast<std::int64_t>(random() % 10));
                append(*writer, entry, time);
                const Timestamp latest = model.entries.empty() ? time : std::max(time, model.entries.back().time);
                model.entries.push_back({.entry = entry, .time = latest, .writer = writers});
            } else if (choice < 10) {
                model.restart = {.offset = Offset{model.entries.size()}, .state = noise(random() % 50, random())};
                writer->add_restart_point(model.restart.state);
            } else if (choice == 10) {
                writer->sync();
                writer->append(noise(random() % (100 * kib)), false, at_second(1000));
                writer.reset();
                writer = log->open_writer();
                ++writers;
            } else {
                const Offset needed{random() % ((model.entries.size() / 2) + 1)};
                const Offset before = log->begin();
                log->retain(keep_nothing, needed, {});
                EXPECT_LE(log->begin(), std::max(before, needed));
            }
        }
        writer->sync();
        expect_like_model(seed % 2 == 0 ? *open() : *log, model);
    }
}

}  // namespace
}  // namespace tailrace
