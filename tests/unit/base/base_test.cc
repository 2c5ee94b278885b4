#include <gtest/gtest.h>

#include <atomic>
#include <limits>
#include <thread>
#include <vector>

#include "base/encoding.h"
#include "base/queue.h"
#include "base/text.h"
#include "common.h"

namespace tailrace {
namespace {

using namespace std::chrono_literals;

TEST(Queue, AdmitsAnItemOfAnySizeWhenEmpty) {
    BoundedQueue<int> queue{10};
    EXPECT_TRUE(queue.push(1, 1000));
    EXPECT_EQ(queue.pop(), 1);
    EXPECT_TRUE(queue.empty());
}

TEST(Queue, GivesUpWhatItHoldsAfterClosing) {
    BoundedQueue<int> queue{10};
    EXPECT_TRUE(queue.push(1, 5));
    EXPECT_TRUE(queue.push(2, 5));
    queue.close();
    EXPECT_FALSE(queue.push(3, 0));
    EXPECT_EQ(queue.pop(), 1);
    EXPECT_EQ(queue.pop(), 2);
    EXPECT_EQ(queue.pop(), std::nullopt);
}

TEST(Queue, ClosingReleasesWhoeverWaits) {
    for (int round = 0; round < 100; ++round) {
        BoundedQueue<int> full{1};
        BoundedQueue<int> empty{1};
        ASSERT_TRUE(full.push(1, 1));
        std::atomic<int> started = 0;
        const std::jthread producer{[&] {
            ++started;
            EXPECT_FALSE(full.push(2, 1));
        }};
        const std::jthread consumer{[&] {
            ++started;
            EXPECT_EQ(empty.pop(), std::nullopt);
        }};
        while (started < 2) std::this_thread::yield();
        full.close();
        empty.close();
    }
}

TEST(Queue, KeepsEachProducersOrderAndItsBound) {
    constexpr std::size_t producers = 4;
    constexpr int each = 1000;
    constexpr int room = 3;
    BoundedQueue<std::pair<std::size_t, int>> queue{room * 10};
    std::atomic<int> pushed = 0;
    std::vector<std::jthread> threads(producers);
    for (std::size_t producer = 0; producer < producers; ++producer) {
        threads[producer] = std::jthread{[&, producer] {
            for (int item = 0; item < each && queue.push({producer, item}, 10); ++item) ++pushed;
        }};
    }
    std::vector<int> expected(producers);
    for (int popped = 0; popped < each * int{producers} && !HasFailure(); ++popped) {
        EXPECT_LE(pushed - popped, room);
        const auto [producer, item] = queue.pop().value();
        EXPECT_EQ(item, expected[producer]++);
    }
    EXPECT_TRUE(queue.empty());
    queue.close();
}

TEST(Sizes, AreReadInDecimalAndBinaryUnits) {
    EXPECT_EQ(parse_size("0", "--size"), 0U);
    EXPECT_EQ(parse_size("512B", "--size"), 512U);
    EXPECT_EQ(parse_size("10 GB", "--size"), 10'000'000'000U);
    EXPECT_EQ(parse_size("64MiB", "--size"), 64U << 20U);
    EXPECT_EQ(parse_size("1kib", "--size"), 1024U);
    EXPECT_EQ(parse_size("8388607TiB", "--size"), 8'388'607ULL << 40U);
}

TEST(Sizes, AnythingElseIsRefusedByTheOptionsName) {
    for (const char* text : {"", "MiB", "-1", "1.5GB", "1 parsec", "1GB2", "8388608TiB", "99999999999999999999"}) {
        EXPECT_TRUE(refuses([&] { parse_size(text, "--size"); }, ErrorKind::usage, "--size")) << text;
    }
}

TEST(Durations, NeedAUnitAndEndAtACentury) {
    EXPECT_EQ(parse_duration("90s", "--age"), 90s);
    EXPECT_EQ(parse_duration("5m", "--age"), 5min);
    EXPECT_EQ(parse_duration("12 H", "--age"), 12h);
    EXPECT_EQ(parse_duration("2w", "--age"), 14 * 24h);
    EXPECT_EQ(parse_duration("36600d", "--age"), 36'600 * 24h);
    for (const char* text : {"", "7", "d", "-1s", "1.5h", "1h30m", "36601d", "18446744073709551615w"}) {
        EXPECT_TRUE(refuses([&] { parse_duration(text, "--age"); }, ErrorKind::usage, "--age")) << text;
    }
}

TEST(Text, ShowsQuantitiesForPeople) {
    EXPECT_EQ(human_size(1023), "1023 B");
    EXPECT_EQ(human_size(1536), "1.5 KiB");
    EXPECT_EQ(human_size(5ULL << 40U), "5.0 TiB");
    EXPECT_EQ(human_count(999), "999");
    EXPECT_EQ(human_count(1'234'567), "1,234,567");
    EXPECT_EQ(human_duration(0.25), "250 ms");
    EXPECT_EQ(human_duration(61), "1 min 1 s");
    EXPECT_EQ(human_duration(7260), "2 h 1 min");
}

TEST(Text, ANameCannotDriveTheTerminal) { EXPECT_EQ(printable("é\x1b[2J\r\n\x7f"), "é\\x1b[2J\\x0d\n\\x7f"); }

testing::AssertionResult is_malformed(const std::function<void()>& work) {
    return refuses(work, ErrorKind::needs_person, "malformed");
}

TEST(Encoding, HasTheDocumentedBytes) {
    Buffer bytes;
    Encoder out{bytes};
    out.number(127);
    out.number(300);
    out.string("xy");
    EXPECT_EQ(bytes.view(), "\x7f\xac\x02\x02xy");
}

TEST(Encoding, NumbersOfEveryLengthComeBackAndNoPrefixDoes) {
    std::vector<std::uint64_t> values{std::numeric_limits<std::uint64_t>::max()};
    for (unsigned bit = 0; bit < 64; ++bit) values.insert(values.end(), {(1ULL << bit) - 1, 1ULL << bit});
    for (const std::uint64_t value : values) {
        Buffer bytes;
        Encoder{bytes}.number(value);
        Decoder in{bytes.view()};
        EXPECT_EQ(in.number(), value);
        EXPECT_EQ(in.remaining(), 0U);
        EXPECT_TRUE(is_malformed([&] { Decoder{bytes.view().substr(0, bytes.size() - 1)}.number(); })) << value;
    }
}

TEST(Encoding, NothingIsReadPastItsBounds) {
    const std::string endless(11, '\x80');
    const std::string huge = std::string(9, '\xff') + "\x01xyz";
    EXPECT_TRUE(is_malformed([&] { Decoder{endless + '\x01'}.number(); }));
    EXPECT_TRUE(is_malformed([&] { Decoder{huge}.view(); }));
    EXPECT_TRUE(is_malformed([] { Decoder{"\x03xy"}.view(); }));
    EXPECT_TRUE(is_malformed([] { Decoder{"\x03xy"}.count(); }));
    EXPECT_TRUE(is_malformed([] { Decoder{"\x02"}.choice(true); }));
    EXPECT_EQ(Decoder{"\x02xy"}.view(), "xy");
    EXPECT_EQ(Decoder{"\x02xy"}.count(), 2U);
    EXPECT_TRUE(Decoder{"\x01"}.choice(true));
}

}  // namespace
}  // namespace tailrace
