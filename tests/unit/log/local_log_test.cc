#include "log/local_log.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "base/random.h"
#include "log/contract.h"
#include "log/fake_disk.h"
#include "log/format.h"
#include "log/support.h"
#include "log/verify.h"

namespace tailrace {
namespace {

using namespace std::chrono_literals;
using Operation = FakeDisk::Operation;
namespace fs = std::filesystem;

constexpr std::size_t kib = 1024;
constexpr Retention keep_nothing{.bytes = 0};

class FakeDiskSite final : public LogSite {
public:
    std::unique_ptr<SharedLog> open(const LocalLogOptions& options) override {
        open_local_log("/log", options, disk_);
        return find_local_log("/log", options, disk_);
    }

private:
    FakeDisk disk_;
};

INSTANTIATE_TEST_SUITE_P(Local, LogContract,
                         testing::Values(LogKind{"local", [] { return std::make_unique<FakeDiskSite>(); }, 30}));

class LocalLog : public testing::Test {
protected:
    std::unique_ptr<Log> open(const LocalLogOptions& options = {}) { return open_local_log("/log", options, disk); }

    // Entry N is at second N, alone in its segment.
    void fill_segments(int count) {
        for (int second = 0; second < count; ++second) {
            commit(*writer, {noise(1000)}, at_second(second));
            writer->add_restart_point({});
        }
    }

    FakeDisk disk;
    std::unique_ptr<Log> log = open({.segment_bytes = 500});
    std::unique_ptr<LogWriter> writer = log->open_writer();
};

TEST_F(LocalLog, StartsEmpty) {
    EXPECT_TRUE(local_log_exists("/log", disk));
    EXPECT_FALSE(local_log_exists("/other", disk));
    EXPECT_EQ(log->id().hex.size(), 32U);
    EXPECT_EQ(log->cursor_at(Offset{0}), (Cursor{.log = open()->id()}));
    EXPECT_EQ(log->offset_for_time(at_second(0)), Offset{0});
    EXPECT_EQ(log->last_restart_point().state, "");
    EXPECT_TRUE(read_all(*log).empty());
    EXPECT_TRUE(fails_saying([&] { std::ignore = log->read_from(Offset{1}); }, {"past the end"}));
}

// The version's place and the checksum's kind are what other versions of tailrace rely on.
TEST_F(LocalLog, WritesTheDocumentedBytes) {
    using namespace std::string_literals;
    commit(*writer, {"123456789"}, Timestamp{0x0102us});
    writer.reset();
    const std::string& bytes = disk.contents("/log/00000000000000000000.segment");
    EXPECT_EQ(bytes.substr(0, 44), "TAILRSEG\1\0\0\0"s + log->id().hex);
    EXPECT_EQ(bytes.substr(88 + 16, 28), "\2\1\0\0\0\0\0\0\0\0\0\0\1\0\0\0\x09\0\0\0\x09\0\0\0\x83\x92\x06\xE3"s);
    EXPECT_EQ(bytes.substr(88 + 48), "123456789");
    EXPECT_EQ(disk.contents("/log/mark").substr(0, 44), "TAILRMRK\1\0\0\0"s + log->id().hex);
}

TEST_F(LocalLog, ShowsOnlyEntriesThatEndedAndWereSynced) {
    const auto reader = log->read_from(Offset{0});
    const std::string large = noise(100 * kib);
    append(*writer, {"a", large});
    writer->append(large, false, {});
    EXPECT_FALSE(reader->next());
    EXPECT_FALSE(reader->wait(0s, {}));
    writer->sync();
    EXPECT_EQ(drain(*reader), (std::vector<Entry>{{"a", large}}));
    commit(*writer, {""});
    EXPECT_EQ(drain(*reader), (std::vector<Entry>{{large, ""}}));
}

TEST_F(LocalLog, AReaderNeverCachesBytesPastTheMark) {
    const auto other = open();
    const auto reader = other->read_from(Offset{0});
    commit(*writer, {"kept"});
    writer->append(noise(100 * kib), false, {});
    EXPECT_EQ(drain(*reader).size(), 1U);
    writer.reset();
    commit(*log->open_writer(), {"instead"});
    EXPECT_EQ(drain(*reader), (std::vector<Entry>{{"instead"}}));
}

TEST_F(LocalLog, OpeningAndReadingChangeNothing) {
    fill_segments(2);
    disk.fault = [](Operation, const fs::path&) { return EROFS; };
    verify_log(*open());
}

TEST_F(LocalLog, AdmitsOneWriterAtATime) {
    EXPECT_TRUE(fails_saying([&] { log->open_writer(); }, {"/log", "in use"}));
    commit(*writer, {"still writing"});
    writer.reset();
    EXPECT_TRUE(open()->open_writer());
}

TEST_F(LocalLog, RefusesAFrameOverTheLimit) {
    constexpr std::size_t size = local_log::max_payload_bytes + 1;
    void* const untouched = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ASSERT_NE(untouched, MAP_FAILED);
    EXPECT_TRUE(fails_saying([&] { writer->append({static_cast<char*>(untouched), size}, true, {}); }, {"limit"}));
    ::munmap(untouched, size);
}

TEST_F(LocalLog, AReaderOvertakenByRetentionIsTold) {
    fill_segments(3);
    const auto reader = log->read_from(Offset{0});
    EXPECT_TRUE(reader->next());
    log->retain(keep_nothing, Offset{2}, {});
    EXPECT_TRUE(fails_saying([&] { reader->next(); }, {"offset 1", "retention has freed"}));
}

TEST_F(LocalLog, CompressesWhereItPaysAndBacksOffWhereNot) {
    const auto bytes_to_store = [&](const std::string& payload) {
        const std::uint64_t before = disk.bytes_written;
        append(*writer, {payload});
        commit(*writer, {noise(31 * kib), noise(31 * kib)});
        return disk.bytes_written - before - (62 * kib);
    };
    const std::string repetitive(64 * kib, 'x');
    EXPECT_GT(bytes_to_store(std::string(4 * kib, 'x')), 4 * kib);
    EXPECT_LT(bytes_to_store(repetitive), 2 * kib);
    EXPECT_GT(bytes_to_store(noise(64 * kib)), 64 * kib);
    for (int frame = 0; frame < 4; ++frame) EXPECT_GT(bytes_to_store(repetitive), 64 * kib);
    EXPECT_LT(bytes_to_store(repetitive), 2 * kib);
}

TEST_F(LocalLog, ASmallCommitIsOneWriteOneSyncAndOneRead) {
    const auto reader = log->read_from(Offset{0});
    commit(*writer, {"lays the padding"});
    drain(*reader);
    const std::uint64_t size = log->stored_bytes();
    std::vector<std::pair<Operation, std::string>> operations;
    disk.fault = [&](Operation operation, const fs::path& path) {
        operations.emplace_back(operation, path.extension());
        return 0;
    };
    disk.reads = 0;
    commit(*writer, {"two", "frames"});
    drain(*reader);
    disk.fault = nullptr;
    EXPECT_EQ(operations, (decltype(operations){
                              {Operation::write, ".segment"}, {Operation::sync, ".segment"}, {Operation::write, ""}}));
    EXPECT_EQ(disk.reads, 1U);
    EXPECT_EQ(log->stored_bytes(), size);
}

TEST_F(LocalLog, LargeCommitsAreNotPadded) {
    for (int entry = 0; entry < 4; ++entry) commit(*writer, {noise(100 * kib)});
    EXPECT_LT(disk.bytes_written, 402 * kib);
}

class RealDisk : public testing::Test {
protected:
    ~RealDisk() override { fs::remove_all(root); }

