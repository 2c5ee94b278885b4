#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "change/batch.h"

namespace arrow {
struct ArrayData;
class DataType;
}  // namespace arrow

namespace tailrace {

// Takes one column's cells straight into Arrow's layout.
class ColumnBuilder {
public:
    explicit ColumnBuilder(ValueType type) : type_(type), width_(type.width()) {
        if (width_ == 0) offsets_.put(std::int32_t{0});
    }

    // For a column of fixed width, which must be that of T.
    template <typename T>
    void add_value(T value) {
        values_.put(value);
        states_.put(CellState::value);
    }
    void add_bytes(std::string_view bytes) {
        values_.append(bytes);
        end_value();
    }
    // To decode in place: append to values(), then call end_value().
    Buffer& values() { return values_; }
    void end_value() {
        if (width_ == 0) offsets_.put(static_cast<std::int32_t>(values_.size()));
        states_.put(CellState::value);
    }

    void add_null() { add_without_value(CellState::null); }
    void add_absent() { add_without_value(CellState::absent); }
    void add_text(std::string_view text) {
        texts_.append(text);
        text_ends_.push_back(static_cast<std::int32_t>(texts_.size()));
        add_without_value(CellState::text);
    }

    // From a column of the same type.
    void add(const Cell& cell) {
        if (cell.state == CellState::value) {
            add_bytes(cell.bytes);
        } else if (cell.state == CellState::text) {
            add_text(cell.bytes);
        } else {
            add_without_value(cell.state);
        }
    }

    [[nodiscard]] ValueType type() const { return type_; }
    [[nodiscard]] std::size_t size() const { return states_.size(); }

private:
    friend class ArrowColumns;

    void add_without_value(CellState state) {
        if (width_ == 0) offsets_.put(static_cast<std::int32_t>(values_.size()));
        values_.append_zeros(width_);
        states_.put(state);
        ++counts_[std::to_underlying(state)];
    }

    ValueType type_;
    std::size_t width_;
    Buffer states_;
    Buffer values_;
    Buffer offsets_;
    Buffer texts_;
    std::vector<std::int32_t> text_ends_;
    std::size_t counts_[4] = {};  // By CellState; values are not counted.
};

// Collects the changes of one table and schema version. After add(), every column must be given one cell.
class BatchBuilder {
public:
    explicit BatchBuilder(SchemaPtr schema);

    void add(Op op, std::uint32_t transaction_index, std::uint64_t ordinal) {
        ops_.put(op);
        has_before_.put(std::uint8_t{0});
        transaction_indexes_.put(transaction_index);
        ordinals_.put(ordinal);
    }
    std::span<ColumnBuilder> columns() { return columns_; }
    // Gives the last change an old image, whose every column must be given one cell.
    std::span<ColumnBuilder> add_before();

    [[nodiscard]] const SchemaPtr& schema() const { return schema_; }
    [[nodiscard]] std::size_t size() const { return ops_.size(); }

    // Appends the batch as an Arrow IPC message, aligned to 8 bytes from the start of `out`.
    void encode(Buffer& out);

private:
    void pad_before(std::size_t rows);

    SchemaPtr schema_;
    Buffer ops_;
    Buffer has_before_;
    Buffer transaction_indexes_;
    Buffer ordinals_;
    std::vector<ColumnBuilder> columns_;
    std::vector<ColumnBuilder> before_;
};

class Decoder;

// The inverse of BatchBuilder::encode. It copies no cell: `owner` keeps the decoder's bytes, which start at it.
ChangeBatch decode_batch(Decoder& in, const std::shared_ptr<const char[]>& owner, SchemaPtr schema,
                         std::shared_ptr<const std::vector<Transaction>> transactions);
// Passes over a batch without looking into it.
void skip_batch(Decoder& in, const std::shared_ptr<const char[]>& owner);

std::shared_ptr<arrow::DataType> stored_arrow_type(ValueType type);
// The array of values of each column, then of each column of the old image. Null where every cell is absent.
std::vector<std::shared_ptr<arrow::ArrayData>> value_arrays(const ChangeBatch& batch);

}  // namespace tailrace
