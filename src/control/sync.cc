#include "control/sync.h"

#include <fmt/format.h>

#include <algorithm>
#include <list>

#include "base/report.h"
#include "control/lag_meter.h"
#include "pipeline/capture_desk.h"

namespace tailrace {
namespace {

using namespace std::chrono_literals;

constexpr auto once_gives_up_after = 30s;
constexpr auto housekeeping_period = 1s;
// A sink's recorded offset matters only to retention, so it may be well out of date.
constexpr auto record_offsets_period = 10s;
// The status file is rewritten at each tick, but for this many tables only once a second.
constexpr std::size_t many_tables = 100;

// A sink whose entries are gone already gains nothing from the rest being kept.
Offset retention_floor(const Log& log, const std::vector<SinkRecord>& sinks) {
    const Offset begin = log.begin();
    Offset floor = log.end();
    for (const SinkRecord& sink : sinks) {
        if (sink.durable_offset >= begin) floor = std::min(floor, sink.durable_offset);
    }
    return floor;
}

// Retention comes first, so that lowering it is a way out of a full disk. Recovery must come before any checkpoint or
// slot is compared with the log: after a power cut, the durable mark may lag.
void tidy_existing_log(const SyncRequest& request, const std::string& name) {
    std::vector<SinkRecord> sinks = Catalog{request.directory.catalog(), Catalog::Access::read}.sinks();
    if (!local_log_exists(request.directory.log(name))) return;
    const std::unique_ptr<Log> log = open_local_log(request.directory.log(name), request.settings.log);
    std::erase_if(sinks, [&](const SinkRecord& sink) { return sink.source != name; });
    const bool has_new_target = std::ranges::any_of(request.targets, [&](const Endpoint& target) {
        return !std::ranges::contains(sinks, target.label, &SinkRecord::label);
    });
    if (!has_new_target) log->retain(request.settings.retention, retention_floor(*log, sinks), wall_time());
    log->open_writer();
}

// False if one of them rules out going on.
bool report_findings(const SyncRequest& request, const std::vector<Finding>& findings) {
    bool clear = true;
    for (const Finding& finding : findings) {
        if (finding.problem.is_warning()) {
            report::warning(finding.problem.message, finding.problem.fix());
        } else if (!finding.can_wait) {
            request.on_refusal(finding.problem.error());
            clear = false;
        }
    }
    return clear;
}

// Row counts carry over from the last run, and the rest starts afresh.
Progress resumed(const Progress& saved) {
    return {.tables = saved.tables, .position = saved.position, .offset = saved.offset};
}

class Sync {
public:
    Sync(const SyncRequest& request, const Preflight& preflight)
        : request_(request),
          name_(request.settings.source.name),
          catalog_(request.directory.catalog(), Catalog::Access::write),
          log_(open_local_log(request.directory.log(name_), request.settings.log)),
          source_(request.source.make_source(request.settings.source)) {
        const Feed feed{log_->id(), preflight.source_identity, preflight.lineage};
        catalog_.put(SourceRecord{name_, request.source.secret_address, request.source.label, feed});
        const SourceStatus saved = load_status(request.directory, name_);
        progress_.with([&](Progress& shown) {
            shown = resumed(saved.progress);
            for (const Finding& finding : preflight.findings) {
                if (finding.place == Finding::Place::source && finding.problem.is_warning())
                    shown.warnings.push_back(finding.problem);
            }
        });
        const RetryPolicy retry{request.once ? std::optional{once_gives_up_after} : std::nullopt};
        pipeline_ = {source_.get(), log_.get(), request.settings.capture, &progress_};
        pipeline_.options.once = request.once;
        pipeline_.options.retry = retry;
        pipeline_.options.desk = &desk_;
        for (std::size_t i = 0; i < preflight.sinks.size(); ++i) {
            catalog_.put(preflight.sinks[i]);
            SinkRun& run = add_sink(preflight.sinks[i], saved, Activity::starting);
            run.sink = request.targets[i].make_sink(request.sink_options);
            pipeline_.sinks.push_back(
                {run.sink.get(), {run.record.name, feed, retry, &desk_, &run.wishes}, &run.progress});
            desk_.expect_sink(run.record.name);
        }
        for (const SinkRecord& absent : preflight.absent_sinks) add_sink(absent, saved, Activity::stopped);
    }

    PipelineOutcome run(const std::stop_token& stop, const std::function<void(const SourceStatus&)>& show) {
        save_status(request_.directory, status());
        const std::optional<FileLock> running = FileLock::try_lock(request_.directory.running(name_));
        const PipelineOutcome outcome = run_pipeline(pipeline_, stop, [&] { show(tick(false)); });
        show(tick(true));
        return outcome;
    }

private:
    struct SinkRun {
        SinkRecord record;
        LagMeter lag;
        std::unique_ptr<Sink> sink;  // None if it is absent from this run.
        SharedProgress progress;
        Guarded<DeliveryWishes> wishes;
    };

