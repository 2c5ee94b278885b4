// Copies beside the stream, for one sink, or not at all.
#include "topics/captured_fixture.h"
#include "topics/captured_versions.h"

namespace tailrace {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

constexpr const char* emptied = "truncate NULL NULL";

TEST_F(Captured, IgnoresWhatIsForOneSink) {
    copy(orders, {{"1", "a"}});
    begin_chunks(orders, {.audience = "replica"});
    chunk(orders, {{"2", "private"}});
    add(orders, Op::insert, {"3", "c"});
    end_chunks(orders);
    address("replica");
    mark(mark::CopyBegun{SnapshotId{2}, orders});
    add(orders, Op::read, {"4", "private"});
    address("");
    add(orders, Op::insert, {"5", "e"});
    commit();

    EXPECT_THAT(tail(), ElementsAre("read 1 a", "insert 3 c", "insert 5 e"));
    EXPECT_THAT(tail(Offset{4}), ElementsAre("insert 3 c", "insert 5 e"));
    EXPECT_THAT(rows(), ElementsAre("1 a", "3 c", "5 e"));
}

TEST_F(Captured, AFinishedChunkedCopyLeavesNoLeftovers) {
    copy(orders, {{"1", "leftover"}, {"2", "old"}, {"3", "long"}});
    begin_chunks(orders);
    add(orders, Op::insert, {"4", "d"});
    add(orders, Op::update, {"3", "?"});
    chunk(orders, {{"2", "new"}});
    EXPECT_THAT(rows(), UnorderedElementsAre("1 leftover", "2 old", "3 long", "4 d"));
    chunk(orders, {{"3", "long"}, {"4", "d"}});
    end_chunks(orders);

    EXPECT_THAT(rows(), ElementsAre("2 new", "3 long", "4 d"));
    EXPECT_THAT(topic()->rows().schema->field_names(), ElementsAre("c0", "c1"));
    EXPECT_THAT(tail(), ElementsAre("read 1 leftover", "read 2 old", "read 3 long", emptied, "insert 4 d", "update 3 ?",
                                    "read 2 new", "read 3 long", "read 4 d"));
}

TEST_F(Captured, AStaleTableHasNoRowsUntilItsChunksHaveEnded) {
    copy(orders, {{"1", "a"}});
    mark(mark::TableStale{orders->id});
    add(orders, Op::insert, {"2", "stale"});
    begin_chunks(orders);
    add(orders, Op::update, {"5", "whole"});
    add(orders, Op::erase, {"6", "?"});
    add(orders, Op::update, {"0", "?"}, Words{"7", "?"});
    chunk(orders, {{"0", "moved"}});
    EXPECT_TRUE(is_incomplete([&] { rows(); }, "being copied"));
    const auto late = topic()->read_from(log().end(), WithOffsets::yes);
    end_chunks(orders);
    add(orders, Op::insert, {"8", "h"});
    commit();

    EXPECT_THAT(rows(), ElementsAre("5 whole", "0 moved", "8 h"));
    EXPECT_THAT(tail(), ElementsAre("read 1 a", emptied, "update 5 whole", "delete 6 ? (was 6 ?)",
                                    "update 0 ? (was 7 ?)", "read 0 moved", "insert 8 h"));
    EXPECT_THAT(lines_of(seen_by(*late)), ElementsAre("insert 8 h"));

    add(orders, Op::update, {"9", "never seen"});
    commit();
    EXPECT_TRUE(is_incomplete([&] { rows(); }, "does not fit"));
}

TEST_F(Captured, AReaderThatStartsDuringANeededCopyGetsItsChanges) {
    copy(orders, {});
    mark(mark::TableStale{orders->id});
    begin_chunks(orders);
    const Offset from = log().end();
    const auto live = topic()->read_from(from, WithOffsets::yes);
    add(orders, Op::insert, {"1", "a"});
    commit();
    EXPECT_THAT(lines_of(seen_by(*live)), ElementsAre("insert 1 a"));
    EXPECT_THAT(tail(from), ElementsAre("insert 1 a"));
}

TEST_F(Captured, AReaderThatStartsBeforeARequestedCopyMissesNoChange) {
    copy(orders, {});
    const Offset from = log().end();
    add(orders, Op::insert, {"1", "a"});
    begin_chunks(orders);
    EXPECT_THAT(tail(from), ElementsAre("insert 1 a", emptied));
}

TEST_F(Captured, ANewTablesChunksHaveNoTruncate) {
    copy(make_schema(2, {integer}), {});
    mark(mark::TableDefined{orders});
    begin_chunks(orders);
    chunk(orders, {{"1", "a"}});
    end_chunks(orders);
    EXPECT_THAT(tail(), ElementsAre("read 1 a"));
    EXPECT_THAT(rows(), ElementsAre("1 a"));
}

TEST_F(Captured, AnAbandonedCopyCostsNoRows) {
    copy(orders, {{"1", "a"}, {"2", "b"}});
    const Offset after_request = next(log().end());
    begin_chunks(orders, {.optional = true});
    chunk(orders, {{"1", "a"}});
    add(orders, Op::update, {"2", "?"});
    commit();
    EXPECT_THAT(tail(after_request), ElementsAre("read 1 a", "update 2 ?"));
    end_chunks(orders, true);

    EXPECT_THAT(rows(), ElementsAre("1 a", "2 b"));
    EXPECT_THAT(tail(), ElementsAre("read 1 a", "read 2 b", "read 1 a", "update 2 ?"));
    EXPECT_THAT(tail(after_request), ElementsAre("read 1 a", "update 2 ?"));
}

TEST_F(Captured, ACopyOfSomeRowsReplacesAndDeletesThem) {
    copy(orders, {{"1", "a"}, {"2", "b"}, {"3", "c"}});
    begin_chunks(orders, {.keys = {{"2"}, {"3"}, {"4"}, {"5"}}, .optional = true});
    chunk(orders, {{"3", "?"}, {"2", "new"}, {"4", "d"}, {"5", "?"}});
    end_chunks(orders);
    EXPECT_THAT(rows(), ElementsAre("1 a", "2 new", "4 d"));
    EXPECT_THAT(tail(Offset{4}), ElementsAre("delete 3 ? (was 3 ?)", "read 2 new", "read 4 d", "delete 5 ? (was 5 ?)"));
}

TEST_F(Captured, ARowThatCameIncompleteIsShownSoUntilItsChunk) {
    copy(orders, {});
    begin_chunks(orders, {.keys = {{"1"}}});
    add(orders, Op::insert, {"1", "?"});
    commit();
    EXPECT_THAT(rows(), ElementsAre("1 ?"));
    chunk(orders, {{"1", "long"}});
    EXPECT_THAT(rows(), ElementsAre("1 long"));
}

TEST_F(Captured, AScanOfAllRowsTakesNoMemory) {
    copy(orders, {{"1", "a"}, {"2", "b"}});
    const auto noted_keys = [&] {
        return captured::History::read({.log = shared(), .end = log().end(), .schema = orders}, {}).keys.size();
    };
    begin_chunks(orders);
    chunk(orders, {{"1", "a"}, {"2", "b"}});
    EXPECT_EQ(noted_keys(), 0U);
    end_chunks(orders);
    EXPECT_EQ(noted_keys(), 0U);
}

TEST_F(Captured, ASkippedCopyGivesChangesButNoRows) {
    skip_copy(orders);
    add(orders, Op::update, {"1", "a"});
    begin_chunks(orders, {.condition = "id = 2", .optional = true});
    chunk(orders, {{"2", "b"}});
    end_chunks(orders);
    EXPECT_THAT(changes(), ElementsAre("update 1 a", "read 2 b"));
    EXPECT_TRUE(is_incomplete([&] { rows(); }, "never had a copy"));
    EXPECT_EQ(error_from([&] { rows(); }).value().remedy(),
              "Copy the table with `tailrace snapshot public.t1 --source shop --wait`.");

    begin_chunks(orders);
    chunk(orders, {{"1", "a"}, {"2", "b"}});
    EXPECT_TRUE(is_incomplete([&] { rows(); }, "being copied"));
    end_chunks(orders);
    EXPECT_THAT(rows(), ElementsAre("1 a", "2 b"));
}

TEST_F(Captured, TheFirstSnapshotAfterASkippedCopyReplacesRows) {
    skip_copy(orders);
    add(orders, Op::insert, {"1", "a"});
    commit();
    const Offset from = log().end();
    mark(mark::TableStale{orders->id});
    copy(orders, {{"1", "a"}});
    EXPECT_THAT(tail(), ElementsAre("insert 1 a", emptied, "read 1 a"));
    EXPECT_THAT(tail(from), ElementsAre(emptied, "read 1 a"));
}

TEST_F(Captured, ARequestedWholeCopyThatWasCutShortGivesNoRows) {
    copy(orders, {{"1", "a"}, {"2", "b"}});
    begin_copy(orders, {{"1", "a"}});
    EXPECT_TRUE(is_incomplete([&] { rows(); }, "being copied"));
}

TEST_F(Captured, ChunksBringBackWhatRetentionFreedOnlyIfAllAreKept) {
    copy(orders, {{"1", "a"}, {"2", "b"}});
    begin_chunks(orders);
    chunk(orders, {{"1", "a"}});
    start_segment();
    chunk(orders, {{"2", "b"}});
    end_chunks(orders);
    free_old_segments();
    EXPECT_TRUE(is_incomplete([&] { rows(); }, "freed its table's copy"));

    begin_chunks(orders);
    end_chunks(orders);
    EXPECT_THAT(rows(), IsEmpty());
}

}  // namespace
}  // namespace tailrace
