#include "connectors/postgres/source_history.h"

#include <fmt/format.h>

#include "base/error_code.h"
#include "connectors/postgres/sql.h"

namespace tailrace::postgres {
namespace {

Error refusal(std::string message, std::string remedy) {
    return {ErrorKind::needs_person, std::move(message), std::move(remedy)};
}

// This is never a gap: copying again would fill the targets from the wrong database.
Error other_source(const std::string& logged, const std::string& found, const std::string& source_name) {
    if (database_in(logged) == database_in(found)) {
        return refusal(
            fmt::format("the log of {} was captured through replication slot {}, not {}", source_name, slot_in(logged),
                        slot_in(found)),
            fmt::format("Pass --slot {}. For another slot, give another --data or another --name.", slot_in(logged)));
    }
    return refusal(fmt::format("the data directory holds the log of another source under the name {}: this is not the "
                               "database that it was captured from",
                               source_name),
                   "Check the address. For a different database, give another --data or another --name.");
}

Error other_owner(const std::string& slot) {
    return refusal(
        fmt::format("replication slot {} exists, and belongs to another data directory or program", slot),
        fmt::format(
            "To go on from a slot that is Debezium's or your own, with no copy, pass --slot {} --snapshot never, or "
            "for "
            "connector files, run --take-over. Otherwise use that directory with --data, or choose another --name or "
            "--slot. If nothing needs the slot, run SELECT pg_drop_replication_slot({}) at the source.",
            slot, literal(slot)));
}

std::optional<Error> obstacle_to_takeover(const Slot& slot, const std::string& name) {
    const auto cannot = [&](const std::string& why, std::string remedy) {
        return refusal(fmt::format("replication slot {} cannot be taken over: {}", name, why), std::move(remedy));
    };
    const std::string another = "Name another slot, or none, and let tailrace make a first copy.";
    if (!slot.ours_in_kind) return cannot("it is not a pgoutput slot of this database", another);
    if (slot.two_phase) return cannot("it decodes transactions before they commit (two_phase)", another);
    if (!slot.invalidation.empty())
        return cannot("it was invalidated, since " + explain_invalidation(slot.invalidation), another);
    if (slot.active_pid != 0) {
        return cannot(fmt::format("it is in use by pid {}", slot.active_pid),
                      "Stop what reads it, and run the same command again.");
    }
    return std::nullopt;
}

// A position that a standby gave may lie past a fork that it went through itself. Its slot shows that it is the same
// server, for a standby's own slots are never copied; and the stream still checks the last commit.
std::optional<Error> break_in_wal(const WalPosition& kept, const Server& server, const std::optional<Slot>& slot) {
    if (server.standby && server.wal_end < kept.lsn) {
        return Error{ErrorKind::passing,
                     fmt::format("the source is a standby that has not yet replayed up to the log's position {}",
                                 to_text(kept.lsn)),
                     "Check that it follows its primary."};
    }
    if (server.timeline != kept.timeline) {
        const auto fork = server.forks.find(kept.timeline);
        if (fork == server.forks.end()) {
            return history_gap(fmt::format(
                "the source is on timeline {}, which does not continue the log's timeline {}: it was restored from a "
                "backup, or is a former primary",
                server.timeline, kept.timeline));
        }
        if (fork->second < kept.lsn && !(kept.from_standby && slot && !slot->synced)) {
            return history_gap(fmt::format(
                "the source left timeline {} at {}, before the log's position {}: it failed over to a standby that was "
                "behind (see synchronized_standby_slots), or was restored from a backup",
                kept.timeline, to_text(fork->second), to_text(kept.lsn)));
        }
    }
    if (server.wal_end < kept.lsn) {
        return history_gap(
            fmt::format("the source's WAL ends at {}, before the log's position {}: it was restored from a backup",
                        to_text(server.wal_end), to_text(kept.lsn)));
    }
    return std::nullopt;
}

std::optional<Error> break_in_slot(const WalPosition& kept, const Server& server, const std::optional<Slot>& slot,
                                   const std::string& name) {
    const std::string since = to_text(kept.lsn);
    if (!slot) {
        return history_gap(fmt::format(
            "replication slot {} is missing{}, so the changes since {} are lost", name,
            server.timeline != kept.timeline ? " after a failover (see sync_replication_slots)" : "", since));
    }
    if (!slot->invalidation.empty()) {
        return history_gap(fmt::format("replication slot {} was invalidated, so the changes since {} are lost: {}",
                                       name, since, explain_invalidation(slot->invalidation)));
    }
    if (slot->confirmed > kept.lsn) {
        return history_gap(
            fmt::format("replication slot {} is at {}, ahead of the log at {}: something else advanced it, or the data "
                        "directory was restored from a backup",
                        name, to_text(slot->confirmed), since));
    }
    return std::nullopt;
}

}  // namespace

Error history_gap(std::string message) {
    return {ErrorKind::needs_person, std::move(message),
            "If the address leads to the right server, run with --on-gap recopy (on_gap: recopy), which replaces the "
            "slot and copies every table again.",
            error_code::history_gap};
}

bool starts_without_copy(const CaptureState& state, const SourceOptions& options) {
    return options.skip_first_copy && state.position.encoded.empty() && !state.any_in_log();
}

bool takes_over(const CaptureState& state, const std::optional<Slot>& slot, const SourceOptions& options) {
    return slot && !options.slot.empty() && starts_without_copy(state, options);
}

std::optional<Error> break_in_history(const CaptureState& state, const WalPosition& kept, const Server& server,
                                      const std::optional<Slot>& slot, const SourceOptions& options) {
    const std::string name = slot_name(options);
    if (!state.source_identity.empty() && state.source_identity != server.identity)
        return other_source(state.source_identity, server.identity, options.name);
    if (slot && slot->synced && server.standby) {
        return Error{
            ErrorKind::passing,
            fmt::format("the source is a standby, whose copy of replication slot {} cannot be read until it is "
                        "promoted",
                        name),
            "Give the primary's address, or both hosts. To decode from this standby, name another --slot."};
    }
    if (takes_over(state, slot, options)) return obstacle_to_takeover(*slot, name);
    if (options.must_take_over && starts_without_copy(state, options)) {
        return refusal(
            fmt::format("there is no replication slot {} to take over", name),
            "Check the slot's name and the address. To start with a copy instead, do not ask for a takeover.");
    }
    const bool has_position = !state.position.encoded.empty();
    if (slot && (!has_position || !slot->ours_in_kind)) return other_owner(name);
    if (!slot && (!has_position || !state.any_in_log())) return std::nullopt;
    if (auto broken = break_in_wal(kept, server, slot)) return broken;
    return break_in_slot(kept, server, slot, name);
}

std::string explain_invalidation(const std::string& reason) {
    if (reason == "wal_removed") return "it held more WAL than max_slot_wal_keep_size allows";
    if (reason == "rows_removed") return "the primary removed catalog rows that it needed (see hot_standby_feedback)";
    if (reason == "wal_level_insufficient") return "the primary's wal_level was lowered";
    if (reason == "idle_timeout") return "it was unused for longer than idle_replication_slot_timeout";
    return "the server gives the reason " + reason;
}

}  // namespace tailrace::postgres
