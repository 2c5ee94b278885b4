#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <set>

#include "control/log_keeper.h"
#include "control/log_upkeep.h"
#include "control/preflight.h"
#include "control/records.h"
#include "control/status.h"
#include "pipeline/lull.h"
#include "pipeline/pipeline.h"

namespace tailrace {

enum class RunPurpose : std::uint8_t {
    sync,    // One source from the command line. Any problem that the checks find keeps all of it from starting.
    files,   // Such a problem stops only the source or sink that has it.
    errand,  // As `files`, for as long as one order takes.
    server,  // As `files`, but sources and sinks come and go, and the process stays whatever becomes of them.
};

// A source that this process runs, with its log and its sinks. Safe to call from any thread, and no call waits for
// the source or a sink to get anywhere.
class SourceRun {
public:
    struct SinkView {
        SinkRecord record;
        Progress progress;
        bool is_present = false;
        std::uint64_t retries_done = 0;
    };

    // Saves the definitions, and starts. The caller holds the directory's lock.
    SourceRun(SyncRequest request, const Preflight& preflight, RunPurpose purpose, Bell& bell);

    // Call a few times a second, and once after halt(). Unless `thorough`, slow chores are done only when due.
    SourceStatus tick(bool thorough);
    // As PipelineLoops::outcome().
    std::optional<PipelineOutcome> outcome();
    void halt();
    // Halts it for good, and makes way for another run of its source. Orders then throw Stopped.
    void retire();
    [[nodiscard]] bool is_retired() const;

    [[nodiscard]] const std::string& name() const { return request_.name(); }
    [[nodiscard]] Progress progress() const { return progress_.copy(); }
    [[nodiscard]] Offset log_end() const { return log_->end(); }
    [[nodiscard]] bool is_capturing() const;
    [[nodiscard]] bool has_views() const;
    [[nodiscard]] bool is_paused() const;
    [[nodiscard]] bool is_dropped() const;
    [[nodiscard]] std::vector<std::string> sink_names() const;
    // This and the calls below throw an Error for a sink that the source does not have.
    [[nodiscard]] SinkView view(const std::string& sink) const;
    CaptureDesk& desk() { return desk_; }

    // Throws if the target cannot have these tables paused.
    void check_pause(const Order& order, const std::stop_token& stop) const;
    // Pauses or resumes the source, the sink, or the sink's tables, durably.
    void set_paused(const Order& order);
    // Each starts what has ended and is not paused, with its references resolved again.
    void revive_source();
    void revive_sink(const std::string& sink, const std::stop_token& stop);
    // Starts the target, in place of the sink of its name if there is one. `preflight` is of a request that has it.
    void put_sink(const TargetRequest& target, const Preflight& preflight);
    // Pauses the sink, or else just these of its tables, durably. revive_sink() follows.
    void set_pauses(const std::string& sink, bool whole, std::set<TableId> tables);
    // Holds the sink, and keeps the log for it from here on. revive_sink() follows once the log has its join.
    void prepare_rejoin(const std::string& sink);
    // The value that SinkView::retries_done will reach.
    std::uint64_t ask_for_retry(const std::string& sink);
    // Erases or compacts. This one does wait, and holds capture up for moments.
    void edit_log(const Order& order, const std::stop_token& stop);
    // The source, if `sink` is empty.
    void drop(const std::string& sink);
    // As drop(), but its checkpoint stays at the target, so that it can come back for as long as the log reaches.
    void forget(const std::string& sink);

private:
    void add_sink(const SinkRecord& record, std::unique_ptr<Sink> sink, const SourceStatus& saved, RunPurpose purpose);
    [[nodiscard]] std::size_t index_of(const std::string& sink) const;
    void save(std::size_t index, const SinkRecord& record);
    void fail_sink(std::size_t index, const Error& error);
    void hold_if_paused(std::size_t index);
    SinkRecord take_out(const std::string& sink);
    std::optional<Problem> acknowledge();
    std::optional<PipelineOutcome> finish_upkeep();
    SourceStatus status();
    void drop_source();

    const SyncRequest request_;
    std::stop_source halting_;
    const std::unique_ptr<Log> log_;
    LogUpkeep upkeep_;
    CaptureDesk desk_;
    SharedProgress progress_;

    mutable std::mutex mutex_;  // Guards every member below. The loops never take it.
    Catalog catalog_;
    SourceRecord record_;
    std::unique_ptr<Source> source_;
    std::deque<SinkRun> sinks_;  // In the order of the pipeline's.
    Pipeline pipeline_;
    LogKeeper keeper_;
    Interval housekeeping_{std::chrono::seconds{1}};
    Interval housekeeping_in_lull_{std::chrono::seconds{5}};
    Interval telling_again_{std::chrono::seconds{5}};
    Lull lull_;
    SourceStatus saved_status_;
    std::optional<FileLock> running_;
    std::string last_trouble_;
    int rounds_for_copies_ = 0;
    std::optional<std::pair<std::uint64_t, Clock::time_point>> last_upkeep_;  // Its round, and when to give up.
    bool acknowledged_once_ = false;
    bool halted_ = false;
    bool dropped_ = false;
    bool retired_ = false;
    std::optional<PipelineLoops> loops_;  // Last, so that its threads end first.
};

}  // namespace tailrace
