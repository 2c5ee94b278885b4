// Parquet in and out, in one file because the library's headers are slow to compile.

#include <arrow/array/data.h>
#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>
#include <fmt/format.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/arrow/writer.h>
#include <parquet/column_reader.h>

#include "base/error.h"
#include "formats/readers.h"
#include "formats/writers.h"

namespace tailrace::formats {
namespace {

constexpr std::int64_t row_group_bytes = std::int64_t{32} << 20U;

class ArrowInput final : public arrow::io::RandomAccessFile {
public:
    explicit ArrowInput(std::shared_ptr<const InputFile> file) : file_(std::move(file)) {}

    arrow::Status Close() override { return arrow::Status::OK(); }
    bool closed() const override { return false; }
    arrow::Result<std::int64_t> GetSize() override { return static_cast<std::int64_t>(file_->size()); }
    arrow::Result<std::int64_t> Tell() const override { return position_; }

    arrow::Status Seek(std::int64_t position) override {
        position_ = position;
        return arrow::Status::OK();
    }

    arrow::Result<std::int64_t> Read(std::int64_t bytes, void* into) override {
        try {
            const auto count = static_cast<std::int64_t>(file_->read_at(
                static_cast<std::uint64_t>(position_), {static_cast<char*>(into), static_cast<std::size_t>(bytes)}));
            position_ += count;
            return count;
        } catch (const Error& error) {
            return arrow::Status::IOError(error.message());
        }
    }

    arrow::Result<std::shared_ptr<arrow::Buffer>> Read(std::int64_t bytes) override {
        ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> buffer, arrow::AllocateBuffer(bytes));
        ARROW_ASSIGN_OR_RAISE(const std::int64_t count, Read(bytes, buffer->mutable_data()));
        return arrow::SliceBuffer(buffer, 0, count);
    }

private:
    std::shared_ptr<const InputFile> file_;
    std::int64_t position_ = 0;
};

// The timestamps of Spark and Hive span more than any one unit does, and Arrow would wrap or round them without a word.
arrow::Result<arrow::TimeUnit::type> unit_for_int96(parquet::ParquetFileReader& file) {
    constexpr std::int64_t days_in_nanos = std::numeric_limits<std::int64_t>::max() / parquet::kNanosecondsPerDay;
    const auto metadata = file.metadata();
    bool fit_micros = true;
    bool fit_nanos = true;
    std::vector<parquet::Int96> values(1024);
    std::vector<std::int16_t> definitions(values.size());
    std::vector<std::int16_t> repetitions(values.size());
    for (int column = 0; column < metadata->num_columns(); ++column) {
        if (metadata->schema()->Column(column)->physical_type() != parquet::Type::INT96) continue;
        for (int group = 0; group < metadata->num_row_groups(); ++group) {
            const auto reader = std::static_pointer_cast<parquet::Int96Reader>(file.RowGroup(group)->Column(column));
            for (std::int64_t count = 0; reader->HasNext();) {
                reader->ReadBatch(std::ssize(values), definitions.data(), repetitions.data(), values.data(), &count);
                for (const parquet::Int96& value : std::span{values}.first(static_cast<std::size_t>(count))) {
                    const auto decoded = parquet::DecodeInt96Timestamp(value);
                    const std::int64_t days = std::abs(static_cast<std::int64_t>(decoded.days_since_epoch));
                    fit_micros = fit_micros && decoded.nanoseconds % 1000 == 0 && days < 1000 * days_in_nanos;
                    fit_nanos = fit_nanos && days < days_in_nanos;
                }
            }
        }
    }
    if (fit_micros || fit_nanos) return fit_micros ? arrow::TimeUnit::MICRO : arrow::TimeUnit::NANO;
    return arrow::Status::Invalid("no one unit holds all of its INT96 timestamps");
}

class ParquetRows final : public RowStream {
public:
    explicit ParquetRows(std::shared_ptr<const InputFile> file) : name_(file->name()) {
        parquet::ReaderProperties pages;
        pages.enable_buffered_stream();  // Or a whole column chunk is read at once.
        pages.set_page_checksum_verification(true);
        parquet::ArrowReaderProperties columns;
        columns.set_pre_buffer(false);
        columns.set_arrow_extensions_enabled(true);
        require([&] {
            parquet::arrow::FileReaderBuilder builder;
            ARROW_RETURN_NOT_OK(builder.Open(std::make_shared<ArrowInput>(std::move(file)), pages));
            ARROW_ASSIGN_OR_RAISE(const auto unit, unit_for_int96(*builder.raw_reader()));
            columns.set_coerce_int96_timestamp_unit(unit);
            ARROW_ASSIGN_OR_RAISE(reader_, builder.properties(columns)->Build());
            return reader_->GetSchema(&schema_);
        });
    }

    [[nodiscard]] RowSchema schema() const override { return schema_; }

    Rows next() override {
        Rows rows;
        while (!rows && (group_ || next_group_ < reader_->num_row_groups())) {
            require([&] {
                if (!group_) ARROW_RETURN_NOT_OK(open_group());
                ARROW_RETURN_NOT_OK(group_->ReadNext(&rows));
                return rows ? rows->ValidateFull() : arrow::Status::OK();
            });
            if (!rows) group_.reset();
        }
        return rows;
    }

private:
    arrow::Status open_group() {
        const auto group = reader_->parquet_reader()->metadata()->RowGroup(next_group_);
        const std::int64_t row_bytes = group->total_byte_size() / std::max<std::int64_t>(group->num_rows(), 1);
        // That size is of encoded pages, and repeated values swell far beyond it, hence the low ceiling.
        const auto fitting = static_cast<std::int64_t>(batch_bytes) / std::max<std::int64_t>(row_bytes, 1);
        reader_->set_batch_size(std::clamp<std::int64_t>(fitting, 1, 4096));
        return reader_->GetRecordBatchReader({next_group_++}).Value(&group_);
    }

