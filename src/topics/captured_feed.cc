#include "topics/captured_feed.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/error_code.h"

namespace tailrace::captured {
namespace {

constexpr std::size_t look_ahead_bytes = std::size_t{64} << 20U;

// Whether `mark` leaves `table` taking streamed changes. Nothing if it has no bearing on that.
std::optional<bool> copied_after(const Mark& mark, TableId table) {
    const auto if_about = [&](TableId id, bool copied) { return id == table ? std::optional{copied} : std::nullopt; };
    return std::visit(Overloaded{
                          [&](const mark::TableStale& stale) { return if_about(stale.table, false); },
                          [&](const mark::TableRemoved& removed) { return if_about(removed.table, false); },
                          [&](const mark::CopyBegun& begun) { return if_about(begun.schema->id, false); },
                          [&](const mark::CopyFinished& finished) { return if_about(finished.schema->id, true); },
                          [](const auto&) { return std::optional<bool>{}; },
                      },
                      mark);
}

ChangeBatch truncate_of(const SchemaPtr& schema, Timestamp time) {
    static constexpr Op op = Op::truncate;
    static constexpr std::uint8_t has_before = 0;
    static constexpr std::uint32_t transaction = 0;
    static constexpr std::uint64_t ordinal = 0;
    return {.schema = schema,
            .size = 1,
            .transactions = std::make_shared<std::vector<Transaction>>(1, Transaction{.commit_time = time}),
            .ops = &op,
            .has_before = &has_before,
            .transaction_indexes = &transaction,
            .ordinals = &ordinal,
            .columns = std::vector<ColumnView>(schema->columns.size())};
}

}  // namespace

TableFeed::TableFeed(TableMoment moment, Offset from)
    : moment_(std::move(moment)),
      reader_(moment_.log->read_from(from)),
      offset_(from),
      may_have_rows_(from != Offset{}) {}

std::optional<Step> TableFeed::next() { return read(error_code::offset_out_of_range); }

std::optional<Step> TableFeed::next_before_end(const std::stop_token& stop) {
    while (!steps_.empty() || offset_ < moment_.end) {
        if (stop.stop_requested()) throw Stopped{};
        std::optional<Step> step = read(error_code::incomplete_answer);
        check(step.has_value(), "a log's end moved back");
        if (step->batch || step->begins_copy) return step;
    }
    return std::nullopt;
}

bool TableFeed::wait(Clock::duration timeout, const std::stop_token& stop) {
    return !steps_.empty() || reader_->wait(timeout, stop);
}

std::optional<Step> TableFeed::read(const char* code_if_freed) {
    try {
        if (steps_.empty()) {
            const std::optional<StoredFrame> stored = reader_->next();
            if (!stored) return std::nullopt;
            take(*stored);
        }
    } catch (const Error&) {
        const Offset begin = moment_.log->begin();
        if (offset_ >= begin) throw;
        throw Error{
            ErrorKind::needs_person,
            fmt::format("retention has freed offset {} of {} before it could be read", std::to_underlying(offset_),
                        moment_.topic),
            fmt::format("The log now begins at offset {}. A longer --retain-age or --retain-size prevents this.",
                        std::to_underlying(begin)),
            code_if_freed};
    }
    // Assigned, since GCC takes the move constructor to read an unset batch.
    std::optional<Step> step;
    step.emplace() = std::move(steps_.front());
    steps_.pop_front();
    return step;
}

void TableFeed::take(const StoredFrame& stored) {
    Frame frame = decoder_.decode(stored.bytes, stored.size, moment_.schema->id);
    // A new definition is a mark, and a mark ends its frame.
    check(frame.batches.size() <= 1, "a frame has two batches of one table");
    Step step{.offset = stored.offset, .epoch = stored.epoch};
    if (!frame.batches.empty() && wanted(frame.batches.front())) {
        step.batch = std::move(frame.batches.front());
        may_have_rows_ = true;
    }
    steps_.push_back(std::move(step));
    for (const Mark& mark : frame.marks) follow(mark, stored);
    steps_.back().ends_entry = stored.ends_entry;
    if (stored.ends_entry) offset_ = tailrace::next(offset_);
}

bool TableFeed::wanted(const ChangeBatch& batch) {
    if (batch.size == 0) return false;
    const bool of_copy = batch.ops[0] == Op::read;
    if (!copied_) copied_ = !of_copy && is_copied_by_later_marks();
    return *copied_ != of_copy;
}

// The mark that made the table stale may lie any distance back, or be freed. But only a table that waits is copied, so
// the next mark tells as much. Where none is near, giving the changes is the safe mistake: they did happen, and a
// truncate will follow.
bool TableFeed::is_copied_by_later_marks() const {
    if (offset_ >= moment_.end) return !moment_.needs_copy;
    if (moment_.only_first_snapshot && !moment_.needs_copy) return true;
    const auto ahead = moment_.log->read_from(offset_);
    for (std::size_t bytes = 0; bytes < look_ahead_bytes;) {
        const std::optional<StoredFrame> stored = ahead->next();
        if (!stored || stored->offset >= moment_.end) return !moment_.needs_copy;
        for (const Mark& mark : FrameDecoder::decode_without_changes(stored->payload()).marks) {
            if (copied_after(mark, moment_.schema->id).has_value()) {
                return !std::holds_alternative<mark::CopyBegun>(mark);
            }
        }
        bytes += stored->size;
    }
    return true;
}

void TableFeed::follow(const Mark& mark, const StoredFrame& stored) {
    const TableId table = moment_.schema->id;
    if (const auto* defined = std::get_if<mark::TableDefined>(&mark); defined && defined->schema->id == table) {
        steps_.back().defined = defined->schema;
        removed_ = false;
    }
    const std::optional<bool> copied = copied_after(mark, table);
    if (!copied) return;
    copied_ = copied;
    removed_ = std::holds_alternative<mark::TableRemoved>(mark);
    const auto* begun = std::get_if<mark::CopyBegun>(&mark);
    if (begun == nullptr) return;
    if (steps_.back().batch) steps_.push_back({.offset = stored.offset, .epoch = stored.epoch});
    steps_.back().begins_copy = true;
    if (may_have_rows_ && begun->snapshot != SnapshotId{1}) {
        steps_.back().batch = truncate_of(begun->schema, stored.time);
    }
}

}  // namespace tailrace::captured
