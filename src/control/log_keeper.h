#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "control/settings.h"
#include "control/sink_run.h"

namespace tailrace {

// Where the entries that sinks still need begin.
Offset retention_floor(const Log& log, const std::vector<SinkRecord>& sinks);
// The same for the views and for copies of state, which give way at the disk limit. `folder` is the source's.
Offset floor_for_views(const Log& log, const std::filesystem::path& folder, const SourceSettings& settings);

// Keeps a source's log within its retention and its disk limit. Driven by one thread at a time.
class LogKeeper {
public:
    // Ends the delivery of the sink with that index, and leaves it with the Error.
    using Halt = std::function<void(std::size_t, const Error&)>;

    LogKeeper(Log& log, std::filesystem::path folder, const SourceSettings& settings, Catalog& catalog,
              std::deque<SinkRun>& sinks, Halt halt);

    // Records how far each sink is, frees what none needs, and at the disk limit detaches those that are to blame.
    void tend(bool thorough);

    [[nodiscard]] Offset needed() const { return needed_; }
    [[nodiscard]] std::uint64_t disk_bytes() const { return disk_bytes_; }
    [[nodiscard]] const std::optional<Problem>& warning() const { return overrun_; }

private:
    void record(SinkRun& run, bool due);
    void record_offsets();
    void free_entries();
    [[nodiscard]] std::optional<std::size_t> slowest() const;
    bool detach_slowest();
    void warn_of_overrun();

    Log& log_;
    const std::filesystem::path folder_;  // The source's.
    const SourceSettings& settings_;
    Catalog& catalog_;
    std::deque<SinkRun>& sinks_;
    const Halt halt_;
    Offset needed_{};
    std::uint64_t disk_bytes_ = 0;
    // A sink's recorded offset matters only to retention, so it may be well out of date.
    Interval record_offsets_{std::chrono::seconds{10}};
    std::optional<Problem> overrun_;
};

}  // namespace tailrace
