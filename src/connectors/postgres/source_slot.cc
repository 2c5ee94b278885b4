#include "connectors/postgres/source_slot.h"

#include <fmt/format.h>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/sql.h"

namespace tailrace::postgres {

std::string slot_name(const std::string& source_name) { return "tailrace_" + source_name; }

std::string start_again(const std::string& source_name) {
    return fmt::format("Targets need a new copy: run `tailrace drop {}`, empty their tables, and sync again.",
                       source_name);
}

Server identify(Connection& replication, const std::string& source_name) {
    const Result system = replication.execute("IDENTIFY_SYSTEM");
    Fields fields = system.first();
    Server server{fields.text(), fields.number<std::uint32_t>(), parse_lsn(fields.text())};
    const Result database = replication.execute("SELECT oid FROM pg_database WHERE datname = current_database()");
    server.identity =
        fmt::format("postgres {} {} {}", server.identity, database.first().text(), slot_name(source_name));
    return server;
}

std::optional<Slot> read_slot(Connection& connection, const std::string& name) {
    const Result found = connection.query(
        "SELECT plugin = 'pgoutput' AND database = current_database(), active_pid,"
        " wal_status = 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL, confirmed_flush_lsn,"
        " CASE WHEN NOT pg_is_in_recovery() THEN greatest(pg_current_wal_lsn() - restart_lsn, 0) END "
        "FROM pg_replication_slots s WHERE slot_name = $1",
        {name});
    if (found.empty()) return std::nullopt;
    Fields fields = found.first();
    return Slot{fields.flag(), fields.number<int>(), fields.flag(), parse_lsn(fields.text()),
                fields.number<std::uint64_t>()};
}

std::optional<Problem> break_in_history(const CaptureState& state, const Server& server,
                                        const std::optional<Slot>& slot, const std::string& source_name) {
    const std::string name = slot_name(source_name);
    const WalPosition position = WalPosition::decode(state.position);
    const auto gap = [&](std::string message) { return Problem{std::move(message), start_again(source_name)}; };
    if (!state.source_identity.empty() && state.source_identity != server.identity) {
        return Problem{
            fmt::format("the data directory holds the log of another source under the name {}: this is not the "
                        "database that it was captured from",
                        source_name),
            "Check the address. For a different database, give another --data or another --name."};
    }
    if (slot && (state.position.encoded.empty() || !slot->ours_in_kind)) {
        return Problem{
            fmt::format("replication slot {} exists, and belongs to another data directory", name),
            fmt::format("Use that directory with --data, or choose another --name. If the directory is gone for "
                        "good, run SELECT pg_drop_replication_slot({}) at the source.",
                        literal(name))};
    }
    if (!slot && !state.any_in_log()) return std::nullopt;
    if (server.timeline != position.timeline) {
        return gap(
            fmt::format("the source is on timeline {} and the log on {}: it was restored from a backup or failed over",
                        server.timeline, position.timeline));
    }
    if (server.flushed < position.lsn) {
        return gap(
            fmt::format("the source's WAL ends at {}, before the log's position {}: it was restored from a backup",
                        to_text(server.flushed), to_text(position.lsn)));
    }
    if (!slot)
        return gap(fmt::format("replication slot {} is missing, so the changes since {} are lost", name,
                               to_text(position.lsn)));
    if (slot->lost) {
        return gap(
            fmt::format("replication slot {} was invalidated, so the changes since {} are lost (see "
                        "max_slot_wal_keep_size)",
                        name, to_text(position.lsn)));
    }
    if (slot->confirmed > position.lsn) {
        return gap(
            fmt::format("replication slot {} is at {}, ahead of the log at {}: something else advanced it, or the data "
                        "directory was restored from a backup",
                        name, to_text(slot->confirmed), to_text(position.lsn)));
    }
    return std::nullopt;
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
    if (fields.flag()) problems.push_back({"the source is a standby", "Give the address of the primary."});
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

std::optional<Problem> check_synchronous_standbys(Connection& connection) {
    const Result found = connection.query(
        "SELECT current_setting('synchronous_standby_names') WHERE regexp_split_to_array(lower(current_setting("
        "'synchronous_standby_names')), '[\\s,()\"]+') && ARRAY['*', "
        "nullif(lower(current_setting('application_name')), '')]");
    if (found.empty()) return std::nullopt;
    return Problem{
        fmt::format("synchronous_standby_names = {} matches tailrace: the application's commits may wait for it, and "
                    "be released by it though no standby has them",
                    literal(found.first().text())),
        "Name the real standbys in that setting.",
        {},
        Problem::Severity::warning};
}

}  // namespace tailrace::postgres
