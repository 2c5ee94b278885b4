#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "change/schema.h"
#include "pipeline/dedupe.h"
#include "query/predicate.h"
#include "topics/group.h"
#include "topics/topic.h"

namespace tailrace {

class TopicDeduper;

// A topic, with what its data directory knows of it.
struct TopicHandle {
    std::shared_ptr<Topic> topic;
    std::filesystem::path log_directory;
    std::filesystem::path groups_directory;
    std::vector<std::string> key;  // Of a captured table that has one.
    SchemaPtr table;               // Null for a registered topic.
};

struct SubscribeOptions {
    std::string predicate;  // Blank for every row.
    // By default, the next entry to be published. A group that has a cursor ignores it.
    std::optional<Offset> from;
    std::optional<std::string> group;
    WithOffsets with_offsets = WithOffsets::no;
    bool replay_only = false;  // Ends where the log ended at the start.
    Dedupe dedupe;             // Comes before the predicate.
    // In place of prepare_topic_predicate().
    std::function<std::unique_ptr<Predicate>(std::string_view, const RowSchema&)> prepare;
};

// Nothing stands for "for ever".
using Timeout = std::optional<Clock::duration>;

// The matching rows of a topic, in order. Driven by one thread at a time. After an Error it only throws that again, so
// no entry is ever skipped; after an Interrupt has thrown, it can go on.
class Subscription {
public:
    Subscription(TopicHandle source, const SubscribeOptions& options, const Interrupt& interrupt);

    // That of the latest rows.
    [[nodiscard]] const RowSchema& schema() const { return schema_; }
    [[nodiscard]] Offset start() const { return start_; }
    // Of the entry that the latest rows came from.
    [[nodiscard]] std::optional<Offset> offset() const { return offset_; }
    // Whether an entry has been begun, and not yet given in full.
    [[nodiscard]] bool is_inside_entry() const { return inside_entry_ || !ready_.empty(); }

    // Commits, then gives the matching rows of the next entry that has any, in several calls if they are many. Null if
    // none comes within `timeout`, or a replay has ended.
    Rows next(Timeout timeout, const Interrupt& interrupt);
    // As next(), but the whole entry, in the pieces that it was stored in. Valid until the next call.
    const std::deque<Rows>& next_entry(Timeout timeout, const Interrupt& interrupt);
    // Moves the group's cursor, if there is a group, past each entry that has been given in full.
    void commit(const Interrupt& interrupt);

private:
    [[nodiscard]] Cursor first_cursor(const SubscribeOptions& options, const std::optional<Cursor>& stored) const;
    void check_same_table(const std::string& group, Offset offset) const;
    void check_retained(Offset offset, std::string_view remedy) const;
    void gather(Timeout timeout, std::int64_t enough_bytes, const Interrupt& interrupt);
    bool read_piece();
    void follow_schema();
    void pause(const Interrupt& interrupt);
    void check_not_dropped() const;
    template <typename Work>
    auto latching(Work work);

    const TopicHandle source_;
    const std::string predicate_text_;
    const decltype(SubscribeOptions::prepare) prepare_;
    std::unique_ptr<TopicReader> reader_;
    RowSchema schema_;
    std::unique_ptr<Predicate> predicate_;  // Null for every row.
    std::optional<Group> group_;
    std::shared_ptr<TopicDeduper> deduper_;  // Null for every row.
    std::optional<Error> failure_;
    Interval pauses_{interrupt_period};
    Interval upkeep_{std::chrono::milliseconds{500}};

    mutable std::string log_stamp_;  // In a cluster: of its record, when the log was last found to be the same.

    Offset start_{};
    std::optional<Offset> end_;
    Cursor read_;   // After the last entry that has been read in full.
    Cursor given_;  // After the last that has also been given in full.
    bool inside_entry_ = false;
    std::optional<Offset> offset_;
    std::deque<Rows> ready_;  // Read and not yet given.
    std::int64_t ready_bytes_ = 0;
    std::deque<Rows> entry_;
};

}  // namespace tailrace
