#include "connectors/postgres/source_session.h"

#include <fmt/format.h>

#include "base/report.h"
#include "connectors/postgres/details.h"
#include "connectors/postgres/errors.h"
#include "connectors/postgres/handover.h"
#include "connectors/postgres/lineage.h"
#include "connectors/postgres/source_chunks.h"
#include "connectors/postgres/source_health.h"
#include "connectors/postgres/source_history.h"
#include "connectors/postgres/source_snapshot.h"
#include "connectors/postgres/source_spooler.h"
#include "connectors/postgres/source_stream.h"

namespace tailrace::postgres {
namespace {

using namespace std::chrono_literals;

// Our own commits must not wait for a standby. The stream waits while we read the catalog, so those reads must not wait
// long for a lock, and are planned once.
constexpr auto control_lock_timeout = 10s;
constexpr const char* control_settings =
    "SET synchronous_commit = local; SET lock_timeout = '{}s'; SET plan_cache_mode = force_generic_plan";

constexpr auto patience_for_first_slot = 30s;

std::optional<SpoolExtent> continuing_spool(const CaptureState& state, const SourceOptions& options) {
    std::optional<SpoolExtent> spool = read_spool_extent(options.spool);
    if (spool && !spool->continues(state.source_identity, WalPosition::decode(state.position).lsn)) spool.reset();
    return spool;
}

class Session final : public SourceSession {
public:
    Session(Reached reached, const SourceOptions& options, unsigned& stall_restarts, Recorder& recorder,
            const std::stop_token& stop)
        : address_(std::move(reached.address)),
          options_(options),
          stall_restarts_(stall_restarts),
          recorder_(recorder),
          stop_(stop),
          slot_(slot_name(options)),
          server_(std::move(reached.server)),
          control_(connect_control(address_, options, stop)),
          tables_(*control_, options, recorder, stop) {
        evict_former_owners(*control_, address_, recorder_, stop_);
        const std::optional<Slot> slot = checked_slot();
        if (!slot || !continuing_spool(state(), options_)) discard_spool(options_.spool);
        if (state().source_identity.empty()) recorder_.mark(mark::SourceBound{server_.identity});
        if (!slot) recorder_.advance({});
        if (starts_without_copy(state(), options_)) start_without_copy(slot);
        if (slot && !slot->failover) allow_failover();
    }

    SourceHealth watch_catalog() override {
        const Surroundings surroundings = read_surroundings(*control_);
        if (server_.standby && !surroundings.standby) throw Error{ErrorKind::passing, "the source has been promoted"};
        SourceHealth health = tables_.watch();
        const std::optional<Slot> slot = read_slot(*control_, slot_);
        if (slot) {
            health.held_bytes = slot->held_bytes;
            health.room_bytes = slot->room_bytes;
        }
        std::vector<SchemaPtr> tables;
        for (const auto& [id, table] : state().tables) tables.push_back(table.schema);
        health.lineage = read_lineage(*control_, tables);
        health.warnings.append_range(slot_warnings(slot_, slot, surroundings, address_.names_several_hosts()));
        return health;
    }

    // pg_current_wal_lsn() would fall short of asynchronous commits. Committing a record of our own flushes them.
    Position present() override {
        const Result now = control_->query(
            "SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() "
            "ELSE pg_logical_emit_message(true, $1, '') END",
            {std::string(own_message_prefix)});
        return server_.position_at(parse_lsn(now.first().text()));
    }

    std::unique_ptr<Snapshot> take_snapshot(Clock::duration patience) override {
        std::unique_ptr<ExportedSnapshot> exported;
        try {
            exported = std::make_unique<ExportedSnapshot>(address_, *control_, server_.standby, patience, stop_);
        } catch (const Error& error) {
            if (error.code() != sqlstate::lock_not_available) throw;
            return nullptr;
        }
        if (!checked_slot()) make_slot(*exported);
        spooled_publications_ = tables_.streamed_publications(true);
        Position position = server_.position_at(exported->lsn());
        return make_snapshot(address_, std::move(exported), std::move(position), *control_, tables_.catalog(),
                             options_.concealment);
    }

    std::unique_ptr<ChangeStream> open_stream(const Position& until) override {
        const auto slot_position = [this] { return checked_slot().value_or(Slot{}).confirmed; };
        return postgres::open_stream(
            {address_, options_, server_, *control_, tables_, recorder_, stop_, stall_restarts_, slot_position},
            continuing_spool(state(), options_), WalPosition::decode(until).lsn);
    }

    // The copy's readers are changing the recorder's state meanwhile, so nothing here looks at it. Once the log is
    // durable at `from`, it needs no earlier spool, and this one continues it after any crash.
    std::unique_ptr<ChangeStream> open_spool(const Position& from) override {
        const WalPosition start = WalPosition::decode(from);
        if (options_.spool.empty() || WalPosition::decode(recorder_.durable_position()).lsn != start.lsn)
            return nullptr;
        try {
            auto link = std::make_unique<ReplicationLink>(address_, stop_,
                                                          StreamStart{slot_, spooled_publications_, start.lsn});
            // Then it is a gap, which the next stream reports; or a spool from here exists already.
            if (read_slot(*control_, slot_).value_or(Slot{}).confirmed > start.lsn) return nullptr;
            return make_spooler(std::move(link),
                                std::make_unique<SpoolWriter>(options_.spool, server_.identity, start));
        } catch (const Error& error) {
            warn_of_stopped_spool(error);
            return nullptr;
        }
    }