    // Follows entries that hold their own offsets, from the start. False on a wrong one or a long silence.
    static bool follow(const Log& log, int count, std::atomic<int>& seen) {
        const auto reader = log.read_from(Offset{0});
        while (seen < count) {
            if (!reader->wait(20s, {})) return false;
            for (const Entry& entry : drain(*reader)) {
                if (entry != Entry{"entry", std::to_string(seen)}) return false;
                ++seen;
            }
        }
        return true;
    }

    static void commit_numbered(LogWriter& writer, int offset) {
        commit(writer, {"entry", std::to_string(offset)});
        if (writer.wants_restart_point()) writer.add_restart_point("state");
    }

    const fs::path root = fs::temp_directory_path() / ("tailrace-log-test-" + random_hex(16));
    const fs::path directory = root / "log";
};

TEST_F(RealDisk, ThreadsReadWhileWritersAppendAndRetentionFrees) {
    constexpr int count = 200;
    const auto log = open_local_log(directory, {.segment_bytes = 2 * kib});
    const auto other = open_local_log(directory);
    std::atomic<int> seen_here = 0;
    std::atomic<int> seen_there = 0;
    const std::jthread here{[&] { EXPECT_TRUE(follow(*log, count, seen_here)); }};
    const std::jthread there{[&] { EXPECT_TRUE(follow(*other, count, seen_there)); }};
    const std::jthread freeing{[&](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            log->retain(keep_nothing, Offset{static_cast<std::uint64_t>(std::min<int>(seen_here, seen_there))}, {});
            std::this_thread::sleep_for(1ms);
        }
    }};
    const std::jthread asking{[&](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            verify_log(*open_local_log(directory));
            const Offset oldest = log->offset_for_time({});
            EXPECT_LE(oldest, log->end());
            std::this_thread::sleep_for(1ms);
        }
    }};
    for (int offset = 0; offset < count;) {
        const auto writer = log->open_writer();
        for (int entry = 0; entry < 50; ++entry) commit_numbered(*writer, offset++);
    }
}

