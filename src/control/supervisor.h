#pragma once

#include <functional>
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

    // Until no source has anything left to do, or for an errand, until `stop`.
    PipelineOutcome run(const std::stop_token& stop, const ShowStatus& show);
    // From any thread.
    void serve(const Order& order, const std::stop_token& stop);

private:
    struct Member {
        SyncRequest request;
        std::shared_ptr<SourceRun> run;  // None while it is refused.
        std::optional<Error> refusal;
        bool is_dropped = false;
    };

    [[nodiscard]] Preflight inspect(const SyncRequest& request, const std::stop_token& stop) const;
    void admit(Member& member, const Preflight& preflight);
    void refuse(Member& member, const Error& error);
    void retry_admission(Member& member, const std::stop_token& stop);
    [[nodiscard]] std::vector<std::shared_ptr<SourceRun>> runs() const;
    std::optional<PipelineOutcome> outcome();

    const DataDirectory directory_;
    const RunPurpose purpose_;
    std::optional<FileLock> lock_;
    Bell bell_;
    std::mutex at_rest_mutex_;  // Held while an order is served to a source that is not running.
    mutable std::mutex mutex_;  // Guards what changes in the members. Their list does not.
    std::vector<Member> members_;
    std::optional<ControlServer> server_;  // Last, so that its threads end first.
};

}  // namespace tailrace
