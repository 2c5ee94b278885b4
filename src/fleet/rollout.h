#pragma once

#include <map>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "control/supervisor.h"
#include "fleet/layout.h"

namespace tailrace::fleet {

// Brings what a supervisor runs to what a roster says. A change is tried against the servers while the old goes on, and
// is held back if it would stop something that works. Driven by one thread.
class Rollout {
public:
    Rollout(Supervisor& supervisor, const Surroundings& surroundings) : supervisor_(supervisor), in_(surroundings) {}

    // The connectors in `restarts` are started again even if they are unchanged. `held_back` are as in lay_out().
    Layout run(const Roster& roster, const std::set<std::string>& restarts, Faults held_back,
               const std::stop_token& stop);
    // True if something has been refused for a reason that may pass, so that another run() could help.
    [[nodiscard]] bool has_hope() const;

private:
    struct Step {
        const SyncRequest* request = nullptr;
        bool is_running = false;
        bool starts_source = false;
        std::vector<std::string> sinks;  // To start in the run that there is.
        std::optional<Preflight> trial;
    };

    [[nodiscard]] bool is_ours(const SyncRequest& request) const;
    void freeze_lapsed(const Roster& roster, Layout& layout);
    void forget_left_sinks(const Roster& roster, const Layout& layout);
    [[nodiscard]] Step step_for(const SyncRequest& request, const Layout& layout,
                                const std::set<std::string>& restarts) const;
    [[nodiscard]] bool hold_back(const Step& step, const Roster& roster, const Layout& layout, Faults& held_back) const;
    void take(const Step& step, const std::stop_token& stop);
    void halt_unwanted(const Layout& layout);

    Supervisor& supervisor_;
    const Surroundings& in_;
    std::map<std::string, SyncRequest> given_;  // What the supervisor has of each source.
    std::map<std::string, Placement> placed_;
    bool any_frozen_ = false;
};

}  // namespace tailrace::fleet
