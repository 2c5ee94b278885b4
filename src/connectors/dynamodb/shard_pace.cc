#include "connectors/dynamodb/shard_pace.h"

#include <algorithm>

namespace tailrace::dynamodb {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t short_runs_in_a_long = 20;
constexpr auto recent = 1min;
// Times are in whole seconds, so a record that has just been written may look this old.
constexpr auto no_lag = 3s;
// Each request is billed.
constexpr auto pause_in_haste = 20ms;
constexpr auto pause_when_busy = 250ms;
constexpr auto pause_when_idle = 1000ms;
// During a copy someone is always waiting. So a shard earns one short pause in each period, and can save up a few.
constexpr auto haste_period = 1s;
constexpr int most_hastes_saved = 40;

}  // namespace

ShardPace::ShardPace(const Address& address, Clock::time_point read_to)
    : settle_(address.settle),
      long_run_(address.quiet_pages),
      short_run_((long_run_ + short_runs_in_a_long - 1) / short_runs_in_a_long),
      empty_pages_owed_(long_run_),
      read_to_(read_to) {}

void ShardPace::start_over() {
    empty_pages_owed_ = long_run_;
    is_behind_ = true;
}

void ShardPace::note_ask(Clock::time_point asked) {
    if (!is_behind_ && asked - asked_ < pause_when_busy)
        next_haste_ = std::max(next_haste_, asked - (most_hastes_saved * haste_period)) + haste_period;
    asked_ = asked;
}

void ShardPace::saw_nothing(Clock::time_point asked) {
    note_ask(asked);
    last_empty_pages_.push_back(asked);
    if (last_empty_pages_.size() > short_run_) last_empty_pages_.pop_front();
    if (empty_pages_owed_ > 0) --empty_pages_owed_;
    if (empty_pages_owed_ > 0) return;
    is_behind_ = false;
    lag_ = {};
    read_to_ = std::max(read_to_, last_empty_pages_.front() - settle_);
}

void ShardPace::saw_records(Clock::time_point asked, Clock::duration age, bool is_full_page) {
    note_ask(asked);
    last_record_ = asked;
    empty_pages_owed_ = age > recent ? long_run_ : short_run_;
    lag_ = age > no_lag ? age : Clock::duration{};
    is_behind_ = is_full_page || age > no_lag;
    read_to_ = std::max(read_to_, asked - age - settle_);
}

void ShardPace::was_told(Clock::time_point read_to, Clock::duration lag) {
    read_to_ = std::max(read_to_, read_to);
    lag_ = lag;
}

Clock::time_point ShardPace::next_ask(Clock::time_point goal) const {
    if (is_behind_) return asked_;
    const Clock::time_point usual = asked_ + (asked_ - last_record_ < recent ? pause_when_busy : pause_when_idle);
    if (read_to_ >= goal) return usual;
    const auto soonest = std::clamp<Clock::time_point>(next_haste_, asked_ + pause_in_haste, asked_ + pause_when_busy);
    return std::clamp<Clock::time_point>(goal + settle_, soonest, usual);
}

}  // namespace tailrace::dynamodb
