#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <thread>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/position.h"

namespace tailrace::postgres {

// A connection in streaming mode. Status goes to the server from a thread of its own: the reader may be held up by the
// disk for any length of time, and a server that hears nothing hangs up, so a large transaction would start over for
// ever.
class ReplicationLink {
public:
    // Runs `start_command`.
    ReplicationLink(const Address& address, const std::stop_token& stop, const std::string& start_command);

    // The next message, valid until the next call, or nothing if none has arrived.
    std::optional<std::string_view> receive();
    void wait(Clock::duration timeout) const;

    [[nodiscard]] bool is_loopback() const { return loopback_; }

    // Goes out with the next status.
    void confirm(Lsn lsn) { confirmed_ = lsn; }
    void send_status(bool ask_for_reply = false);
    // Sends the last status, and waits a moment for the server to let go of the slot.
    void close();

private:
    void keep_alive(const std::stop_token& stop);

    bool loopback_ = false;
    std::atomic<Lsn> confirmed_{};
    std::mutex mutex_;  // Guards the members below, and is never held across a wait.
    Connection connection_;
    const int socket_;
    std::unique_ptr<char, void (*)(void*)> message_{nullptr, &PQfreemem};
    std::optional<Error> fatal_notice_;
    std::jthread heartbeat_;
};

}  // namespace tailrace::postgres
