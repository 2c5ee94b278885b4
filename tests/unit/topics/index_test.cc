#include <gmock/gmock.h>

#include <fstream>

#include "base/encoding.h"
#include "log/summary.h"
#include "topics/captured_fixture.h"
#include "topics/erasure.h"
#include "topics/index_support.h"

namespace tailrace {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

class Index : public testing::Test, protected ArchivedLog {
protected:
    // Each is a segment of one insert, at the second of its key.
    void fill_segments(int first, int last) {
        for (int key = first; key <= last; ++key) {
            set_time(at(key));
            add(orders, Op::insert, {std::to_string(key), "a"});
            start_segment();
        }
    }

    Words since(std::int64_t second) { return lines_of(seen_in(topic()->latest_changes({.since = at(second)}))); }
    Words rows() { return lines_of(seen_in(topic()->rows())); }

    std::size_t frames_through(const Sieve& sieve) {
        std::size_t frames = 0;
        for (const auto reader = log().sift(Offset{}, log().end(), sieve); reader->next();) ++frames;
        return frames;
    }

    [[nodiscard]] std::vector<std::filesystem::path> objects(const std::string& kind) const {
        std::vector<std::filesystem::path> found{std::filesystem::directory_iterator{shelf() / kind}, {}};
        std::ranges::sort(found);
        return found;
    }

    // Frames this small are not compressed.
    [[nodiscard]] bool has_trace_of(std::string_view value) const {
        return std::ranges::any_of(std::filesystem::recursive_directory_iterator{path()}, [&](const auto& entry) {
            return entry.is_regular_file() && read_whole_file(entry.path()).value().contains(value);
        });
    }

    void erase(const SchemaPtr& table, std::string_view condition) {
        start_segment();
        captured::Erasure erasure{table, condition};
        const Offset end = log().end();
        erasure.find(curator(), end, {});
        erasure.erase_from_log(curator(), Offset{}, end, {});
    }

    struct Uploads {
        int while_reading = 0;
        int while_rewriting = 0;
    };
    // Seals another segment after each of the job's uploads, as a busy source would, and counts those that follow.
    Uploads uploads_during(Clock::duration keep_up_period, const std::function<void()>& job) {
        restart(captured::make_digester(), keep_up_period);
        const Edits before = log().edits();
        Uploads uploads;
        curator().on_archived([&](Offset end) {
            EXPECT_EQ(end, curator().sealed_end());
            EXPECT_EQ(archive::fetch_head(shelf().string(), {})->extent().end, end);
            ++(log().edits() == before ? uploads.while_reading : uploads.while_rewriting);
            ++last_key;
            fill_segments(last_key, last_key);
        });
        job();
        curator().on_archived({});
        return uploads;
    }

