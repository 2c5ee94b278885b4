#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "control/status.h"

namespace tailrace::server {

// Rows that have passed since this process started. Unlike a table's own count, it never goes back.
struct Flow {
    std::uint64_t rows = 0;
    double rate = 0;  // A second.
};

struct Point {
    std::int64_t unix_seconds = 0;
    float rate = 0;
    float lag_seconds = 0;
    std::optional<std::uint64_t> held_bytes;
};

struct Reading {
    std::vector<SourceStatus> sources;
    std::map<std::pair<std::string, std::string>, Flow> flows;  // By source and sink. A source's own has no sink.

    [[nodiscard]] Flow flow(const std::string& source, const std::string& sink = {}) const;
};

// Keeps the status of a data directory at hand, so that no request waits for a source, and an hour of its past. Safe to
// call from any thread.
class Monitor {
public:
    static constexpr std::chrono::seconds step{5};

    Monitor(DataDirectory directory, ResolveAddress resolve);

    // The sources that this process runs. The others are read from the directory.
    void note(const std::vector<SourceStatus>& running);
    [[nodiscard]] bool has_been_told() const;

    [[nodiscard]] Reading read() const;
    // Of a source or a sink, or with no name, of all together. Oldest first.
    [[nodiscard]] std::optional<std::vector<Point>> series(const std::string& name) const;

private:
    struct Meter {
        std::map<TableId, std::uint64_t> last_rows;
        std::deque<std::pair<Clock::time_point, std::uint64_t>> recent;
        Flow flow;

        void add(const Progress& progress, Clock::time_point now);
    };

    [[nodiscard]] std::vector<SourceStatus> merged() const;
    void sample(bool adds_point);
    void keep_sampling(const std::stop_token& stop);
    void ask_directory(bool connects);
    void keep_asking(const std::stop_token& stop);

    const DataDirectory directory_;
    const ResolveAddress resolve_;
    mutable std::mutex mutex_;  // Guards the members below. Never held across I/O.
    std::condition_variable_any changed_;
    std::optional<std::vector<SourceStatus>> running_;
    std::map<std::string, SourceStatus> asked_;
    bool should_ask_ = true;
    std::map<std::pair<std::string, std::string>, Meter> meters_;
    std::map<std::string, std::deque<Point>> series_;
    std::jthread sampling_;
    std::jthread asking_;
};

}  // namespace tailrace::server
