#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "log/format.h"
#include "log/log.h"

// The messages of a log in Kafka, as docs/cluster-format.md lays them out. No I/O.
namespace tailrace::kafka {

inline constexpr int frames_partition = 0;
inline constexpr int marks_partition = 1;

// A place between two entries.
struct LogPoint {
    Offset offset{};
    Epoch epoch{};                      // Of the entry before it.
    Timestamp time = Timestamp::min();  // The running maximum over the entries before it.
    std::int64_t position = 0;          // A Kafka offset at or before the next frame.
    std::uint64_t bytes = 0;            // Stored before it, since the log was made.

    bool operator==(const LogPoint&) const = default;
};

// Kafka offsets in the frames' partition whose messages read as committed, but are no part of the log.
struct Strays {
    std::int64_t from = 0;
    std::int64_t until = 0;

    [[nodiscard]] bool include(std::int64_t position) const { return from <= position && position < until; }
};

// The last message of each transaction, and all that a reader needs to find its way.
struct LogMark {
    LogPoint end;     // Its position is that of `recent`, since the broker had yet to number the frames.
    LogPoint recent;  // Before this transaction.
    std::optional<LogPoint> restart;
    Timestamp restart_made;
    Offset epoch_since{};  // The entries from this one on have the epoch of the last.
    std::vector<Strays> strays;
};

// What a restart point holds.
struct LogRestart {
    std::vector<LogPoint> points;  // Those that were retained, oldest first, and last its own.
    std::string state;
};

// The key of a message in the frames' partition. The value is a part of the stored bytes.
struct PieceKey {
    bool is_restart = false;  // Then the payload is a LogRestart.
    std::uint64_t start = 0;  // Of this part.
    local_log::FrameHeader frame;
};

// The record that names a log.
struct LogRecord {
    LogId id;
    std::string topic;
    Edits edits;
};

// Each decoder throws an Error.
std::string encode(const LogMark& mark);
LogMark decode_log_mark(std::string_view bytes);
std::string encode(const LogRestart& restart);
LogRestart decode_log_restart(std::string_view bytes);
std::string encode(const PieceKey& key);
PieceKey decode_piece_key(std::string_view bytes);
std::string encode(const LogRecord& record);
// Nothing if the record is something else.
std::optional<LogRecord> decode_log_record(std::string_view bytes);

}  // namespace tailrace::kafka
