#include "control/log_upkeep.h"

#include <algorithm>

#include "archive/linked_archive.h"
#include "base/report.h"
#include "log/commons.h"
#include "pipeline/lull.h"
#include "topics/compaction.h"
#include "topics/digest.h"

namespace tailrace {
namespace {

using namespace std::chrono_literals;

constexpr auto round_period = 500ms;
constexpr auto round_period_in_lull = 3s;
constexpr auto longest_back_off = 8s;

}  // namespace

Curator curator_of(const Log& log, const DataDirectory& directory, const std::string& source,
                   const std::stop_token& stop) {
    return {log, directory.log(source), archive::open_linked(directory.log(source), stop), captured::make_digester()};
}

LogUpkeep::LogUpkeep(const Log& log, const DataDirectory& directory, const std::string& source,
                     const SourceSettings& settings, Bell& bell)
    : log_(log),
      source_(source),
      settings_(settings),
      scratch_(directory.scratch()),
      bell_(bell),
      curator_(curator_of(log, directory, source, stop_.get_token())),
      compaction_(std::clamp<std::chrono::seconds>(settings.compact_after.value_or(0s) / 4, 1s, 10min)) {
    curator_.on_archived([this](Offset end) { note_archived(end); });
    // A cluster's log has no segments.
    if (!common_place(directory.root())) thread_ = std::jthread{[this] { run(); }};
}

void LogUpkeep::note_archived(Offset end) {
    if (end == archived_end_) return;
    Position position = CaptureState::at(log_.restart_point_for(end)).position;
    archived_end_ = end;
    const std::scoped_lock lock{mutex_};
    state_.archived = std::move(position);
}

void LogUpkeep::halt() {
    stop_.request_stop();
    if (thread_.joinable()) thread_.join();
}

LogUpkeep::State LogUpkeep::state() const {
    const std::scoped_lock lock{mutex_};
    return state_;
}

std::uint64_t LogUpkeep::hurry() {
    const std::scoped_lock lock{mutex_};
    changed_.notify_all();
    return wanted_rounds_ = state_.rounds + (is_in_round_ ? 2 : 1);
}

void LogUpkeep::use(const std::function<void(Curator&)>& work, const std::stop_token& stop) {
    std::unique_lock lock{curator_mutex_, std::defer_lock};
    while (!lock.try_lock()) sleep_for(interrupt_period, stop);
    work(curator_);
}

void LogUpkeep::run() {
    Clock::duration pause = round_period;
    Lull lull;
    Offset last_end{};
    std::unique_lock lock{mutex_};
    while (true) {
        const auto is_hurried = [&] { return wanted_rounds_ > state_.rounds; };
        changed_.wait_for(lock, stop_.get_token(), pause, [&] { return is_hurried() && !state_.trouble; });
        if (stop_.stop_requested()) return;
        const bool was_hurried = is_hurried();
        is_in_round_ = true;
        lock.unlock();
        std::optional<Error> trouble;
        try {
            use([&](Curator& /*same*/) { round(was_hurried); }, stop_.get_token());
            if (const Offset end = log_.end(); std::exchange(last_end, end) != end) lull.end();
        } catch (const Stopped&) {
            return;
        } catch (const std::exception&) {
            trouble = current_error().within(source_ + ": sealed segments are waiting");
        }
        const bool has_timers = !settings_.archive.empty() || settings_.compact_after;
        const Clock::duration usual = lull.has_set_in() && !has_timers ? round_period_in_lull : round_period;
        lock.lock();
        if (trouble && !state_.trouble) report::warning(trouble->message(), trouble->remedy());
        if (!trouble && state_.trouble) report::info(source_ + ": sealed segments are no longer waiting");
        pause = trouble ? std::min<Clock::duration>(2 * pause, longest_back_off) : usual;
        state_.rounds += trouble ? 0 : 1;
        state_.trouble = std::move(trouble);
        is_in_round_ = false;
        if (was_hurried) bell_.ring();
    }
}

void LogUpkeep::round(bool is_hurried) {
    const std::stop_token stop = stop_.get_token();
    curator_.summarize(stop);
    curator_.archive(stop);
    curator_.expire(settings_.retention, needed_, wall_time(), stop);
    if (settings_.compact_after && (compaction_.due() || is_hurried)) compact_if_due();
}

// Each compaction reads all that is old, so it waits until a third of that is new to it.
void LogUpkeep::compact_if_due() {
    const Offset done = log_.whole_from();
    const Offset young = log_.offset_for_time(wall_time() - *settings_.compact_after);
    const Offset end = curator_.segment_of(std::min(young, needed_.load())).value_or(done);
    if (end > done && 2 * curator_.bytes_between(done, end) >= curator_.bytes_between(log_.begin(), done))
        captured::compact(curator_, end, scratch_, stop_.get_token());
}

}  // namespace tailrace
