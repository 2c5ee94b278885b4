#include "connectors/postgres/sink.h"

#include <fmt/format.h>

#include <algorithm>

#include "connectors/postgres/errors.h"
#include "connectors/postgres/sink_apply.h"
#include "connectors/postgres/sink_fit.h"
#include "connectors/postgres/sink_tables.h"

namespace tailrace::postgres {
namespace {

// Statements are planned once, and must probe the key's index whatever the statistics say.
constexpr const char* apply_settings =
    "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_bitmapscan = off;"
    "SET enable_mergejoin = off; SET synchronous_commit = off";

constexpr int most_origins = 64;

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
std::string prepare(Connection& connection) {
    const std::string usual = connection.execute("SHOW synchronous_commit").first().text();
    connection.execute(apply_settings);
    try_replica_role(connection);
    try_origin(connection);
    return usual == "off" ? "local" : usual;
}

class Session final : public SinkSession {
public:
    Session(const Address& address, const SinkOptions& options, const Feed& feed, const std::stop_token& stop)
        : connection_(address, stop),
          make_durable_(fmt::format("SET LOCAL synchronous_commit = {}", literal(prepare(connection_)))),
          definer_(connection_, options.schema),
          ledger_(connection_, feed),
          checkpoint_(open_ledger()),
          tables_(connection_, feed, definer_, ledger_),
          applier_(connection_,
                   [this](const SchemaPtr& schema) -> const Destination& { return tables_.destination(schema); }) {}

    [[nodiscard]] SinkState state() const override {
        SinkState state{.checkpoint = checkpoint_};
        for (const auto& [id, claim] : tables_.claims())
            state.tables[id] = {claim.name, claim.state != Claim::State::copying};
        return state;
    }

    void begin() override {
        connection_.send("BEGIN");
        applier_.reset();
    }

    void apply(const Piece& piece) override {
        explaining([&] { applier_.apply(piece); });
        std::map<TableId, std::size_t> copied;
        for (const auto& frame : piece.frames()) {
            for (const ChangeBatch& batch : frame) {
                if (batch.ops[0] == Op::read) copied[batch.schema->id] += batch.size;
            }
        }
        for (const auto& [table, rows] : copied) ledger_.count_copied(tables_.claims().at(table).name, rows);
    }

    void begin_copy(const SchemaPtr& schema) override {
        defining([&] { tables_.begin_copy(schema); });
    }
    void finish_copy(const SchemaPtr& schema) override {
        defining([&] { tables_.finish_copy(schema); });
    }
    void finish_snapshot() override {
        defining([&] { tables_.publish_staged(); });
    }
    void add_columns(const SchemaPtr& schema, std::size_t count) override {
        // This one may fall inside a source transaction, whose other tables' checks must wait for its end.
        explaining([&] {
            if (tables_.has_deferrable(schema->id)) applier_.check_deferred();
            tables_.add_columns(schema, count);
        });
    }
    void invalidate(TableId table) override {
        explaining([&] { tables_.invalidate(table); });
    }
    void release(TableId table) override {
        explaining([&] { tables_.release(table); });
    }

    // After an error the server skips all that was sent ahead, COMMIT included. But a wrong count is no error to it.
    void commit(const Checkpoint& checkpoint, bool durable) override {
        explaining([&] {
            ledger_.move_checkpoint(checkpoint_.cursor, checkpoint);
            if (connection_.has_unchecked_counts()) connection_.settle();
            if (durable) connection_.send(make_durable_);
            connection_.send("COMMIT");
            connection_.settle();
        });
        checkpoint_ = checkpoint;
    }

private:
    Checkpoint open_ledger() {
        ledger_.create(definer_);
        return ledger_.read_checkpoint();
    }

    // A second writer shows first as a duplicate or missing row, and that is the wrong thing to send a person after.
    template <typename Work>
    void explaining(Work work) {
        try {
            work();
        } catch (const Error& error) {
            if (!is_about_rows(error)) throw;
            connection_.execute("ROLLBACK");
            ledger_.expect_checkpoint(checkpoint_.cursor);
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

    Connection connection_;
    const std::string make_durable_;
    Definer definer_;
    Ledger ledger_;
    Checkpoint checkpoint_;
    SinkTables tables_;
    Applier applier_;
};

// The table may lack a column that is still on its way through the log, so only warnings are taken from its fit.
Problems check_claimed(Connection& connection, const Claim& claim, const TableSchema& schema, const std::string& role) {
    if (claim.state == Claim::State::copying) return {};
    if (!connection.query("SELECT to_regclass($1) IS NOT NULL", {quote(claim.name)}).first().flag()) {
        return {{fmt::format("table {} has gone from the target", claim.name.display()),
                 fmt::format("To copy it afresh, run once with --exclude {}, and then without.",
                             literal(claim.name.display()))}};
    }
    const std::optional<TargetTable> table = claim.created ? std::nullopt : inspect(connection, claim.name);
    Problems warnings = table ? check_fit(*table, schema, role) : Problems{};
    std::erase_if(warnings, std::not_fn(&Problem::is_warning));
    return warnings;
}

class PostgresSink final : public Sink {
public:
    PostgresSink(Address address, SinkOptions options) : address_(std::move(address)), options_(std::move(options)) {}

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
            survey_tables(connection, feed, tables, problems);
        } catch (const Error& error) {
            problems.push_back(Problem::from(error));
        }
        return problems;
    }

    std::unique_ptr<SinkSession> open(const Feed& feed, const std::stop_token& stop) override {
        return std::make_unique<Session>(address_, options_, feed, stop);
    }

    void remove(const Feed& feed) override {
        Connection connection{address_, {}};
        Ledger ledger{connection, feed};
        if (!ledger.exists()) return;
        connection.execute("SET lock_timeout = '10s'; BEGIN");
        ledger.forget(feed.log);
        connection.execute("COMMIT");
    }

private:
    void survey_tables(Connection& connection, const Feed& feed, const std::vector<SchemaPtr>& tables,
                       Problems& problems) const {
        const auto add = [&](const Problems& some) {
            for (const Problem& problem : some) {
                if (!std::ranges::contains(problems, problem)) problems.push_back(problem);
            }
        };
        try_replica_role(connection);
        Definer definer{connection, options_.schema};
        Ledger ledger{connection, feed};
        std::map<TableName, Claim> claims;
        if (ledger.exists()) {
            for (const Claim& claim : ledger.claims()) claims[claim.name] = claim;
        } else {
            add(definer.check_may_create_in(std::string(bookkeeping_schema)));
        }
        for (const SchemaPtr& schema : tables) {
            const std::optional<Claim> claim =
                claims.contains(schema->name) ? std::optional{claims[schema->name]} : std::nullopt;
            if (claim && claim->log == feed.log) {
                add(check_claimed(connection, *claim, *schema, definer.role()));
                continue;
            }
            const std::optional<TargetTable> table = inspect(connection, schema->name);
            const Problems undefinable = definer.check_definable(*schema, table);
            add(table || !undefinable.empty() ? undefinable : definer.rehearse(*schema));
            if (const auto obstacle = table ? obstacle_to_claim(connection, feed, *table, claim) : std::nullopt)
                add({*obstacle});
        }
    }

    const Address address_;
    const SinkOptions options_;
};

}  // namespace

std::unique_ptr<Sink> make_sink(Address address, SinkOptions options) {
    return std::make_unique<PostgresSink>(std::move(address), options);
}

}  // namespace tailrace::postgres
