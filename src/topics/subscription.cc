#include "topics/subscription.h"

#include <arrow/record_batch.h>
#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "base/error_code.h"
#include "change/row_gatherer.h"
#include "log/common_files.h"
#include "topics/captured_predicate.h"
#include "topics/names.h"
#include "topics/topic_deduper.h"

namespace tailrace {
namespace {

// A larger entry is given in parts, so that memory does not grow with a transaction.
constexpr std::int64_t batch_bytes = std::int64_t{32} << 20U;

constexpr std::string_view restart_group = "Drop the group, and subscribe again with from_offset.";

Error out_of_range(std::string message, std::string_view remedy) {
    return {ErrorKind::needs_person, std::move(message), std::string(remedy), error_code::offset_out_of_range};
}

Rows matching(Predicate& predicate, const TopicPiece& piece) {
    try {
        return predicate.filter(piece.rows);
    } catch (const Error& error) {
        throw error.within(fmt::format("at offset {}", std::to_underlying(piece.offset)));
    }
}

}  // namespace

template <typename Work>
auto Subscription::latching(Work work) {
    if (failure_) throw Error{*failure_};
    try {
        return work();
    } catch (const Error& error) {
        failure_ = error;
        check_not_dropped();  // A better account of a file that is gone.
        throw;
    }
}

Subscription::Subscription(TopicHandle source, const SubscribeOptions& options, const Interrupt& interrupt)
    : source_(std::move(source)),
      predicate_text_(options.predicate.find_first_not_of(" \t\r\n") == std::string::npos ? "" : options.predicate),
      prepare_(options.prepare) {
    const Log& log = source_.topic->log();
    const bool is_shared = common::is_shared(source_.groups_directory);
    if (is_shared && options.group && !options.dedupe.key.empty()) {
        throw Error{ErrorKind::usage, "in a cluster a group cannot have dedupe, whose keys would stay on one worker",
                    "Subscribe without the group or without dedupe."};
    }
    const auto open = [&](const std::optional<Cursor>& stored) {
        given_ = read_ = first_cursor(options, stored);
        start_ = stored ? stored->offset : options.from.value_or(read_.offset);
        reader_ = source_.topic->read_from(read_.offset, options.with_offsets);
        follow_schema();
        if (!options.dedupe.key.empty())
            deduper_ = std::make_shared<TopicDeduper>(options.dedupe, *source_.topic, options.with_offsets, schema_);
        // Keys that have missed a truncate must not count again later.
        if (options.group && (!stored || !deduper_))
            SeenKeys::remove(keys_of_group(source_.groups_directory, *options.group));
        return read_;
    };
    // A bad predicate or offset must neither make the group nor take it over.
    if (options.group) {
        check_plain_name(*options.group, "group");
        if (!is_shared) make_private_directories(source_.groups_directory);
        const std::string table = source_.topic->kind() == TopicKind::captured ? source_.topic->id() : "";
        if (!table.empty()) fetch_group(source_.groups_directory, *options.group, table, interrupt);
        group_.emplace(source_.groups_directory, *options.group, open, interrupt, real_file_system(), table);
        if (deduper_) deduper_->keep_for(*group_, keys_of_group(source_.groups_directory, *options.group), interrupt);
    } else {
        open(std::nullopt);
    }
    if (options.replay_only) end_ = log.end();
}

Cursor Subscription::first_cursor(const SubscribeOptions& options, const std::optional<Cursor>& stored) const {
    const Log& log = source_.topic->log();
    if (stored) {
        if (stored->log == log.id()) check_retained(stored->offset, restart_group);
        if (log.cursor_at(stored->offset) == stored) {
            check_same_table(options.group.value_or(""), stored->offset);
            return *stored;
        }
        // A cursor is synced and the mark is not, and only a source's own writer recovers its log.
        if (stored->log == log.id() && stored->offset > log.end() && source_.topic->kind() == TopicKind::captured) {
            throw Error{ErrorKind::passing,
                        fmt::format("group '{}' is ahead of the log of '{}'", options.group.value_or(""),
                                    source_.topic->name()),
                        "After a power cut, start the sync, which recovers the log, and try again. If the log was "
                        "restored from a backup, drop the group."};
        }
        throw out_of_range(
            fmt::format(
                "group '{}' stands at offset {} of a log that '{}' no longer has: it was restored or made again",
                options.group.value_or(""), std::to_underlying(stored->offset), source_.topic->name()),
            restart_group);
    }
    const Offset end = log.end();
    const Offset from = options.from.value_or(end);
    if (from > end && options.group) {
        throw out_of_range(
            fmt::format("offset {} is past the end of '{}'", std::to_underlying(from), source_.topic->name()),
            fmt::format("Start the group at {} or before.", std::to_underlying(end)));
    }
    const Offset offset = std::min(from, end);
    if (offset < end) check_retained(offset, "Start from there, or later.");
    // Only a group needs the epoch, and finding it scans a segment.
    const std::optional<Cursor> cursor = options.group ? log.cursor_at(offset) : std::nullopt;
    return cursor.value_or(Cursor{.log = log.id(), .offset = offset});
}

// The changes of a table that has taken the name would be applied to the rows of the one that had it.
void Subscription::check_same_table(const std::string& group, Offset offset) const {
    const std::string followed = table_of_group(source_.groups_directory, group);
    if (followed.empty() || followed == source_.topic->id() || source_.topic->starts_afresh_after(offset)) return;
    throw out_of_range(
        fmt::format("group '{}' followed another table, which was named '{}' before", group, source_.topic->name()),
        "To go on with that table, subscribe under its new name. To follow this one, drop the group, and subscribe "
        "again with from_offset.");
}

void Subscription::check_retained(Offset offset, std::string_view remedy) const {
    const Offset begin = source_.topic->log().begin();
    if (offset >= begin) return;
    throw out_of_range(fmt::format("retention has freed offset {} of '{}': the oldest that is kept is {}",
                                   std::to_underlying(offset), source_.topic->name(), std::to_underlying(begin)),
                       remedy);
}

Rows Subscription::next(Timeout timeout, const Interrupt& interrupt) {
    return latching([&]() -> Rows {
        if (ready_.empty()) {
            gather(timeout, batch_bytes, interrupt);
            if (ready_.empty()) return nullptr;
            const auto differs = [&](const Rows& rows) { return rows->schema() != schema_; };
            if (ready_.size() > 1 && std::ranges::none_of(ready_, differs)) {
                ready_.assign_range(joined({std::from_range, ready_}));
            }
        }
        Rows rows = std::move(ready_.front());
        ready_.pop_front();
        if (ready_.empty()) given_ = read_;
        return rows;
    });
}

const std::deque<Rows>& Subscription::next_entry(Timeout timeout, const Interrupt& interrupt) {
    latching([&] { gather(timeout, std::numeric_limits<std::int64_t>::max(), interrupt); });
    entry_.clear();
    entry_.swap(ready_);
    if (group_) given_ = read_;
    return entry_;
}

void Subscription::commit(const Interrupt& interrupt) {
    if (group_ && deduper_ && given_ != group_->cursor()) deduper_->before_commit();
    if (group_) group_->commit(given_, interrupt);
    if (deduper_ && !failure_ && (!group_ || (given_ == read_ && !inside_entry_))) deduper_->free_old();
}

void Subscription::gather(Timeout timeout, std::int64_t enough_bytes, const Interrupt& interrupt) {
    commit(interrupt);
    ready_bytes_ = 0;
    const Clock::time_point deadline = timeout ? Clock::now() + *timeout : Clock::time_point::max();
    // What was published by the deadline is still read, and a flood of rows that do not match cannot outlast it.
    std::optional<Offset> horizon = end_;
    while (ready_.empty() || (inside_entry_ && ready_bytes_ < enough_bytes)) {
        if (!inside_entry_ && horizon && read_.offset >= *horizon) break;
        const bool was_read = read_piece();
        if (was_read && !inside_entry_ && !ready_.empty()) break;
        pause(interrupt);
        const Clock::time_point now = Clock::now();
        if (now >= deadline && !horizon) horizon = source_.topic->log().end();
        if (!was_read && now < deadline) reader_->wait(std::min<Clock::duration>(deadline - now, interrupt_period), {});
    }
    if (ready_.empty()) {
        commit(interrupt);
    } else if (group_) {
        group_->check_held();
    }
}

bool Subscription::read_piece() {
    std::optional<TopicPiece> piece = reader_->next();
    if (!piece) return false;
    if (piece->offset < start_) piece->rows.reset();
    if (piece->rows && piece->rows->schema() != schema_) follow_schema();
    if (piece->rows && deduper_) piece->rows = deduper_->filter(*piece);
    if (piece->rows) {
        if (Rows rows = predicate_ ? matching(*predicate_, *piece) : std::move(piece->rows)) {
            if (!piece->ends_entry) ready_bytes_ += held_bytes(*rows);
            ready_.push_back(std::move(rows));
            offset_ = piece->offset;
        }
    }
    inside_entry_ = !piece->ends_entry;
    if (piece->ends_entry) {
        read_.epoch = piece->epoch;
        read_.offset = tailrace::next(piece->offset);
        if (ready_.empty()) given_ = read_;
    }
    return true;
}

void Subscription::follow_schema() {
    RowSchema schema = reader_->schema();
    if (schema == schema_) return;
    schema_ = std::move(schema);
    if (predicate_text_.empty()) return;
    predicate_ = prepare_ ? prepare_(predicate_text_, schema_) : prepare_topic_predicate(predicate_text_, schema_);
}

void Subscription::pause(const Interrupt& interrupt) {
    if (!pauses_.due()) return;
    if (interrupt) interrupt();
    if (!upkeep_.due()) return;
    check_not_dropped();
    // Past entries with no matching row, so that retention does not overtake a group that rarely has a match.
    commit(interrupt);
    if (group_) group_->check_held();
}

void Subscription::check_not_dropped() const {
    // Opening a cluster's log takes a connection.
    const std::string stamp = common::is_shared(source_.log_directory) ? common::stamp(source_.log_directory) : "";
    if (!stamp.empty() && stamp == log_stamp_) return;
    const std::unique_ptr<Log> log = common::find_log(source_.log_directory);
    if (!log || log->id() != read_.log) throw topic_was_dropped(source_.topic->name());
    log_stamp_ = stamp;
}

}  // namespace tailrace
