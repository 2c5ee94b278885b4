#pragma once

#include <functional>
#include <memory>
#include <stop_token>

#include "control/data_directory.h"
#include "control/order.h"

// How commands reach the process that holds a data directory: a Unix socket that only its user can open. A connection
// carries one order and one reply, each a 32-bit little-endian length and that many bytes of control/order.h.
namespace tailrace {

class ControlServer {
public:
    // Called on a thread for each order. Its token fires when the command goes away, or this server does.
    using Serve = std::function<void(const Order&, const std::stop_token&)>;

    // The caller holds the directory's lock, so a socket that is there was left by a process that died.
    ControlServer(const DataDirectory& directory, Serve serve);
    ControlServer(const ControlServer&) = delete;
    ControlServer& operator=(const ControlServer&) = delete;
    // Waits for the orders that are being served.
    ~ControlServer();

private:
    class Listener;

    std::unique_ptr<Listener> listener_;
};

// False if no process is listening. Otherwise returns when the order is done, or throws what it failed with.
bool send_order(const DataDirectory& directory, const Order& order, const std::stop_token& stop);

}  // namespace tailrace
