#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cluster/worker.h"
#include "control/supervisor.h"
#include "fleet/rollout.h"

namespace tailrace::fleet {

struct ConnectorView {
    Connector connector;
    std::optional<Placement> placement;
    std::optional<Error> fault;  // Why what is wanted is not in effect.
    bool is_pending = false;     // Its last change has yet to be looked at.
};

// The connectors that a server runs. A change is durable on return, and is taken up a moment later, together with
// those around it. Safe to call from any thread. A call about a connector that is not there throws not_found.
class Fleet {
public:
    // Takes the data directory's lock.
    explicit Fleet(Surroundings surroundings);

    // Until `stop`.
    void run(const std::stop_token& stop, const ShowStatus& show);
    // True once it has started, or refused, what it had at its start.
    [[nodiscard]] bool is_ready() const;

    [[nodiscard]] std::vector<ConnectorView> list() const;
    [[nodiscard]] ConnectorView find(const std::string& name) const;
    // Those of one of its sources, if that is given.
    [[nodiscard]] std::vector<std::string> topics(const std::string& name, const std::string& of_source = {}) const;
    [[nodiscard]] std::vector<Error> check(const ConnectorConfig& config) const;
    // Its sources, once the changes so far have been taken up, or it has waited long for that.
    [[nodiscard]] std::vector<SyncRequest> await_sources(const std::stop_token& stop) const;

    // `make` is given the keys that the connector has, if there is one, and returns new ones that have been checked. No
    // other change comes between. True if the connector is new, and then it starts as `at_first`.
    bool put(const std::string& name, Wish at_first, const std::function<Settings(const Settings*)>& make);
    void remove(const std::string& name);
    void set_wish(const std::string& name, Wish wish);
    // Has its tables copied again when it is resumed.
    void reset(const std::string& name);
    void restart(const std::string& name);
    // Tries again what is held back, since a sink may have lacked only a view.
    void reconsider();
    // In a cluster, takes in the changes that this process has heard of. It does so by itself within moments.
    void follow_cluster();

private:
    // By connector, the sources for which its wish has been carried out.
    using WishesDone = std::map<std::string, std::set<std::string>>;

    void store(const std::function<void(Roster&)>& work);
    void take_news();
    void wake();
    WishesDone carry_out_wishes(const Roster& roster, Layout& layout, const std::stop_token& stop);
    void note_outcome(Connector& connector, const Connector& taken, const Layout& layout, const WishesDone& done) const;
    template <typename Work>
    void change(const std::string& name, Work work);
    void note_override(Roster& roster, const std::string& name) const;
    void follow_command(const Order& order);
    void keep_following(const std::stop_token& stop);
    void keep_up(const std::stop_token& stop);
    bool wait_for_work(const std::stop_token& stop);
    // `surroundings` are the rollout's, and are brought up to date.
    void take_up(Rollout& rollout, Surroundings& surroundings, const std::stop_token& stop);
    void publish(const Roster& taken, std::uint64_t revision, const Layout& layout, const WishesDone& wishes_done);
    [[nodiscard]] ConnectorView view_of(const Connector& connector) const;

    Surroundings in_;           // A cluster's files may change, with both mutexes held.
    std::mutex change_mutex_;   // Held from reading the roster until its successor is stored.
    mutable std::mutex mutex_;  // Guards the members below. Never held across I/O.
    std::condition_variable_any changed_;
    Roster roster_;
    std::string stamps_;  // Of what a cluster had when it was last read.
    std::set<std::string> restarts_;
    std::map<std::string, std::uint64_t> changed_at_;  // Revisions.
    std::uint64_t revision_ = 0;
    std::optional<std::uint64_t> taken_up_;
    bool has_started_sources_ = false;
    std::map<std::string, Placement> placements_;
    std::vector<SyncRequest> requests_;
    Faults faults_;
    std::set<std::string> said_;  // The warnings and faults of the last round.
    Supervisor supervisor_;       // These come last, since the orders that they take reach the rest.
    std::optional<cluster::Worker> worker_;
};

}  // namespace tailrace::fleet
