#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "change/frame.h"

// Brings a chunk from the moment of its read to the place in the log where it is appended. No I/O.
namespace tailrace {

// True of a change that puts a row under a key without all its values. Only a read of that key makes up for it.
bool arrives_incomplete(const Change& change);

struct MergedChunk {
    std::uint64_t rows = 0;
    std::vector<Change> to_revisit;  // Incomplete arrivals, at keys of which the read was too early to tell.
};

// Adds the rows of `chunk` to `out`. `streamed` holds the table's changes in the log's order, and among them all those
// that the read did not see.
MergedChunk merge_chunk(const SchemaPtr& schema, std::span<const ChangeBatch> chunk,
                        std::span<const ChangeBatch> streamed, const std::function<bool(const Transaction&)>& was_seen,
                        FrameBuilder& out);

}  // namespace tailrace
