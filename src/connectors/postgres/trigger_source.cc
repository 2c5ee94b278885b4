#include "connectors/postgres/trigger_source.h"

#include <fmt/format.h>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/handover.h"
#include "connectors/postgres/lineage.h"
#include "connectors/postgres/source_review.h"
#include "connectors/postgres/source_session.h"
#include "connectors/postgres/trigger_audit.h"
#include "connectors/postgres/trigger_install.h"
#include "connectors/postgres/trigger_session.h"
#include "pipeline/recorder.h"
#include "pipeline/source_checks.h"

namespace tailrace::postgres {
namespace {

// Every writer must be able to run the functions, so only the schema's USAGE keeps others from calling them by name.
constexpr const char* all_readers_query = R"(
SELECT string_agg(DISTINCT reader.rolname::text, ', ') FROM pg_roles reader, pg_roles every
WHERE every.rolname = 'pg_read_all_data' AND reader.rolcanlogin AND NOT reader.rolsuper
  AND reader.rolname <> current_user AND pg_has_role(reader.oid, every.oid, 'MEMBER'))";

Error on_a_standby() {
    return {ErrorKind::needs_person, "the source is a standby, and capture by triggers has to write to it",
            "Give the primary's address."};
}

class TriggerSource final : public Source {
public:
    TriggerSource(Address address, SourceOptions options)
        : address_(std::move(address)), options_(std::move(options)), schema_(audit_schema(options_)) {}

    [[nodiscard]] SourceTraits traits() const override {
        return {.transactions = true, .exact_positions = true, .chunks = true};
    }
    [[nodiscard]] bool is_before(const Position& earlier, const Position& later) const override {
        return !TriggerPosition::decode(earlier).ended.includes(TriggerPosition::decode(later).ended);
    }

    Survey survey(const CaptureState& state, bool capturing, const std::stop_token& stop) override {
        Survey found;
        found.problems = refuse_what_is_for_slots(options_, "capture by triggers");
        try {
            survey(*connect_control(address_, options_, stop), state, capturing, found);
        } catch (const Error& error) {
            found.problems.push_back(Problem::from(error));
        }
        return found;
    }

    std::unique_ptr<SourceSession> open(Recorder& recorder, const std::stop_token& stop) override {
        const Address address = badged(address_, options_.folder, recorder.log_id(), "source");
        std::unique_ptr<Connection> control = connect_control(address, options_, stop);
        if (control->query("SELECT pg_is_in_recovery()").first().flag())
            throw Error{ErrorKind::passing, on_a_standby().message(), on_a_standby().remedy()};
        last_reached_ = control->pinned(address);
        const std::string identity = identify(*control);
        check_identity(recorder.state(), identity);
        evict_former_owners(*control, address, recorder, stop);
        const TriggerPosition position = TriggerPosition::decode(recorder.state().position);
        if (auto broken = break_in_audit(read_audit_state(*control, schema_), position, schema_)) throw Error{*broken};
        if (recorder.state().source_identity.empty()) recorder.mark(mark::SourceBound{identity});
        return open_trigger_session(*last_reached_, std::move(control), options_, recorder, stop);
    }

    // Only at the server that showed the gap.
    void discard_history(const std::stop_token& stop) override {
        if (!last_reached_) fail_invariant("history was discarded before any gap was found");
        uninstall_triggers(*connect_control(*last_reached_, options_, stop), options_, stop);
    }

    std::optional<std::uint64_t> held_bytes() override { return health().held_bytes; }

    SourceHealth health() override {
        const std::unique_ptr<Connection> control = connect_control(address_, options_, {});
        if (!read_audit_state(*control, schema_).installation.empty()) return {audit_bytes(*control, schema_)};
        return {0, {Problem::warning("its audit table is missing", "`tailrace check` says what to do.")}};
    }

    [[nodiscard]] std::string footprint() const override {
        return fmt::format("schema {} and its triggers at {}", schema_, address_.label());
    }

    Problems remove(const std::string& identity, const std::optional<CaptureState>& state) override {
        const std::unique_ptr<Connection> control = connect_control(address_, options_, {});
        if (!identity.empty() && identify(*control) != identity) {
            return {{fmt::format("{} is no longer the database that was captured, so nothing was removed there",
                                 address_.label()),
                     "If the old one still runs, run there:", fmt::format("DROP SCHEMA {} CASCADE;", quote(schema_))}};
        }
        const AuditState audit = read_audit_state(*control, schema_);
        if (!audit.is_ours) return {};
        if (state && !audit.installation.empty() &&
            audit.installation != TriggerPosition::decode(state->position).installation) {
            return {{fmt::format("another data directory has schema {}, so nothing was removed there", schema_)}};
        }
        uninstall_triggers(*control, options_, {});
        return {};
    }

private:
    std::string identify(Connection& control) const {
        return fmt::format("{}{}/{}", trigger_identity_prefix, lineage_name(control), options_.name);
    }

    void check_identity(const CaptureState& state, const std::string& identity) const {
        if (state.source_identity.empty() || state.source_identity == identity) return;
        if (!state.source_identity.starts_with(trigger_identity_prefix)) {
            throw Error{ErrorKind::needs_person, fmt::format("source {} was not captured by triggers", options_.name),
                        "Leave out --capture triggers. To change over, drop the source and sync again."};
        }
        throw Error{
            ErrorKind::needs_person,
            fmt::format("the log of {} was captured from another database than {}", options_.name, address_.label()),
            "Check the address. For another database, give another --data or another --name."};
    }

    void survey(Connection& control, const CaptureState& state, bool capturing, Survey& found) const {
        found.instance = instance_of(control);
        found.identity = identify(control);
        check_identity(state, found.identity);
        const Catalog catalog = read_catalog(
            control, options_, [&](const ListedRelation& listed) { return is_of_interest(listed, state, options_); });
        if (catalog.on_standby) throw on_a_standby();
        const AuditState audit = read_audit_state(control, schema_);
        if (!audit.has_schema && !catalog.may_create) {
            found.problems.push_back(
                {fmt::format("role {} may not create schema {}, for the audit table", quote(catalog.role), schema_),
                 "As the database's owner, run:",
                 fmt::format("GRANT CREATE ON DATABASE {} TO {};", quote(catalog.database), quote(catalog.role))});
        }
        if (!capturing)
            report_break(break_in_audit(audit, TriggerPosition::decode(state.position), schema_), options_, found);
        if (!shows_wal_position(control)) found.problems.push_back(lastval_warning());
        Review tables = review(catalog, state, options_);
        for (const Problems* some : {&tables.stops, &tables.refusals, &tables.warnings})
            found.problems.append_range(*some);
        if (const std::string readers = control.query(all_readers_query).first().text(); !readers.empty()) {
            found.problems.push_back(Problem::warning(
                fmt::format("through pg_read_all_data, {} can call the functions of schema {}, and so send made-up "
                            "changes to the targets",
                            readers, schema_),
                "Unless those roles are trusted, grant them SELECT on tables instead."));
        }
        found.tables = std::move(tables.tables);
        found.lineage = read_lineage(control, found.tables);
    }

    const Address address_;
    const SourceOptions options_;
    const std::string schema_;
    std::optional<Address> last_reached_;
};

}  // namespace

std::unique_ptr<Source> make_trigger_source(Address address, SourceOptions options) {
    return std::make_unique<TriggerSource>(std::move(address), std::move(options));
}

}  // namespace tailrace::postgres
