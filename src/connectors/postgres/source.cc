#include "connectors/postgres/source.h"

#include <fmt/format.h>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/errors.h"
#include "connectors/postgres/handover.h"
#include "connectors/postgres/lineage.h"
#include "connectors/postgres/source_health.h"
#include "connectors/postgres/source_history.h"
#include "connectors/postgres/source_review.h"
#include "connectors/postgres/source_session.h"
#include "connectors/postgres/source_spool.h"
#include "connectors/postgres/trigger_source.h"
#include "log/commons.h"
#include "pipeline/recorder.h"
#include "pipeline/source_checks.h"

namespace tailrace::postgres {
namespace {

constexpr const char* unpublished_query = R"(
SELECT string_agg(wanted::regclass::text, ', ') FROM unnest($2::oid[]) wanted WHERE wanted NOT IN (
  SELECT coalesce(pg_partition_root(class.oid), class.oid) FROM pg_publication_tables
  JOIN pg_namespace space ON nspname = schemaname JOIN pg_class class ON relnamespace = space.oid AND relname = tablename
  WHERE pubname = $1))";

// A slot decodes each change with the publication as it was then, so publishing a table now is too late.
std::optional<Problem> check_published_for_takeover(Connection& control, const std::vector<SchemaPtr>& tables,
                                                    const SourceOptions& options) {
    std::vector<Oid> oids;
    oids.reserve(tables.size());
    for (const SchemaPtr& table : tables) oids.push_back(static_cast<Oid>(table->id));
    const std::string publication = publication_name(options);
    const std::string missing = control.query(unpublished_query, {publication, oid_array(oids)}).first().text();
    if (missing.empty()) return std::nullopt;
    return Problem{
        fmt::format("replication slot {} cannot be taken over for {}: publication {} does not have them, so their "
                    "changes so far would be missed",
                    options.slot, missing, publication),
        "Name the slot's own publication with --publication, and leave other tables out with --tables or --exclude. "
        "They get a copy when they are added later."};
}

class PostgresSource final : public Source {
public:
    PostgresSource(Address address, SourceOptions options)
        : address_(std::move(address)), options_(std::move(options)), slot_(slot_name(options_)) {}

    [[nodiscard]] SourceTraits traits() const override {
        return {.transactions = true, .exact_positions = true, .chunks = true};
    }
    [[nodiscard]] bool is_before(const Position& earlier, const Position& later) const override {
        return WalPosition::decode(earlier).lsn < WalPosition::decode(later).lsn;
    }

    Survey survey(const CaptureState& state, bool capturing, const std::stop_token& stop) override {
        Survey found;
        if (state.source_identity.starts_with(trigger_identity_prefix)) {
            found.problems.push_back(
                {fmt::format("source {} was captured by triggers", options_.name),
                 "Pass --capture triggers (capture: triggers). To change over, drop the source and sync again."});
            return found;
        }
        try {
            survey(state, capturing, stop, found);
        } catch (const Error& error) {
            found.problems.push_back(Problem::from(error));
        }
        return found;
    }

    std::unique_ptr<SourceSession> open(Recorder& recorder, const std::stop_token& stop) override {
        Reached reached = reach_as_owner(recorder, stop);
        last_reached_ = reached.address;
        return open_session(std::move(reached), options_, stall_restarts_, recorder, stop);
    }

    // Only at the server that showed the gap. The spool goes second: without it, a sound slot would look advanced.
    void discard_history(const std::stop_token& stop) override {
        check(last_reached_.has_value(), "history was discarded before any gap was found");
        drop_slot(*connect_control(*last_reached_, options_, stop), slot_, stop);
        discard_spool(options_.spool);
    }

    std::optional<std::uint64_t> held_bytes() override { return health().held_bytes; }

    SourceHealth health() override {
        const std::unique_ptr<Connection> control = connect_control(address_, options_, {});
        const std::optional<Slot> slot = read_slot(*control, slot_);
        SourceHealth found{.warnings = warnings(*control, slot)};
        if (!slot) return found;
        found.held_bytes = slot->held_bytes;
        found.room_bytes = slot->room_bytes;
        if (slot->invalidation.empty()) return found;
        found.warnings.push_back(as_warning(Problem::from(history_gap(
            fmt::format("replication slot {} was invalidated: {}", slot_, explain_invalidation(slot->invalidation))))));
        return found;
    }

    [[nodiscard]] std::string footprint() const override {
        return fmt::format("{} at {}", own_objects(), address_.label());
    }

    Problems remove(const std::string& identity, const std::optional<CaptureState>& state) override {
        const std::unique_ptr<Connection> control = connect_control(address_, options_, {});
        if (!identity.empty()) {
            Connection replication{control->pinned(address_), {}, Connection::Mode::replication};
            if (identify(replication, slot_).identity != identity) {
                return {{fmt::format("{} is no longer the database that was captured, so nothing was removed there",
                                     address_.label()),
                         fmt::format("If the old one still runs, drop {} in it.", own_objects())}};
            }
        }
        if (state && state->position.encoded.empty() && read_slot(*control, slot_))
            return {{fmt::format("another data directory has {}, so nothing was removed there", own_objects())}};
        drop_slot(*control, slot_, {});
        return options_.manage_publication ? drop_publications(*control) : Problems{};
    }

private:
    static Problem as_warning(Problem problem) {
        problem.severity = Problem::Severity::warning;
        return problem;
    }

