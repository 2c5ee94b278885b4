#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "change/frame.h"
#include "log/log.h"

namespace tailrace::captured {

// What a log says of one table, as of one offset.
struct TableMoment {
    std::shared_ptr<const Log> log;
    std::string topic;
    Offset end{};
    SchemaPtr schema;
    bool needs_copy = false;
    bool only_first_snapshot = false;  // The source has had no other.
};

// What one frame does to the table. A frame with both changes and a copy's beginning takes two steps.
struct Step {
    Offset offset{};
    Epoch epoch{};
    bool ends_entry = false;
    std::optional<ChangeBatch> batch;
    bool begins_copy = false;  // The batch is then a truncate, unless there can be no rows to replace.
    SchemaPtr defined;         // Holds from the next step on.
};

// One table's changes, as a consumer that keeps a copy of it needs them. As in delivery, those streamed while the table
// waits for a copy are left out: they may not fit the consumer's rows, and the copy will hold them.
class TableFeed {
public:
    // `from` is at most `moment.end`.
    TableFeed(TableMoment moment, Offset from);

    // Nothing at the log's durable mark.
    std::optional<Step> next();
    // The next step that has changes or begins a copy, or nothing at the moment's end.
    std::optional<Step> next_before_end(const std::stop_token& stop);
    bool wait(Clock::duration timeout, const std::stop_token& stop);

    [[nodiscard]] const TableMoment& moment() const { return moment_; }
    // True if the last step has left the table out of the log.
    [[nodiscard]] bool removed() const { return removed_; }

private:
    std::optional<Step> read(const char* code_if_freed);
    void take(const StoredFrame& stored);
    bool wanted(const ChangeBatch& batch);
    [[nodiscard]] bool is_copied_by_later_marks() const;
    void follow(const Mark& mark, const StoredFrame& stored);

    TableMoment moment_;
    std::unique_ptr<LogReader> reader_;
    FrameDecoder decoder_;
    std::deque<Step> steps_;
    Offset offset_;               // Of the next frame.
    std::optional<bool> copied_;  // Unknown at first, in the middle of a log.
    bool may_have_rows_;
    bool removed_ = false;
};

}  // namespace tailrace::captured
