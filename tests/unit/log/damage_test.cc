#include <gtest/gtest.h>

#include "log/fake_disk.h"
#include "log/format.h"
#include "log/local_log.h"
#include "log/support.h"
#include "log/verify.h"

namespace tailrace {
namespace {

using local_log::frame_header_bytes;
using local_log::segment_header_bytes;
using Operation = FakeDisk::Operation;

constexpr const char* first_segment = "/log/00000000000000000000.segment";
constexpr const char* middle_segment = "/log/00000000000000000002.segment";
constexpr const char* last_segment = "/log/00000000000000000004.segment";
constexpr const char* mark = "/log/mark";

constexpr std::size_t payload_bytes = 10;
constexpr std::size_t frame_bytes = frame_header_bytes + payload_bytes;
constexpr std::size_t entry_bytes = 2 * frame_bytes;
constexpr std::string_view state = "state";
constexpr std::size_t first_frame = segment_header_bytes + state.size();

// Three segments, each of two entries, each of two frames.
class LogDamage : public testing::Test {
protected:
    LogDamage() {
        const auto log = open();
        const auto writer = log->open_writer();
        for (std::uint64_t offset = 0; offset < 6; ++offset) {
            if (offset % 2 == 0) writer->add_restart_point(state);
            marks.push_back(disk.contents(mark));
            entries.push_back({noise(payload_bytes, offset), noise(payload_bytes, offset + 10)});
            commit(*writer, entries.back());
        }
    }

    std::unique_ptr<Log> open(const char* directory = "/log") { return open_local_log(directory, {}, disk); }

    testing::AssertionResult reading_fails(std::initializer_list<std::string_view> phrases) {
        return fails_saying([&] { verify_log(*open()); }, phrases);
    }

    testing::AssertionResult recovery_fails(std::initializer_list<std::string_view> phrases) {
        const std::uint64_t written = disk.bytes_written;
        const std::optional<std::uint64_t> size = disk.size_of(last_segment);
        testing::AssertionResult result = fails_saying([&] { open()->open_writer(); }, phrases);
        EXPECT_EQ(disk.bytes_written, written);
        EXPECT_EQ(disk.size_of(last_segment), size);
        return result;
    }

    // Recovery keeps the first `count` entries, and the log carries on.
    void expect_recovers(std::size_t count) {
        const auto log = open();
        commit(*log->open_writer(), {"after"});
        std::vector<Entry> expected = entries;
        expected.resize(count);
        expected.push_back({"after"});
        EXPECT_EQ(read_all(*open()), expected);
    }

    void fail_once(Operation failing, int error_number) {
        disk.fault = [=](Operation operation, const auto&) mutable {
            return operation == failing ? std::exchange(error_number, 0) : 0;
        };
    }

