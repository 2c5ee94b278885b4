#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "change/cursor.h"

namespace tailrace::postgres {

enum class Lsn : std::uint64_t {};

std::string to_text(Lsn lsn);
Lsn parse_lsn(std::string_view text);

// Enough of a commit to know it again.
struct CommitId {
    Lsn lsn{};  // Where its record starts.
    std::uint32_t xid = 0;
    std::int64_t time = 0;

    bool operator==(const CommitId&) const = default;
};

// A place in the WAL, with what it takes to tell that a server's WAL is still the one that we read.
struct WalPosition {
    Lsn lsn{};  // Commits whose record starts before it are in the log.
    std::uint32_t timeline = 0;
    // The last commit with a change, after which there is none up to `lsn`. After a copy, just its LSN, with no xid.
    CommitId last_commit;
    // A standby changes timeline under its reader without a word, so `timeline` may be only an ancestor of `lsn`'s.
    bool from_standby = false;

    static WalPosition after_copy(Lsn lsn, std::uint32_t timeline, bool from_standby = false) {
        return {lsn, timeline, {.lsn = lsn}, from_standby};
    }

    [[nodiscard]] Position encode() const;
    static WalPosition decode(const Position& position);
};

}  // namespace tailrace::postgres
