// Writers live and die on a disk that keeps only what was synced. Set GTEST_RANDOM_SEED for other histories.

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "log/fake_disk.h"
#include "log/local_log.h"
#include "log/support.h"
#include "log/verify.h"

namespace tailrace {
namespace {

using Operation = FakeDisk::Operation;

struct BrokenPromise {
    std::string what;
};

void require(bool holds, const char* promise) {
    if (!holds) throw BrokenPromise{promise};
}

std::size_t index_of(Offset offset) { return std::to_underlying(offset); }

// One log, through many writers. Each meets a fault at a random operation, from the making of the log or its
// recovery onwards, while a reader that stands for another process looks on between any two operations.
class History {
public:
    History(std::uint64_t seed, bool ignore_syncs) : random_(seed), disk_(seed), ignore_syncs_(ignore_syncs) {}

    // Returns the promise that was broken, or nothing.
    std::string run() {
        try {
            for (int life = 0; life < 12; ++life) live_until_fault();
            disk_.lose_power();
            const std::unique_ptr<Log> log = open();
            log->open_writer();
            check_recovered(*log);
            verify_log(*log);
            return {};
        } catch (const BrokenPromise& broken) {
            return broken.what;
        } catch (const Error& error) {
            return error.message();
        }
    }

private:
    enum class Fault { power_cut, kill, disk_error, disk_full };

    std::uint64_t below(std::uint64_t bound) { return random_() % bound; }
    std::unique_ptr<Log> open() { return open_local_log(directory_, {.segment_bytes = 1500}, disk_); }

    void live_until_fault() {
        const auto fault = static_cast<Fault>(below(6) % 4);
        const std::uint64_t failing_operation = below(below(3) == 0 ? 12 : 60);
        std::uint64_t operations = 0;
        disk_.fault = [&](Operation, const std::filesystem::path&) {
            const std::uint64_t operation = operations++;
            if (operation <= failing_operation && below(4) == 0) look_on();
            if (operation < failing_operation) return 0;
            // A dead process does nothing more, not even in its destructors.
            if (fault == Fault::power_cut || fault == Fault::kill) return ECANCELED;
            if (operation > failing_operation) return 0;
            return fault == Fault::disk_error ? EIO : ENOSPC;
        };
        try {
            const std::unique_ptr<Log> log = open();
            const std::unique_ptr<LogWriter> writer = log->open_writer();
            disk_.ignores_syncs = ignore_syncs_;
            check_recovered(*log);
            while (below(40) != 0) step(*log, *writer);
        } catch (const Error& error) {
            if (operations <= failing_operation || !error.message().starts_with("cannot ")) throw;
        }
        disk_.fault = nullptr;
        if (fault != Fault::power_cut) return;
        onlooker_.reset();
        onlooker_log_.reset();
        disk_.lose_power();
    }

    void step(Log& log, LogWriter& writer) {
        const std::uint64_t choice = below(10);
        if (choice < 6) {
            append_entry(writer);
        } else if (choice < 8) {
            writer.sync();
            promised_ = entries_.size();
        } else if (choice == 8 || writer.wants_restart_point()) {
            writer.add_restart_point(state_at(entries_.size()));
            promised_ = entries_.size();
        } else {
            needed_ = std::max(needed_, below(seen_ + 1));
            log.retain({.bytes = 0}, Offset{needed_}, {});
        }
    }

