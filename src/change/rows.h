#pragma once

#include <cstddef>
#include <memory>

namespace arrow {
class RecordBatch;
class Schema;
}  // namespace arrow

// Rows as users see them: plain Arrow, of any type.
namespace tailrace {

using Rows = std::shared_ptr<arrow::RecordBatch>;
using RowSchema = std::shared_ptr<arrow::Schema>;

// What may be published.
inline constexpr std::size_t max_row_bytes = std::size_t{16} << 20U;
inline constexpr std::size_t max_columns = 4096;  // Nested fields count.
inline constexpr std::size_t max_nesting = 32;    // A plain column is at depth 1.

// A finite run of batches that all have one schema. Driven by one thread at a time.
class RowStream {
public:
    virtual ~RowStream() = default;
    [[nodiscard]] virtual RowSchema schema() const = 0;
    // Null at the end. A batch may be empty, and stays valid after the stream is gone.
    virtual Rows next() = 0;
};

}  // namespace tailrace
