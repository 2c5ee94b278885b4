#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "change/rows.h"

namespace arrow {
class RecordBatchBuilder;
}  // namespace arrow

namespace tailrace {

// Whether every column is a validity bitmap, perhaps offsets, and values.
bool is_flat(const arrow::Schema& schema);

// Arrow's own MakeEmpty() fails on a nested extension type.
Rows no_rows(const RowSchema& schema);

// The bytes that `rows` keep alive. A slice counts as the whole.
std::int64_t held_bytes(const arrow::RecordBatch& rows);

// `batches`, which share a schema, as one; or unchanged if Arrow cannot join them.
std::vector<Rows> joined(std::vector<Rows> batches);

// Joins runs of small batches, which cost their readers more than a copy does. Large ones pass as they are.
class RowGatherer {
public:
    // Of the same schema as the others.
    void add(Rows rows);
    // What has been gathered, in order, less a run that may still grow.
    std::vector<Rows> take_ready() { return std::exchange(ready_, {}); }
    std::vector<Rows> take_all();

private:
    void copy_in(const arrow::RecordBatch& rows);
    void end_run();

    std::vector<Rows> ready_;
    std::vector<Rows> run_;
    // Takes the place of run_ for flat rows. Copying each batch as it comes frees its memory while that is still warm.
    std::shared_ptr<arrow::RecordBatchBuilder> builder_;
    std::int64_t run_bytes_ = 0;
};

}  // namespace tailrace