    // The last owner may have taken up every WAL sender.
    Reached reach_as_owner(Recorder& recorder, const std::stop_token& stop) const {
        const Address address = badged(address_, options_.folder, recorder.log_id(), "source");
        try {
            return reach_server(address, recorder.state(), options_, stop);
        } catch (const Error& error) {
            if (address.badge && error.code() == sqlstate::too_many_connections)
                evict_former_owners(*connect_control(address, options_, stop), address, recorder, stop);
            throw;
        }
    }

    [[nodiscard]] std::string own_objects() const {
        if (!options_.manage_publication) return "replication slot " + slot_;
        const std::string publication = publication_name(options_);
        return publication == slot_ ? "replication slot and publication " + slot_
                                    : fmt::format("replication slot {} and publication {}", slot_, publication);
    }

    Problems warnings(Connection& control, const std::optional<Slot>& slot) const {
        return slot_warnings(slot_, slot, read_surroundings(control), address_.names_several_hosts());
    }

    void survey(const CaptureState& state, bool capturing, const std::stop_token& stop, Survey& found) {
        std::optional<Reached> reached;
        std::optional<Error> unreached;
        try {
            reached = reach_server(address_, state, options_, stop);
        } catch (const Error& error) {
            // A role that may not replicate, or a server that is not set up for it, may have more problems to list.
            if (error.kind() == ErrorKind::passing && error.code() != sqlstate::too_many_connections) throw;
            unreached = error;
        }
        const std::unique_ptr<Connection> control =
            connect_control(reached ? reached->address : address_, options_, stop);
        found.instance = instance_of(*control);
        std::optional<Slot> slot = read_slot(*control, slot_);
        if (slot && capturing) slot->confirmed = {};
        const bool taking_over = takes_over(state, slot, options_);
        const bool copying = !taking_over && (!state.any_in_log() || !state.awaiting_copy().empty());
        // A worker that hangs in a copy has the slot that the next will need, until that one opens the source.
        const bool may_free_slot = common_place(options_.folder) && !state.position.encoded.empty();
        found.problems = check_settings(*control, (slot ? 0 : 1) + (copying && !may_free_slot ? 1 : 0));
        const auto wanted = [&](const ListedRelation& listed) { return is_of_interest(listed, state, options_); };
        const Catalog catalog = read_catalog(*control, options_, wanted);
        if (reached) {
            found.identity = reached->server.identity;
            survey_history(state, reached->server, slot, found);
            if (!state.source_identity.empty() && state.source_identity != found.identity) return;
        } else if (unreached->code() == sqlstate::insufficient_privilege) {
            found.problems.push_back(
                {fmt::format("role {} lacks the REPLICATION privilege", quote(catalog.role)),
                 "As a superuser, run:", fmt::format("ALTER ROLE {} REPLICATION;", quote(catalog.role))});
        } else {
            found.problems.push_back(Problem::from(*unreached));
        }
        Review tables = review(catalog, state, options_);
        for (const Problems* some : {&tables.stops, &tables.refusals, &tables.warnings})
            found.problems.append_range(*some);
        if (reached && reached->server.standby && !tables.statements.empty()) {
            found.problems.push_back({"the source is a standby, where tailrace cannot publish its tables",
                                      "On the primary, run:", join(tables.statements, " "),
                                      state.any_in_log() ? Problem::Severity::warning : Problem::Severity::blocking});
        }
        if (auto problem = taking_over ? check_published_for_takeover(*control, tables.tables, options_) : std::nullopt)
            found.problems.push_back(*std::move(problem));
        found.problems.append_range(warnings(*control, slot));
        found.tables = std::move(tables.tables);
        found.lineage = read_lineage(*control, found.tables);
    }

    void survey_history(const CaptureState& state, const Server& server, const std::optional<Slot>& slot,
                        Survey& found) const {
        report_break(break_in_history(state, kept_position(state, options_), server, slot, options_), options_, found);
    }

    Problems drop_publications(Connection& control) const {
        Problems left;
        const std::string name = publication_name(options_);
        for (const std::string& publication : {name, inserts_publication(name)}) {
            if (control.query("SELECT FROM pg_publication WHERE pubname = $1", {publication}).empty()) continue;
            const std::string sql = fmt::format("DROP PUBLICATION IF EXISTS {};", quote(publication));
            try {
                control.execute(sql);
            } catch (const Error& error) {
                if (error.code() == sqlstate::insufficient_privilege) {
                    left.push_back({fmt::format("publication {} is another role's, and stays", publication),
                                    "As its owner, run:", sql});
                } else if (error.code() == sqlstate::read_only_transaction) {
                    left.push_back({fmt::format("publication {} stays, since the source is a standby", publication),
                                    "On the primary, run:", sql});
                } else {
                    throw;
                }
            }
        }
        return left;
    }

    const Address address_;
    const SourceOptions options_;
    const std::string slot_;
    std::optional<Address> last_reached_;
    unsigned stall_restarts_ = 0;
};

}  // namespace

std::unique_ptr<Source> make_source(Address address, SourceOptions options) {
    if (options.capture == CaptureMethod::triggers) return make_trigger_source(std::move(address), std::move(options));
    return std::make_unique<PostgresSource>(std::move(address), std::move(options));
}

}  // namespace tailrace::postgres