TEST_F(RealDisk, AReaderInAnotherProcessIsWokenByEachCommit) {
    constexpr int count = 20;
    const auto log = open_local_log(directory, {.segment_bytes = 500});
    const auto writer = log->open_writer();
    std::array<int, 2> replies{};
    ASSERT_EQ(::pipe(replies.data()), 0);
    const pid_t child = ::fork();
    if (child == 0) {
        const auto own = open_local_log(directory);
        const auto reader = own->read_from(Offset{0});
        for (int seen = 0; seen < count && reader->wait(20s, {}); ++seen) {
            const char right = drain(*reader) == std::vector<Entry>{{"entry", std::to_string(seen)}} ? 'y' : 'n';
            std::ignore = ::write(replies[1], &right, 1);
        }
        std::_Exit(0);
    }
    ::close(replies[1]);
    std::vector<Clock::duration> delays;
    for (int offset = 0; offset < count; ++offset) {
        std::this_thread::sleep_for(1ms);  // So that it is usually waiting by now.
        commit_numbered(*writer, offset);
        const Clock::time_point committed = Clock::now();
        char right = 0;
        std::ignore = ::read(replies[0], &right, 1);
        EXPECT_EQ(right, 'y');
        delays.push_back(Clock::now() - committed);
    }
    ::close(replies[0]);
    ::waitpid(child, nullptr, 0);
    // Unwoken, it would look again only after 500 ms.
    std::ranges::sort(delays);
    EXPECT_LT(delays[count / 2], 250ms);
}

TEST_F(RealDisk, WaitingEndsOnATimeoutOrAStop) {
    const auto log = open_local_log(directory);
    const auto other = open_local_log(directory);
    const auto writer = log->open_writer();
    for (const Log* waited_on : {log.get(), other.get()}) {
        const auto reader = waited_on->read_from(Offset{0});
        EXPECT_FALSE(reader->wait(2ms, {}));
        const std::jthread waiting{
            [&](const std::stop_token& stop) { EXPECT_FALSE(reader->wait(Clock::duration::max(), stop)); }};
        std::this_thread::sleep_for(5ms);
    }
}

TEST_F(RealDisk, RacingToMakeALogMakesOne) {
    std::array<LogId, 4> ids;
    {
        std::vector<std::jthread> threads;
        threads.reserve(ids.size());
        for (LogId& id : ids) threads.emplace_back([&] { id = open_local_log(directory)->id(); });
    }
    EXPECT_EQ(std::ranges::count(ids, open_local_log(directory)->id()), 4);
}

TEST_F(RealDisk, AFileSizeLimitIsReportedAsAFullDisk) {
    const auto log = open_local_log(directory);
    auto writer = log->open_writer();
    commit(*writer, {"before"});
    rlimit usual{};
    ::getrlimit(RLIMIT_FSIZE, &usual);
    const rlimit low{.rlim_cur = 200 * kib, .rlim_max = usual.rlim_max};
    const auto usual_handler = std::signal(SIGXFSZ, SIG_IGN);
    ::setrlimit(RLIMIT_FSIZE, &low);
    const auto result = fails_saying([&] { commit(*writer, {noise(300 * kib)}); }, {".segment", "disk is full"});
    ::setrlimit(RLIMIT_FSIZE, &usual);
    std::signal(SIGXFSZ, usual_handler);
    EXPECT_TRUE(result);
    writer.reset();
    commit(*log->open_writer(), {"after"});
    EXPECT_EQ(read_all(*log), (std::vector<Entry>{{"before"}, {"after"}}));
}

TEST_F(RealDisk, FilesAreReplacedWholeAndKeptPrivate) {
    make_private_directories(directory);
    const fs::path file = directory / "status";
    EXPECT_FALSE(read_whole_file(file));
    replace_file(file, "a longer text");
    replace_file(file, "short");
    EXPECT_EQ(read_whole_file(file), "short");
    EXPECT_EQ(real_file_system().list(directory), std::vector<std::string>{"status"});
    EXPECT_EQ(fs::status(root).permissions(), fs::perms::owner_all);
    EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
    EXPECT_TRUE(fails_saying([&] { make_private_directories(file); }, {file.native(), "Not a directory"}));
    EXPECT_TRUE(fails_saying([&] { open_local_log(file); }, {file.native(), "Not a directory"}));
}

TEST_F(RealDisk, ALockExcludesOthersUntilItIsDestroyed) {
    make_private_directories(root);
    const fs::path path = root / "lock";
    EXPECT_FALSE(FileLock::is_held(path));
    EXPECT_FALSE(fs::exists(path));
    std::optional<FileLock> lock = FileLock::try_lock(path);
    EXPECT_TRUE(lock);
    EXPECT_FALSE(FileLock::try_lock(path));
    EXPECT_TRUE(FileLock::is_held(path));
    lock.reset();
    EXPECT_FALSE(FileLock::is_held(path));
}

}  // namespace
}  // namespace tailrace
