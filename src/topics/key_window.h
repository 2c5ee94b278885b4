#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "log/log.h"

namespace tailrace {

inline constexpr std::size_t max_key_bytes = 256;
inline constexpr std::size_t remembered_keys = 65'536;

// The latest idempotency keys of a topic, with their offsets. They are in its entries and its restart points, so a key
// is durable exactly when its rows are. Used only during a turn at the log.
class KeyWindow {
public:
    // Reads what others have published. `segment` is the offset of the log's last restart point.
    void catch_up(const Log& log, Offset segment);
    // Saves reading an entry back. `key` may be empty.
    void published(Offset offset, std::string_view key);

    // These two need catch_up() in the same turn.
    [[nodiscard]] std::optional<Offset> find(std::string_view key) const;
    [[nodiscard]] std::string restart_state() const;

private:
    using Hash = std::pair<std::uint64_t, std::uint64_t>;

    static Hash hash_of(std::string_view key);
    void load(const RestartPoint& point);
    void remember(const Hash& hash, Offset offset);

    std::map<Hash, Offset> offsets_;
    std::deque<Hash> oldest_first_;
    std::optional<Offset> next_;  // The first entry that has not been taken in.
    // Kept between turns, since finding an offset scans its segment.
    std::unique_ptr<LogReader> reader_;
    Offset reader_segment_{};
};

}  // namespace tailrace
