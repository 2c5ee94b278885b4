#include "connectors/postgres/sink.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "connectors/postgres/errors.h"
#include "connectors/postgres/handover.h"
#include "connectors/postgres/lineage.h"
#include "connectors/postgres/sink_details.h"
#include "connectors/postgres/sink_neighbours.h"
#include "connectors/postgres/sink_parking.h"
#include "connectors/postgres/sink_survey.h"
#include "connectors/postgres/sink_tables.h"
#include "connectors/postgres/sink_tenure.h"
#include "connectors/postgres/sink_triage.h"

namespace tailrace::postgres {
namespace {

// Statements are planned once, and must probe the key's index whatever the statistics say.
constexpr const char* apply_settings =
    "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_bitmapscan = off;"
    "SET enable_mergejoin = off; SET synchronous_commit = off";

constexpr int most_origins = 64;
// For parked rows whose parents come from elsewhere.
constexpr std::chrono::seconds shortest_retry_period{3};
constexpr int rest_per_retry = 20;

// Marks our transactions as replicated, for tools downstream that filter by origin. An origin serves one session at a
// time and takes up one of a few places in the server, so sinks share a small set of them.
void try_origin(Connection& connection) {
    for (int number = 1; number <= most_origins; ++number) {
        const std::string name = literal(fmt::format("tailrace_{}", number));
        try {
            connection.execute(fmt::format(
                "SELECT pg_replication_origin_create({0}) WHERE pg_replication_origin_oid({0}) IS NULL", name));
            connection.execute(fmt::format("SELECT pg_replication_origin_session_setup({})", name));
            return;
        } catch (const Error& error) {
            if (error.code().empty()) throw;
            if (error.code() != sqlstate::object_in_use) return;
        }
    }
}

// Returns the level at which a commit is as durable as the target's own.
std::string prepare(Connection& connection, const Address& address, const std::stop_token& stop) {
    evict_others(connection, address, stop);
    const std::string usual = connection.execute("SHOW synchronous_commit").first().text();
    connection.execute(apply_settings);
    try_replica_role(connection);
    try_origin(connection);
    return usual == "off" ? "local" : usual;
}

std::unique_ptr<Connection> connect(const Address& address, const std::stop_token& stop) {
    return std::make_unique<Connection>(address, stop);
}

void expect_pausable(Connection& connection, const TableName& name) {
    const std::optional<TargetTable> table = inspect(connection, name);
    if (!table || !table->follows_parents) return;
    throw Error{ErrorKind::needs_person,
                fmt::format("table {} cannot be paused alone: a cascade at the target would act on its outdated rows",
                            name.display()),
                "Leave it running, or pause the whole sink; or let the role set session_replication_role."};
}

class Session final : public SinkSession {
public:
    Session(const Address& address, const SinkOptions& options, const Feed& feed, const std::stop_token& stop)
        : feed_(feed),
          connect_(std::bind_front(&connect, address)),
          connection_(address, stop),
          make_durable_(fmt::format("SET LOCAL synchronous_commit = {}", literal(prepare(connection_, address, stop)))),
          definer_(connection_, options, std::bind_front(connect_, stop)),
          bookkeeper_(connection_, {.allow_drops = true}),
          ledger_(connection_, feed, options.state_schema),
          checkpoint_(open_ledger()),
          claims_(connection_, feed, definer_, ledger_),
          tables_(connection_, definer_, bookkeeper_, ledger_, claims_),
          applier_(connection_,
                   [this](const SchemaPtr& schema) -> const Destination& { return tables_.destination(schema); }),
          parked_(connection_, ledger_, feed.log),
          parking_(parked_, [this](TableId table) { return claims_.at(table).schema; }),
          triage_(connection_, applier_, parking_, options.on_error),
          opened_with_{committed_checkpoint(), ledger_.tables_of(feed.log), predecessor_left_rows()},
          may_note_lineage_(definer_.check_may_create_in(options.state_schema).empty()) {
        parking_.load();
        note_claims();
        tables_.resume_sweeps();
        settle();
    }

    [[nodiscard]] SinkState state() const override { return opened_with_; }
    [[nodiscard]] bool wants_commit() const override { return definer_.wants_commit(); }
    [[nodiscard]] SinkHealth health() const override { return health_; }

    void begin() override {
        connection_.send("BEGIN");
        applier_.reset();
    }

    void apply(const Piece& piece) override {
        explaining([&] { triage_.apply(piece); });
        std::map<TableId, std::size_t> copied;
        for (const auto& frame : piece.frames()) {
            for (const ChangeBatch& batch : frame) {
                if (batch.ops[0] == Op::read) copied[batch.schema->id] += batch.size;
            }
        }
        for (const auto& [table, rows] : copied) {
            if (const Claim& claim = claims_.at(table); claim.copied_rows) ledger_.count_copied(claim.entry(), rows);
        }
    }

