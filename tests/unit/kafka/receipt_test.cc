#include <gmock/gmock.h>

#include "base/error.h"
#include "connectors/kafka/sink_receipt.h"

namespace tailrace::kafka {
namespace {

using Runs = std::vector<Receipt::Run>;

Partition items() { return {"items", 1}; }

Receipt after(const std::vector<std::vector<std::int64_t>>& transactions) {
    Receipt receipt;
    for (const auto& offsets : transactions) {
        receipt.begin_transaction();
        for (const std::int64_t offset : offsets) receipt.shares[items()].add(offset);
    }
    return receipt;
}

Runs runs_of(const Receipt& receipt) { return receipt.shares.at(items()).runs; }

events::Ledger written(const Receipt& receipt, std::size_t most_bytes, events::Ledger ledger = {}) {
    for (const auto& [key, value] : receipt.records(most_bytes)) ledger[key] = value;
    return ledger;
}

TEST(Receipt, RunsAcrossItsOwnMarkers) { EXPECT_EQ(runs_of(after({{4, 5}, {7}, {}, {9, 10}})), (Runs{{4, 10}})); }

TEST(Receipt, LeavesOutTheRecordsOfOthers) {
    const Receipt receipt = after({{4, 6}, {9}});
    EXPECT_EQ(runs_of(receipt), (Runs{{4, 4}, {6, 6}, {9, 9}}));
    for (std::int64_t offset = 0; offset < 12; ++offset)
        EXPECT_EQ(receipt.shares.at(items()).has(offset), offset == 4 || offset == 6 || offset == 9) << offset;
}

TEST(Receipt, StartsAgainWithATopicThatWasMadeAgain) { EXPECT_EQ(runs_of(after({{40, 50}, {0, 1}})), (Runs{{0, 1}})); }

TEST(Receipt, ForgetsOnlyWhatHasEnded) {
    Receipt receipt = after({{1, 2}, {6, 7}, {9}});
    receipt.settle(items(), 0);
    EXPECT_EQ(runs_of(receipt), (Runs{{1, 2}, {6, 9}}));
    receipt.settle(items(), 9);
    EXPECT_EQ(runs_of(receipt), (Runs{{9, 9}}));
    receipt.settle(items(), 11);
    EXPECT_TRUE(receipt.shares.empty());
}

TEST(Receipt, OnlyItsOwnEarlierTransactionHangs) {
    EXPECT_TRUE(after({{4, 5}, {}}).hangs(items(), 4));
    EXPECT_FALSE(after({{4, 5}, {}}).hangs(items(), 3));
    EXPECT_FALSE(after({{4, 5}, {6}}).hangs(items(), 4));
}

TEST(Receipt, ReadsBackFromPiecesOfAnySizeOverOlderOnes) {
    Receipt receipt = after({{4, 6}, {1'000'000'000'000}});
    receipt.shares[{"items", 2}].add(0);
    receipt.shares[{"orders", 0}] = {{{3, 8}}, false};
    for (std::size_t size = 1; size < 60; ++size)
        EXPECT_EQ(Receipt::from(written(receipt, size, written(after({{1}}), 1))), receipt) << size;
    EXPECT_EQ(Receipt::from(written({}, 10)), Receipt{});
    EXPECT_EQ(Receipt::from({{"checkpoint", "x"}}), std::nullopt);
}

TEST(Receipt, FormatOneIsRead) {
    using namespace std::string_literals;
    const Receipt expected{{{items(), {{{4, 6}, {300, 300}}, true, 7}}, {{"items", 2}, {{{0, 0}}, false, 0}}}};
    const events::Ledger ledger{{"receipt.0", "\5items\1\1\7\2\4\2"}, {"receipt", "\1\1\xac\2\0\0\2\0\0\1\0\0"s}};
    EXPECT_EQ(Receipt::from(ledger), expected);
}

TEST(Receipt, OneThatIsNewerOrLacksAPieceIsRefused) {
    EXPECT_THROW(Receipt::from({{"receipt", "\x02"}}), Error);
    events::Ledger ledger = written(after({{4}}), 3);
    ledger.erase("receipt.1");
    EXPECT_THROW(Receipt::from(ledger), Error);
}

}  // namespace
}  // namespace tailrace::kafka