    void append_entry(LogWriter& writer) {
        Entry entry(1 + below(3));
        // Mostly one size, so that a new frame often ends just where a stale one begins.
        for (std::string& payload : entry) {
            const std::uint64_t shape = below(60);
            payload = noise(shape == 0 ? 70'000 : (shape < 8 ? below(300) : 40), random_());
            if (shape == 1) payload.resize(40'000);
        }
        // The log may keep it even if this throws.
        entries_.push_back(entry);
        for (const std::string& payload : entry) {
            writer.append(payload, &payload == &entry.back(), {});
            if (below(8) == 0) writer.sync();
        }
    }

    static std::string state_at(std::size_t entries) { return entries == 0 ? "" : std::to_string(entries); }

    void look_on() {
        if (!onlooker_) {
            if (!local_log_exists(directory_, disk_)) return;
            onlooker_log_ = open();
            onlooker_offset_ = index_of(onlooker_log_->begin());
            onlooker_ = onlooker_log_->read_from(Offset{onlooker_offset_});
        }
        if (onlooker_offset_ < needed_) {
            onlooker_.reset();
            return;
        }
        for (const Entry& entry : drain(*onlooker_)) {
            require(onlooker_offset_ < entries_.size() && entry == entries_[onlooker_offset_],
                    "a reader saw what was not appended");
            seen_ = std::max(seen_, ++onlooker_offset_);
        }
        promised_ = std::max(promised_, seen_);
    }

    void check_recovered(const Log& log) {
        const std::size_t begin = index_of(log.begin());
        const std::size_t end = index_of(log.end());
        require(end >= promised_, "an entry that was synced or seen is lost");
        require(end <= entries_.size(), "an entry appeared from nowhere");
        require(begin <= needed_, "an entry that was needed is gone");
        entries_.resize(end);
        require(std::ranges::equal(read_all(log), std::span{entries_}.subspan(begin)), "an entry is not as appended");
        const RestartPoint restart = log.last_restart_point();
        require(restart.state == state_at(index_of(restart.offset)), "the restart point is not as stored");
        if (end > 0) {
            require(!id_ || id_ == log.id(), "the log was made again");
            id_ = log.id();
        }
        promised_ = seen_ = end;
    }

    const std::filesystem::path directory_ = "/data/log";
    std::mt19937_64 random_;
    FakeDisk disk_;
    bool ignore_syncs_;

    std::vector<Entry> entries_;  // All that the log may hold.
    std::size_t promised_ = 0;    // How many it must hold.
    std::size_t seen_ = 0;
    std::size_t needed_ = 0;
    std::optional<LogId> id_;

    std::unique_ptr<Log> onlooker_log_;
    std::unique_ptr<LogReader> onlooker_;
    std::size_t onlooker_offset_ = 0;
};

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr std::uint64_t histories = 20;
#else
constexpr std::uint64_t histories = 600;
#endif

TEST(PowerLoss, WhatWasSyncedOrSeenSurvivesAndNothingPartialAppears) {
    const std::uint64_t first = static_cast<std::uint64_t>(GTEST_FLAG_GET(random_seed)) * histories;
    for (std::uint64_t seed = first; seed < first + histories; ++seed) {
        ASSERT_EQ(History(seed, false).run(), "") << "seed " << seed;
    }
}

TEST(PowerLoss, TheCheckFailsWithoutSyncs) {
    int failures = 0;
    for (std::uint64_t seed = 0; seed < 10; ++seed) failures += History(seed, true).run().empty() ? 0 : 1;
    EXPECT_GE(failures, 8);
}

// Too narrow a path for random histories to be sure of finding.
TEST(PowerLoss, StaleFramesAreNeverRevived) {
    const auto append_then_lose_power = [](FakeDisk& disk, const std::vector<Entry>& entries) {
        {
            const std::unique_ptr<Log> log = open_local_log("/log", {}, disk);
            const std::unique_ptr<LogWriter> writer = log->open_writer();
            const std::size_t kept = index_of(log->end());
            for (const Entry& entry : entries) append(*writer, entry);
            disk.fault = [](Operation operation, const auto&) { return operation == Operation::sync ? ECANCELED : 0; };
            EXPECT_THROW(writer->sync(), Error);
            disk.fault = nullptr;
            if (kept > 0) return false;
        }
        disk.lose_power();
        return true;
    };
    // Large enough that no padding follows them.
    const Entry old_entry{noise(40'000, 1)};
    const Entry new_entry{noise(40'000, 2)};
    for (std::uint64_t seed = 0; seed < histories; ++seed) {
        FakeDisk disk{seed};
        append_then_lose_power(disk, {old_entry, {"stale"}});
        if (!append_then_lose_power(disk, {new_entry})) continue;
        const std::unique_ptr<Log> log = open_local_log("/log", {}, disk);
        log->open_writer();
        const std::vector<Entry> entries = read_all(*log);
        ASSERT_TRUE(entries.empty() || entries == std::vector<Entry>{new_entry}) << "seed " << seed;
    }
}

}  // namespace
}  // namespace tailrace
