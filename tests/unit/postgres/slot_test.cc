// Whether a server continues the log, what threatens its slot, when a stream has stalled, and the spool.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error_code.h"
#include "common.h"
#include "connectors/postgres/source_health.h"
#include "connectors/postgres/source_history.h"
#include "connectors/postgres/source_spool.h"
#include "connectors/postgres/source_stall.h"

namespace tailrace::postgres {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(Hosts, SeveralMeanThePrimaryUnlessTheAddressSaysOtherwise) {
    EXPECT_TRUE(Address{"postgres://a:1,b:2/shop"}.implies_primary());
    EXPECT_FALSE(Address{"postgres://a:1,b:2/shop?target_session_attrs=any"}.implies_primary());
    EXPECT_FALSE(Address{"postgres://a:1/shop"}.implies_primary());
}

TEST(Hosts, CanBeLeftOutOrPinnedWithoutLosingOtherOptions) {
    const Address both{R"(host=a,b port=7 dbname=shop password='it\'s \\')"};
    const std::optional<Address> second = both.without({"a", "10.0.0.1", "7"});
    ASSERT_TRUE(second);
    EXPECT_EQ(Address{second->secret_text()}.label(), "postgres://b:7/shop");
    EXPECT_THAT(second->secret_text(), HasSubstr(R"(password='it\'s \\')"));
    EXPECT_FALSE(second->without({"b", "", "7"}));
    EXPECT_FALSE(both.without({"a", "", "8"}));
    EXPECT_EQ(Address{both.pinned_to({"a", "", "7"}, "noon").secret_text()}.label(), "postgres://a:7/shop");
}

// The log stands at 100 on timeline 1.
struct History : testing::Test {
    std::string verdict() {
        CaptureState state{.source_identity = "postgres 1 2 tailrace_shop", .position = kept.encode()};
        state.tables[TableId{1}].in_log = true;
        const auto broken =
            break_in_history(state, WalPosition::decode(state.position), server, slot, {.name = "shop"});
        if (!broken) return "continues";
        if (broken->kind() == ErrorKind::passing) return "waits";
        return broken->code() == error_code::history_gap ? "gap" : "refused";
    }

