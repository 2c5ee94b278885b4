#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "connectors/kafka/partition.h"
#include "events/sink.h"

namespace tailrace::kafka {

// Where a sink's records lie, from their delivery until their transaction is known to have ended in that partition.
class Receipt {
public:
    struct Run {
        std::int64_t first = 0;
        std::int64_t last = 0;

        bool operator==(const Run&) const = default;
    };

    // Of one partition. Never empty.
    struct Share {
        std::vector<Run> runs;     // Other producers' records lie between them.
        bool is_fresh = false;     // The latest transaction has written here.
        std::uint64_t digest = 0;  // Of the last record, since a topic that is made again has others at these offsets.

        void add(std::int64_t offset);
        [[nodiscard]] bool has(std::int64_t offset) const;
        [[nodiscard]] Run span() const { return {runs.front().first, runs.back().last}; }
        bool operator==(const Share&) const = default;
    };

    std::map<Partition, Share> shares;

    static std::uint64_t digest_of(std::string_view key, std::string_view value);

    void begin_transaction();
    // Forgets what lies before `stable`, the first offset of the oldest transaction that is open there.
    void settle(const Partition& partition, std::int64_t stable);
    // Whether that transaction is an earlier one of the sink's, which the latest will not end either.
    [[nodiscard]] bool hangs(const Partition& partition, std::int64_t stable) const;

    // As a ledger's records, to be written in this order.
    [[nodiscard]] std::vector<std::pair<std::string, std::string>> records(std::size_t most_bytes) const;
    static std::optional<Receipt> from(const events::Ledger& ledger);
    static bool is_key(std::string_view key);
    static bool is_last_key(std::string_view key);

    bool operator==(const Receipt&) const = default;
};

}  // namespace tailrace::kafka
