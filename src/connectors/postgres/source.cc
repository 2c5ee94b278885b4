#include "connectors/postgres/source.h"

#include <fmt/format.h>

#include "connectors/postgres/details.h"
#include "connectors/postgres/errors.h"
#include "connectors/postgres/lineage.h"
#include "connectors/postgres/source_chunks.h"
#include "connectors/postgres/source_slot.h"
#include "connectors/postgres/source_snapshot.h"
#include "connectors/postgres/source_stream.h"

namespace tailrace::postgres {
namespace {

using namespace std::chrono_literals;

// Our own commits must not wait for a standby. The stream waits while we read the catalog, so those reads must not wait
// long for a lock, and are planned once.
constexpr const char* control_settings =
    "SET synchronous_commit = local; SET lock_timeout = '10s'; SET plan_cache_mode = force_generic_plan";

// Whether the role may replicate is found by trying: managed services grant that in ways of their own.
Server identify_server(const Address& address, const SourceOptions& options, const std::stop_token& stop) {
    Connection replication{address, stop, Connection::Mode::replication};
    return identify(replication, options.name);
}

class Session final : public SourceSession {
public:
    Session(const Address& address, const SourceOptions& options, Clock::duration& patience, Recorder& recorder,
            const std::stop_token& stop)
        : address_(address),
          options_(options),
          patience_(patience),
          recorder_(recorder),
          stop_(stop),
          slot_(slot_name(options.name)),
          control_(address, stop),
          server_(identify_server(address, options, stop)),
          tables_(control_, options, recorder, stop) {
        control_.execute(control_settings);
        const std::optional<Slot> slot = checked_slot();
        if (recorder_.state().source_identity.empty()) recorder_.mark(mark::SourceBound{server_.identity});
        if (!slot) recorder_.advance({});
    }

    SourceHealth watch_catalog() override {
        SourceHealth health = tables_.watch();
        if (const auto slot = read_slot(control_, slot_)) health.held_bytes = slot->held_bytes;
        if (auto warning = check_synchronous_standbys(control_)) health.warnings.push_back(*std::move(warning));
        return health;
    }

    // pg_current_wal_lsn() would fall short of asynchronous commits. Committing a record of our own flushes them.
    Position present() override {
        const Result written =
            control_.query("SELECT pg_logical_emit_message(true, $1, '')", {std::string(own_message_prefix)});
        return WalPosition::after_copy(parse_lsn(written.first().text()), server_.timeline).encode();
    }

    // The lasting slot is cloned from the first snapshot's, once the log holds its position. So a slot beside a log
    // with no position is always someone else's, and a failed start leaves none behind.
    std::unique_ptr<Snapshot> take_snapshot(Clock::duration patience) override {
        std::unique_ptr<ExportedSnapshot> exported;
        try {
            exported = std::make_unique<ExportedSnapshot>(address_, control_, patience, stop_);
        } catch (const Error& error) {
            if (error.code() != sqlstate::lock_not_available) throw;
            return nullptr;
        }
        Position position = WalPosition::after_copy(exported->lsn(), server_.timeline).encode();
        if (!checked_slot()) {
            recorder_.advance(position);
            recorder_.drain();
            control_.query("SELECT pg_copy_logical_replication_slot($1, $2, false)", {exported->slot(), slot_});
        }
        return make_snapshot(address_, std::move(exported), std::move(position), control_, tables_);
    }

    std::unique_ptr<ChangeStream> open_stream(const Position& until) override {
        const StreamOptions options{options_.name, checked_slot().value_or(Slot{}).confirmed,
                                    WalPosition::decode(until).lsn, control_.version(), &patience_};
        auto stream = postgres::open_stream(address_, options, tables_, recorder_, stop_);
        checked_slot();  // Only now can no one else move it.
        return stream;
    }

    std::unique_ptr<ChunkReader> open_chunk_reader(const std::stop_token& stop) override {
        return postgres::open_chunk_reader(address_, options_, stop);
    }
    void check_condition(TableId table, const std::string& condition) override {
        postgres::check_condition(address_, tables_.table(table).root().name, condition, stop_);
    }
    [[nodiscard]] bool is_changing(TableId table) const override { return tables_.is_changing(table); }
    [[nodiscard]] bool catalog_is_due() const override { return tables_.catalog_is_due(); }
    [[nodiscard]] bool is_suspended(TableId table) const override { return tables_.is_suspended(table); }

    std::vector<TableDetail> read_details() override {
        std::vector<TableId> tables;
        for (const auto& [id, table] : recorder_.state().tables) tables.push_back(id);
        return postgres::read_details(control_, tables);
    }

private:
    std::optional<Slot> checked_slot() {
        server_.flushed = parse_lsn(control_.query("SELECT pg_current_wal_flush_lsn()").first().text());
        std::optional<Slot> slot = read_slot(control_, slot_);
        if (const auto problem = break_in_history(recorder_.state(), server_, slot, options_.name))
            throw problem->error();
        return slot;
    }

    const Address& address_;
    const SourceOptions& options_;
    Clock::duration& patience_;
    Recorder& recorder_;
    const std::stop_token stop_;
    const std::string slot_;
    Connection control_;
    Server server_;
    SourceTables tables_;
};

class PostgresSource final : public Source {
public:
    PostgresSource(Address address, SourceOptions options)
        : address_(std::move(address)), options_(std::move(options)), slot_(slot_name(options_.name)) {}

