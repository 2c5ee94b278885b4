#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "control/control_socket.h"
#include "control/source_run.h"
#include "control/sync.h"

namespace tailrace {

// Looks after the sources that this process runs, and takes orders for them.
class Supervisor {
public:
    // Checks each source and starts those that pass. If none does, and the directory does not exist, it is not made.
    // For an errand the caller holds the directory's lock.
    Supervisor(const std::vector<SyncRequest>& requests, RunPurpose purpose, const std::stop_token& stop);

    // For a server: takes the directory's lock, and has no source yet. `served` is told of each order that is done.
    Supervisor(DataDirectory directory, ResolveAddress resolve, std::function<void(const Order&)> served);

    Supervisor(const Supervisor&) = delete;
    Supervisor& operator=(const Supervisor&) = delete;
    ~Supervisor();

    // Until no source has anything left to do, or for an errand or a server, until `stop`.
    PipelineOutcome run(const std::stop_token& stop, const ShowStatus& show);
    // From any thread.
    void serve(const Order& order, const std::stop_token& stop);

    // The rest is for a server, and may be called side by side for different sources.

    // Null unless it is running.
    [[nodiscard]] std::shared_ptr<SourceRun> running(const std::string& source) const;
    [[nodiscard]] std::optional<Error> refusal(const std::string& source);
    // In place of the source's run, if it has one. `trial` is a preflight of this request, made while that ran.
    void start(const SyncRequest& request, const Preflight* trial, const std::stop_token& stop);
    // Starts these targets of the request in the source's run.
    void put_sinks(const SyncRequest& request, const std::vector<std::string>& sinks, const Preflight& trial);
    // Returns once run() has shown a status that is no older than the call.
    void await_tick(const std::stop_token& stop);
    // Its slot and its log stay.
    void halt(const std::string& source);
    // As SourceRun::forget(), whether or not the source is running.
    void forget(const SinkRecord& sink);

    // In a cluster, before run(): says which sources are this worker's.
    void share(std::function<bool(const std::string&)> is_ours) { is_ours_ = std::move(is_ours); }
    [[nodiscard]] bool is_ours(const std::string& source) const { return !is_ours_ || is_ours_(source); }
    // Halts a source that is another worker's from now on.
    void release(const std::string& source);

private:
    struct Member {
        SyncRequest request;
        std::shared_ptr<SourceRun> run;  // None while it is refused.
        std::optional<Error> refusal;
        bool is_dropped = false;  // Or not wanted.
        std::mutex changing;      // Held while it is started or halted, or serves an order at rest.
    };

    struct RemoteSource;

    void open_control_socket();
    Member& member_named(const std::string& source);
    [[nodiscard]] std::shared_ptr<SourceRun> run_of(const Member& member) const;
    // Null if the order has been served without one.
    std::shared_ptr<SourceRun> run_for(Member& member, const Order& order, const std::stop_token& stop);
    [[nodiscard]] Preflight inspect(const SyncRequest& request, const std::stop_token& stop,
                                    const Preflight* trial = nullptr) const;
    std::vector<SourceStatus> tick(bool thorough);
    void admit(Member& member, const Preflight& preflight);
    void refuse(Member& member, const Error& error);
    void retire(const std::string& source);
    void retry_admission(Member& member, const std::stop_token& stop);
    [[nodiscard]] std::vector<std::shared_ptr<SourceRun>> runs() const;
    std::optional<PipelineOutcome> outcome();
    void replace_run(const SyncRequest& request, const Preflight* trial, const std::stop_token& stop);
    [[nodiscard]] RunPurpose purpose_for(const SyncRequest& request) const;

    // These are in view_keeping.cc.
    // Starts the views' source if it is wanted, or again if its sinks have changed.
    void keep_views(const std::stop_token& stop);
    void set_view_sinks(std::vector<TargetRequest> sinks, const std::stop_token& stop);
    [[nodiscard]] std::shared_ptr<CaptureDesk> desk_of(const std::string& source) const;
    std::optional<PipelineOutcome> outcome_of_views(SourceRun& run);
    void release_from_views();

    const DataDirectory directory_;
    const RunPurpose purpose_;
    const ResolveAddress resolve_;
    const std::function<void(const Order&)> served_;
    std::function<bool(const std::string&)> is_ours_;
    std::optional<FileLock> lock_;
    Bell bell_;
    std::atomic<std::uint64_t> ticks_ = 0;
    mutable std::mutex mutex_;  // Guards the list, and what changes in a member. None ever leaves it.
    std::list<Member> members_;

    bool once_ = false;
    std::set<std::string> views_reported_;
    std::atomic<bool> is_view_sink_left_out_ = false;
    std::mutex views_mutex_;  // Guards the four members below, and is held while the views are started.
    views::DefinitionFile view_file_{directory_.root()};
    std::vector<TargetRequest> view_sinks_;  // Those that no migration has declared.
    bool have_view_sinks_changed_ = false;
    Interval views_retry_{std::chrono::seconds{2}};
    mutable Guarded<std::map<std::string, std::shared_ptr<RemoteSource>>> remote_sources_;

    std::optional<ControlServer> server_;  // Last, so that its threads end first.
};

}  // namespace tailrace
