#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "cluster/allotment.h"
#include "cluster/deputy.h"
#include "control/cluster_calls.h"
#include "control/supervisor.h"

namespace tailrace::cluster {

// Makes this process a worker of the cluster that is mounted at `directory`, for as long as it lives. It runs the sinks
// that it is given. Its sources are for its owner to start, under the supervisor. Safe to call from any thread.
class Worker {
public:
    // `on_change` is called, on any thread, when it has gained or lost a source.
    Worker(DataDirectory directory, ResolveAddress resolve, const std::string& name, Supervisor& supervisor,
           std::function<void()> on_change);
    Worker(const Worker&) = delete;
    Worker& operator=(const Worker&) = delete;
    ~Worker();

    [[nodiscard]] std::set<std::string> sources() const { return sources_->tasks(); }
    // `requests` are all that the cluster should run. Of `sources`, the supervisor has started or refused each, so
    // orders can be taken for them.
    void settle(const std::vector<SyncRequest>& requests, const std::set<std::string>& sources);
    // Before the supervisor halts: orders that come now are for the next worker.
    void take_no_orders();

private:
    struct Wanted {
        std::set<std::string> sources;
        std::set<std::string> sinks;
    };

    void guard(const std::string& log) const;
    [[nodiscard]] bool takes_orders_for(const std::string& source) const;
    Offset serve(const Call& call, const std::stop_token& stop);
    void release_source(const std::string& source);
    void keep_house(const std::stop_token& stop);
    void offer_slots();
    void sweep_notices();

    Commons& commons_;
    const DataDirectory directory_;
    Supervisor& supervisor_;
    const std::function<void()> on_change_;
    Bell bell_;

    mutable std::mutex mutex_;  // Guards the three members below.
    std::optional<Wanted> wanted_;
    std::set<std::string> settled_;
    bool is_leaving_ = false;

    // Each is made once those that its threads reach are there, and they end in the opposite order.
    Guarded<Allotment*> sinks_for_deputy_;
    std::optional<Deputy> deputy_;
    std::optional<Allotment> sinks_;
    std::optional<Allotment> sources_;
    std::optional<CallServer> calls_;
    std::jthread beating_;
    std::jthread housekeeping_;
};

}  // namespace tailrace::cluster