    void begin_copy(const SchemaPtr& schema) override {
        defining([&] {
            discard(schema->id);
            tables_.begin_copy(schema);
        });
    }
    void finish_copy(const SchemaPtr& schema) override {
        defining([&] { tables_.finish_copy(schema); });
    }
    void finish_snapshot() override {
        defining([&] { tables_.publish_staged(); });
    }
    void adopt(const SchemaPtr& schema) override {
        defining([&] { reshaping(schema, [&] { tables_.adopt(schema); }); });
    }

    void begin_chunks(const SchemaPtr& schema, bool all_rows) override {
        defining([&] {
            if (const Claim* claim = claims_.find(schema->id); claim != nullptr && !claim->is_copied())
                discard(schema->id);
            reshaping(schema, [&] { tables_.begin_chunks(schema, all_rows); });
            if (all_rows) parking_.mark_outdated(schema->id);
        });
    }
    void end_chunks(const SchemaPtr& schema, bool abandoned) override {
        defining([&] {
            const Claim::Chunks chunks = claims_.at(schema->id).chunks;
            if (!abandoned && (chunks == Claim::Chunks::all_rows || chunks == Claim::Chunks::replacing))
                parking_.clear_outdated(schema->id);
            tables_.end_chunks(schema, abandoned);
        });
    }

    void alter(const SchemaPtr& before, const SchemaPtr& after) override {
        // This one may fall inside a source transaction, whose other tables' checks must wait for its end.
        explaining([&] {
            if (tables_.has_deferrable(after->id)) applier_.check_deferred();
            reshaping(after, [&] { tables_.alter(before, after); });
        });
    }
    void invalidate(TableId table) override {
        explaining([&] {
            discard(table);
            tables_.invalidate(table);
        });
    }
    void release(TableId table) override {
        explaining([&] {
            forget(table);
            tables_.release(table);
        });
    }
    void drop(TableId table) override {
        explaining([&] {
            if (tables_.has_deferrable(table)) applier_.check_deferred();
            forget(table);
            tables_.drop(table);
        });
    }

    void hold(TableId table, std::optional<Offset> at) override {
        if (const Claim* claim = claims_.find(table); at && claim != nullptr) expect_pausable(connection_, claim->name);
        ledger_.hold(table, at);
    }
    void remember(TableId table, const std::string& note) override { ledger_.remember(table, note); }

    std::map<TableId, SinkState::Table> take_over() override {
        if (const std::optional<Checkpoint> earlier = ledger_.predecessor()) {
            ledger_.take_over(earlier->cursor.log);
            claims_.load();
            parking_.load();
            tables_.forget_destinations();
        }
        return ledger_.tables_of(feed_.log);
    }

    void add_details(const std::vector<TableDetail>& details) override {
        if (definer_.options().schema != SchemaPolicy::full) return;
        defining([&] { details_left_out_ = postgres::add_details(connection_, claims_, details); });
        tables_.forget_destinations();
        noted_revision_ = 0;
    }

    [[nodiscard]] bool can_sweep() const override { return tables_.can_sweep() || is_time_to_retry(); }
    void sweep() override {
        explaining([&] { tables_.sweep(); });
        if (!is_time_to_retry()) return;
        const auto start = Clock::now();
        retry_parked();
        retry_at_ =
            Clock::now() + std::max<Clock::duration>(shortest_retry_period, (Clock::now() - start) * rest_per_retry);
    }

    void retire(const SchemaPtr& schema, Timestamp at, Retiring which) override {
        explaining([&] {
            if (which == Retiring::all_rows) parking_.clear(schema->id);
            retire_rows(connection_, tables_.destination(schema), at, which);
        });
    }
    std::vector<std::optional<LiveVersion>> look_up(const SchemaPtr& schema, std::span<const Row> rows) override {
        std::vector<std::optional<LiveVersion>> versions;
        explaining([&] { versions = look_up_versions(connection_, tables_.destination(schema), rows); });
        return versions;
    }
    std::optional<std::vector<std::string>> columns_of(const TableName& table) override {
        std::optional<std::vector<std::string>> columns;
        explaining([&] { columns = writable_columns(connection_, table); });
        return columns;
    }

    void retry_parked() override {
        defining([&] { triage_.retry_parked(); });
    }

