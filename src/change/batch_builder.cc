// The only file that includes Arrow, whose headers are slow to compile. docs/frame-format.md has the layout.
#include "change/batch_builder.h"

#include <arrow/array/data.h>
#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include <algorithm>
#include <deque>

#include "base/encoding.h"

namespace tailrace {
namespace {

// Which arrays a column has in a batch. One with none is absent throughout.
enum Arrays : std::uint8_t { with_values = 1, with_absent = 2, with_texts = 4 };

constexpr std::size_t ipc_alignment = 8;
constexpr int leading_arrays = 4;

std::shared_ptr<arrow::DataType> arrow_type(ValueType type) {
    switch (type.kind) {
        case ValueKind::boolean: return arrow::boolean();
        case ValueKind::int16: return arrow::int16();
        case ValueKind::int32: return arrow::int32();
        case ValueKind::int64: return arrow::int64();
        case ValueKind::float32: return arrow::float32();
        case ValueKind::float64: return arrow::float64();
        case ValueKind::decimal: return arrow::decimal128(type.precision, type.scale);
        case ValueKind::date: return arrow::date32();
        case ValueKind::time: return arrow::time64(arrow::TimeUnit::MICRO);
        case ValueKind::timestamp: return arrow::timestamp(arrow::TimeUnit::MICRO);
        case ValueKind::timestamptz: return arrow::timestamp(arrow::TimeUnit::MICRO, "UTC");
        case ValueKind::interval: return arrow::month_day_nano_interval();
        case ValueKind::uuid: return arrow::fixed_size_binary(16);
        case ValueKind::binary: return arrow::binary();
        case ValueKind::string: break;
    }
    return arrow::utf8();
}

// `layout` has one Arrays byte for each column, then for each column of the old image if there is one.
std::shared_ptr<arrow::Schema> arrow_schema(const TableSchema& schema, std::string_view layout) {
    static const arrow::FieldVector leading{
        arrow::field("_op", arrow::uint8()), arrow::field("_has_before", arrow::uint8()),
        arrow::field("_txn", arrow::uint32()), arrow::field("_ordinal", arrow::uint64())};
    arrow::FieldVector fields = leading;
    for (std::size_t i = 0; i < layout.size(); ++i) {
        const Column& column = schema.columns[i % schema.columns.size()];
        const std::string name = i < schema.columns.size() ? column.name : "_before." + column.name;
        const auto arrays = static_cast<std::uint8_t>(layout[i]);
        if ((arrays & with_values) != 0) fields.push_back(arrow::field(name, arrow_type(column.type)));
        if ((arrays & with_absent) != 0) fields.push_back(arrow::field("_absent." + name, arrow::boolean()));
        if ((arrays & with_texts) != 0) fields.push_back(arrow::field("_text." + name, arrow::utf8()));
    }
    return arrow::schema(std::move(fields));
}

std::shared_ptr<arrow::Buffer> borrow(const Buffer& bytes) { return std::make_shared<arrow::Buffer>(bytes.view()); }

class BufferOutput final : public arrow::io::OutputStream {
public:
    explicit BufferOutput(Buffer& out) : out_(out) {}

    using arrow::io::OutputStream::Write;
    arrow::Status Write(const void* data, std::int64_t size) override {
        out_.append({static_cast<const char*>(data), static_cast<std::size_t>(size)});
        return arrow::Status::OK();
    }
    [[nodiscard]] arrow::Result<std::int64_t> Tell() const override { return static_cast<std::int64_t>(out_.size()); }
    arrow::Status Close() override { return arrow::Status::OK(); }
    [[nodiscard]] bool closed() const override { return false; }

private:
    Buffer& out_;
};

class SharedBytes final : public arrow::Buffer {
public:
    SharedBytes(std::shared_ptr<const char[]> owner, std::string_view bytes)
        : arrow::Buffer(bytes), owner_(std::move(owner)) {}

private:
    std::shared_ptr<const char[]> owner_;
};

ColumnView::Array view_array(const arrow::ArrayData& array) {
    const bool varies = array.buffers.size() == 3;
    // Arrow's quick validation looks only at the first offset and the last.
    if (varies && array.length > 0) {
        const auto* offsets = array.GetValues<std::int32_t>(1);
        if (!std::is_sorted(offsets, offsets + array.length + 1)) Decoder::malformed();
    }
    return {array.null_count != 0 ? array.GetValues<std::uint8_t>(0) : nullptr,
            varies ? array.GetValues<std::int32_t>(1) : nullptr, array.GetValues<char>(varies ? 2 : 1)};
}

std::shared_ptr<arrow::RecordBatch> read_arrays(const std::shared_ptr<arrow::Schema>& schema,
                                                std::shared_ptr<arrow::Buffer> message) {
    arrow::ipc::IpcReadOptions options;
    options.use_threads = false;
    options.memory_pool = arrow::system_memory_pool();
    const arrow::ipc::DictionaryMemo no_dictionaries;
    arrow::io::BufferReader reader{std::move(message)};
    auto arrays = arrow::ipc::ReadRecordBatch(schema, &no_dictionaries, options, &reader);
    if (!arrays.ok() || !(*arrays)->Validate().ok()) Decoder::malformed();
    return *std::move(arrays);
}

std::string_view take_message(Decoder& in, const char* payload) {
    const std::string_view size = in.take(sizeof(std::uint32_t));
    in.take(-static_cast<std::size_t>(size.end() - payload) % ipc_alignment);
    return in.take(load<std::uint32_t>(size.begin()));
}

}  // namespace

// Presents builders as Arrow arrays without copying their values.
class ArrowColumns {
public:
    explicit ArrowColumns(std::size_t rows) : rows_(rows) {}