    SinkRun& add_sink(const SinkRecord& record, const SourceStatus& saved, Activity activity) {
        const auto found = std::ranges::find(saved.sinks, record.name, &SinkStatus::name);
        const Progress before =
            found != saved.sinks.end() && found->label == record.label ? found->progress : Progress{};
        SinkRun& run = sinks_.emplace_back(record, LagMeter{log_->end(), before.lag_seconds, Clock::now()});
        run.progress.with([&](Progress& shown) {
            shown = resumed(before);
            shown.activity = activity;
            shown.durable_offset = record.durable_offset;
        });
        return run;
    }

    SourceStatus status() {
        SourceStatus now{name_, request_.source.label, true, progress_.copy(), log_->end(), disk_bytes_};
        if (overrun_) now.progress.warnings.push_back(*overrun_);
        for (SinkRun& run : sinks_) {
            Progress progress = run.progress.copy();
            progress.lag_seconds =
                now.progress.lag_seconds + run.lag.seconds(progress.offset, now.log_end, Clock::now());
            now.sinks.push_back({run.record.name, run.record.label, std::move(progress)});
        }
        return now;
    }

    // Nothing here bears on what is captured or delivered, so trouble with it is reported and does not stop them.
    SourceStatus tick(bool last) {
        SourceStatus now = status();
        const bool due = housekeeping_.due() || last;
        try {
            if (due) keep_house(last);
            if (due || now.progress.tables.size() < many_tables) save_status(request_.directory, now);
        } catch (const Error& error) {
            const bool said = now.progress.activity == Activity::failed || last_trouble_ == error.message();
            if (!said) report::warning(last_trouble_ = error.message(), error.remedy());
        }
        return now;
    }

    // Retention goes by the recorded offsets, so that no record is ever left pointing before the log's start.
    void keep_house(bool last) {
        const bool record_offsets = record_offsets_.due() || last || disk_bytes_ > request_.settings.retention.bytes;
        std::vector<SinkRecord> sinks;
        for (SinkRun& run : sinks_) {
            SinkRecord record = run.record;
            record.durable_offset = run.progress.with([](const Progress& shown) { return shown.durable_offset; });
            const bool went_back = record.durable_offset < run.record.durable_offset;
            if (went_back || (record_offsets && record.durable_offset > run.record.durable_offset)) {
                catalog_.put(record);
                run.record = record;
            }
            sinks.push_back(run.record);
        }
        log_->retain(request_.settings.retention, retention_floor(*log_, sinks), wall_time());
        disk_bytes_ = log_->stored_bytes();
        warn_of_overrun(sinks);
    }

    void warn_of_overrun(const std::vector<SinkRecord>& sinks) {
        const auto slowest = std::ranges::min_element(sinks, {}, &SinkRecord::durable_offset);
        const bool overrun = slowest != sinks.end() && disk_bytes_ > request_.settings.retention.bytes +
                                                                         (2 * request_.settings.log.segment_bytes);
        if (!overrun) {
            overrun_.reset();
        } else if (!overrun_) {
            overrun_ = {
                fmt::format("the log has grown past --retain-size, because sink {} still needs it", slowest->name),
                fmt::format("Let it catch up before the disk fills, or stop and run `tailrace drop {}`.",
                            slowest->name)};
            report::warning(overrun_->message, overrun_->remedy);
        }
    }

    const SyncRequest& request_;
    const std::string& name_;
    Catalog catalog_;
    const std::unique_ptr<Log> log_;
    const std::unique_ptr<Source> source_;
    SharedProgress progress_;
    std::list<SinkRun> sinks_;
    CaptureDesk desk_;
    Pipeline pipeline_;
    std::uint64_t disk_bytes_ = 0;
    Interval housekeeping_{housekeeping_period};
    Interval record_offsets_{record_offsets_period};
    std::optional<Problem> overrun_;
    std::string last_trouble_;
};

}  // namespace

PipelineOutcome run_sync(const SyncRequest& request, const std::stop_token& stop,
                         const std::function<void(const SourceStatus&)>& show) {
    // A refused first run leaves no directory behind.
    std::optional<FileLock> lock;
    if (request.directory.exists()) {
        lock = request.directory.lock();
        tidy_existing_log(request, request.settings.source.name);
    }
    const Preflight preflight = run_preflight(request, Depth::before_sync, stop);
    if (!report_findings(request, preflight.findings)) return PipelineOutcome::failed;
    if (!lock) lock = request.directory.lock();
    return Sync{request, preflight}.run(stop, show);
}

}  // namespace tailrace
