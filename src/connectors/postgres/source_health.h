#pragma once

#include <optional>
#include <string>

#include "connectors/postgres/source_slot.h"

// What puts the slot, or the source because of it, at risk.
namespace tailrace::postgres {

// The server's settings, and what it can see of its standbys.
struct Surroundings {
    int version = 0;
    bool standby = false;
    bool sends_feedback = false;        // hot_standby_feedback, through a slot at the primary.
    std::uint64_t usual_wal_bytes = 0;  // max_wal_size.
    std::optional<std::uint64_t> keep_limit_bytes;
    std::string synchronous_standbys;  // The setting, if it matches us.
    bool has_standby_with_slots = false;
    bool waits_for_standbys = false;  // synchronized_standby_slots is set.
    std::string absent_standbys;      // Those of them that are not connected.
};

Surroundings read_surroundings(Connection& connection);

// No warning holds a figure that keeps changing, so that each is reported once. `expects_failover` if the user has
// shown that they count on a promotion.
Problems slot_warnings(const std::string& name, const std::optional<Slot>& slot, const Surroundings& server,
                       bool expects_failover);

}  // namespace tailrace::postgres