    // After an error the server skips all that was sent ahead, COMMIT included. But a wrong count is no error to it.
    void commit(const Checkpoint& checkpoint, bool durable) override {
        explaining([&] {
            tables_.expect_changes_explained();
            note_claims();
            ledger_.move_checkpoint(checkpoint_.cursor, checkpoint);
            if (connection_.has_unchecked_counts()) connection_.settle();
            if (durable) connection_.send(make_durable_);
            connection_.send("COMMIT");
            connection_.settle();
        });
        checkpoint_ = checkpoint;
        definer_.committed();
        settle();
    }

private:
    // Between transactions.
    void settle() {
        tables_.search_for_leftovers(connect_);
        if (std::exchange(health_.parked_changes, parking_.size()) != parking_.size()) {
            awaits_parents_ = std::ranges::any_of(claims_.all(), [&](const auto& each) {
                return parking_.has_any(each.first) && has_parent_from_elsewhere(connection_, claims_, each.first);
            });
        }
        health_.sweeping = tables_.sweeping();
    }

    [[nodiscard]] bool is_time_to_retry() const { return awaits_parents_ && Clock::now() >= retry_at_; }

    Checkpoint open_ledger() {
        ledger_.prepare(bookkeeper_);
        return ledger_.read_checkpoint();
    }

    // The ledger has a row for a log from the first connection on.
    [[nodiscard]] std::optional<Checkpoint> committed_checkpoint() const {
        return checkpoint_.cursor.offset > Offset{} ? std::optional{checkpoint_} : std::nullopt;
    }

    bool predecessor_left_rows() {
        const std::optional<Checkpoint> earlier = ledger_.predecessor();
        return earlier && std::ranges::any_of(ledger_.tables_of(earlier->cursor.log), [&](const auto& each) {
                   const std::optional<TargetTable> table = inspect(connection_, each.second.name);
                   return table && has_rows(connection_, *table);
               });
    }

    // Brings the lineage and the warnings up to date. The source may become another sync's target at any time.
    void note_claims() {
        const bool changed = std::exchange(noted_revision_, claims_.revision()) != claims_.revision();
        if (!changed && !look_at_lineage_.due()) return;
        const Lineage lineage = feed_.lineage_now();
        if (!changed && lineage == noted_lineage_) return;
        noted_lineage_ = lineage;
        health_.warnings = claims_.warnings();
        health_.warnings.append_range(details_left_out_);

        const std::string here = lineage.upstream.empty() ? "" : lineage_name(connection_);
        for (const TableId id : std::views::keys(lineage.upstream)) {
            const Claim* claim = claims_.find(id);
            if (claim == nullptr || !claim->schema) continue;
            if (const auto loop = loop_through(here, lineage, *claim->schema)) throw loop->error();
        }
        if (may_note_lineage_) write_lineage(connection_, ledger_.lineage_of(feed_.log), lineage, claims_.oids());
    }

    // The table's rows are about to be replaced.
    void discard(TableId table) {
        parking_.clear(table);
        const Claim* claim = claims_.find(table);
        if (claim == nullptr || definer_.options().schema != SchemaPolicy::full) return;
        applier_.check_deferred();
        lift_constraints(connection_, claim->name);
        tables_.forget_destinations();
    }

    void forget(TableId table) {
        parking_.clear(table);
        ledger_.forget_notes(table);
    }

    // Parked changes follow their table to its new schema.
    template <typename Work>
    void reshaping(const SchemaPtr& after, Work work) {
        const Claim* claim = claims_.find(after->id);
        const SchemaPtr before = claim != nullptr ? claim->schema : nullptr;
        work();
        if (before && *before != *after) parking_.follow_alter(*before, *after);
    }

    // A second writer shows first as a duplicate or missing row, and that is the wrong thing to send a person after.
    template <typename Work>
    void explaining(Work work) {
        try {
            work();
        } catch (const Error& error) {
            // Rows were sent for a column that another part has widened since. The next session looks at it again.
            if (error.code() == "08P01" && definer_.options().share.by == Share::By::key)
                throw Error{ErrorKind::passing, error.message()};
            if (!is_about_rows(error)) throw;
            connection_.execute("ROLLBACK");
            ledger_.expect_checkpoint(checkpoint_.cursor);
            if (const auto wait = as_wait_for_other_source(connection_, ledger_, claims_, error)) throw Error{*wait};
            throw;
        }
    }

    template <typename Work>
    void defining(Work work) {
        explaining([&] {
            applier_.check_deferred();
            work();
        });
    }

