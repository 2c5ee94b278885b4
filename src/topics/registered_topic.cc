#include "topics/registered_topic.h"

#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/error_code.h"
#include "change/arrow_support.h"
#include "change/row_gatherer.h"
#include "log/common_files.h"

namespace tailrace {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t segment_bytes_min = std::uint64_t{4} << 10U;
// Less than a source's, since each process checks the last segment before its first publish.
constexpr std::uint64_t segment_bytes_max = std::uint64_t{16} << 20U;

// Retention frees whole segments, so a tight limit needs small or young ones.
LocalLogOptions log_options(const TopicRetention& retention) {
    LocalLogOptions options{.segment_bytes = segment_bytes_max, .segment_age = std::chrono::seconds::max()};
    if (retention.bytes) options.segment_bytes = std::clamp(*retention.bytes / 4, segment_bytes_min, segment_bytes_max);
    if (retention.age) options.segment_age = std::clamp<std::chrono::seconds>(*retention.age / 4, 1s, 24h);
    return options;
}

bool is_gone(const std::filesystem::path& log) {
    return common::is_shared(log) ? !common::log_exists(log) : !std::filesystem::exists(log);
}

class Reader final : public TopicReader {
public:
    Reader(std::shared_ptr<const Log> log, Offset offset, const RowSchema& columns, WithOffsets with_offsets)
        : log_(std::move(log)), frames_(log_->read_from(offset)), decoder_(columns), with_offsets_(with_offsets) {
        follow_columns();
    }

    [[nodiscard]] RowSchema schema() const override { return schema_; }

    std::optional<TopicPiece> next() override {
        const std::optional<StoredFrame> frame = frames_->next();
        if (!frame) return std::nullopt;
        Rows rows = decoder_.decode(*frame);
        if (decoder_.schema() != columns_) follow_columns();
        if (rows->num_rows() == 0) {
            rows.reset();
        } else if (with_offsets_ == WithOffsets::yes) {
            rows = with_place(*rows, *frame);
        }
        return TopicPiece{frame->offset, frame->epoch, frame->ends_entry, std::move(rows), frame->time};
    }

    bool wait(Clock::duration timeout, const std::stop_token& stop) override { return frames_->wait(timeout, stop); }

private:
    void follow_columns() {
        schema_ = columns_ = decoder_.schema();
        if (with_offsets_ == WithOffsets::no) return;
        arrow::FieldVector fields = columns_->fields();
        fields.push_back(arrow::field(unused_column_name("_offset", *columns_), arrow::int64(), false));
        fields.push_back(arrow::field(unused_column_name("_time", *columns_),
                                      arrow::timestamp(arrow::TimeUnit::MICRO, "UTC"), false));
        schema_ = arrow::schema(std::move(fields));
    }

    [[nodiscard]] Rows with_place(const arrow::RecordBatch& rows, const StoredFrame& frame) const {
        const arrow::Int64Scalar offset{static_cast<std::int64_t>(frame.offset)};
        const arrow::TimestampScalar time{frame.time.time_since_epoch().count(), schema_->fields().back()->type()};
        arrow::ArrayDataVector columns = rows.column_data();
        columns.push_back(must(arrow::MakeArrayFromScalar(offset, rows.num_rows()))->data());
        columns.push_back(must(arrow::MakeArrayFromScalar(time, rows.num_rows()))->data());
        return arrow::RecordBatch::Make(schema_, rows.num_rows(), std::move(columns));
    }

    const std::shared_ptr<const Log> log_;
    const std::unique_ptr<LogReader> frames_;
    PublishedFrameDecoder decoder_;
    const WithOffsets with_offsets_;
    RowSchema columns_;
    RowSchema schema_;
};

// The entries before `end`.
class Scan final : public RowStream {
public:
    Scan(std::unique_ptr<Reader> reader, Offset end, std::stop_token stop)
        : reader_(std::move(reader)), schema_(reader_->schema()), end_(end), stop_(std::move(stop)) {}