    int last_key = 100;
    SchemaPtr orders = make_schema(1, {integer, text}, {0});
};

TEST_F(Index, ASievePassesOverOtherTablesAndOtherKeys) {
    const SchemaPtr other = make_schema(2, {integer, text}, {0});
    copy(orders, {});
    start_segment();
    const std::string filler(300'000, 'x');
    for (int key = 0; key < 20; ++key) {
        add(key % 2 == 0 ? orders : other, Op::insert, {std::to_string(key), filler});
        cut();
    }
    start_segment();
    const std::size_t all = frames_through(captured::sieve_for(other->id));
    const std::int64_t key = 8;
    const Sieve one_key = captured::sieve_for_keys(
        *orders, {captured::key_hash(
                     *orders, [&, bytes = bytes_of(key)](std::uint32_t) { return Cell{CellState::value, bytes}; })});
    for (const bool is_archived : {false, true}) {
        is_archived ? move_to_archive() : curator().summarize({});
        EXPECT_EQ(frames_through(captured::sieve_for(other->id)), 10U);
        EXPECT_EQ(frames_through(one_key), all - 21 + 1) << "the copy's frames, and that of the key";
    }
}

TEST_F(Index, TheKeysOfAHugeEntryAreLeftOutOfItsSummary) {
    struct ManyKeys final : Digester {
        void add(const StoredFrame& /*frame*/) override {}
        Digest finish() override { return {"", std::string(std::size_t{1} << 20U, 'k')}; }
    };
    restart(std::make_unique<ManyKeys>());
    copy(orders, {});
    start_segment();
    const Offset first = log().end();
    const std::string filler(300'000, 'x');
    for (int key = 0; key < 6; ++key) {
        add(orders, Op::insert, {std::to_string(key), filler});
        if (key < 4) cut();
        if (key == 4) commit();
    }
    start_segment();
    curator().summarize({});
    std::vector<bool> has_keys;
    const Sieve note_keys = [&](std::string_view /*contents*/, const auto& keys) {
        has_keys.push_back(!keys().empty());
        return false;
    };
    EXPECT_FALSE(log().sift(first, log().end(), note_keys)->next());
    EXPECT_THAT(has_keys, ElementsAre(true, true, false, false, true, true));
}

TEST_F(Index, ADamagedSummaryIsPassedOverAndMadeAgain) {
    copy(orders, {});
    fill_segments(1, 2);
    curator().summarize({});
    const std::filesystem::path file = folder() / "00000000000000000000.summary";
    const std::string whole = read_whole_file(file).value();
    for (std::size_t byte = 0; byte < whole.size(); ++byte) {
        std::string damaged = whole;
        damaged[byte] = static_cast<char>(~damaged[byte]);
        replace_file(file, byte % 2 == 0 ? damaged : whole.substr(0, byte));
        ASSERT_THAT(lines_of(seen_in(topic()->history({}, {"1"}))), ElementsAre("insert 1 a")) << byte;
    }
    replace_file(file, "");
    restart();
    curator().summarize({});
    EXPECT_EQ(read_whole_file(file), whole);
}

TEST(Summary, OneWhoseChecksumsHoldIsStillCheckedForSense) {
    FakeDisk disk;
    // Each stretch is an entry that ends at the given position, and claims a filter of 8 bytes.
    const auto read = [&](std::initializer_list<std::uint64_t> ends, std::string_view keys) {
        Buffer index;
        index.append_zeros(2 + 7);
        Encoder out{index};
        for (std::uint64_t offset = 0; const std::uint64_t end : ends) {
            for (const std::uint64_t number : {0UL, 8UL, end, 0UL, 0UL, end, ++offset, 0UL, 0UL}) out.number(number);
        }
        Buffer file;
        file.append("TAILRSUM");
        file.put(std::array{1U, static_cast<std::uint32_t>(index.size()), local_log::checksum(index.view()),
                            local_log::checksum(keys)});
        file.append(index.view());
        disk.remove("/summary");
        disk.open_to_write("/summary")->write_at(0, file.view(), keys);
        return local_log::Summary::read(disk.open_to_read("/summary"), Timestamp{});
    };
    const auto last_filter = [](local_log::Summary summary) {
        return std::string{summary.keys_of(summary.stretches().back())};
    };
    EXPECT_EQ(last_filter(read({100, 200}, "1111111122222222").value()), "22222222");
    EXPECT_EQ(last_filter(read({100, 200}, "1111").value()), "");
    EXPECT_FALSE(read({200, 100}, "1111111122222222"));
}

TEST(Manifest, OneWithAGapOrAnothersObjectIsRefused) {
    const auto is_damaged = [](const archive::Head& head) {
        return refuses([&] { archive::decode_head(archive::encode_head(head), "head"); }, ErrorKind::needs_person,
                       "head is damaged");
    };
    EXPECT_TRUE(is_damaged({.levels = {{{Offset{5}, Offset{6}}}, {{Offset{0}, Offset{4}}}}}));
    EXPECT_TRUE(is_damaged({.levels = {{{Offset{5}, Offset{5}}}}}));
    EXPECT_TRUE(is_damaged({.doomed = {"segments/marketing.csv"}}));
    EXPECT_TRUE(refuses([] { archive::decode_page(archive::encode_page({}), "page"); }, ErrorKind::needs_person,
                        "page is damaged"));
}

TEST_F(Index, APageInAnothersPlaceIsRefused) {
    copy(orders, {});
    fill_segments(1, 5);
    move_to_archive();
    const auto pages = objects("manifests");
    replace_file(pages.at(1), read_whole_file(pages.at(0)).value());
    restart();
    EXPECT_TRUE(refuses([&] { since(3); }, ErrorKind::needs_person, pages[1].filename().string()));
}

TEST_F(Index, ATimeIsFoundThroughTheManifestsWithoutTheOtherSegments) {
    copy(orders, {});
    fill_segments(1, 20);
    move_to_archive();
    EXPECT_EQ(archive::read_link(folder())->head.levels.size(), 4U);
    const auto segments = objects("segments");
    for (std::size_t i = 0; i < 2 * 17; ++i) std::filesystem::remove(segments[i]);
    EXPECT_THAT(since(18), ElementsAre("insert 18 a", "insert 19 a", "insert 20 a"));
    EXPECT_TRUE(refuses([&] { since(17); }, ErrorKind::passing, "is missing"));
}

TEST_F(Index, RetentionFreesTheArchiveButNotWhatIsNeeded) {
    copy(orders, {});
    fill_segments(1, 9);
    const Offset needed = log().offset_for_time(at(4));
    move_to_archive();
    curator().expire({.age = std::chrono::seconds{3}}, needed, at(10), {});
    EXPECT_EQ(log().begin(), needed);
    curator().expire({.age = std::chrono::seconds{3}}, log().end(), at(10), {});
    EXPECT_THAT(since(7), ElementsAre("insert 7 a", "insert 8 a", "insert 9 a"));
    EXPECT_TRUE(is_incomplete([&] { since(6); }, "retention has freed"));
    EXPECT_EQ(objects("segments").size(), 2U * 3);
    const auto manifests = objects("manifests");
    curator().sweep();
    EXPECT_EQ(objects("manifests"), manifests) << "retention leaves no page behind";
    curator().expire({.bytes = 0}, log().end(), at(10), {});
    EXPECT_THAT(since(9), ElementsAre("insert 9 a"));
}

TEST_F(Index, ASegmentLeavesTheDiskOnlyOnceTheLinkHasIt) {
    copy(orders, {});
    fill_segments(1, 3);
    const archive::Link before = archive::read_link(folder()).value();
    curator().archive({});
    archive::write_link(folder(), before);  // As after a crash between the two heads.
    log().retain({.bytes = 0, .local_bytes = 0}, log().end(), wall_time());
    EXPECT_TRUE(std::filesystem::exists(folder() / "00000000000000000000.segment"));
    restart();
    move_to_archive();
    EXPECT_FALSE(std::filesystem::exists(folder() / "00000000000000000000.segment"));
    EXPECT_EQ(rows().size(), 3U);
}

TEST_F(Index, AnArchiveThatAnotherHasWrittenOrEmptiedIsRefused) {
    copy(orders, {});
    fill_segments(1, 1);
    curator().archive({});
    fill_segments(2, 2);
    archive::Head head = archive::read_link(folder())->head;
    ++head.commits;
    head.levels[0].push_back({head.extent().end, log().end(), Epoch{7}});
    replace_file(shelf() / "head", archive::encode_head(head));
    for (int tries = 0; tries < 2; ++tries)
        EXPECT_TRUE(refuses([&] { curator().archive({}); }, ErrorKind::needs_person, "another data directory"));
    std::filesystem::remove(shelf() / "head");
    EXPECT_TRUE(refuses([&] { curator().archive({}); }, ErrorKind::needs_person, "has lost"));
}

TEST_F(Index, ADamagedSegmentIsNotArchived) {
    copy(orders, {});
    fill_segments(1, 1);
    curator().summarize({});
    std::fstream{folder() / "00000000000000000000.segment"}.seekp(200) << "damage";
    EXPECT_TRUE(refuses([&] { curator().archive({}); }, ErrorKind::needs_person, "is damaged"));
    EXPECT_EQ(archive::read_link(folder())->head.commits, 0U);
}

TEST_F(Index, CompactionLeavesOneWholeChangeForEachKey) {
    copy(orders, {{"1", "long"}, {"2", "b"}, {"3", "c"}});
    add(orders, Op::update, {"1", "?"});
    start_segment();
    add(orders, Op::update, {"4", "?"}, Words{"1", "?"});
    add(orders, Op::erase, {"2", "?"});
    start_segment();
    const Offset end = log().end();
    compact(end);
    EXPECT_EQ(log().end(), end);
    EXPECT_THAT(lines_of(seen_by(*topic()->read_from({}, WithOffsets::yes))),
                ElementsAre("read 3 c", "upsert 4 long (was 1 ?)", "delete 2 ? (was 2 ?)"));
    EXPECT_TRUE(is_incomplete([&] { std::ignore = topic()->changes(); }, "compaction"));
    EXPECT_TRUE(is_incomplete([&] { std::ignore = topic()->history({}, {"4"}); }, "compacted"));
}

TEST_F(Index, UploadsGoOnDuringACompaction) {
    copy(orders, {{"0", "old"}});
    add(orders, Op::update, {"0", "new"});
    fill_segments(1, 4);
    const Uploads uploads = uploads_during({}, [&] { compact(log().end()); });
    EXPECT_GE(uploads.while_reading, 4);
    EXPECT_EQ(uploads.while_rewriting, 4);
    move_to_archive();
    EXPECT_EQ(std::ssize(rows()), 5 + uploads.while_reading + uploads.while_rewriting);
    EXPECT_FALSE(has_trace_of("old"));
}

TEST_F(Index, UploadsGoOnDuringAnErasure) {
    copy(orders, {{"0", "secret"}});
    fill_segments(1, 4);
    const Uploads uploads = uploads_during({}, [&] { erase(orders, "c1 = 'secret'"); });
    EXPECT_GE(uploads.while_reading, 4);
    EXPECT_EQ(uploads.while_rewriting, 5);
    move_to_archive();
    EXPECT_EQ(std::ssize(rows()), 4 + uploads.while_reading + uploads.while_rewriting);
    EXPECT_FALSE(has_trace_of("secret")) << "the search has uploaded it, and that copy must go too";
}

TEST_F(Index, AShortJobDoesNotStopToUploadWhileItReads) {
    copy(orders, {});
    fill_segments(1, 4);
    EXPECT_EQ(uploads_during(std::chrono::hours{1}, [&] { compact(log().end()); }).while_reading, 0);
}

TEST_F(Index, AReaderMeetsASegmentThatWasRewrittenSinceItSawTheMark) {
    copy(orders, {{"1", "a"}});
    const Offset end = log().end();
    const std::unique_ptr<LogReader> reader = log().read_from(Offset{});
    const std::unique_ptr<LogReader> sifter = log().sift(Offset{}, end, captured::sieve_for(orders->id));
    start_segment();
    std::string longer(5000, 'x');
    Curator{log(), folder(), nullptr, nullptr}.rewrite(Offset{}, {[&](const StoredFrame&) { return longer; }}, {});
    for (LogReader* const each : {reader.get(), sifter.get()}) {
        for (Offset offset{}; offset < end; offset = next(offset)) EXPECT_EQ(each->next().value().payload(), longer);
    }
}

TEST_F(Index, AQueryThatACompactionOvertakesFails) {
    copy(orders, {{"1", "a"}});
    add(orders, Op::update, {"1", "b"});
    start_segment();
    const Relation relation = topic()->rows();
    compact(log().end());
    EXPECT_TRUE(refuses([&] { seen_in(relation); }, ErrorKind::passing, "while it was being read"));
}

TEST_F(Index, ErasingFollowsARowThroughItsKeys) {
    copy(orders, {{"1", "before"}, {"5", "other"}});
    add(orders, Op::update, {"2", "?"}, Words{"1", "?"});
    start_segment();
    move_to_archive();
    add(orders, Op::update, {"2", "secret"});
    add(orders, Op::update, {"3", "after"}, Words{"2", "?"});
    add(orders, Op::update, {"5", "kept"});
    erase(orders, "c1 = 'secret'");
    EXPECT_THAT(lines_of(seen_in(topic()->changes())), ElementsAre("read 5 other", "update 5 kept"));
    add(orders, Op::update, {"3", "?"});
    commit();
    EXPECT_THAT(rows(), UnorderedElementsAre("5 kept", "3 ?")) << "a row that the source still has";
}

TEST_F(Index, AnAbsentCellIsNotNullToAnErasure) {
    copy(orders, {{"1", "a"}, {"2", "NULL"}});
    add(orders, Op::erase, {"1", "?"});
    erase(orders, "c1 is null");
    EXPECT_THAT(lines_of(seen_in(topic()->changes())), ElementsAre("read 1 a", "delete 1 ? (was 1 ?)"));
}

TEST_F(Index, WithoutAKeyErasingTakesOnlyTheImagesThatMatch) {
    const SchemaPtr notes = make_schema(1, {integer, text});
    copy(notes, {{"1", "secret"}, {"2", "b"}});
    add(notes, Op::update, {"1", "a"}, Words{"1", "secret"});
    add(notes, Op::update, {"2", "secret"}, Words{"2", "b"});
    erase(notes, "c1 = 'secret'");
    EXPECT_THAT(lines_of(seen_in(topic()->changes())), ElementsAre("read 2 b", "insert 1 a", "delete 2 b (was 2 b)"));
    EXPECT_THAT(rows(), ElementsAre("1 a"));
}

TEST_F(Index, NoAnswerIsGivenWhileATableWaitsForItsCopy) {
    copy(orders, {{"1", "a"}});
    const std::string cursor = topic()->latest_changes({}).cursor;
    EXPECT_THAT(seen_in(topic()->latest_changes({.cursor = cursor})), IsEmpty());
    mark(mark::TableStale{orders->id});
    commit();
    EXPECT_TRUE(is_incomplete([&] { std::ignore = topic()->latest_changes({.cursor = cursor}); }, "copy"));
    copy(orders, {{"2", "b"}});
    EXPECT_THAT(lines_of(seen_in(topic()->latest_changes({.cursor = cursor}))),
                ElementsAre("truncate NULL NULL", "read 2 b"));
}

}  // namespace
}  // namespace tailrace