    std::unique_ptr<ChunkReader> open_chunk_reader(const std::stop_token& stop) override {
        return postgres::open_chunk_reader(address_, options_, stop);
    }
    void check_condition(TableId table, const std::string& condition) override {
        postgres::check_condition(address_, tables_.catalog().table(table).root().name, condition, stop_);
    }
    [[nodiscard]] bool is_changing(TableId table) const override { return tables_.is_changing(table); }
    [[nodiscard]] bool catalog_is_due() const override { return tables_.catalog_is_due(); }
    [[nodiscard]] bool is_suspended(TableId table) const override { return tables_.is_suspended(table); }
    [[nodiscard]] bool sends_whole_rows(TableId table) const override { return tables_.sends_whole_rows(table); }

    std::vector<TableDetail> read_details() override { return read_shown_details(*control_, state()); }

private:
    [[nodiscard]] const CaptureState& state() const { return recorder_.state(); }

    std::optional<Slot> checked_slot() {
        server_.wal_end = parse_lsn(control_->query(fmt::format("SELECT {}", wal_end_sql)).first().text());
        std::optional<Slot> slot = read_slot(*control_, slot_);
        if (const auto broken = break_in_history(state(), kept_position(state(), options_), server_, slot, options_))
            throw Error{*broken};
        return slot;
    }

    // The publication must be older than a new slot.
    void start_without_copy(const std::optional<Slot>& slot) {
        if (slot) {
            recorder_.advance(server_.position_at(slot->confirmed));
            recorder_.drain();
            report::info(fmt::format("{}: took over slot {} at {}", options_.name, slot_, to_text(slot->confirmed)));
            return;
        }
        if (const SourceHealth health = tables_.watch(); health.held_up) throw Error{*health.held_up};
        make_slot(ExportedSnapshot{address_, *control_, server_.standby, patience_for_first_slot, stop_});
    }

    // The lasting slot is cloned from a temporary one, once the log holds its position. So a slot beside a log with no
    // position is always someone else's, and a failed start leaves none behind.
    void make_slot(const ExportedSnapshot& exported) {
        recorder_.advance(server_.position_at(exported.lsn()));
        recorder_.drain();
        control_->query("SELECT pg_copy_logical_replication_slot($1, $2, false)", {exported.slot(), slot_});
        allow_failover();
    }

    void allow_failover() const {
        if (control_->version() >= 17 && !server_.standby) enable_failover(address_, slot_, stop_);
    }

    const Address address_;
    const SourceOptions& options_;
    unsigned& stall_restarts_;
    Recorder& recorder_;
    const std::stop_token stop_;
    const std::string slot_;
    Server server_;
    const std::unique_ptr<Connection> control_;
    SourceTables tables_;
    std::vector<std::string> spooled_publications_;  // As of the last snapshot.
};

}  // namespace

Reached reach_server(const Address& address, const CaptureState& state, const SourceOptions& options,
                     const std::stop_token& stop) {
    const std::uint32_t timeline = WalPosition::decode(state.position).timeline;
    for (std::optional left = address;;) {
        Connection replication{*left, stop, Connection::Mode::replication};
        Server server = identify(replication, slot_name(options));
        const bool is_outdated = server.identity == state.source_identity && server.timeline < timeline;
        if (!is_outdated || !address.names_several_hosts()) return {replication.pinned(*left), std::move(server)};
        left = left->without(replication.host());
        if (left) continue;
        throw Error{ErrorKind::passing,
                    fmt::format("no host of {} is on the log's timeline {} or a later one", address.label(), timeline),
                    "Bring the current primary back. To go on from an older one, give only its address."};
    }
}

std::unique_ptr<Connection> connect_control(const Address& address, const SourceOptions& options,
                                            const std::stop_token& stop) {
    auto control = std::make_unique<Connection>(address, stop);
    control->longest_silence = options.stall_timeout + control_lock_timeout;
    control->execute(fmt::format(control_settings, control_lock_timeout.count()));
    return control;
}

// A default or a check could show a concealed value, and none would fit a masked one.
std::vector<TableDetail> read_shown_details(Connection& control, const CaptureState& state) {
    std::vector<TableId> tables;
    for (const auto& [id, table] : state.tables) {
        if (table.schema->concealed.empty()) tables.push_back(id);
    }
    return read_details(control, tables);
}

WalPosition kept_position(const CaptureState& state, const SourceOptions& options) {
    const std::optional<SpoolExtent> spool = continuing_spool(state, options);
    return spool ? spool->end : WalPosition::decode(state.position);
}

std::unique_ptr<SourceSession> open_session(Reached reached, const SourceOptions& options, unsigned& stall_restarts,
                                            Recorder& recorder, const std::stop_token& stop) {
    return std::make_unique<Session>(std::move(reached), options, stall_restarts, recorder, stop);
}

}  // namespace tailrace::postgres