    const Feed feed_;
    const LeftoverSearch::Connect connect_;
    Connection connection_;
    const std::string make_durable_;
    Definer definer_;
    Definer bookkeeper_;
    Ledger ledger_;
    Checkpoint checkpoint_;
    Claims claims_;
    SinkTables tables_;
    Applier applier_;
    ParkedTable parked_;
    Parking parking_;
    SinkTriage triage_;
    const SinkState opened_with_;
    const bool may_note_lineage_;
    std::uint64_t noted_revision_ = 0;
    Lineage noted_lineage_;
    Interval look_at_lineage_{std::chrono::seconds{1}};
    Problems details_left_out_;
    SinkHealth health_;
    bool awaits_parents_ = false;
    Clock::time_point retry_at_;
};

constexpr SinkAbilities abilities{.kind = "a Postgres sink",
                                  .uses_given_tables = true,
                                  .makes_details = true,
                                  .holds_schema_changes = true,
                                  .parks = true,
                                  .drops = true,
                                  .keeps_deleted_rows = true};

class PostgresSink final : public Sink {
public:
    PostgresSink(Address address, SinkOptions options)
        : Sink(abilities, options), address_(std::move(address)), options_(std::move(options)) {}

    Problems survey(const Feed& feed, const std::vector<SchemaPtr>& tables, const std::string& source_instance,
                    const std::stop_token& stop) override {
        Problems problems;
        try {
            Connection connection{address_, stop};
            connection.execute("SET lock_timeout = '5s'");
            if (instance_of(connection) == source_instance) {
                return {{fmt::format("target {} is the same database as the source itself", address_.label()),
                         "Give another database."}};
            }
            if (connection.execute("SELECT pg_is_in_recovery()").first().flag()) {
                return {{fmt::format("target {} is a read-only standby", address_.label()),
                         "Give the address of the primary.",
                         {},
                         Problem::Severity::passing}};
            }
            survey_tables(connection, options_, feed, tables, problems);
        } catch (const Error& error) {
            problems.push_back(Problem::from(error));
        }
        return problems;
    }

    std::unique_ptr<SinkSession> open(const Feed& feed, const std::stop_token& stop) override {
        return std::make_unique<Session>(as_writer_of(feed), options_, feed, stop);
    }

    void remove(const Feed& feed) override {
        const Address address = as_writer_of(feed);
        Connection connection{address, {}};
        evict_others(connection, address, {});
        Ledger ledger{connection, feed, options_.state_schema};
        if (ledger.format() == 0) return;
        connection.execute("SET lock_timeout = '10s'; BEGIN");
        ledger.forget(feed.log);
        connection.execute("COMMIT");
    }

    std::optional<SinkState> state(const Feed& feed, const std::stop_token& stop) override {
        Connection connection{address_, stop};
        Ledger ledger{connection, feed, options_.state_schema};
        if (ledger.format() == 0) return std::nullopt;
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
        return SinkState{.tables = ledger.tables_of(feed.log)};
    }

    std::optional<std::vector<std::string>> columns_of(const TableName& table, const std::stop_token& stop) override {
        Connection connection{address_, stop};
        return writable_columns(connection, table);
    }

    std::optional<SinkState> predecessor(const Feed& feed, const std::stop_token& stop) override {
        Connection connection{address_, stop};
        Ledger ledger{connection, feed, options_.state_schema};
        if (ledger.format() == 0) return std::nullopt;
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
        const std::optional<Checkpoint> earlier = ledger.predecessor();
        if (!earlier) return std::nullopt;
        return SinkState{earlier, ledger.tables_of(earlier->cursor.log)};
    }

    void check_pause(const Feed& feed, const std::vector<TableId>& tables, const std::stop_token& stop) override {
        Connection connection{address_, stop};
        try_replica_role(connection);
        Ledger ledger{connection, feed, options_.state_schema};
        if (ledger.format() == 0) return;
        for (const Claim& claim : ledger.claims()) {
            if (claim.log == feed.log && std::ranges::contains(tables, claim.table))
                expect_pausable(connection, claim.name);
        }
    }

    void list_rejects(const Feed& feed, const std::function<void(const Reject&)>& receive) override {
        Connection connection{address_, {}};
        Ledger ledger{connection, feed, options_.state_schema};
        if (ledger.format() > 1) list_parked(connection, ledger, feed.log, receive);
    }

private:
    // One badge for each checkpoint.
    [[nodiscard]] Address as_writer_of(const Feed& feed) const {
        return badged(address_, feed.folder, feed.log, "sink " + options_.state_schema);
    }

    const Address address_;
    const SinkOptions options_;
};

}  // namespace

std::unique_ptr<Sink> make_sink(Address address, SinkOptions options) {
    return std::make_unique<PostgresSink>(std::move(address), std::move(options));
}

}  // namespace tailrace::postgres
