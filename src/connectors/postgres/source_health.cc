#include "connectors/postgres/source_health.h"

#include <fmt/format.h>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/sql.h"

namespace tailrace::postgres {
namespace {

constexpr std::uint64_t low_room_divisor = 4;
constexpr std::uint64_t much_wal_factor = 4;

// A standby that has logical slots, its own or copies, shows it through the catalog_xmin of its physical slot.
constexpr const char* surroundings_query = R"(
SELECT pg_is_in_recovery(),
       current_setting('hot_standby_feedback')::bool AND current_setting('primary_slot_name') <> '',
       pg_size_bytes(current_setting('max_wal_size')), pg_size_bytes(current_setting('max_slot_wal_keep_size')),
       CASE WHEN regexp_split_to_array(lower(current_setting('synchronous_standby_names')), '[\s,"()]+')
                 && ARRAY['*', nullif(lower(current_setting('application_name')), '')]
            THEN current_setting('synchronous_standby_names') END,
       EXISTS (SELECT FROM pg_replication_slots WHERE slot_type = 'physical' AND catalog_xmin IS NOT NULL),
       count(awaited) > 0,
       string_agg(awaited, ', ') FILTER (WHERE awaited NOT IN (SELECT slot_name FROM pg_replication_slots WHERE active))
FROM regexp_split_to_table(lower(current_setting('synchronized_standby_slots', true)), '[\s,"]+') awaited
WHERE awaited <> '')";

std::optional<Problem> wal_warning(const std::string& name, const Slot& slot, const Surroundings& server) {
    const std::string make_room =
        "Let the sync catch up, end any long transaction at the source, or raise max_slot_wal_keep_size. A slot that "
        "is lost takes a new copy of every table.";
    if (slot.unreserved) {
        return Problem::warning(
            fmt::format("replication slot {} holds more WAL than max_slot_wal_keep_size allows, and may be "
                        "lost at the next checkpoint",
                        name),
            make_room);
    }
    if (slot.room_bytes && server.keep_limit_bytes && *slot.room_bytes < *server.keep_limit_bytes / low_room_divisor) {
        return Problem::warning(
            fmt::format("replication slot {} has little room left under max_slot_wal_keep_size = {}", name,
                        human_size(*server.keep_limit_bytes)),
            make_room);
    }
    if (const std::uint64_t much = server.usual_wal_bytes * much_wal_factor;
        !server.keep_limit_bytes && slot.held_bytes > much) {
        return Problem::warning(
            fmt::format("replication slot {} holds more than {} of WAL, and nothing limits it", name, human_size(much)),
            "Let the sync catch up, end any long transaction at the source, or drop the source. Set "
            "max_slot_wal_keep_size to protect its disk.");
    }
    return std::nullopt;
}

std::optional<Problem> failover_warning(const std::string& name, const Slot& slot, const Surroundings& server,
                                        bool expects_failover) {
    if (slot.failover && !server.absent_standbys.empty()) {
        return Problem::warning(
            fmt::format("the stream is held back: synchronized_standby_slots names {}, which no standby uses",
                        server.absent_standbys),
            "Bring that standby back, or take it out of the setting.");
    }
    if (expects_failover && server.version < 17) {
        return Problem::warning(
            fmt::format("before version 17, Postgres does not carry replication slot {} over a failover", name),
            "Have the cluster's manager copy the slot, or run with --on-gap recopy.");
    }
    if (expects_failover && !server.has_standby_with_slots) {
        return Problem::warning(
            fmt::format("no standby has a copy of replication slot {}, so a failover would lose it", name),
            "On the standby, set sync_replication_slots = on, hot_standby_feedback = on, primary_slot_name, "
            "and a dbname in primary_conninfo.");
    }
    if (slot.failover && server.has_standby_with_slots && !server.waits_for_standbys) {
        return Problem::warning(
            "synchronized_standby_slots is empty, so the log may get ahead of the standby, and a failover "
            "would then leave a gap",
            "On the primary, name the standby's physical slot in that setting.");
    }
    return std::nullopt;
}

}  // namespace

Surroundings read_surroundings(Connection& connection) {
    const Result found = connection.query(surroundings_query);
    Fields fields = found.first();
    Surroundings server{connection.version(), fields.flag(), fields.flag(), fields.number<std::uint64_t>()};
    if (const auto limit = fields.number<std::int64_t>(); limit >= 0)
        server.keep_limit_bytes = static_cast<std::uint64_t>(limit);
    server.synchronous_standbys = fields.text();
    server.has_standby_with_slots = fields.flag();
    server.waits_for_standbys = fields.flag();
    server.absent_standbys = fields.text();
    return server;
}

Problems slot_warnings(const std::string& name, const std::optional<Slot>& slot, const Surroundings& server,
                       bool expects_failover) {
    Problems warnings;
    if (server.standby && !server.sends_feedback) {
        warnings.push_back(
            Problem::warning("the source is a standby whose primary may remove catalog rows that the slot needs",
                             "On the standby, set hot_standby_feedback = on and primary_slot_name."));
    }
    if (!server.standby && !server.synchronous_standbys.empty()) {
        warnings.push_back(Problem::warning(
            fmt::format("synchronous_standby_names = {} matches tailrace: the application's commits may wait for it, "
                        "and be released by it though no standby has them",
                        literal(server.synchronous_standbys)),
            "Name the real standbys in that setting."));
    }
    if (!slot || !slot->invalidation.empty()) return warnings;
    if (auto found = wal_warning(name, *slot, server)) warnings.push_back(*std::move(found));
    if (server.standby) return warnings;
    if (auto found = failover_warning(name, *slot, server, expects_failover)) warnings.push_back(*std::move(found));
    return warnings;
}

}  // namespace tailrace::postgres