    void require(const std::function<arrow::Status()>& work) const {
        arrow::Status status;
        try {
            status = work();
        } catch (const parquet::ParquetException& failure) {
            status = arrow::Status::Invalid(failure.what());
        }
        if (status.ok()) return;
        throw Error{ErrorKind::usage, fmt::format("{} cannot be read as Parquet: {}", name_, status.message()),
                    "Check that the file is whole, or write it again."};
    }

    std::string name_;
    std::unique_ptr<parquet::arrow::FileReader> reader_;
    RowSchema schema_;
    std::unique_ptr<arrow::RecordBatchReader> group_;
    int next_group_ = 0;
};

// Holds what Parquet writes, so that a failure to pass it on is never thrown through the library, and so that a writer
// that is abandoned does not leave a footer that makes a part look like the whole.
class HeldOutput final : public arrow::io::OutputStream {
public:
    arrow::Status Close() override { return arrow::Status::OK(); }
    bool closed() const override { return false; }
    arrow::Result<std::int64_t> Tell() const override { return position_; }

    using OutputStream::Write;
    arrow::Status Write(const void* bytes, std::int64_t count) override {
        held_.append(static_cast<const char*>(bytes), static_cast<std::size_t>(count));
        position_ += count;
        return arrow::Status::OK();
    }

    std::string take() { return std::exchange(held_, {}); }

private:
    std::string held_;
    std::int64_t position_ = 0;
};

// Parquet has no seconds. Arrow writes them as milliseconds, and lets the largest wrap around.
bool overflows_milliseconds(const arrow::ArrayData& data) {
    if (data.dictionary) return overflows_milliseconds(*data.dictionary);
    if (data.type->id() != arrow::Type::TIMESTAMP) {
        return std::ranges::any_of(data.child_data, [](const auto& child) { return overflows_milliseconds(*child); });
    }
    if (static_cast<const arrow::TimestampType&>(*data.type).unit() != arrow::TimeUnit::SECOND) return false;
    constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max() / 1000;
    for (std::int64_t i = 0; i < data.length; ++i) {
        const std::int64_t seconds = data.GetValues<std::int64_t>(1)[i];
        if (data.IsValid(i) && (seconds > most || seconds < -most)) return true;
    }
    return false;
}

class ParquetWriter final : public RowWriter {
public:
    ParquetWriter(RowSchema schema, WriteBytes out) : schema_(std::move(schema)), out_(std::move(out)) {
        const auto pages = parquet::WriterProperties::Builder{}
                               .compression(parquet::Compression::ZSTD)
                               ->enable_page_checksum()
                               ->build();
        const auto columns = parquet::ArrowWriterProperties::Builder{}.store_schema()->build();
        for (const auto& field : schema_->fields()) {
            std::shared_ptr<parquet::SchemaDescriptor> unused;
            if (parquet::arrow::ToParquetSchema(arrow::schema({field}).get(), *pages, *columns, &unused).ok()) continue;
            throw Error{
                ErrorKind::usage,
                fmt::format("Parquet cannot hold column '{}', which is {}", field->name(), field->type()->ToString()),
                remedy};
        }
        require(parquet::arrow::FileWriter::Open(*schema_, arrow::default_memory_pool(), held_, pages, columns)
                    .Value(&writer_));
    }

    void write(const Rows& rows) override {
        if (rows->schema() != schema_ && !rows->schema()->Equals(*schema_)) refuse_changed_columns("Parquet");
        if (rows->num_rows() == 0) return;
        for (int i = 0; i < rows->num_columns(); ++i) {
            if (!overflows_milliseconds(*rows->column_data(i))) continue;
            require(arrow::Status::Invalid("a timestamp in column '", rows->column_name(i), "' is out of range"));
        }
        if (group_bytes_ >= row_group_bytes) {
            require(writer_->NewBufferedRowGroup());
            group_bytes_ = 0;
        }
        require(writer_->WriteRecordBatch(*rows));
        group_bytes_ += arrow::util::ReferencedBufferSize(*rows).ValueOr(arrow::util::TotalBufferSize(*rows));
        flush();
    }

    // A row group is not cut short for this, since nothing can be read before the footer anyway.
    void flush() override {
        if (const std::string bytes = held_->take(); !bytes.empty()) out_(bytes);
    }

    void finish() override {
        require(writer_->Close());
        flush();
    }

private:
    static constexpr const char* remedy = "Use --format json, or cast the column to another type with tailrace sql.";

    static void require(const arrow::Status& status) {
        if (status.ok()) return;
        throw Error{ErrorKind::usage, fmt::format("Parquet cannot hold these rows: {}", status.message()), remedy};
    }

    RowSchema schema_;
    WriteBytes out_;
    std::shared_ptr<HeldOutput> held_ = std::make_shared<HeldOutput>();
    std::unique_ptr<parquet::arrow::FileWriter> writer_;
    std::int64_t group_bytes_ = 0;
};

}  // namespace

std::unique_ptr<RowStream> read_parquet(std::shared_ptr<const InputFile> file) {
    return std::make_unique<ParquetRows>(std::move(file));
}

std::unique_ptr<RowWriter> make_parquet_writer(const RowSchema& schema, WriteBytes out) {
    return std::make_unique<ParquetWriter>(schema, std::move(out));
}

}  // namespace tailrace::formats
