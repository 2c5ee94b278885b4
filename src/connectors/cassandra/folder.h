#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "connectors/cassandra/segment.h"

namespace tailrace::cassandra {

using SegmentId = std::uint64_t;

struct SegmentFile {
    std::string stem;            // CommitLog-VERSION-ID
    std::optional<Reach> reach;  // Nothing until it has a write to a table with CDC, or while its index is rewritten.

    [[nodiscard]] std::string name() const { return stem + ".log"; }
    [[nodiscard]] std::string index_name() const { return stem + "_cdc.idx"; }
    // In an inbox, it stands for a segment that the log has, until the agent has heard of that.
    [[nodiscard]] std::string receipt_name() const { return stem + ".done"; }

    // For the name of any of the three.
    static std::optional<std::pair<SegmentId, SegmentFile>> named_by(std::string_view name);
};

struct Listing {
    std::map<SegmentId, SegmentFile> segments;
    std::uint64_t bytes = 0;
    bool is_whole = true;  // No index was caught while it was being written.
};

// A node's cdc_raw, or an inbox that mirrors one. Throws if there is no such folder.
Listing list_segments(const std::filesystem::path& folder);

std::string index_text(const Reach& reach);

// Several readers may share a cdc_raw. Each has a file there that lists the segments that it is done with, and a
// segment goes when it is in all of them.
class Claim {
public:
    // `owner` tells apart readers of one name.
    Claim(std::filesystem::path folder, std::string_view reader, std::string_view owner);

    // `done` takes the place of what was said before.
    void release(const std::map<SegmentId, SegmentFile>& done);
    // The other readers' files that kept more than a few segments at the last release().
    [[nodiscard]] const std::vector<std::filesystem::path>& laggards() const { return laggards_; }
    [[nodiscard]] bool is_there() const;
    void withdraw();

private:
    std::filesystem::path folder_;
    std::string name_;
    std::optional<std::string> written_;
    std::vector<std::filesystem::path> laggards_;
};

// What an agent says of its node, in the file `heartbeat_name` of its inbox.
struct Heartbeat {
    std::int64_t looked_at = 0;  // By the server's clock, in microseconds. All that was durable then has been sent.
    std::uint64_t held_bytes = 0;
    std::string lost;  // The newest of the inbox's segments that the node no longer has.

    [[nodiscard]] std::string encode() const;
    static std::optional<Heartbeat> decode(const std::string& text);
};

inline constexpr const char* heartbeat_name = "agent.json";

}  // namespace tailrace::cassandra
