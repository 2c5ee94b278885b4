#pragma once

#include <map>
#include <optional>
#include <stop_token>
#include <string>

#include "connectors/postgres/address.h"
#include "connectors/postgres/position.h"
#include "pipeline/problem.h"
#include "pipeline/source_options.h"

// The source's server, and our slot on it.
namespace tailrace::postgres {

class Connection;

std::string slot_name(const SourceOptions& options);

// The remedy when the slot holds something that the stream cannot get past.
std::string start_again(const std::string& source_name);

// An SQL expression for how far a stream can read now, on a primary or a standby.
inline constexpr std::string_view wal_end_sql =
    "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END";

struct Server {
    std::string identity;  // The cluster's system identifier, the database's oid and our slot's name.
    std::uint32_t timeline = 0;
    Lsn wal_end{};
    bool standby = false;
    std::map<std::uint32_t, Lsn> forks;  // Where it left each earlier timeline.

    [[nodiscard]] Position position_at(Lsn lsn) const {
        return WalPosition::after_copy(lsn, timeline, standby).encode();
    }
};

// `replication` is a connection in that mode.
Server identify(Connection& replication, const std::string& slot);

// Splits Server::identity.
std::string database_in(const std::string& identity);
std::string slot_in(const std::string& identity);

struct Slot {
    bool ours_in_kind = false;  // A pgoutput slot of this database.
    bool two_phase = false;
    int active_pid = 0;
    std::string invalidation;  // Why it can no longer be read, as Postgres names it. Empty if it can.
    bool unreserved = false;   // The next checkpoint may invalidate it.
    bool failover = false;
    bool synced = false;  // It is, or was before a promotion, a standby's copy of the primary's slot.
    Lsn confirmed{};
    std::uint64_t held_bytes = 0;
    std::optional<std::uint64_t> room_bytes;  // None without max_slot_wal_keep_size.
};

std::optional<Slot> read_slot(Connection& connection, const std::string& name);

// Postgres 17 and later, on a primary: lets standbys keep a copy of the slot.
void enable_failover(const Address& address, const std::string& slot, const std::stop_token& stop);

// Leaves alone a slot of that name that is not ours in kind.
void drop_slot(Connection& connection, const std::string& name, const std::stop_token& stop);

// Settings that keep logical replication from working. `slots_needed` are to be free.
Problems check_settings(Connection& connection, int slots_needed);

}  // namespace tailrace::postgres
