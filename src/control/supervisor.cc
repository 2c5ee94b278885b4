#include "control/supervisor.h"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <ranges>

#include "control/claims.h"
#include "control/records.h"
#include "control/serve_order.h"
#include "control/source_log.h"
#include "control/view_source.h"

namespace tailrace {
namespace {

constexpr std::chrono::seconds tick_period_in_lull{1};

// Retention comes first, so that lowering it is a way out of a full disk. Recovery must come before any checkpoint or
// slot is compared with the log: after a power cut, the durable mark may lag.
void tidy_existing_log(const SyncRequest& request) {
    const std::vector<SinkRecord> sinks =
        Catalog{request.directory.catalog(), Catalog::Access::read}.sinks_of(request.name());
    const std::unique_ptr<Log> log = find_source_log(request.directory, request.name(), {}, request.settings.log);
    if (!log) return;
    const bool has_new_target = std::ranges::any_of(request.targets, [&](const TargetRequest& target) {
        return !std::ranges::contains(sinks, target.endpoint.label, &SinkRecord::label);
    });
    const Offset floor = std::min(retention_floor(*log, sinks),
                                  floor_for_views(*log, request.directory.source(request.name()), request.settings));
    if (!has_new_target) log->retain(request.settings.retention, floor, wall_time());
    log->open_writer();
}

// A first run whose every target is refused would only make a slot that nothing needs.
std::optional<Error> refusal_of_source(const Preflight& preflight, RunPurpose purpose) {
    if (std::optional<Error> own = preflight.refusal()) return own;
    std::vector<Error> of_sinks;
    for (const SinkRecord& sink : preflight.sinks) {
        if (std::optional<Error> refusal = preflight.refusal(sink.label)) of_sinks.push_back(*std::move(refusal));
    }
    const bool is_pointless = !preflight.source && of_sinks.size() == preflight.sinks.size();
    if (!of_sinks.empty() && (purpose == RunPurpose::sync || is_pointless)) return of_sinks.front();
    return std::nullopt;
}

bool is_of_target(const Finding& finding) { return finding.place == Finding::Place::target; }

void report_finding(const SyncRequest& request, const Preflight& preflight, const Finding& finding,
                    RunPurpose purpose) {
    const auto sink = std::ranges::find(preflight.sinks, finding.label, &SinkRecord::label);
    const bool of_sink = is_of_target(finding) && sink != preflight.sinks.end();
    const Error error = purpose == RunPurpose::sync
                            ? finding.problem.error()
                            : finding.problem.error().within(of_sink ? sink->name : request.name());
    if (finding.problem.is_warning()) report::warning(error.message(), error.remedy());
    if (finding.blocks()) request.on_refusal(error);
}

void report_findings(const SyncRequest& request, const Preflight& preflight, RunPurpose purpose) {
    for (const Finding& finding : preflight.findings) report_finding(request, preflight, finding, purpose);
    const auto say_paused = [](const std::string& name, const std::string& what) {
        report::warning(what + " is paused", fmt::format("To go on, run `tailrace resume {}`.", name));
    };
    if (preflight.source && preflight.source->paused) say_paused(request.name(), "source " + request.name());
    for (const SinkRecord& sink : preflight.sinks) {
        if (sink.paused) say_paused(sink.name, "sink " + sink.name);
        if (!sink.paused && !sink.paused_tables.empty()) say_paused(sink.name, "a table of sink " + sink.name);
    }
}

}  // namespace

Supervisor::Supervisor(const std::vector<SyncRequest>& requests, RunPurpose purpose, const std::stop_token& stop)
    : directory_(requests.at(0).directory), purpose_(purpose), resolve_(requests.at(0).resolve) {
    if (purpose != RunPurpose::errand && directory_.exists()) lock_ = directory_.lock();
    // Side by side, so that a server that does not answer holds the start up only once.
    std::vector<std::future<Preflight>> preflights;
    once_ = requests.at(0).once;
    const bool runs_views = purpose != RunPurpose::errand;
    for (const SyncRequest& request : requests) {
        if (runs_views && is_views(request.endpoint.label)) {
            view_sinks_ = request.targets;
            continue;
        }
        if (once_ && request.settings.source.as_reader) continue;
        members_.emplace_back(request).request.stays_for_views =
            runs_views && views::DefinitionFile{directory_.root()}.exists();
        preflights.push_back(std::async(std::launch::async, [&] { return inspect(request, stop); }));
    }
    for (const std::future<Preflight>& preflight : preflights) preflight.wait();
    for (auto&& [member, preflight] : std::views::zip(members_, preflights)) admit(member, preflight.get());
    if (runs_views && (members_.empty() || !runs().empty())) keep_views(stop);
    if (!runs().empty()) open_control_socket();
}

// The views' threads look among the others.
Supervisor::~Supervisor() {
    server_.reset();
    if (const std::shared_ptr<SourceRun> run = running(views::source_name)) run->halt();
}

// What goes wrong with views, or with a sink of theirs, stops no source.
RunPurpose Supervisor::purpose_for(const SyncRequest& request) const {
    return purpose_ == RunPurpose::sync && is_views(request.endpoint.label) ? RunPurpose::files : purpose_;
}

Supervisor::Supervisor(DataDirectory directory, ResolveAddress resolve, std::function<void(const Order&)> served)
    : directory_(std::move(directory)),
      purpose_(RunPurpose::server),
      resolve_(resolve),
      served_(std::move(served)),
      lock_(directory_.lock()) {
    open_control_socket();
}

void Supervisor::open_control_socket() {
    try {
        server_.emplace(directory_, [this](const Order& order, const std::stop_token& gone) { serve(order, gone); });
    } catch (const Error& error) {
        report::warning("commands cannot reach this process: " + error.message(),
                        "Stop it to give them, or put --data on a file system that has sockets.");
    }
}

Preflight Supervisor::inspect(const SyncRequest& request, const std::stop_token& stop, const Preflight* trial) const {
    try {
        if (lock_ || purpose_ == RunPurpose::errand) tidy_existing_log(request);
    } catch (const Error& error) {
        return {.findings = {{.problem = Problem::from(error)}}};
    }
    const Patience usual = purpose_ == RunPurpose::server ? Patience::brief : Patience::full;
    Preflight preflight =
        run_preflight_with(trial != nullptr ? Patience::none : usual, request, Depth::before_sync, stop);
    if (trial != nullptr) std::ranges::copy_if(trial->findings, std::back_inserter(preflight.findings), &is_of_target);
    if (purpose_for(request) == RunPurpose::sync) tell_targets_apart(preflight);
    return preflight;
}

void Supervisor::admit(Member& member, const Preflight& preflight) {
    const RunPurpose purpose = purpose_for(member.request);
    if (purpose != RunPurpose::errand) report_findings(member.request, preflight, purpose);
    if (const std::optional<Error> refusal =
            is_views(member.request.endpoint.label) ? preflight.refusal() : refusal_of_source(preflight, purpose)) {
        refuse(member, *refusal);
        return;
    }
    if (!lock_ && purpose_ != RunPurpose::errand) lock_ = directory_.lock();
    try {
        if (!is_ours(member.request.name())) throw no_longer_ours(member.request.name());
        auto run = std::make_shared<SourceRun>(member.request, preflight, purpose, bell_);
        const std::scoped_lock lock{mutex_};
        member.run = std::move(run);
        member.refusal.reset();
    } catch (const Error& error) {
        if (purpose == RunPurpose::sync || purpose == RunPurpose::errand) throw;
        member.request.on_refusal(error.within(member.request.name()));
        refuse(member, error);
    }
}

// Where other sources go on, `status` must not show this one as merely stopped.
void Supervisor::refuse(Member& member, const Error& error) {
    {
        const std::scoped_lock lock{mutex_};
        member.refusal = error;
    }
    if (purpose_ == RunPurpose::sync || purpose_ == RunPurpose::errand || !lock_) return;
    try {
        SourceStatus status = load_status(directory_, member.request.name());
        status.name = member.request.name();
        status.label = member.request.endpoint.label;
        for (SinkStatus& sink : status.sinks)
            sink.progress.activity = std::max(sink.progress.activity, Activity::stopped);
        status.progress.activity = Activity::failed;
        status.progress.error = error;
        save_status(directory_, status);
    } catch (const Error&) {
        // It has never run here, or the directory is the trouble. Either way the error has been reported.
    }
}

void Supervisor::retry_admission(Member& member, const std::stop_token& stop) {
    admit(member, inspect(member.request, stop));
    const std::scoped_lock lock{mutex_};
    if (member.refusal) throw Error{*member.refusal};
}

// One that is not among the requests is never run, but its orders take turns.
Supervisor::Member& Supervisor::member_named(const std::string& source) {
    const std::scoped_lock lock{mutex_};
    for (Member& member : members_) {
        if (member.request.name() == source) return member;
    }
    Member& added = members_.emplace_back(SyncRequest{directory_}, nullptr, std::nullopt, true);
    added.request.settings.source.name = source;
    return added;
}

std::shared_ptr<SourceRun> Supervisor::run_of(const Member& member) const {
    const std::scoped_lock lock{mutex_};
    return member.run;
}

std::shared_ptr<SourceRun> Supervisor::running(const std::string& source) const {
    for (std::shared_ptr<SourceRun>& run : runs()) {
        if (run->name() == source && !run->is_dropped() && !run->is_retired()) return std::move(run);
    }
    return nullptr;
}

std::optional<Error> Supervisor::refusal(const std::string& source) {
    const Member& member = member_named(source);
    const std::scoped_lock lock{mutex_};
    return member.refusal;
}

std::shared_ptr<SourceRun> Supervisor::run_for(Member& member, const Order& order, const std::stop_token& stop) {
    const std::scoped_lock changing{member.changing};
    if (std::shared_ptr<SourceRun> run = run_of(member)) return run;
    const bool resumes_source = order.kind == Order::Kind::resume && order.sink.empty();
    if (!member.is_dropped && purpose_ == RunPurpose::errand) throw Error{*member.refusal};
    if (!member.is_dropped && (resumes_source || needs_running_source(order))) {
        retry_admission(member, stop);
        return run_of(member);
    }
    if (needs_running_source(order) && Catalog{directory_.catalog(), Catalog::Access::read}.source(order.source)) {
        throw Error{ErrorKind::needs_person,
                    fmt::format("the tailrace that is running in {} does not run source {}", directory_.root().string(),
                                order.source),
                    "Stop it and give this command again, or run both sources from one file."};
    }
    serve_at_rest(directory_, order, resolve_, stop);
    const std::scoped_lock lock{mutex_};
    member.is_dropped |= order.kind == Order::Kind::drop && order.sink.empty();
    return nullptr;
}

void Supervisor::serve(const Order& order, const std::stop_token& stop) {
    if (order.source == views::source_name && purpose_ != RunPurpose::errand) keep_views(stop);
    Member& member = member_named(order.source);
    while (const std::shared_ptr<SourceRun> run = run_for(member, order, stop)) {
        try {
            serve_order(*run, order, stop);
        } catch (const std::exception&) {
            // If the run was being replaced, the order is for the next one.
            if ((purpose_ != RunPurpose::server && !run->has_views()) || stop.stop_requested()) throw;
            const std::scoped_lock replaced{member.changing};
            if (run->is_retired()) continue;
            throw;
        }
        run->tick(true);  // So that `status` agrees with the reply.
        break;
    }
    if (served_) served_(order);
    bell_.ring();
}

void Supervisor::start(const SyncRequest& request, const Preflight* trial, const std::stop_token& stop) {
    is_views(request.endpoint.label) ? set_view_sinks(request.targets, stop) : replace_run(request, trial, stop);
}

void Supervisor::replace_run(const SyncRequest& request, const Preflight* trial, const std::stop_token& stop) {
    Member& member = member_named(request.name());
    const std::scoped_lock changing{member.changing};
    if (const std::shared_ptr<SourceRun> run = run_of(member)) run->retire();
    std::shared_ptr<SourceRun> retired;
    {
        const std::scoped_lock lock{mutex_};
        retired = std::exchange(member.run, nullptr);
        member.request = request;
        member.is_dropped = false;
    }
    retired.reset();
    admit(member, inspect(request, stop, trial));
}

void Supervisor::put_sinks(const SyncRequest& request, const std::vector<std::string>& sinks, const Preflight& trial) {
    if (is_views(request.endpoint.label)) set_view_sinks(request.targets, {});
    Member& member = member_named(request.name());
    const std::scoped_lock changing{member.changing};
    const std::shared_ptr<SourceRun> run = run_of(member);
    for (const TargetRequest& target : request.targets) {
        if (!run || !std::ranges::contains(sinks, target.name)) continue;
        for (const Finding& finding : trial.findings) {
            if (is_of_target(finding) && finding.label == target.endpoint.label)
                report_finding(request, trial, finding, purpose_);
        }
        run->put_sink(target, trial);
    }
}

void Supervisor::await_tick(const std::stop_token& stop) {
    for (const std::uint64_t enough = ticks_ + 2; ticks_ < enough; sleep_for(std::chrono::milliseconds{5}, stop))
        bell_.ring();
}

void Supervisor::halt(const std::string& source) {
    const std::shared_ptr<SourceRun> run = running(source);
    const bool is_of_views = run ? run->has_views() : source == views::source_name && !is_ours(source);
    is_of_views ? set_view_sinks({}, {}) : retire(source);
}

void Supervisor::release(const std::string& source) {
    std::unique_lock lock{views_mutex_, std::defer_lock};
    if (source == views::source_name) lock.lock();
    if (lock) have_view_sinks_changed_ = true;
    retire(source);
}

void Supervisor::retire(const std::string& source) {
    Member& member = member_named(source);
    const std::scoped_lock changing{member.changing};
    const std::shared_ptr<SourceRun> run = run_of(member);
    if (run) run->retire();
    const std::scoped_lock lock{mutex_};
    member.run.reset();
    member.refusal.reset();
    member.is_dropped = true;
}

void Supervisor::forget(const SinkRecord& sink) {
    Member& member = member_named(sink.source);
    const std::scoped_lock changing{member.changing};
    if (const std::shared_ptr<SourceRun> run = run_of(member)) {
        run->forget(sink.name);
    } else {
        Catalog{directory_.catalog(), Catalog::Access::write}.remove(sink);
    }
}

std::vector<std::shared_ptr<SourceRun>> Supervisor::runs() const {
    const std::scoped_lock lock{mutex_};
    std::vector<std::shared_ptr<SourceRun>> all;
    for (const Member& member : members_) {
        if (member.run) all.push_back(member.run);
    }
    return all;
}

std::optional<PipelineOutcome> Supervisor::outcome() {
    std::vector<std::optional<PipelineOutcome>> outcomes;
    std::shared_ptr<SourceRun> of_views;
    for (const std::shared_ptr<SourceRun>& run : runs()) {
        if (run->has_views()) of_views = run;
        // Readers do not keep a process either, nor fail it.
        const bool is_reader = member_named(run->name()).request.settings.source.as_reader.has_value();
        if (!run->has_views() && !is_reader) outcomes.push_back(run->outcome());
    }
    if (!of_views) release_from_views();
    // Views do not keep a process whose sources have all ended.
    if (of_views && (once_ || outcomes.empty())) outcomes.push_back(outcome_of_views(*of_views));
    if (!std::ranges::all_of(outcomes, [](const auto& each) { return each.has_value(); })) return std::nullopt;
    const std::scoped_lock lock{mutex_};
    const bool any_refused =
        std::ranges::any_of(members_, [](const Member& each) { return each.refusal && !each.is_dropped; });
    if (any_refused || std::ranges::contains(outcomes, std::optional{PipelineOutcome::failed}))
        return PipelineOutcome::failed;
    return std::ranges::contains(outcomes, std::optional{PipelineOutcome::stopped}) ? PipelineOutcome::stopped
                                                                                    : PipelineOutcome::finished;
}

// A server also shows the sources that it has refused, since it goes on without them.
std::vector<SourceStatus> Supervisor::tick(bool thorough) {
    std::vector<SourceStatus> all;
    for (const std::shared_ptr<SourceRun>& run : runs()) {
        if (!run->is_dropped()) all.push_back(run->tick(thorough));
    }
    const std::scoped_lock lock{mutex_};
    for (const Member& member : members_) {
        if (purpose_ != RunPurpose::server || !member.refusal || member.is_dropped) continue;
        SourceStatus& refused = all.emplace_back(member.request.name(), member.request.endpoint.label);
        refused.progress = {Activity::failed, member.refusal};
        for (const TargetRequest& target : member.request.targets)
            refused.sinks.push_back({target.name, target.endpoint.label, {Activity::stopped}});
    }
    return all;
}

PipelineOutcome Supervisor::run(const std::stop_token& stop, const ShowStatus& show) {
    const std::stop_callback wake{stop, [&] { bell_.ring(); }};
    const bool stays = purpose_ == RunPurpose::errand || purpose_ == RunPurpose::server;
    Lull lull;
    std::vector<SourceStatus> last;
    while (!stop.stop_requested() && (stays || !outcome())) {
        lull.has_set_in() ? bell_.wait_at_most(tick_period_in_lull) : bell_.wait();
        try {
            if (purpose_ != RunPurpose::errand && !once_) keep_views(stop);
        } catch (const Stopped&) {
            break;
        }
        std::vector<SourceStatus> now = tick(false);
        if (!std::ranges::equal(now, last, &looks_the_same)) lull.end();
        last = std::move(now);
        show(last);
        ++ticks_;
    }
    server_.reset();
    for (const std::shared_ptr<SourceRun>& run : runs()) run->halt();
    show(tick(true));
    return purpose_ == RunPurpose::server ? PipelineOutcome::stopped : outcome().value_or(PipelineOutcome::stopped);
}

}  // namespace tailrace
