#include "connectors/postgres/source_slot.h"

#include <fmt/format.h>

#include <sstream>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/errors.h"
#include "connectors/postgres/sql.h"

namespace tailrace::postgres {
namespace {

using namespace std::chrono_literals;

// Columns that only some versions have are read through JSON.
constexpr const char* slot_query = R"(
SELECT plugin = 'pgoutput' AND database = current_database(), (later ->> 'two_phase')::bool, active_pid,
       coalesce(later ->> 'invalidation_reason', CASE WHEN (later ->> 'conflicting')::bool THEN 'rows_removed'
                                                      WHEN wal_status = 'lost' THEN 'wal_removed' END),
       wal_status = 'unreserved', (later ->> 'failover')::bool, (later ->> 'synced')::bool, confirmed_flush_lsn,
       greatest({} - restart_lsn, 0), safe_wal_size IS NOT NULL, greatest(safe_wal_size, 0)
FROM pg_replication_slots slot, to_jsonb(slot) later WHERE slot_name = $1)";

// Each line of a history file is a timeline, where it ended, and a reason. Without the file, no ancestor is known.
std::map<std::uint32_t, Lsn> read_forks(Connection& replication, std::uint32_t timeline) {
    std::istringstream lines;
    try {
        const Result history = replication.execute(fmt::format("TIMELINE_HISTORY {}", timeline));
        Fields fields = history.first();
        fields.text();
        lines.str(fields.text());
    } catch (const Error& error) {
        if (error.code() != sqlstate::undefined_file) throw;
    }
    std::map<std::uint32_t, Lsn> forks;
    for (std::string line; std::getline(lines, line);) {
        std::istringstream words{line};
        std::uint32_t ancestor = 0;
        if (std::string end; words >> ancestor >> end) forks[ancestor] = parse_lsn(end);
    }
    return forks;
}

}  // namespace

std::string slot_name(const SourceOptions& options) {
    return options.slot.empty() ? "tailrace_" + options.name : options.slot;
}

std::string start_again(const std::string& source_name) {
    return fmt::format(
        "Targets need a new copy: drop the replication slot of {} at the source with pg_drop_replication_slot, and run "
        "with --on-gap recopy.",
        source_name);
}

Server identify(Connection& replication, const std::string& slot) {
    // The role is read first, so that a promotion in between errs towards a standby.
    const Result database =
        replication.execute("SELECT oid, pg_is_in_recovery() FROM pg_database WHERE datname = current_database()");
    const Result system = replication.execute("IDENTIFY_SYSTEM");
    Fields of_database = database.first();
    Fields of_system = system.first();
    Server server{fmt::format("postgres {} {} {}", of_system.text(), of_database.text(), slot),
                  of_system.number<std::uint32_t>(), parse_lsn(of_system.text()), of_database.flag()};
    if (server.timeline > 1) server.forks = read_forks(replication, server.timeline);
    return server;
}

std::string database_in(const std::string& identity) { return identity.substr(0, identity.rfind(' ')); }

std::string slot_in(const std::string& identity) { return identity.substr(identity.rfind(' ') + 1); }

std::optional<Slot> read_slot(Connection& connection, const std::string& name) {
    const Result found = connection.query(fmt::format(slot_query, wal_end_sql), {name});
    if (found.empty()) return std::nullopt;
    Fields fields = found.first();
    Slot slot{.ours_in_kind = fields.flag(),
              .two_phase = fields.flag(),
              .active_pid = fields.number<int>(),
              .invalidation = fields.text(),
              .unreserved = fields.flag(),
              .failover = fields.flag(),
              .synced = fields.flag(),
              .confirmed = parse_lsn(fields.text()),
              .held_bytes = fields.number<std::uint64_t>()};
    if (fields.flag()) slot.room_bytes = fields.number<std::uint64_t>();
    return slot;
}

void enable_failover(const Address& address, const std::string& slot, const std::stop_token& stop) {
    Connection replication{address, stop, Connection::Mode::replication};
    replication.execute(fmt::format("ALTER_REPLICATION_SLOT {} (FAILOVER true)", quote(slot)));
}

// The server may take a moment to notice that a process which just ended is gone.
void drop_slot(Connection& connection, const std::string& name, const std::stop_token& stop) {
    const auto deadline = Clock::now() + 5s;
    for (auto slot = read_slot(connection, name); slot && slot->ours_in_kind; slot = read_slot(connection, name)) {
        if (slot->active_pid == 0) {
            connection.query("SELECT pg_drop_replication_slot($1)", {name});
        } else if (Clock::now() < deadline) {
            sleep_for(50ms, stop);
        } else {
            throw Error{ErrorKind::needs_person,
                        fmt::format("replication slot {} is in use by pid {} at the source", name, slot->active_pid),
                        "Stop what reads it, and run the same command again."};
        }
    }
}

Problems check_settings(Connection& connection, int slots_needed) {
    const Result settings = connection.execute(
        "SELECT current_setting('wal_level'), pg_is_in_recovery(), current_setting('max_replication_slots'),"
        " (SELECT count(*) FROM pg_replication_slots)");
    Fields fields = settings.first();
    Problems problems;
    if (const std::string level = fields.text(); level != "logical") {
        problems.push_back(
            {fmt::format("the source has wal_level = {}, which records too little to decode", level),
             "As a superuser run this, then restart Postgres:", "ALTER SYSTEM SET wal_level = logical;"});
    }
    if (fields.flag() && connection.version() < 16) {
        problems.push_back({"the source is a standby, which cannot be decoded from before Postgres 16",
                            "Give the address of the primary."});
    }
    const int most = fields.number<int>();
    const int used = fields.number<int>();
    if (most - used < slots_needed) {
        problems.push_back({fmt::format("{} of max_replication_slots = {} are in use, and a copy needs {} more", used,
                                        most, slots_needed),
                            "Drop unused slots, or as a superuser run this and restart Postgres:",
                            fmt::format("ALTER SYSTEM SET max_replication_slots = {};", used + 4)});
    }
    return problems;
}

}  // namespace tailrace::postgres