    WalPosition kept = WalPosition::after_copy(Lsn{100}, 1);
    Server server{"postgres 1 2 tailrace_shop", 1, Lsn{200}};
    std::optional<Slot> slot = Slot{.ours_in_kind = true, .confirmed = Lsn{10}};
};

TEST_F(History, ANewTimelineMustForkAtOrPastTheLog) {
    server.timeline = 3;
    server.forks = {{1, Lsn{100}}, {2, Lsn{150}}};
    EXPECT_EQ(verdict(), "continues");
    server.forks[1] = Lsn{99};
    EXPECT_EQ(verdict(), "gap");
    server.forks.erase(1);
    EXPECT_EQ(verdict(), "gap");
}

TEST_F(History, OnlyTheStandbyThatWasReadMayHaveForkedEarlier) {
    kept.from_standby = true;
    server.timeline = 2;
    server.forks = {{1, Lsn{90}}};
    EXPECT_EQ(verdict(), "continues");
    slot->synced = true;
    EXPECT_EQ(verdict(), "gap");
}

TEST_F(History, AStandbyThatIsBehindMayCatchUpButAPrimaryWillNot) {
    server.wal_end = Lsn{99};
    EXPECT_EQ(verdict(), "gap");
    server.standby = true;
    EXPECT_EQ(verdict(), "waits");
}

TEST_F(History, AnyInvalidationIsAGapButAnotherDatabaseIsNot) {
    for (const char* reason : {"wal_removed", "rows_removed", "wal_level_insufficient", "idle_timeout", "a new one"}) {
        slot->invalidation = reason;
        EXPECT_EQ(verdict(), "gap") << reason;
    }
    server.identity = "postgres 1 3 tailrace_shop";
    EXPECT_EQ(verdict(), "refused");
}

auto only_warning(const char* words) { return ElementsAre(Field(&Problem::message, HasSubstr(words))); }

TEST(SlotHealth, WarnsOfWalOnlyWhenThereIsReason) {
    Surroundings server{.version = 18, .usual_wal_bytes = 100};
    EXPECT_THAT(slot_warnings("s", Slot{.held_bytes = 400}, server, false), IsEmpty());
    EXPECT_THAT(slot_warnings("s", Slot{.held_bytes = 401}, server, false), only_warning("nothing limits"));
    server.keep_limit_bytes = 1000;
    EXPECT_THAT(slot_warnings("s", Slot{.held_bytes = 750, .room_bytes = 250}, server, false), IsEmpty());
    EXPECT_THAT(slot_warnings("s", Slot{.room_bytes = 249}, server, false), only_warning("little room"));
    EXPECT_THAT(slot_warnings("s", Slot{.unreserved = true}, server, false), only_warning("next checkpoint"));
}

TEST(SlotHealth, WarnsOfWhatAFailoverWouldLose) {
    const Slot slot{.failover = true};
    Surroundings server{.version = 18};
    EXPECT_THAT(slot_warnings("s", slot, server, true), only_warning("no standby has a copy"));
    server.has_standby_with_slots = true;
    EXPECT_THAT(slot_warnings("s", slot, server, true), only_warning("synchronized_standby_slots is empty"));
    server.waits_for_standbys = true;
    EXPECT_THAT(slot_warnings("s", slot, server, true), IsEmpty());
}

// The seconds until a stream whose sender has read up to 100 is given up on, if it is within a day.
std::optional<int> seconds_to_restart(const Sender& sender, bool answers, unsigned& restarts) {
    StallWatch watch{60s, restarts};
    for (int second = 0; second < 86400; second += 5) {
        if (watch.look(sender, Lsn{100}, Clock::time_point{std::chrono::seconds{second}})) return second;
        if (answers) watch.answered();
    }
    return std::nullopt;
}

TEST(Stalls, AnIdleSenderMustAnswerAndKeepUp) {
    unsigned restarts = 0;
    EXPECT_EQ(seconds_to_restart({false, Lsn{100}}, true, restarts), std::nullopt);
    EXPECT_EQ(seconds_to_restart({false, Lsn{100}}, false, restarts), 60);
    EXPECT_EQ(seconds_to_restart({false, Lsn{101}}, true, restarts), 60);
}

TEST(Stalls, ASenderAtWorkGetsLongerEachTime) {
    unsigned restarts = 0;
    EXPECT_EQ(seconds_to_restart({true, Lsn{900}}, true, restarts), std::nullopt);
    EXPECT_EQ(seconds_to_restart({true, Lsn{900}}, false, restarts), 600);
    EXPECT_EQ(seconds_to_restart({true, Lsn{900}}, false, restarts), 1200);
}

struct Spool : testing::Test {
    [[nodiscard]] std::vector<std::string> played() const {
        std::vector<std::string> messages;
        SpoolReader reader{folder.path(), *read_spool_extent(folder.path())};
        while (const auto message = reader.next()) messages.emplace_back(*message);
        return messages;
    }

    ScratchDirectory folder;
    SpoolWriter writer{folder.path(), "source", WalPosition::after_copy(Lsn{100}, 1)};
};

TEST_F(Spool, HoldsOnlyWholeTransactionsThatWereSynced) {
    const std::string large(3 << 20, 'x');
    writer.append("first");
    writer.append(large);
    writer.reach(Lsn{150});
    EXPECT_FALSE(read_spool_extent(folder.path()));
    writer.append("unfinished");
    EXPECT_EQ(writer.sync(), Lsn{150});
    writer.append(large);
    writer.reach(Lsn{170});
    writer.abandon();
    EXPECT_TRUE(played() == (std::vector<std::string>{"first", large}));

    const SpoolExtent extent = *read_spool_extent(folder.path());
    EXPECT_TRUE(extent.continues("source", Lsn{100}) && extent.continues("source", Lsn{149}));
    EXPECT_FALSE(extent.continues("source", Lsn{99}) || extent.continues("source", Lsn{150}));
    EXPECT_FALSE(extent.continues("another", Lsn{100}));
}

TEST_F(Spool, NoDamagedByteGoesUnnoticed) {
    writer.append("a message");
    writer.reach(Lsn{150});
    writer.sync();
    for (const std::string_view name : {"messages", "extent"}) {
        const std::filesystem::path path = folder.path() / name;
        const std::string whole = *read_whole_file(path);
        for (std::size_t at = 0; at < whole.size(); ++at) {
            std::string flipped = whole;
            flipped[at] ^= 1;
            for (const std::string& damaged : {flipped, whole.substr(0, at)}) {
                replace_file(path, damaged);
                if (name == "extent") {
                    EXPECT_FALSE(read_spool_extent(folder.path())) << at;
                } else {
                    EXPECT_TRUE(refuses([&] { std::ignore = played(); }, ErrorKind::needs_person, "damaged")) << at;
                }
            }
        }
        replace_file(path, whole);
    }
}

}  // namespace
}  // namespace tailrace::postgres