    void add_plain(const Buffer& values) { add({nullptr, borrow(values)}, 0); }

    void add_column(const ColumnBuilder& column) {
        check(column.size() == rows_, "a column was not given one cell for each change");
        const auto count = [&](CellState state) { return column.counts_[std::to_underlying(state)]; };
        const auto where = [&](CellState state) { return pack(column.states_, static_cast<char>(state)); };
        const std::size_t absent = count(CellState::absent);
        const std::size_t texts = count(CellState::text);
        if (absent == rows_) {
            layout_ += '\0';
            return;
        }
        const std::size_t invalid = count(CellState::null) + absent + texts;
        arrow::BufferVector buffers{invalid > 0 ? where(CellState::value) : nullptr};
        if (column.width_ == 0) buffers.push_back(borrow(column.offsets_));
        buffers.push_back(column.type_.kind == ValueKind::boolean ? pack(column.values_, 1) : borrow(column.values_));
        add(std::move(buffers), invalid);
        if (absent > 0) add({nullptr, where(CellState::absent)}, 0);
        if (texts > 0) add({where(CellState::text), text_offsets(column), borrow(column.texts_)}, rows_ - texts);
        layout_ += static_cast<char>(with_values + (absent > 0 ? with_absent : 0) + (texts > 0 ? with_texts : 0));
    }

    [[nodiscard]] const std::string& layout() const { return layout_; }

    std::shared_ptr<arrow::RecordBatch> finish(const TableSchema& table) {
        auto schema = arrow_schema(table, layout_);
        for (std::size_t i = 0; i < arrays_.size(); ++i) arrays_[i]->type = schema->fields()[i]->type();
        return arrow::RecordBatch::Make(std::move(schema), static_cast<std::int64_t>(rows_), std::move(arrays_));
    }

private:
    void add(arrow::BufferVector buffers, std::size_t nulls) {
        arrays_.push_back(std::make_shared<arrow::ArrayData>(nullptr, rows_, std::move(buffers), nulls));
    }

    // A bitmap of where `bytes` holds `wanted`.
    std::shared_ptr<arrow::Buffer> pack(const Buffer& bytes, char wanted) {
        Buffer& bits = scratch_.emplace_back();
        const std::string_view each = bytes.view();
        for (std::size_t first = 0; first < rows_; first += 8) {
            unsigned packed = 0;
            for (std::size_t i = 0; i < 8 && first + i < rows_; ++i)
                packed |= (each[first + i] == wanted ? 1U : 0U) << i;
            bits.put(static_cast<std::uint8_t>(packed));
        }
        return borrow(bits);
    }

    std::shared_ptr<arrow::Buffer> text_offsets(const ColumnBuilder& column) {
        Buffer& offsets = scratch_.emplace_back();
        std::int32_t end = 0;
        auto next_end = column.text_ends_.begin();
        offsets.put(end);
        for (const char state : column.states_.view()) {
            if (static_cast<CellState>(state) == CellState::text) end = *next_end++;
            offsets.put(end);
        }
        return borrow(offsets);
    }

