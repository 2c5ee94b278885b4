#include "control/source_run.h"

#include <fmt/format.h>

#include <algorithm>

#include "control/briefs.h"
#include "control/saved_status.h"
#include "control/source_log.h"
#include "control/view_source.h"
#include "events/options.h"
#include "log/commons.h"
#include "pipeline/shape_plan.h"

namespace tailrace {
namespace {

using namespace std::chrono_literals;

constexpr auto once_gives_up_after = 30s;
// The status file is rewritten at each tick that changes it, but in a cluster, or for this many tables, only once a
// second.
constexpr std::size_t many_tables = 100;
constexpr int most_rounds_for_copies = 5;

// Row counts carry over from the last run, and the rest starts afresh.
Progress resumed(const Progress& saved) {
    return {.activity = Activity::stopped,
            .tables = saved.tables,
            .position = saved.position,
            .offset = saved.offset,
            .parked_changes = saved.parked_changes};
}

Problems source_warnings(const Preflight& preflight) {
    Problems warnings;
    for (const Finding& finding : preflight.findings) {
        if (finding.place == Finding::Place::source && finding.problem.is_warning())
            warnings.push_back(finding.problem);
    }
    return warnings;
}

std::function<bool(const TableSchema&)> wanted_whole(const SyncRequest& request) {
    std::vector<Shapes> all;
    std::vector<Shapes> of_events;
    for (const TargetRequest& target : request.targets) {
        all.emplace_back(target.options.shapes, request.name());
        if (target.endpoint.sends_events && events::Options::from(target.options.events).fills_unchanged)
            of_events.push_back(all.back());
    }
    if (of_events.empty()) return whole_rows_for(std::move(all));
    return [of_events, for_shapes = whole_rows_for(std::move(all))](const TableSchema& table) {
        const auto takes_it = [&](const Shapes& shapes) { return shapes.find(table.name) != nullptr; };
        return (events::could_lack_values(table) && std::ranges::any_of(of_events, takes_it)) ||
               (for_shapes && for_shapes(table));
    };
}

}  // namespace

SourceRun::SourceRun(SyncRequest request, const Preflight& preflight, RunPurpose purpose, Bell& bell)
    : request_(std::move(request)),
      log_(open_source_log(request_.directory, name(), request_.settings, halting_.get_token())),
      upkeep_(*log_, request_.directory, name(), request_.settings, bell),
      catalog_(request_.directory.catalog(), Catalog::Access::write),
      source_(request_.make_source()),
      keeper_(*log_, request_.directory.source(name()), request_.settings, catalog_, sinks_,
              [this](std::size_t index, const Error& why) { fail_sink(index, why); }) {
    record_ = {name(),
               request_.definition,
               request_.endpoint.label,
               {log_->id(), preflight.source_identity, preflight.lineage},
               preflight.source && preflight.source->paused};
    catalog_.put(record_);
    record_.feed.source_name = name();
    record_.feed.database = request_.endpoint.database;
    record_.feed.folder = request_.directory.source(name());
    record_.feed.later_lineage = [this] { return progress_.with([](const Progress& shown) { return shown.lineage; }); };
    if (preflight.inheritance) start_log(*log_, *preflight.inheritance);
    const SourceStatus saved = load_status(request_.directory, name());
    progress_.with([&](Progress& shown) {
        shown = resumed(saved.progress);
        shown.warnings = source_warnings(preflight);
        shown.lineage = preflight.lineage;
    });
    pipeline_ = {source_.get(), log_.get(), request_.settings.capture, &progress_, {}, record_.paused, !request_.once};
    pipeline_.options.once = request_.once;
    pipeline_.options.desk = &desk_;
    if (request_.once) pipeline_.options.retry.give_up_after = once_gives_up_after;

    const auto present = [&](SinkRecord record, bool is_present) {
        if (purpose != RunPurpose::errand) record.absent = !is_present;
        return record;
    };
    for (std::size_t i = 0; i < preflight.sinks.size(); ++i) {
        add_sink(present(preflight.sinks[i], true), request_.targets[i].make_sink(), saved, purpose);
        pipeline_.sinks[i].options.shapes = {request_.targets[i].options.shapes, name()};
    }
    for (const SinkRecord& absent : preflight.absent_sinks) add_sink(present(absent, false), nullptr, saved, purpose);
    pipeline_.options.wants_whole_rows = wanted_whole(request_);
    loops_.emplace(pipeline_, bell);
    for (std::size_t i = 0; i < preflight.sinks.size(); ++i) {
        const std::optional<Error> refusal = preflight.refusal(preflight.sinks[i].label);
        if (refusal) fail_sink(i, *refusal);
        sinks_[i].is_checked = !refusal && !preflight.sinks[i].paused;
    }
    if (request_.stays_for_views) desk_.expect_sink(views::audience_name);
    loops_->start();
    save_status(request_.directory, status());
    running_ = FileLock::try_lock(request_.directory.running(name()));
}

void SourceRun::add_sink(const SinkRecord& record, std::unique_ptr<Sink> sink, const SourceStatus& saved,
                         RunPurpose purpose) {
    const auto found = std::ranges::find(saved.sinks, record.name, &SinkStatus::name);
    const Progress before = found != saved.sinks.end() && found->label == record.label ? found->progress : Progress{};
    SinkRun& run =
        sinks_.emplace_back(record, LagMeter{log_->end(), before.lag_seconds, Clock::now()}, std::move(sink));
    run.progress.with([&](Progress& shown) {
        shown = resumed(before);
        shown.durable_offset = record.durable_offset;
        if (purpose == RunPurpose::errand) shown.warnings = before.warnings;  // They have been said.
    });
    pipeline_.sinks.push_back({run.sink.get(),
                               {record.name, record_.feed, pipeline_.options.retry, &desk_, &run.wishes},
                               &run.progress,
                               run.sink && record.paused});
    save(sinks_.size() - 1, record);
}

std::size_t SourceRun::index_of(const std::string& sink) const {
    if (retired_) throw Stopped{};
    for (std::size_t i = 0; i < sinks_.size(); ++i) {
        if (sinks_[i].record.name == sink && !sinks_[i].is_dropped && !dropped_) return i;
    }
    throw unknown_part(name(), sink);
}

void SourceRun::save(std::size_t index, const SinkRecord& record) {
    catalog_.put(record);
    sinks_[index].record = record;
    if (common_place(request_.directory.root()))
        pipeline_.sinks[index].elsewhere = std::bind_front(&deliver_elsewhere, record.definition);
    sinks_[index].wishes.with([&](DeliveryWishes& wishes) {
        wishes.paused_tables = record.paused_tables;
        wishes.announce();
    });
}

void SourceRun::fail_sink(std::size_t index, const Error& error) {
    loops_->halt_sink(index);
    sinks_[index].progress.with([&](Progress& shown) {
        shown.activity = Activity::failed;
        shown.error = error;
    });
}

// Tells the source what every sink has. Returns a warning if one that is not running keeps that from being known.
std::optional<Problem> SourceRun::acknowledge() {
    if (!pipeline_.options.confirm_for_sinks) return std::nullopt;
    if (request_.settings.confirms_archived) {
        if (Position archived = upkeep_.state().archived; !archived.encoded.empty())
            desk_.acknowledge(std::move(archived));
        return std::nullopt;
    }
    std::optional<Position> least;
    for (std::size_t i = 0; i < sinks_.size(); ++i) {
        if (!sinks_[i].counts()) continue;
        Position has = sinks_[i].progress.with([](const Progress& shown) { return shown.durable_position; });
        if (has.encoded.empty()) {
            if (sinks_[i].sink && !pipeline_.sinks[i].held) return std::nullopt;
            return Problem{fmt::format("the source keeps all its changes for sink {}, which is not running",
                                       sinks_[i].record.name),
                           "Resume that sink, or drop it."};
        }
        if (!least || source_->is_before(has, *least)) least = std::move(has);
    }
    if (!least) least = progress_.with([](const Progress& shown) { return shown.position; });
    if (!least->encoded.empty()) desk_.acknowledge(*std::move(least));
    return std::nullopt;
}

SourceStatus SourceRun::status() {
    SourceStatus now{name(),      record_.label,       true, shown_as(record_, progress_.copy()),
                     log_->end(), keeper_.disk_bytes()};
    if (is_views(record_.label)) now.views = views::read_status(request_.directory.source(name()));
    if (keeper_.warning()) now.progress.warnings.push_back(*keeper_.warning());
    if (const std::optional<Error> trouble = upkeep_.state().trouble)
        now.progress.warnings.push_back(Problem::warning(trouble->message(), trouble->remedy()));
    for (const auto& [id, table] : now.progress.tables) {
        if (table.given_up) now.progress.warnings.push_back(*table.given_up);
    }
    for (SinkRun& run : sinks_) {
        if (run.is_dropped) continue;
        Progress progress = shown_as(run.record, run.progress.copy());
        progress.lag_seconds = now.progress.lag_seconds + run.lag.seconds(progress.offset, now.log_end, Clock::now());
        now.sinks.push_back({run.record.name, run.record.label, std::move(progress)});
    }
    name_workers(request_.directory, now);
    return now;
}

// Nothing here bears on what is captured or delivered, so trouble with it is reported and does not stop them.
SourceStatus SourceRun::tick(bool thorough) {
    const std::scoped_lock lock{mutex_};
    if (dropped_) return {.name = name()};
    if (retired_) return status();
    const auto despite_trouble = [&](const auto& work) {
        try {
            work();
        } catch (const Error& error) {
            const bool said = progress().activity == Activity::failed || last_trouble_ == error.message();
            if (!said) report::warning(last_trouble_ = error.message(), error.remedy());
        }
    };
    const bool due = housekeeping_.due() || thorough;
    if (due && (thorough || !lull_.has_set_in() || housekeeping_in_lull_.due()))
        despite_trouble([&] { keeper_.tend(thorough); });
    upkeep_.set_needed(keeper_.needed());
    SourceStatus now = status();
    despite_trouble([&] {
        if (auto warning = acknowledge()) now.progress.warnings.push_back(*std::move(warning));
        const bool is_in_cluster = static_cast<bool>(common_place(request_.directory.root()));
        const bool is_news = thorough || !looks_the_same(now, saved_status_);
        // A cluster's notices may be lost.
        if (!is_news && !(is_in_cluster && telling_again_.due())) return;
        if (is_news) lull_.end();
        if (is_news && !due && (is_in_cluster || now.progress.tables.size() >= many_tables)) return;
        save_status(request_.directory, now);
        saved_status_ = now;
    });
    return now;
}

std::optional<PipelineOutcome> SourceRun::outcome() {
    const std::scoped_lock lock{mutex_};
    if (dropped_) return PipelineOutcome::stopped;
    const std::optional<PipelineOutcome> outcome = loops_->outcome();
    // A sink may find that it needs a copy only after capture has ended.
    for (std::size_t i = 0; outcome == PipelineOutcome::finished && !halted_ && i < sinks_.size(); ++i) {
        if (pipeline_.sinks[i].held || !sinks_[i].progress.copy().is_owed_copies) continue;
        if (++rounds_for_copies_ <= most_rounds_for_copies && !pipeline_.held) {
            loops_->start();
            return std::nullopt;
        }
        const Error error{ErrorKind::needs_person, sinks_[i].record.name + ": a table still needs a new copy",
                          "Make sure that the source is not paused, and run the same command again."};
        report::error(error);
        fail_sink(i, error);
        return loops_->outcome();
    }
    if (outcome == PipelineOutcome::finished && !acknowledged_once_) {
        if (const std::optional<PipelineOutcome> upkeep = finish_upkeep(); upkeep != outcome) return upkeep;
    }
    // Capture has ended before the sinks could get to its end. It takes a second round for the source to hear of that.
    if (outcome == PipelineOutcome::finished && pipeline_.options.confirm_for_sinks && !halted_ &&
        !std::exchange(acknowledged_once_, true)) {
        acknowledge();
        loops_->start();
        return std::nullopt;
    }
    return outcome;
}

// A run that ends by itself leaves all its segments summarised, and all its changes in the archive.
std::optional<PipelineOutcome> SourceRun::finish_upkeep() {
    if (progress().activity == Activity::failed) return PipelineOutcome::failed;
    const auto fail = [&](const Error& error) {
        report::error(error);
        progress_.with([&](Progress& shown) {
            shown.activity = Activity::failed;
            shown.error = error;
        });
        return PipelineOutcome::failed;
    };
    const bool has_archive = !request_.settings.archive.empty();
    if (!last_upkeep_ && !halted_) {
        try {
            if (has_archive) seal(*log_);
            if (has_archive || request_.settings.compact_after) keeper_.tend(true);
        } catch (const Error& error) {
            return fail(error);
        }
        upkeep_.set_needed(keeper_.needed());
        last_upkeep_ = {upkeep_.hurry(), Clock::now() + once_gives_up_after};
    }
    const LogUpkeep::State state = upkeep_.state();
    if (last_upkeep_ && state.rounds >= last_upkeep_->first) return PipelineOutcome::finished;
    if (!has_archive && (halted_ || state.trouble)) return PipelineOutcome::finished;
    if (halted_) return PipelineOutcome::stopped;
    const bool gives_up =
        state.trouble && (state.trouble->kind() != ErrorKind::passing || Clock::now() > last_upkeep_->second);
    return gives_up ? std::optional{fail(*state.trouble)} : std::nullopt;
}

void SourceRun::halt() {
    halting_.request_stop();
    const std::scoped_lock lock{mutex_};
    halted_ = true;
    loops_->halt();
    upkeep_.halt();
}

void SourceRun::retire() {
    halt();
    tick(true);
    const std::scoped_lock lock{mutex_};
    retired_ = true;
    running_.reset();
}

bool SourceRun::is_retired() const {
    const std::scoped_lock lock{mutex_};
    return retired_;
}

bool SourceRun::has_views() const { return is_views(request_.endpoint.label); }

bool SourceRun::is_paused() const {
    const std::scoped_lock lock{mutex_};
    return record_.paused;
}

bool SourceRun::is_capturing() const {
    const Activity activity = progress().activity;
    return activity != Activity::stopped && activity != Activity::failed;
}

bool SourceRun::is_dropped() const {
    const std::scoped_lock lock{mutex_};
    return dropped_;
}

std::vector<std::string> SourceRun::sink_names() const {
    const std::scoped_lock lock{mutex_};
    std::vector<std::string> names;
    for (const SinkRun& run : sinks_) {
        if (!run.is_dropped) names.push_back(run.record.name);
    }
    return names;
}

SourceRun::SinkView SourceRun::view(const std::string& sink) const {
    const std::scoped_lock lock{mutex_};
    const SinkRun& run = sinks_[index_of(sink)];
    return {run.record, run.progress.copy(), run.sink != nullptr, run.wishes.copy().retries_done};
}

}  // namespace tailrace
