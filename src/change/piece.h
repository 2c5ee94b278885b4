#pragma once

#include <vector>

#include "change/frame.h"

namespace tailrace {

// A bounded run of changes for a sink to apply. No mark lies inside it, so each table has one schema version. It may
// begin and end in the middle of a transaction.
class Piece {
public:
    // Takes the batches of the next frame.
    void add(std::vector<ChangeBatch> batches, std::size_t bytes);
    void clear() { *this = {}; }

    [[nodiscard]] std::size_t size() const { return size_; }
    // An estimate of the memory that it and its reduction take.
    [[nodiscard]] std::size_t bytes() const { return bytes_; }
    [[nodiscard]] const std::vector<std::vector<ChangeBatch>>& frames() const { return frames_; }

    // Each table's changes in source order; tables in order of first appearance.
    [[nodiscard]] std::vector<std::vector<Change>> by_table() const;
    [[nodiscard]] std::vector<Change> in_source_order() const;

private:
    std::vector<std::vector<ChangeBatch>> frames_;
    std::size_t size_ = 0;
    std::size_t bytes_ = 0;
};

// Splits changes by table, keeping their order.
std::vector<std::vector<Change>> group_by_table(std::span<const Change> changes);

}  // namespace tailrace
