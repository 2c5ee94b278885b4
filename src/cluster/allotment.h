#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "log/commons.h"

namespace tailrace::cluster {

// This worker's share of the tasks of one kind. A record gives each task a slot, and the group gives out the slots.
// Safe to call from any thread.
class Allotment {
public:
    // Each is called on its own thread. The second returns once the task has stopped.
    struct Listener {
        std::function<void()> gained;
        std::function<void(const std::string& task)> lost;
    };

    Allotment(Commons& commons, const std::string& kind, std::string worker_name, Listener listener);

    [[nodiscard]] bool has(const std::string& task) const;
    [[nodiscard]] std::set<std::string> tasks() const;
    // Gives a slot to each that has none. Of this worker's tasks, those that are not among them give theirs up.
    void want(const std::set<std::string>& tasks);

private:
    void keep_up(const std::stop_token& stop);
    void follow_slots();
    void lose(const std::set<int>& slots);

    Commons& commons_;
    const std::string key_;
    const std::string worker_name_;
    const Listener listener_;
    const std::unique_ptr<Membership> membership_;
    std::map<std::string, Clock::time_point> disputed_since_;

    mutable std::mutex mutex_;  // Guards the member below.
    std::map<std::string, int> held_;

    std::jthread keeping_up_;  // Last, so that it ends first.
};

}  // namespace tailrace::cluster
