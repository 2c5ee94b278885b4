#include "cluster/worker.h"

#include <fmt/format.h>

#include <future>

#include "base/report.h"
#include "control/briefs.h"
#include "control/claims.h"
#include "control/records.h"

namespace tailrace::cluster {
namespace {

using namespace std::chrono_literals;

constexpr auto heartbeat_period = 2s;
constexpr auto housekeeping_period = 2s;
constexpr auto litter_after = 10min;
constexpr auto answer_poll = 10ms;

}  // namespace

Worker::Worker(DataDirectory directory, ResolveAddress resolve, const std::string& name, Supervisor& supervisor,
               std::function<void()> on_change)
    : commons_(*common_place(directory.root()).commons),
      directory_(std::move(directory)),
      supervisor_(supervisor),
      on_change_(std::move(on_change)) {
    beating_ = std::jthread{[this, name](const std::stop_token& stop) {
        const std::string key = heartbeat_prefix + own_worker_id();
        for (const auto never = commons_.watch({}); !stop.stop_requested(); never->wait(heartbeat_period, stop))
            commons_.post(key, name);
        commons_.post(key, std::nullopt);
    }};
    deputy_.emplace(commons_, directory_, resolve, [this] {
        return sinks_for_deputy_.with(
            [](const Allotment* sinks) { return sinks ? sinks->tasks() : std::set<std::string>{}; });
    });
    sinks_.emplace(commons_, "sinks", name,
                   Allotment::Listener{[] {}, [this](const std::string& task) { deputy_->release(task); }});
    sources_.emplace(commons_, "sources", name,
                     Allotment::Listener{on_change_, [this](const std::string& source) { release_source(source); }});
    sinks_for_deputy_.with([&](Allotment*& sinks) { sinks = &*sinks_; });
    commons_.guard_writers([this](const std::string& log) { guard(log); });
    supervisor_.share([this](const std::string& source) { return sources_->has(source); });
    calls_.emplace(commons_, std::bind_front(&Worker::takes_orders_for, this), std::bind_front(&Worker::serve, this));
    housekeeping_ = std::jthread{[this](const std::stop_token& stop) { keep_house(stop); }};
    report::info(fmt::format("{} is a worker of {}", name, commons_.label()));
}

// The sinks stop before their slots are given up, so that their next workers find the targets free.
Worker::~Worker() {
    housekeeping_ = {};
    calls_.reset();
    commons_.guard_writers([](const std::string& /*log*/) { throw Stopped{}; });
    supervisor_.share([](const std::string& /*source*/) { return false; });
    sinks_for_deputy_.with([](Allotment*& sinks) { sinks = nullptr; });
    const std::jthread leaving{[this] { sources_.reset(); }};
    deputy_->release_all();
    sinks_.reset();
}

// Another worker's claim comes before its fencing, so all but a hair's breadth of a race is closed here.
void Worker::guard(const std::string& log) const {
    const std::size_t start = log.find('/') + 1;
    const std::string source = log.substr(start, log.find('/', start) - start);
    if (sources_->has(source)) commons_.refresh(5s);
    if (!sources_->has(source) || !is_claimed_by(commons_, source, own_worker_id())) throw no_longer_ours(source);
}

void Worker::settle(const std::vector<SyncRequest>& requests, const std::set<std::string>& sources) {
    Wanted wanted;
    for (const SyncRequest& request : requests) {
        wanted.sources.insert(request.name());
        for (const TargetRequest& target : request.targets) wanted.sinks.insert(task_of(request.name(), target.name));
    }
    const std::scoped_lock lock{mutex_};
    wanted_ = std::move(wanted);
    settled_ = sources;
    bell_.ring();
}

void Worker::take_no_orders() {
    const std::scoped_lock lock{mutex_};
    is_leaving_ = true;
}

bool Worker::takes_orders_for(const std::string& source) const {
    const std::scoped_lock lock{mutex_};
    return !is_leaving_ && settled_.contains(source) && sources_->has(source) &&
           is_claimed_by(commons_, source, own_worker_id());
}

void Worker::release_source(const std::string& source) {
    {
        const std::scoped_lock lock{mutex_};
        settled_.erase(source);
    }
    if (supervisor_.running(source)) report::info(source + ": it is no longer this worker's");
    supervisor_.release(source);
    on_change_();
}

Offset Worker::serve(const Call& call, const std::stop_token& stop) {
    const Order& order = call.order;
    if (!call.is_for_desk) {
        supervisor_.serve(order, stop);
        return {};
    }
    const std::shared_ptr<SourceRun> run = supervisor_.running(order.source);
    if (!run) throw Error{ErrorKind::passing, fmt::format("source {} is not being run", order.source)};
    if (!call.wanted_whole.empty()) run->desk().want_whole_rows(order.sink, call.wanted_whole);
    std::future<Offset> answer =
        order.kind == Order::Kind::copy
            ? run->desk().request_copy({order.tables, order.sink, order.condition, order.keys, order.rejoin})
            : run->desk().catch_up();
    while (answer.wait_for(answer_poll) != std::future_status::ready) {
        if (stop.stop_requested()) throw Stopped{};
    }
    return answer.get();
}

void Worker::keep_house(const std::stop_token& stop) {
    const std::stop_callback wake{stop, [&] { bell_.ring(); }};
    std::string last_trouble;
    for (Interval sweeping{1min}; !stop.stop_requested(); bell_.wait_at_most(housekeeping_period)) {
        try {
            offer_slots();
            if (sweeping.due()) sweep_notices();
        } catch (const std::exception&) {
            const Error error = current_error();
            if (std::exchange(last_trouble, error.message()) != error.message())
                report::warning(error.message() + " (trying again)", error.remedy());
        }
    }
}

// A source that nothing asks for any more still needs a worker, to take the order that drops it.
void Worker::offer_slots() {
    std::unique_lock lock{mutex_};
    if (!wanted_) return;
    Wanted wanted = *wanted_;
    lock.unlock();
    const Catalog catalog{directory_.catalog(), Catalog::Access::read};
    for (const SourceRecord& source : catalog.sources()) wanted.sources.insert(source.name);
    for (const SinkRecord& sink : catalog.sinks()) wanted.sinks.insert(task_of(sink.source, sink.name));
    if (views::DefinitionFile{directory_.root()}.exists()) wanted.sources.insert(views::source_name);
    for (const std::string& task : sinks_->tasks()) {
        if (wanted.sinks.contains(task)) continue;
        deputy_->release(task);
        commons_.post(brief_key(task), std::nullopt);
        commons_.post(report_key(task), std::nullopt);
    }
    sources_->want(wanted.sources);
    sinks_->want(wanted.sinks);
}

// What processes that were killed have left.
void Worker::sweep_notices() {
    for (const char* prefix : {heartbeat_prefix, "calls/", "replies/"}) {
        for (const std::string& key : commons_.notice_keys(prefix)) {
            const std::optional<Commons::Notice> notice = commons_.notice(key);
            if (notice && wall_time() - notice->posted > litter_after) commons_.post(key, std::nullopt);
        }
    }
}

}  // namespace tailrace::cluster