    [[nodiscard]] SourceTraits traits() const override {
        return {.transactions = true, .exact_positions = true, .chunks = true};
    }
    [[nodiscard]] bool is_before(const Position& earlier, const Position& later) const override {
        return WalPosition::decode(earlier).lsn < WalPosition::decode(later).lsn;
    }

    Survey survey(const CaptureState& state, bool capturing, const std::stop_token& stop) override {
        Survey found;
        try {
            Connection control{address_, stop};
            control.execute(control_settings);
            survey(control, state, capturing, stop, found);
        } catch (const Error& error) {
            found.problems.push_back(Problem::from(error));
        }
        return found;
    }

    std::unique_ptr<SourceSession> open(Recorder& recorder, const std::stop_token& stop) override {
        return std::make_unique<Session>(address_, options_, patience_, recorder, stop);
    }

    std::optional<std::uint64_t> held_bytes() override {
        Connection control{address_, {}};
        return read_slot(control, slot_).transform([](const Slot& slot) { return slot.held_bytes; });
    }

    [[nodiscard]] std::string footprint() const override {
        return fmt::format("replication slot and publication {} at {}", slot_, address_.label());
    }

    Problems remove(const std::string& identity, const std::optional<CaptureState>& state) override {
        Connection control{address_, {}};
        control.execute(control_settings);
        if (!identity.empty() && identify_server(address_, options_, {}).identity != identity) {
            return {{fmt::format("{} is no longer the database that was captured, so nothing was removed there",
                                 address_.label()),
                     fmt::format("If the old one still runs, drop slot and publication {} in it.", slot_)}};
        }
        if (state && state->position.encoded.empty() && read_slot(control, slot_)) {
            return {{fmt::format("slot and publication {} belong to another data directory, and stay", slot_)}};
        }
        drop_slot(control);
        Problems left;
        for (const std::string& publication : {slot_, inserts_publication(slot_)}) {
            const std::string sql = fmt::format("DROP PUBLICATION IF EXISTS {};", quote(publication));
            try {
                control.execute(sql);
            } catch (const Error& error) {
                if (error.code() != sqlstate::insufficient_privilege) throw;
                left.push_back({fmt::format("publication {} is another role's, and stays", publication),
                                "As its owner, run:", sql});
            }
        }
        return left;
    }

private:
    void survey(Connection& control, const CaptureState& state, bool capturing, const std::stop_token& stop,
                Survey& found) {
        found.instance = instance_of(control);
        std::optional<Slot> slot = read_slot(control, slot_);
        if (slot && capturing) slot->confirmed = {};
        const bool copying = !state.any_in_log() || !state.awaiting_copy().empty();
        found.problems = check_settings(control, (slot ? 0 : 1) + (copying ? 1 : 0));
        const auto wanted = [&](const ListedRelation& listed) { return is_of_interest(listed, state, options_); };
        const Catalog catalog = read_catalog(control, options_, wanted);
        try {
            const Server server = identify_server(address_, options_, stop);
            found.identity = server.identity;
            if (auto problem = break_in_history(state, server, slot, options_.name)) {
                found.problems.push_back(*std::move(problem));
                if (!state.source_identity.empty() && state.source_identity != server.identity) return;
            }
        } catch (const Error& error) {
            found.problems.push_back(
                error.code() != sqlstate::insufficient_privilege
                    ? Problem::from(error)
                    : Problem{fmt::format("role {} lacks the REPLICATION privilege", quote(catalog.role)),
                              "As a superuser, run:", fmt::format("ALTER ROLE {} REPLICATION;", quote(catalog.role))});
        }
        Review tables = review(catalog, state, options_);
        for (const Problems* some : {&tables.stops, &tables.refusals, &tables.warnings})
            found.problems.append_range(*some);
        if (auto warning = check_synchronous_standbys(control)) found.problems.push_back(*std::move(warning));
        found.tables = std::move(tables.tables);
        found.lineage = read_lineage(control, found.tables);
    }

    // The server may take a moment to notice that a process which just ended is gone.
    void drop_slot(Connection& control) const {
        const auto deadline = Clock::now() + 5s;
        for (auto slot = read_slot(control, slot_); slot && slot->ours_in_kind; slot = read_slot(control, slot_)) {
            if (slot->active_pid == 0) {
                control.query("SELECT pg_drop_replication_slot($1)", {slot_});
            } else if (Clock::now() < deadline) {
                sleep_for(50ms, {});
            } else {
                throw Error{
                    ErrorKind::needs_person,
                    fmt::format("replication slot {} is in use by pid {} at the source", slot_, slot->active_pid),
                    "Stop what reads it, and drop again."};
            }
        }
    }

    const Address address_;
    const SourceOptions options_;
    const std::string slot_;
    Clock::duration patience_ = 60s;  // With a silent stream. It grows across sessions.
};

}  // namespace

std::unique_ptr<Source> make_source(Address address, SourceOptions options) {
    return std::make_unique<PostgresSource>(std::move(address), std::move(options));
}

}  // namespace tailrace::postgres
