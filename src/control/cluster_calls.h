#pragma once

#include <functional>
#include <list>
#include <map>
#include <set>
#include <stop_token>
#include <string>
#include <thread>

#include "control/order.h"
#include "log/commons.h"

// How any process reaches the worker that runs a source: by notices, so that workers need no address for one another.
// A call outlives the worker that it was meant for, and the next one carries it out.
namespace tailrace {

struct Call {
    Order order;
    // Then the order is a request to the source's CaptureDesk: to catch up, or for a copy.
    bool is_for_desk = false;
    std::set<TableId> wanted_whole;  // By the sink that asks for a copy.
};

// Gives the desk's answer, or throws what the call failed with.
Offset call_worker(Commons& commons, const Call& call, const std::stop_token& stop);

// Carries out the calls for this worker's sources, each on a thread, for as long as it lives.
class CallServer {
public:
    // Its token fires when the caller has gone.
    using Serve = std::function<Offset(const Call&, const std::stop_token&)>;

    CallServer(Commons& commons, std::function<bool(const std::string& source)> takes, Serve serve);

private:
    struct Served {
        std::int64_t serial = 0;
        Clock::time_point renewed;
        bool is_live = false;  // Its caller has been heard since we began to listen.
        std::jthread thread;
    };

    void look();
    void answer(const std::string& key, const std::string& text, const std::stop_token& stop) const;

    Commons& commons_;
    const std::function<bool(const std::string&)> takes_;
    const Serve serve_;
    std::map<std::string, Served> calls_;
    std::jthread listening_;  // Last, so that it ends first.
};

// The desk of a source that another worker runs. Its requests go there, and the answers come back.
class RemoteDesk {
public:
    // `sink` is the one whose delivery uses it, if any does.
    RemoteDesk(Commons& commons, std::string source, std::string sink = {});

    CaptureDesk& desk() { return desk_; }

private:
    void forward(CaptureDesk::Errand& errand, const std::stop_token& stop);

    Commons& commons_;
    const std::string source_;
    const std::string sink_;
    CaptureDesk desk_;
    std::jthread forwarding_;  // Last, so that it ends first.
};

}  // namespace tailrace
