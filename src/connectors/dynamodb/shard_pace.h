#pragma once

#include <deque>

#include "base/time.h"
#include "connectors/dynamodb/address.h"

namespace tailrace::dynamodb {

// When to ask a shard for its next page, and how far it is taken to have been read.
//
// DynamoDB never says that an open shard has no more: any page may be empty with records ahead. So this judges by the
// times of records, and by runs of empty pages. If it judges too soon, records come later than was thought. None is
// lost.
class ShardPace {
public:
    ShardPace(const Address& address, Clock::time_point read_to);

    // Its iterator is new, and may be a long way from the end.
    void start_over();
    void saw_nothing(Clock::time_point asked);
    // The last of them was at most `age` old.
    void saw_records(Clock::time_point asked, Clock::duration age, bool is_full_page);
    // By the ShardPace of a reader that it was lent to.
    void was_told(Clock::time_point read_to, Clock::duration lag);

    // Every write before this has been read.
    [[nodiscard]] Clock::time_point read_to() const { return read_to_; }
    [[nodiscard]] Clock::duration lag() const { return lag_; }
    // Sooner if someone waits for read_to() to get to `goal`.
    [[nodiscard]] Clock::time_point next_ask(Clock::time_point goal) const;

private:
    void note_ask(Clock::time_point asked);

    Clock::duration settle_;
    std::size_t long_run_;
    std::size_t short_run_;
    std::size_t empty_pages_owed_;
    bool is_behind_ = true;
    std::deque<Clock::time_point> last_empty_pages_;  // When each of a short run was asked for.
    Clock::time_point asked_;
    Clock::time_point next_haste_ = Clock::time_point::min();  // Before this, no pause is cut short.
    Clock::time_point last_record_ = Clock::now();
    Clock::time_point read_to_;
    Clock::duration lag_{};
};

}  // namespace tailrace::dynamodb
