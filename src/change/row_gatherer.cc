#include "change/row_gatherer.h"

#include <arrow/array/builder_base.h>
#include <arrow/array/data.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/table_builder.h>

#include <algorithm>

#include "change/arrow_support.h"

namespace tailrace {
namespace {

constexpr std::int64_t small_batch_bytes = std::int64_t{16} << 10U;
constexpr std::int64_t run_bytes_max = std::int64_t{1} << 20U;
constexpr std::size_t run_batches_max = 512;  // So that they are still in the processor's cache when joined.

std::int64_t held_bytes(const arrow::ArrayData& array) {
    std::int64_t bytes = array.dictionary ? held_bytes(*array.dictionary) : 0;
    for (const auto& buffer : array.buffers) bytes += buffer ? buffer->size() : 0;
    for (const auto& child : array.child_data) bytes += held_bytes(*child);
    return bytes;
}

}  // namespace

bool is_flat(const arrow::Schema& schema) {
    return std::ranges::all_of(schema.fields(), [](const auto& field) {
        const arrow::Type::type id = field->type()->id();
        return arrow::is_primitive(id) || arrow::is_fixed_size_binary(id) || arrow::is_base_binary_like(id);
    });
}

Rows no_rows(const RowSchema& schema) {
    arrow::ArrayVector columns;
    for (const auto& field : schema->fields()) columns.push_back(must(arrow::MakeArrayOfNull(field->type(), 0)));
    return arrow::RecordBatch::Make(schema, 0, std::move(columns));
}

std::int64_t held_bytes(const arrow::RecordBatch& rows) {
    std::int64_t bytes = 0;
    for (const auto& column : rows.column_data()) bytes += held_bytes(*column);
    return bytes;
}

std::vector<Rows> joined(std::vector<Rows> batches) {
    if (batches.size() < 2) return batches;
    // Fails when offsets or dictionary indices would overflow.
    arrow::Result<Rows> one = arrow::ConcatenateRecordBatches(batches);
    if (one.ok()) batches.assign(1, *std::move(one));
    return batches;
}

void RowGatherer::add(Rows rows) {
    if (rows->num_rows() == 0) return;
    const std::int64_t bytes = held_bytes(*rows);
    if (bytes > small_batch_bytes) {
        end_run();
        ready_.push_back(std::move(rows));
        return;
    }
    if (run_.size() == 1 && rows->num_columns() > 0 && is_flat(*rows->schema())) {
        builder_ = must(arrow::RecordBatchBuilder::Make(rows->schema(), arrow::default_memory_pool()));
        copy_in(*std::exchange(run_, {}).front());
    }
    if (builder_) {
        copy_in(*rows);
    } else {
        run_.push_back(std::move(rows));
    }
    run_bytes_ += bytes;
    if (run_bytes_ >= run_bytes_max || run_.size() >= run_batches_max) end_run();
}

std::vector<Rows> RowGatherer::take_all() {
    end_run();
    return take_ready();
}

void RowGatherer::copy_in(const arrow::RecordBatch& rows) {
    int column = 0;
    for (const auto& values : rows.column_data()) {
        must(builder_->GetField(column++)->AppendArraySlice(*values, 0, rows.num_rows()));
    }
}

void RowGatherer::end_run() {
    if (builder_) ready_.push_back(must(std::exchange(builder_, nullptr)->Flush(false)));
    ready_.append_range(joined(std::exchange(run_, {})));
    run_bytes_ = 0;
}

}  // namespace tailrace