    [[nodiscard]] RowSchema schema() const override { return schema_; }

    Rows next() override {
        while (ready_.empty() && position_ < end_) {
            if (stop_.stop_requested()) throw Stopped{};
            std::optional<TopicPiece> piece = reader_->next();
            if (!piece) fail_invariant("a topic's log ends before its mark");
            if (piece->ends_entry) position_ = tailrace::next(piece->offset);
            if (piece->rows) gatherer_.add(in_first_schema(std::move(piece->rows)));
            ready_.append_range(position_ < end_ ? gatherer_.take_ready() : gatherer_.take_all());
        }
        if (ready_.empty()) return nullptr;
        Rows rows = std::move(ready_.front());
        ready_.pop_front();
        return rows;
    }

private:
    // Leaves out a column that was added while the query was being prepared.
    [[nodiscard]] Rows in_first_schema(Rows rows) const {
        if (rows->schema() == schema_) return rows;
        arrow::ArrayVector columns;
        for (const auto& field : schema_->fields()) columns.push_back(rows->GetColumnByName(field->name()));
        return arrow::RecordBatch::Make(schema_, rows->num_rows(), std::move(columns));
    }

    const std::unique_ptr<Reader> reader_;
    const RowSchema schema_;
    const Offset end_;
    const std::stop_token stop_;
    Offset position_{};
    RowGatherer gatherer_;
    std::deque<Rows> ready_;
};

}  // namespace

std::shared_ptr<RegisteredTopic> RegisteredTopic::open(std::string name, const TopicDefinition& definition,
                                                       const std::filesystem::path& directory) {
    std::shared_ptr<SharedLog> log = common::find_log(directory, log_options(definition.retention));
    if (!log) return nullptr;
    // After a power cut, the mark may stand before batches that were acknowledged.
    log->recover_if_idle();
    return std::make_shared<RegisteredTopic>(std::move(name), definition, directory, std::move(log));
}

RegisteredTopic::RegisteredTopic(std::string name, TopicDefinition definition, std::filesystem::path directory,
                                 std::shared_ptr<SharedLog> log)
    : name_(std::move(name)),
      definition_(std::move(definition)),
      directory_(std::move(directory)),
      log_(std::move(log)),
      publisher_(definition_, log_) {}

std::unique_ptr<TopicReader> RegisteredTopic::read_from(Offset offset, WithOffsets with_offsets) const {
    return std::make_unique<Reader>(log_, offset, definition_.schema, with_offsets);
}

std::shared_ptr<Topic> RegisteredTopic::as_of_now() const {
    auto topic = std::make_shared<RegisteredTopic>(name_, definition_, directory_, log_);
    topic->query_end_ = log_->end();
    return topic;
}

Offset RegisteredTopic::publish(RowStream& rows, const PublishOptions& options) {
    try {
        return publisher_.publish(rows, options);
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::usage && is_gone(directory_)) throw topic_was_dropped(name_);
        throw error.within(fmt::format("cannot publish to '{}'", name_));
    }
}

Relation RegisteredTopic::rows_as_of(Timestamp time) const {
    return relation(WithOffsets::no, log_->offset_for_time(time + 1us));
}

Relation RegisteredTopic::relation(WithOffsets with_offsets, std::optional<Offset> before) const {
    if (const Offset begin = log_->begin(); begin != Offset{}) {
        throw Error{ErrorKind::needs_person,
                    fmt::format("retention has freed the rows of '{}' before offset {}, so the answer would be partial",
                                name_, std::to_underlying(begin)),
                    "Read what is left with `tailrace tail` or subscribe_collect().", error_code::incomplete_answer};
    }
    const Offset end = std::min(query_end_.value_or(log_->end()), before.value_or(log_->end()));
    const auto scan = [log = log_, end, columns = columns(), with_offsets](const std::stop_token& stop) {
        return std::make_unique<Scan>(std::make_unique<Reader>(log, Offset{}, columns, with_offsets), end, stop);
    };
    return {scan({})->schema(), scan};
}

}  // namespace tailrace
