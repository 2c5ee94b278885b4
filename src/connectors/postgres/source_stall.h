#pragma once

#include <optional>
#include <string>

#include "base/error.h"
#include "base/time.h"
#include "connectors/postgres/position.h"

namespace tailrace::postgres {

class Connection;

// The process that sends a stream, as another connection sees it.
struct Sender {
    bool at_work = false;  // Decoding, or waiting for a disk, a lock or a standby. Otherwise it is idle or gone.
    Lsn wal_end{};
};

Sender look_at_sender(Connection& observer, int pid);
// It would hold the slot until it noticed that we are gone.
void end_sender(Connection& observer, int pid);

// Tells a stream that has stalled from one that is quiet for a reason. Silence alone does not: a sender may say nothing
// for hours while it works through a huge transaction of other tables, and would start over if we hung up. No I/O.
class StallWatch {
public:
    // `restarts` counts the times that a sender at work was given up on, and outlives the stream.
    StallWatch(Clock::duration timeout, unsigned& restarts) : timeout_(timeout), restarts_(restarts) {}

    // How often to ping and look, while the stream stands still.
    [[nodiscard]] Clock::duration period() const;

    void moved() { idle_and_behind_ = idle_and_silent_ = silent_ = std::nullopt; }
    void answered() { idle_and_silent_ = silent_ = std::nullopt; }
    // Call along with each ping. `sent` is how far the sender last said it had read. Returns a passing Error.
    std::optional<Error> look(const Sender& sender, Lsn sent, Clock::time_point now);

private:
    using Since = std::optional<Clock::time_point>;

    Clock::duration timeout_;
    unsigned& restarts_;
    Since idle_and_behind_;
    Since idle_and_silent_;
    Since silent_;
};

}  // namespace tailrace::postgres
