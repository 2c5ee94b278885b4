#include "server/monitor.h"

#include <algorithm>
#include <ranges>

#include "control/catalog.h"
#include "control/saved_status.h"
#include "control/view_source.h"
#include "log/commons.h"

namespace tailrace::server {
namespace {

using namespace std::chrono_literals;

constexpr auto sample_period = 1s;
constexpr std::size_t samples_in_rate = 5;
constexpr std::size_t points_kept = 1h / Monitor::step;
// Each round may connect to the sources that are not being captured.
constexpr auto asking_period = 15s;
constexpr auto asking_period_with_no_run = 2s;

// Capture does not look at its slot while it stands still, which is just when the WAL piles up.
bool stands_still(const SourceStatus& status) {
    return status.progress.activity == Activity::paused || status.progress.activity == Activity::failed;
}

std::vector<std::pair<std::string, bool>> outline(const std::vector<SourceStatus>& sources) {
    std::vector<std::pair<std::string, bool>> all;
    all.reserve(sources.size());
    for (const SourceStatus& source : sources) all.emplace_back(source.name, stands_still(source));
    return all;
}

void fold_in(Point& point, double rate, const Progress& progress) {
    point.rate += static_cast<float>(rate);
    point.lag_seconds = std::max(point.lag_seconds, static_cast<float>(progress.lag_seconds));
    if (progress.held_bytes) point.held_bytes = point.held_bytes.value_or(0) + *progress.held_bytes;
}

}  // namespace

Flow Reading::flow(const std::string& source, const std::string& sink) const {
    const auto found = flows.find({source, sink});
    return found != flows.end() ? found->second : Flow{};
}

// What a table had when it was first seen came before this process.
void Monitor::Meter::add(const Progress& progress, Clock::time_point now) {
    for (const auto& [id, table] : progress.tables) {
        const auto [last, is_new] = last_rows.try_emplace(id, recent.empty() ? table.rows : 0);
        flow.rows += table.rows >= last->second ? table.rows - last->second : table.rows;
        last->second = table.rows;
    }
    recent.emplace_back(now, flow.rows);
    if (recent.size() > samples_in_rate) recent.pop_front();
    const std::chrono::duration<double> span = now - recent.front().first;
    flow.rate = span > span.zero() ? static_cast<double>(flow.rows - recent.front().second) / span.count() : 0;
}

Monitor::Monitor(DataDirectory directory, ResolveAddress resolve)
    : directory_(std::move(directory)),
      resolve_(resolve),
      sampling_([this](const std::stop_token& stop) { keep_sampling(stop); }),
      asking_([this](const std::stop_token& stop) { keep_asking(stop); }) {}

void Monitor::note(const std::vector<SourceStatus>& running) {
    const std::scoped_lock lock{mutex_};
    if (running_ && outline(*running_) != outline(running)) {
        should_ask_ = true;
        changed_.notify_all();
    }
    running_ = running;
}

bool Monitor::has_been_told() const {
    const std::scoped_lock lock{mutex_};
    return running_.has_value();
}

std::vector<SourceStatus> Monitor::merged() const {
    std::vector<SourceStatus> all = running_.value_or(std::vector<SourceStatus>{});
    for (const auto& [name, asked] : asked_) {
        const auto live = std::ranges::find(all, name, &SourceStatus::name);
        if (live == all.end()) {
            all.push_back(asked);
        } else if (stands_still(*live)) {
            live->progress.held_bytes = asked.progress.held_bytes;
            live->progress.room_bytes = asked.progress.room_bytes;
        }
    }
    std::ranges::sort(all, {}, &SourceStatus::name);
    return all;
}

Reading Monitor::read() const {
    const std::scoped_lock lock{mutex_};
    Reading reading{merged()};
    for (const auto& [part, meter] : meters_) reading.flows[part] = meter.flow;
    return reading;
}

std::optional<std::vector<Point>> Monitor::series(const std::string& name) const {
    const std::scoped_lock lock{mutex_};
    if (series_.contains(name)) return std::vector<Point>{std::from_range, series_.at(name)};
    const auto is_named = [&](const SourceStatus& source) {
        return source.name == name || std::ranges::contains(source.sinks, name, &SinkStatus::name);
    };
    return name.empty() || std::ranges::any_of(merged(), is_named) ? std::optional{std::vector<Point>{}} : std::nullopt;
}

void Monitor::sample(bool adds_point) {
    const auto now = Clock::now();
    std::map<std::string, Point> points;
    Point& total = points[""];
    for (const SourceStatus& source : merged()) {
        Meter& meter = meters_[{source.name, {}}];
        meter.add(source.progress, now);
        fold_in(points[source.name], meter.flow.rate, source.progress);
        // The rows of views are not captured, but made of those that were.
        fold_in(total, is_views(source.label) ? 0 : meter.flow.rate, source.progress);
        for (const SinkStatus& sink : source.sinks) {
            Meter& its = meters_[{source.name, sink.name}];
            its.add(sink.progress, now);
            fold_in(points[sink.name], its.flow.rate, sink.progress);
            fold_in(total, 0, sink.progress);
        }
    }
    if (!adds_point) return;
    for (auto& [name, point] : points) {
        point.unix_seconds = std::chrono::floor<std::chrono::seconds>(wall_time()).time_since_epoch().count();
        std::deque<Point>& its = series_[name];
        its.push_back(point);
        if (its.size() > points_kept) its.pop_front();
    }
    // One that is being restarted is missing for a moment.
    const std::int64_t long_ago = total.unix_seconds - std::chrono::seconds{1min}.count();
    std::erase_if(series_, [&](const auto& each) { return each.second.back().unix_seconds < long_ago; });
    std::erase_if(meters_, [&](const auto& each) { return now - each.second.recent.back().first > 1min; });
}

void Monitor::keep_sampling(const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    for (std::int64_t count = 0; !stop.stop_requested(); ++count) {
        changed_.wait_for(lock, stop, sample_period, [] { return false; });
        sample(count % (step / sample_period) == 0);
    }
}

void Monitor::ask_directory(bool connects) {
    std::unique_lock lock{mutex_};
    const auto live = outline(running_.value_or(std::vector<SourceStatus>{}));
    lock.unlock();
    std::map<std::string, SourceStatus> asked;
    const Catalog catalog{directory_.catalog(), Catalog::Access::read};
    for (const SourceRecord& source : catalog.sources()) {
        if (std::ranges::contains(live, std::pair{source.name, false})) continue;
        asked[source.name] = connects ? read_source_status(directory_, catalog, source, resolve_)
                                      : read_saved_status(directory_, catalog, source);
    }
    for (const SourceStatus& refused : read_refusals(directory_, catalog)) asked[refused.name] = refused;
    lock.lock();
    for (auto& [name, status] : asked) {
        const auto before = asked_.find(name);
        if (connects || before == asked_.end() || (status.running && !stands_still(status))) continue;
        status.progress.held_bytes = before->second.progress.held_bytes;
        status.progress.room_bytes = before->second.progress.room_bytes;
    }
    asked_ = std::move(asked);
}

void Monitor::keep_asking(const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    // A process that runs sources says so at once, and they need not be asked.
    changed_.wait_for(lock, stop, sample_period, [] { return false; });
    // In a cluster, most sources run elsewhere, and what their workers say is at hand.
    const bool is_in_cluster = static_cast<bool>(common_place(directory_.root()));
    for (Interval connecting{asking_period}; !stop.stop_requested();) {
        should_ask_ = false;
        lock.unlock();
        try {
            ask_directory(!is_in_cluster || connecting.due());
        } catch (const std::exception&) {
            // What was last read stands. Whatever is wrong with the directory, its pipelines report.
        }
        lock.lock();
        const auto period = running_ ? asking_period : asking_period_with_no_run;
        changed_.wait_for(lock, stop, is_in_cluster ? sample_period : period, [&] { return should_ask_; });
    }
}

}  // namespace tailrace::server
