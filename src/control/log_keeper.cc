#include "control/log_keeper.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error_code.h"
#include "base/report.h"
#include "base/text.h"
#include "pipeline/pipeline.h"
#include "pipeline/state_copy.h"
#include "views/definition.h"
#include "views/site.h"

namespace tailrace {
namespace {

// A burst can take the log past its limit for a moment, with a sink that is keeping up.
constexpr double tolerated_lag_seconds = 10;

bool is_going(const Progress& progress) {
    return progress.activity == Activity::copying || progress.activity == Activity::streaming;
}

}  // namespace

// A sink whose entries are gone already gains nothing from the rest being kept.
Offset retention_floor(const Log& log, const std::vector<SinkRecord>& sinks) {
    const Offset begin = log.begin();
    Offset floor = log.end();
    for (const SinkRecord& sink : sinks) {
        if (!sink.detached && sink.durable_offset >= begin) floor = std::min(floor, sink.durable_offset);
    }
    return floor;
}

Offset floor_for_views(const Log& log, const std::filesystem::path& folder, const SourceSettings& settings) {
    const std::optional<Offset> needed = views::needed_by_views(folder, log.id());
    const bool is_full = settings.archive.empty() && settings.disk_limit && log.stored_bytes() > *settings.disk_limit;
    if (is_full) return log.end();
    return std::min({needed && *needed >= log.begin() ? *needed : log.end(), floor_for_copy(log, folder / "rows"),
                     floor_for_copy(log, folder.parent_path() / views::source_name / "state")});
}

LogKeeper::LogKeeper(Log& log, std::filesystem::path folder, const SourceSettings& settings, Catalog& catalog,
                     std::deque<SinkRun>& sinks, Halt halt)
    : log_(log),
      folder_(std::move(folder)),
      settings_(settings),
      catalog_(catalog),
      sinks_(sinks),
      halt_(std::move(halt)) {}

// Retention goes by the recorded offsets, so that no record is ever left pointing before the log's start.
void LogKeeper::tend(bool thorough) {
    const bool due = record_offsets_.due() || thorough || log_.stored_bytes() > settings_.retention.bytes;
    for (SinkRun& run : sinks_) {
        if (!run.is_dropped) record(run, false);
    }
    if (due) record_offsets();
    free_entries();
    if (!settings_.archive.empty()) return;  // A sink can read from that, so none is to blame for a full disk.
    while (settings_.disk_limit && disk_bytes_ > *settings_.disk_limit && detach_slowest()) free_entries();
    warn_of_overrun();
}

void LogKeeper::record(SinkRun& run, bool due) {
    SinkRecord now = run.record;
    run.progress.with([&](const Progress& shown) {
        now.durable_offset = shown.durable_offset;
        now.detached = is_detached(shown) || (now.detached && !is_going(shown));
    });
    const bool urgent = now.durable_offset < run.record.durable_offset || now.detached != run.record.detached;
    if (!urgent && (!due || now.durable_offset == run.record.durable_offset)) return;
    catalog_.put(now);
    run.record = std::move(now);
}

void LogKeeper::record_offsets() {
    std::vector<SinkRun*> moved;
    std::vector<SinkRecord> records;
    for (SinkRun& run : sinks_) {
        const Offset now = run.progress.with([](const Progress& shown) { return shown.durable_offset; });
        if (run.is_dropped || now == run.record.durable_offset) continue;
        moved.push_back(&run);
        records.push_back({.name = run.record.name, .source = run.record.source, .durable_offset = now});
    }
    catalog_.put_offsets(records);
    for (std::size_t i = 0; i < moved.size(); ++i) moved[i]->record.durable_offset = records[i].durable_offset;
}

void LogKeeper::free_entries() {
    std::vector<SinkRecord> records;
    for (const SinkRun& run : sinks_) {
        if (run.counts()) records.push_back(run.record);
    }
    needed_ = std::min(retention_floor(log_, records), floor_for_views(log_, folder_, settings_));
    log_.retain(settings_.retention, needed_, wall_time());
    disk_bytes_ = log_.stored_bytes();
}

std::optional<std::size_t> LogKeeper::slowest() const {
    const Offset begin = log_.begin();
    std::optional<std::size_t> found;
    for (std::size_t i = 0; i < sinks_.size(); ++i) {
        const Offset needed = sinks_[i].record.durable_offset;
        if (sinks_[i].counts() && needed >= begin && (!found || needed < sinks_[*found].record.durable_offset))
            found = i;
    }
    return found;
}

bool LogKeeper::detach_slowest() {
    const std::optional<std::size_t> index = slowest();
    if (!index) return false;
    SinkRun& run = sinks_[*index];
    // The last segment is never freed, however large one transaction has made it.
    if (run.record.durable_offset >= log_.last_restart_point().offset) return false;
    const Progress progress = run.progress.copy();
    const bool at_work =
        (is_going(progress) || progress.activity == Activity::starting) && run.record.paused_tables.empty();
    if (at_work && run.lag.seconds(progress.offset, log_.end(), Clock::now()) < tolerated_lag_seconds) return false;

    const Error why{
        ErrorKind::needs_person,
        fmt::format("sink {} is detached: it kept the log of {} at {}, past the disk limit of {}", run.record.name,
                    run.record.source, human_size(disk_bytes_), human_size(*settings_.disk_limit)),
        fmt::format("Its tables stay as they are. To copy them again and follow on, run `tailrace snapshot --sink {}`.",
                    run.record.name),
        error_code::detached};
    halt_(*index, why);
    report::warning(why.message(), why.remedy());
    record(run, true);
    return run.record.detached;
}

void LogKeeper::warn_of_overrun() {
    const bool overrun = disk_bytes_ > settings_.retention.bytes + (2 * settings_.log.segment_bytes);
    const std::optional<std::size_t> index = overrun ? slowest() : std::nullopt;
    if (!index) {
        overrun_.reset();
    } else if (!overrun_) {
        const std::string& name = sinks_[*index].record.name;
        overrun_ =
            settings_.disk_limit
                ? Problem{fmt::format("the log is nearing its disk limit, because sink {} still needs it", name),
                          "Let it catch up, or it will be detached."}
                : Problem{fmt::format("the log has grown past --retain-size, because sink {} still needs it", name),
                          fmt::format("Let it catch up before the disk fills, or run `tailrace drop {}`. "
                                      "With --disk-limit, such a sink is detached.",
                                      name)};
        report::warning(overrun_->message, overrun_->remedy);
    }
}

}  // namespace tailrace
