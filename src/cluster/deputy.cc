#include "cluster/deputy.h"

#include <algorithm>
#include <atomic>

#include "base/report.h"
#include "control/briefs.h"
#include "control/catalog.h"
#include "control/claims.h"
#include "control/cluster_calls.h"
#include "control/request.h"
#include "control/source_log.h"

namespace tailrace::cluster {
namespace {

using namespace std::chrono_literals;

// Capture holds the next chunk of a copy back until it hears that the last is committed.
constexpr auto report_period_in_copy = 25ms;
constexpr auto report_period = 250ms;
constexpr std::size_t report_bytes_per_second = 200'000;
constexpr auto reporting_again_period = 1s;
// Long enough for a start to have heard of the record that resumed it.
constexpr auto catalog_look_period = 10s;

}  // namespace

// One start of one sink. But for its thread, it is driven by one thread at a time.
class Deputy::Run {
public:
    Run(const Deputy& deputy, std::string task, Brief brief)
        : deputy_(deputy),
          commons_(deputy.commons_),
          task_(std::move(task)),
          name_(task_.substr(task_.find('/') + 1)),
          brief_(std::move(brief)),
          desk_(commons_, brief_.feed.source_name, name_) {
        Report start{.retries_done = brief_.retries_done, .progress = brief_.progress};
        // Its last worker may have got somewhere.
        if (const std::optional<Commons::Notice> last = commons_.notice(report_key(task_))) {
            if (Report report = decode_report(last->text); report.run == brief_.run) start = std::move(report);
        }
        if (!brief_.is_halted) {
            start.progress.activity = Activity::starting;
            start.progress.error.reset();
        }
        progress_.with([&](Progress& shown) { shown = std::move(start.progress); });
        wishes_.with([&](DeliveryWishes& wishes) { wishes.retries_done = start.retries_done; });
        desk_.desk().expect_sink(name_);
        has_ended_ = brief_.is_halted;
        heed(brief_);
        if (!has_ended_) thread_ = std::jthread{[this](const std::stop_token& stop) { work(stop); }};
    }

    [[nodiscard]] const Brief& brief() const { return brief_; }
    [[nodiscard]] bool has_ended() const { return has_ended_; }
    [[nodiscard]] bool is_stopping() const { return thread_.get_stop_token().stop_requested(); }
    // It then reports no more, since its successor goes on with the same run.
    void abandon() {
        is_abandoned_ = true;
        thread_.request_stop();
    }
    [[nodiscard]] bool is_abandoned() const { return is_abandoned_; }

    void heed(const Brief& brief) {
        lineage_.with([&](Lineage& known) { known = brief.feed.lineage; });
        wishes_.with([&](DeliveryWishes& wishes) {
            if (wishes.paused_tables == brief.paused_tables && wishes.retries_wanted == brief.retries_wanted) return;
            wishes.paused_tables = brief.paused_tables;
            wishes.retries_wanted = brief.retries_wanted;
            wishes.announce();
        });
        if (brief.is_halted) thread_.request_stop();
    }

    // The brief that halts it is posted once, and may be lost.
    void heed_catalog() {
        if (has_ended_ || !looking_at_catalog_.due()) return;
        const std::vector<SinkRecord> sinks =
            Catalog{deputy_.directory_.catalog(), Catalog::Access::read}.sinks_of(brief_.feed.source_name);
        const auto record = std::ranges::find(sinks, name_, &SinkRecord::name);
        if (record == sinks.end() || record->paused) thread_.request_stop();
    }

    // True if it should soon be asked again.
    bool report() {
        const bool has_ended = has_ended_;
        if (is_abandoned_ || (Clock::now() < next_report_ && !has_ended)) return is_hurried_ || is_stopping();
        CaptureDesk& desk = desk_.desk();
        // Asked in this order, so that a sink that has arrived has said what it wants.
        const Report now{own_worker_id(),
                         brief_.run,
                         has_ended,
                         !desk.expects_sinks(),
                         desk.wanted_whole_by(name_),
                         wishes_.copy().retries_done,
                         progress_.copy()};
        const std::string text = encode_report(now);
        const Activity activity = now.progress.activity;
        const bool is_news = text != reported_;
        if (is_news) last_news_ = Clock::now();
        is_hurried_ = !has_ended && activity != Activity::streaming && Clock::now() - last_news_ < 2s;
        const auto is_lost = [&] {
            return commons_.notice(report_key(task_)).value_or(Commons::Notice{}).text != text;
        };
        if (is_news || (reporting_again_.due() && is_lost())) commons_.post(report_key(task_), reported_ = text);
        next_report_ = Clock::now() + std::max<Clock::duration>(is_hurried_ ? report_period_in_copy : report_period / 2,
                                                                1000ms * text.size() / report_bytes_per_second);
        return is_hurried_ || (is_stopping() && !has_ended);
    }

    std::int64_t brief_serial = 0;

private:
    void work(const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            try {
                deliver_here(stop);
                break;
            } catch (const Stopped&) {
                break;
            } catch (const std::exception&) {
                if (!note_failure(current_error().within(name_))) break;
                commons_.watch({})->wait(1s, stop);
            }
        }
        has_ended_ = true;
    }

