#include "connectors/postgres/source_stall.h"

#include <fmt/format.h>

#include <algorithm>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/errors.h"
#include "connectors/postgres/source_slot.h"

namespace tailrace::postgres {
namespace {

using namespace std::chrono_literals;

constexpr auto longest_period = 5s;
constexpr int looks_per_timeout = 4;
// A sender that seems to be at work may be frozen. It gets this many timeouts, and twice as many after each restart.
constexpr int timeouts_at_work = 10;
constexpr unsigned most_doublings = 10;

// A role sees what its own processes wait for.
constexpr const char* sender_query = R"(
SELECT EXISTS (SELECT FROM pg_stat_activity WHERE pid = $1 AND
               (coalesce(wait_event_type, '') NOT IN ('Client', 'Activity') OR wait_event = 'WaitForStandbyConfirmation')),
       {})";

Error stalled(std::string_view how) {
    return {ErrorKind::passing, fmt::format("the stream has stalled: {}", how),
            "If this recurs, look at the source's log and at what lies between it and tailrace."};
}

}  // namespace

Sender look_at_sender(Connection& observer, int pid) {
    const Result found = observer.query(fmt::format(sender_query, wal_end_sql), {std::to_string(pid)});
    Fields fields = found.first();
    return {fields.flag(), parse_lsn(fields.text())};
}

void end_sender(Connection& observer, int pid) {
    try {
        observer.query("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE active_pid = $1",
                       {std::to_string(pid)});
    } catch (const Error& error) {
        // Then the server's own timeout frees the slot.
        if (error.code() != sqlstate::insufficient_privilege) throw;
    }
}

Clock::duration StallWatch::period() const {
    return std::min<Clock::duration>(timeout_ / looks_per_timeout, longest_period);
}

std::optional<Error> StallWatch::look(const Sender& sender, Lsn sent, Clock::time_point now) {
    const auto lasted = [&](Since& since, bool holds) {
        since = holds ? std::optional{since.value_or(now)} : std::nullopt;
        return now - since.value_or(now);
    };
    if (lasted(idle_and_silent_, !sender.at_work) >= timeout_) return stalled("the source has stopped answering");
    if (lasted(idle_and_behind_, !sender.at_work && sender.wal_end > sent) >= timeout_)
        return stalled("the source has more WAL, and does not read it");
    if (lasted(silent_, true) >= timeout_ * timeouts_at_work * (1 << restarts_)) {
        restarts_ = std::min(restarts_ + 1, most_doublings);
        return stalled("the source seems to be at work, but has long stopped answering");
    }
    return std::nullopt;
}

}  // namespace tailrace::postgres