    std::size_t rows_;
    std::string layout_;
    arrow::ArrayDataVector arrays_;
    std::deque<Buffer> scratch_;
};

BatchBuilder::BatchBuilder(SchemaPtr schema) : schema_(std::move(schema)) {
    columns_.reserve(schema_->columns.size());
    for (const Column& column : schema_->columns) columns_.emplace_back(column.type);
}

std::span<ColumnBuilder> BatchBuilder::add_before() {
    if (before_.empty()) {
        for (const Column& column : schema_->columns) before_.emplace_back(column.type);
    }
    pad_before(size() - 1);
    has_before_.data()[size() - 1] = 1;
    return before_;
}

void BatchBuilder::pad_before(std::size_t rows) {
    for (ColumnBuilder& column : before_) {
        while (column.size() < rows) column.add_absent();
    }
}

void BatchBuilder::encode(Buffer& out) {
    pad_before(size());
    ArrowColumns arrays{size()};
    for (const Buffer* plain : {&ops_, &has_before_, &transaction_indexes_, &ordinals_}) arrays.add_plain(*plain);
    for (const ColumnBuilder& column : columns_) arrays.add_column(column);
    for (const ColumnBuilder& column : before_) arrays.add_column(column);

    Encoder{out}.string(arrays.layout());
    const std::size_t size_at = out.size();
    out.put(std::uint32_t{0});
    out.append_zeros(-out.size() % ipc_alignment);
    const std::size_t start = out.size();

    arrow::ipc::IpcWriteOptions options;
    options.use_threads = false;
    options.memory_pool = arrow::system_memory_pool();
    BufferOutput stream{out};
    std::int32_t metadata_bytes = 0;
    std::int64_t body_bytes = 0;
    const arrow::Status status =
        arrow::ipc::WriteRecordBatch(*arrays.finish(*schema_), 0, &stream, &metadata_bytes, &body_bytes, options);
    if (!status.ok()) fail_invariant("Arrow refused a batch: " + status.ToString());
    const auto message_bytes = static_cast<std::uint32_t>(out.size() - start);
    std::memcpy(out.data() + size_at, &message_bytes, sizeof message_bytes);
}

ChangeBatch decode_batch(Decoder& in, const std::shared_ptr<const char[]>& owner, SchemaPtr schema,
                         std::shared_ptr<const std::vector<Transaction>> transactions) {
    const std::size_t width = schema->columns.size();
    const std::string_view layout = in.view();
    if (layout.size() != width && layout.size() != 2 * width) Decoder::malformed();
    const std::string_view message = take_message(in, owner.get());

    ChangeBatch batch{.schema = std::move(schema), .transactions = std::move(transactions)};
    batch.arrays = read_arrays(arrow_schema(*batch.schema, layout), std::make_shared<SharedBytes>(owner, message));
    batch.size = static_cast<std::size_t>(batch.arrays->num_rows());
    auto array = batch.arrays->column_data().begin();
    batch.ops = (*array++)->GetValues<Op>(1);
    batch.has_before = (*array++)->GetValues<std::uint8_t>(1);
    batch.transaction_indexes = (*array++)->GetValues<std::uint32_t>(1);
    batch.ordinals = (*array++)->GetValues<std::uint64_t>(1);
    for (std::size_t i = 0; i < layout.size(); ++i) {
        ColumnView& view = (i < width ? batch.columns : batch.before).emplace_back();
        const auto arrays = static_cast<std::uint8_t>(layout[i]);
        if (arrays == 0) continue;
        if ((arrays & with_values) == 0) Decoder::malformed();
        const ColumnView::Array values = view_array(**array++);
        const std::uint8_t* absent = (arrays & with_absent) != 0 ? (*array++)->GetValues<std::uint8_t>(1) : nullptr;
        const ColumnView::Array texts = (arrays & with_texts) != 0 ? view_array(**array++) : ColumnView::Array{};
        view = {batch.schema->columns[i % width].type, values, absent, texts};
    }
    for (std::size_t row = 0; row < batch.size; ++row) {
        if (batch.ops[row] > Op::truncate || batch.transaction_indexes[row] >= batch.transactions->size() ||
            (batch.has_before[row] != 0 && batch.before.size() != width)) {
            Decoder::malformed();
        }
    }
    return batch;
}

void skip_batch(Decoder& in, const std::shared_ptr<const char[]>& owner) {
    in.view();
    take_message(in, owner.get());
}

std::shared_ptr<arrow::DataType> stored_arrow_type(ValueType type) { return arrow_type(type); }

arrow::ArrayDataVector value_arrays(const ChangeBatch& batch) {
    arrow::ArrayDataVector arrays;
    int next = leading_arrays;
    for (const auto* views : {&batch.columns, &batch.before}) {
        for (const ColumnView& view : *views) {
            arrays.push_back(view.has_values() ? batch.arrays->column_data(next) : nullptr);
            if (view.has_values()) next += 1 + (view.has_absent() ? 1 : 0) + (view.has_text() ? 1 : 0);
        }
    }
    return arrays;
}

}  // namespace tailrace
