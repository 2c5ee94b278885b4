#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/time.h"
#include "change/cursor.h"

namespace tailrace {

// One frame as it was appended. The log does not interpret payloads.
struct StoredFrame {
    Offset offset{};
    Epoch epoch{};
    bool ends_entry = false;
    Timestamp time;  // The running maximum of the times given to append().
    // Aligned to 8 bytes, and owned here, so that columns can point into it.
    std::shared_ptr<const char[]> bytes;
    std::size_t size = 0;

    [[nodiscard]] std::string_view payload() const { return {bytes.get(), size}; }
};

// Reads durable entries in order. Driven by one thread.
class LogReader {
public:
    virtual ~LogReader() = default;
    // The next frame, or nothing at the durable mark, which is never inside an entry.
    // Damage, or an entry that retention has freed, is an Error and never a skip.
    virtual std::optional<StoredFrame> next() = 0;
    // Returns once next() has a frame (true), or on the timeout or a stop (false).
    virtual bool wait(Clock::duration timeout, const std::stop_token& stop) = 0;
};

// Appends under a new epoch. Driven by one thread. After any throw it refuses further work: open another.
// Destroying it abandons an unfinished entry, which the next writer cuts off.
class LogWriter {
public:
    virtual ~LogWriter() = default;
    // Adds a frame to the current entry. Not durable, and seen by no reader, until its entry has ended and is synced.
    virtual void append(std::string_view payload, bool ends_entry, Timestamp time) = 0;
    // Makes every ended entry durable, then moves the durable mark.
    virtual void sync() = 0;
    // True between entries once the log would like a restart point.
    [[nodiscard]] virtual bool wants_restart_point() const = 0;
    // Between entries: syncs, and stores `state`, the writer's summary of every entry so far. Only entries before the
    // last restart point can be freed.
    virtual void add_restart_point(std::string_view state) = 0;
};

// Where a writer picks up: its state as of `offset`, to be brought up to date from the entries that follow.
struct RestartPoint {
    Offset offset{};
    std::string state;  // Empty in a new log.
};

// Entries past either limit are freed, oldest first, unless they are still needed.
struct Retention {
    std::chrono::seconds age = std::chrono::days{7};
    std::uint64_t bytes = std::uint64_t{16} << 30U;
};

// An append-only, durable sequence of entries. Safe to call from any thread; it outlives its readers and writer.
class Log {
public:
    virtual ~Log() = default;

    [[nodiscard]] virtual LogId id() const = 0;
    // The oldest entry retained.
    [[nodiscard]] virtual Offset begin() const = 0;
    // The durable mark: one past the last durable entry. Cheap.
    [[nodiscard]] virtual Offset end() const = 0;
    // The cursor that stands before entry `offset`, for begin() <= offset <= end(); otherwise nothing.
    [[nodiscard]] virtual std::optional<Cursor> cursor_at(Offset offset) const = 0;
    // The first retained entry whose running-maximum time is at or after `time`, or end().
    [[nodiscard]] virtual Offset offset_for_time(Timestamp time) const = 0;
    [[nodiscard]] virtual RestartPoint last_restart_point() const = 0;
    [[nodiscard]] virtual std::uint64_t stored_bytes() const = 0;

    [[nodiscard]] virtual std::unique_ptr<LogReader> read_from(Offset offset) const = 0;
    // Takes the write lock for the writer's life, and recovers: whole entries past the mark are kept and made durable,
    // and an unfinished tail is cut off.
    virtual std::unique_ptr<LogWriter> open_writer() = 0;
    // Applies `retention`, keeping every entry from `needed` on.
    virtual void retain(const Retention& retention, Offset needed, Timestamp now) = 0;
};

}  // namespace tailrace