    // True if it may pass.
    bool note_failure(const Error& error) {
        const bool may_pass = error.kind() == ErrorKind::passing;
        progress_.with([&](Progress& shown) {
            if (!shown.error || shown.error->message() != error.message()) report::error(error);
            shown.activity = may_pass ? Activity::retrying : Activity::failed;
            shown.error = error;
        });
        return may_pass;
    }

    // Its source's worker could resolve it, so the sink must not count as failed at the next worker.
    [[nodiscard]] TargetRequest resolve_target() const {
        try {
            return request_target(name_, brief_.definition, deputy_.resolve_);
        } catch (const Error& error) {
            throw Error{ErrorKind::passing, error.message(), "Give every worker the same variables and files."};
        }
    }

    void deliver_here(const std::stop_token& stop) {
        const std::string& source = brief_.feed.source_name;
        commons_.refresh(5s);
        const std::unique_ptr<Log> log = find_source_log(deputy_.directory_, source, stop);
        if (!log || log->id() != brief_.feed.log) throw Error{ErrorKind::passing, "its source's log is being replaced"};
        const TargetRequest target = resolve_target();
        DeliveryOptions options{name_, brief_.feed, {}, &desk_.desk(), &wishes_, {target.options.shapes, source}};
        options.feed.folder = deputy_.directory_.source(source);
        options.feed.later_lineage = [this] { return lineage_.copy(); };
        make_private_directories(options.feed.folder);
        progress_.with([](Progress& shown) { shown.error.reset(); });
        deliver(*log, *target.make_sink(), options, progress_, {}, stop);
    }

    const Deputy& deputy_;
    Commons& commons_;
    const std::string task_;
    const std::string name_;
    const Brief brief_;
    RemoteDesk desk_;
    SharedProgress progress_;
    Guarded<DeliveryWishes> wishes_;
    Guarded<Lineage> lineage_;
    std::atomic<bool> has_ended_ = false;
    bool is_abandoned_ = false;
    bool is_hurried_ = true;
    std::string reported_;
    Clock::time_point last_news_;
    Clock::time_point next_report_;
    Interval reporting_again_{reporting_again_period};
    Interval looking_at_catalog_{catalog_look_period};
    std::jthread thread_;  // Last, so that it ends first.
};

Deputy::Deputy(Commons& commons, DataDirectory directory, ResolveAddress resolve,
               std::function<std::set<std::string>()> tasks)
    : commons_(commons), directory_(std::move(directory)), resolve_(resolve), tasks_(std::move(tasks)) {
    looking_ = std::jthread{[this](const std::stop_token& stop) {
        const std::unique_ptr<Commons::Watch> watch = commons_.watch({briefs_prefix, claim_key({})});
        while (!stop.stop_requested()) watch->wait(look() ? report_period_in_copy : report_period, stop);
    }};
}

Deputy::~Deputy() = default;

void Deputy::release_all() {
    const std::scoped_lock lock{mutex_};
    for (const auto& [task, run] : runs_) run->abandon();
    runs_.clear();
}

void Deputy::release(const std::string& task) {
    std::unique_lock lock{mutex_};
    const auto released = runs_.extract(task);
    lock.unlock();
}

bool Deputy::look() {
    const std::scoped_lock lock{mutex_};
    bool is_hurried = false;
    for (const std::string& task : tasks_()) {
        try {
            follow_brief(task);
            if (runs_.contains(task)) is_hurried |= runs_.at(task)->report();
        } catch (const Error&) {
            // A newer worker has written it. Its source shows the sink as starting until this one is upgraded too.
        }
    }
    return is_hurried;
}

// A run makes way for the next only once it has ended, so that no sink ever waits for another's.
void Deputy::follow_brief(const std::string& task) {
    const std::optional<Commons::Notice> notice = commons_.notice(brief_key(task));
    const std::string source = task.substr(0, task.find('/'));
    const bool is_ours = is_claimed_by(commons_, task, own_worker_id());
    if (const auto found = runs_.find(task); found != runs_.end()) {
        Run& run = *found->second;
        if (!notice || !is_ours || !is_claimed_by(commons_, source, run.brief().worker_id)) run.abandon();
        if (!run.is_abandoned() && std::exchange(run.brief_serial, notice->serial) != notice->serial) {
            const Brief brief = decode_brief(notice->text);
            brief.run == run.brief().run ? run.heed(brief) : run.abandon();
        }
        run.heed_catalog();
        if (!run.is_abandoned() || !run.has_ended()) return;
        runs_.erase(found);
    }
    if (!notice || !is_ours) return;
    Brief brief = decode_brief(notice->text);
    if (!is_claimed_by(commons_, source, brief.worker_id)) return;
    auto run = std::make_unique<Run>(*this, task, std::move(brief));
    run->brief_serial = notice->serial;
    runs_[task] = std::move(run);
}

}  // namespace tailrace::cluster