    FakeDisk disk;
    std::vector<Entry> entries;
    std::vector<std::string> marks;  // The mark file as it was before each entry.
};

TEST_F(LogDamage, FlippedPayloadBit) {
    disk.contents(middle_segment)[first_frame + entry_bytes + frame_header_bytes] ^= 1;
    EXPECT_TRUE(reading_fails({middle_segment, "byte 209", "offset 3", "payload fails its checksum"}));
}

TEST_F(LogDamage, HugeFrameLength) {
    disk.contents(first_segment).replace(first_frame + 32, 8, "\x00\x00\x00\x70\x00\x00\x00\x70", 8);
    EXPECT_TRUE(reading_fails({first_segment, "offset 0", "header fails its checksum"}));
}

TEST_F(LogDamage, AnyFlippedByteOfAnySegment) {
    for (const char* segment : {first_segment, middle_segment, last_segment}) {
        for (char& byte : disk.contents(segment)) {
            byte ^= 0x10;
            ASSERT_TRUE(reading_fails({segment}));
            if (segment == last_segment) {
                ASSERT_TRUE(recovery_fails({segment}));
            }
            byte ^= 0x10;
        }
    }
    verify_log(*open());
}

TEST_F(LogDamage, AnySegmentCutAtAnyByte) {
    for (const char* segment : {first_segment, middle_segment, last_segment}) {
        const std::string whole = disk.contents(segment);
        for (std::size_t size = 0; size < whole.size(); ++size) {
            disk.contents(segment) = whole.substr(0, size);
            ASSERT_TRUE(reading_fails({segment, "offset"})) << size;
        }
        disk.contents(segment) = whole;
    }
}

TEST_F(LogDamage, FileShorterThanTheMark) {
    disk.contents(last_segment).resize(first_frame + entry_bytes);
    EXPECT_TRUE(recovery_fails({last_segment, "offset 5", "cut short"}));
}

TEST_F(LogDamage, ZeroedFramesBeforeTheMark) {
    disk.contents(last_segment).replace(first_frame + entry_bytes, entry_bytes, entry_bytes, '\0');
    EXPECT_TRUE(recovery_fails({last_segment, "offset 5"}));
}

TEST_F(LogDamage, SwappedFrames) {
    char* const frame = &disk.contents(first_segment)[first_frame];
    std::swap_ranges(frame, frame + frame_bytes, frame + frame_bytes);
    EXPECT_TRUE(reading_fails({first_segment, "offset 0", "out of place"}));
}

TEST_F(LogDamage, DamagedRestartPoint) {
    disk.contents(last_segment)[segment_header_bytes] ^= 1;
    EXPECT_TRUE(fails_saying([&] { std::ignore = open()->last_restart_point(); }, {last_segment, "restart point"}));
}

TEST_F(LogDamage, MissingMiddleSegment) {
    disk.remove(middle_segment);
    EXPECT_TRUE(reading_fails({middle_segment, "offset 2"}));
    EXPECT_TRUE(fails_saying([&] { open()->read_from(Offset{3})->next(); }, {middle_segment}));
    EXPECT_TRUE(fails_saying([&] { std::ignore = open()->cursor_at(Offset{2}); }, {middle_segment}));
}

TEST_F(LogDamage, MissingLastSegment) {
    disk.remove(last_segment);
    EXPECT_TRUE(recovery_fails({last_segment, "offset 4"}));
}

TEST_F(LogDamage, EverySegmentMissing) {
    for (const char* segment : {first_segment, middle_segment, last_segment}) disk.remove(segment);
    EXPECT_TRUE(recovery_fails({last_segment}));
}

TEST_F(LogDamage, MisnamedSegment) {
    disk.contents(middle_segment) = disk.contents(first_segment);
    EXPECT_TRUE(reading_fails({middle_segment, "header is that of 00000000000000000000.segment"}));
}

TEST_F(LogDamage, SegmentOfAnotherLog) {
    open("/other");
    disk.contents(first_segment) = disk.contents("/other/00000000000000000000.segment");
    EXPECT_TRUE(reading_fails({first_segment, "another log"}));
}

TEST_F(LogDamage, SegmentOfADivergedCopy) {
    const std::string diverged = disk.contents(last_segment);
    disk.remove(last_segment);
    disk.contents(middle_segment).resize(first_frame + entry_bytes);
    disk.contents(mark) = marks[3];
    const auto log = open();
    commit(*log->open_writer(), {"rewritten"});
    disk.open_to_write(last_segment)->write_at(0, diverged);
    open()->open_writer();
    EXPECT_TRUE(reading_fails({last_segment, "does not follow on"}));
}

TEST_F(LogDamage, MarkOfAnotherLog) {
    open("/other")->open_writer();
    disk.contents(mark) = disk.contents("/other/mark");
    EXPECT_TRUE(recovery_fails({"another log"}));
}

TEST_F(LogDamage, NewerFormat) {
    for (const char* file : {last_segment, mark}) {
        disk.contents(file)[8] = 2;
        EXPECT_TRUE(recovery_fails({file, "written by a newer tailrace", "Upgrade"}));
        disk.contents(file)[8] = 1;
    }
}

TEST_F(LogDamage, AReaderThatTriesAgainSkipsNothing) {
    disk.contents(first_segment)[first_frame + frame_header_bytes] ^= 1;
    const auto log = open();
    const auto reader = log->read_from(Offset{0});
    for (int attempt = 0; attempt < 3; ++attempt) EXPECT_TRUE(fails_saying([&] { reader->next(); }, {"offset 0"}));
}

TEST_F(LogDamage, TornTailIsCutOff) {
    const std::string whole = disk.contents(last_segment);
    for (std::size_t size = first_frame + entry_bytes; size < whole.size(); ++size) {
        disk.contents(mark) = marks[5];
        disk.contents(last_segment) = whole.substr(0, size);
        expect_recovers(5);
    }
}

TEST_F(LogDamage, WholeEntryAfterATornOneIsCutOff) {
    disk.contents(mark) = marks[4];
    disk.contents(last_segment)[first_frame + frame_header_bytes] ^= 1;
    expect_recovers(4);
}

TEST_F(LogDamage, StaleMarkLosesNothing) {
    disk.contents(mark) = marks[1];
    EXPECT_EQ(open()->end(), Offset{4});
    expect_recovers(6);
}

TEST_F(LogDamage, TornMarkLosesNothing) {
    disk.contents(mark).replace(0, 60, marks[5], 0, 60);
    EXPECT_EQ(open()->end(), Offset{4});
    expect_recovers(6);
}

TEST_F(LogDamage, MissingMarkLosesNothing) {
    disk.remove(mark);
    expect_recovers(6);
}

TEST_F(LogDamage, StrayFilesAreIgnored) {
    for (const char* name : {"/log/segment.tmp", "/log/9.segment", "/log/0000000000000000000x.segment"}) {
        disk.open_to_write(name)->write_at(0, noise(1000));
    }
    open()->open_writer()->add_restart_point(state);
    expect_recovers(6);
}

TEST_F(LogDamage, FullDiskStopsTheWriterAndLosesNothing) {
    for (const int error_number : {ENOSPC, EDQUOT, EFBIG}) {
        const auto log = open();
        const auto writer = log->open_writer();
        fail_once(Operation::write, error_number);
        EXPECT_TRUE(fails_saying([&] { commit(*writer, {"new"}); }, {last_segment, "disk is full", "Nothing is lost"}));
        EXPECT_TRUE(fails_saying([&] { writer->sync(); }, {"disk is full"}));
    }
    expect_recovers(6);
}

TEST_F(LogDamage, FailedSyncStopsTheWriter) {
    const auto log = open();
    const auto writer = log->open_writer();
    fail_once(Operation::sync, EIO);
    EXPECT_TRUE(fails_saying([&] { commit(*writer, {"new"}); }, {"cannot sync", last_segment}));
    EXPECT_TRUE(fails_saying([&] { writer->sync(); }, {"has stopped"}));
    EXPECT_TRUE(fails_saying([&] { append(*writer, {"more"}); }, {"has stopped"}));
    EXPECT_TRUE(fails_saying([&] { writer->add_restart_point(state); }, {"has stopped"}));
    EXPECT_EQ(log->end(), Offset{6});
}

TEST_F(LogDamage, EntryKeptAfterAFailedSyncIsReallyDurable) {
    {
        const auto log = open();
        const auto writer = log->open_writer();
        fail_once(Operation::sync, EIO);
        entries.push_back({"only in the cache"});
        EXPECT_THROW(commit(*writer, entries.back()), Error);
    }
    open()->open_writer();
    disk.lose_power();
    expect_recovers(7);
}

}  // namespace
}  // namespace tailrace
