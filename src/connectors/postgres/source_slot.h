#pragma once

#include <optional>
#include <string>

#include "connectors/postgres/position.h"
#include "pipeline/capture_state.h"
#include "pipeline/problem.h"

// The server, the slot, and whether they continue the log.
namespace tailrace::postgres {

class Connection;

// Of the slot, and of the publication too.
std::string slot_name(const std::string& source_name);

// The remedy when the source's history no longer continues the log.
std::string start_again(const std::string& source_name);

struct Server {
    std::string identity;  // The cluster's system identifier, the database's oid and our slot's name.
    std::uint32_t timeline = 0;
    Lsn flushed{};
};

// `replication` is a connection in that mode.
Server identify(Connection& replication, const std::string& source_name);

struct Slot {
    bool ours_in_kind = false;  // A pgoutput slot of this database.
    int active_pid = 0;
    bool lost = false;
    Lsn confirmed{};
    std::uint64_t held_bytes = 0;
};

std::optional<Slot> read_slot(Connection& connection, const std::string& name);

// Why reading `slot` would not continue from `state`, if it would not. Postgres itself reports none of the gaps.
std::optional<Problem> break_in_history(const CaptureState& state, const Server& server,
                                        const std::optional<Slot>& slot, const std::string& source_name);

// Settings that keep logical replication from working. `slots_needed` are to be free.
Problems check_settings(Connection& connection, int slots_needed);

// A warning if the server could count us as a synchronous standby.
std::optional<Problem> check_synchronous_standbys(Connection& connection);

}  // namespace tailrace::postgres
