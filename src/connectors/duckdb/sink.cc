// Only one process can have a DuckDB file open for writing, and then no other can read it. So the sink opens the file
// for each transaction, and keeps away from it in between.
#include "connectors/duckdb/sink.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/random.h"
#include "base/text.h"
#include "connectors/duckdb/sink_tables.h"
#include "query/sql_text.h"

namespace tailrace::duckdb {
namespace {

using namespace std::chrono_literals;

constexpr auto lock_patience = 5s;
// A trickle of changes takes one turn in this time.
constexpr auto turn_period = 1s;
// Long enough for a reader that polls to get in.
constexpr auto shortest_rest = 30ms;

Problems warnings_about(OpenFile& file, const std::vector<Claim>& claims) {
    Problems warnings;
    for (const Claim& claim : claims) {
        const std::string name = claim.name.display();
        const bool is_dropped = claim.state == Claim::State::dropped;
        const std::optional<FileTable> table =
            is_dropped || !claim.kept.empty() ? inspect(file, claim.name) : std::nullopt;
        if (table && is_dropped)
            warnings.push_back(kept_table_warning(claim.name, fmt::format("DROP TABLE {};", file.name_of(claim.name))));
        if (is_dropped) continue;
        for (const std::string& column : claim.kept) {
            if (!table || table->find(column) == nullptr) continue;
            warnings.push_back(kept_column_warning(
                claim.name, quoted_name(column),
                fmt::format("ALTER TABLE {} DROP COLUMN {};", file.name_of(claim.name), quoted_name(column))));
        }
        if (claim.name != claim.schema->name) {
            warnings.push_back(Problem::warning(fmt::format("table {} is {} at the target, since another has its name",
                                                            claim.schema->name.display(), name),
                                                "Resume any table that is paused."));
        }
        if (claim.adopted) warnings.push_back(adopted_warning("table " + name + " was"));
        if (const auto computed = warn_of_computed(*claim.schema)) warnings.push_back(*computed);
    }
    return warnings;
}

class Session final : public SinkSession {
public:
    Session(Address address, SinkOptions options, Feed feed, std::stop_token stop)
        : address_(std::move(address)), options_(std::move(options)), feed_(std::move(feed)), stop_(std::move(stop)) {
        if (!std::filesystem::exists(address_.path())) return;
        OpenFile file{address_, Access::write, lock_patience, stop_};
        Ledger ledger{file, feed_, options_.state_schema};
        if (!ledger.exists()) return;
        state_ = {ledger.checkpoint(feed_.log), ledger.tables_of(feed_.log)};
        if (const std::optional<Checkpoint> earlier = ledger.predecessor()) {
            state_.has_predecessor = std::ranges::any_of(ledger.tables_of(earlier->cursor.log), [&](const auto& each) {
                return inspect(file, each.second.name) && has_rows(file, each.second.name);
            });
        }
        if (state_.checkpoint) committed_ = state_.checkpoint->cursor;
        commit_id_ = ledger.commit_id();
        load_claims(ledger);
        health_.warnings = warnings_about(file, ledger.claims_of(feed_.log));
    }

    [[nodiscard]] SinkState state() const override { return state_; }
    [[nodiscard]] SinkHealth health() const override { return health_; }

    [[nodiscard]] Clock::time_point next_turn() const override { return next_turn_; }

    // The file is opened once there is something to write.
    void begin() override {}

    void apply(const Piece& piece) override {
        for (const std::vector<Change>& changes : piece.by_table()) tables().apply(changes);
    }

    void begin_copy(const SchemaPtr& schema) override { tables().begin_copy(schema); }
    void finish_copy(const SchemaPtr& schema) override { tables().finish_copy(schema->id); }
    void finish_snapshot() override {}
    void adopt(const SchemaPtr& schema) override { tables().adopt(schema); }
    void begin_chunks(const SchemaPtr& schema, bool all_rows) override { tables().begin_chunks(schema, all_rows); }
    void end_chunks(const SchemaPtr& schema, bool abandoned) override { tables().end_chunks(schema->id, abandoned); }
    void alter(const SchemaPtr& /*before*/, const SchemaPtr& after) override { tables().alter(after); }
    void invalidate(TableId table) override { tables().invalidate(table); }
    void release(TableId table) override { tables().release(table); }
    void drop(TableId table) override { tables().drop(table); }

    void retire(const SchemaPtr& schema, Timestamp at, Retiring which) override { tables().retire(schema, at, which); }
    std::vector<std::optional<LiveVersion>> look_up(const SchemaPtr& schema, std::span<const Row> rows) override {
        return tables().look_up(schema, rows);
    }
    std::optional<std::vector<std::string>> columns_of(const TableName& table) override {
        if (transaction_) return writable_columns(transaction_->file, table);
        if (!std::filesystem::exists(address_.path())) return std::nullopt;
        OpenFile file{address_, Access::write, lock_patience, stop_};
        return writable_columns(file, table);
    }

    void hold(TableId table, std::optional<Offset> at) override {
        tables().update(table, [&](Claim& claim) { claim.held_at = at; });
    }
    void remember(TableId table, const std::string& note) override {
        tables().update(table, [&](Claim& claim) { claim.note = note; });
    }

    std::map<TableId, SinkState::Table> take_over() override {
        Ledger& ledger = transaction().ledger;
        if (const std::optional<Checkpoint> earlier = ledger.predecessor()) ledger.take_over(earlier->cursor.log);
        load_claims(ledger);
        return ledger.tables_of(feed_.log);
    }

    // Every commit is durable. The checkpoint leaves no WAL, so that the file alone can be copied.
    void commit(const Checkpoint& checkpoint, bool /*durable*/) override {
        if (!transaction_ && committed_ == checkpoint.cursor) return;
        Transaction& now = transaction();
        commit_id_ = random_hex(16);
        now.ledger.move_checkpoint(checkpoint, commit_id_);
        now.file.run("COMMIT");
        committed_ = checkpoint.cursor;
        now.file.run("CHECKPOINT " + quoted_name(now.file.database()));
        if (now.tables.has_changed_claims())
            health_.warnings = warnings_about(now.file, now.ledger.claims_of(feed_.log));
        const Clock::time_point began = now.began;
        transaction_.reset();
        // Capture holds each chunk back until the last is committed.
        const bool is_copying = std::ranges::any_of(claims_, [](const auto& each) {
            return each.second.state == Claim::State::copying || each.second.chunks != Claim::Chunks::none;
        });
        next_turn_ = is_copying ? began : began + turn_period;
        rested_at_ = Clock::now() + shortest_rest;
    }

private:
    struct Transaction {
        explicit Transaction(Session& session)
            : file(session.address_, Access::write, lock_patience, session.stop_),
              ledger(file, session.feed_, session.options_.state_schema),
              tables(file, ledger, session.feed_, session.options_, session.claims_) {}

        OpenFile file;
        Ledger ledger;
        SinkTables tables;
        Clock::time_point began = Clock::now();
    };

    SinkTables& tables() { return transaction().tables; }

    // No one else can write between this look at the checkpoint and the commit.
    Transaction& transaction() {
        if (transaction_) return *transaction_;
        sleep_for(rested_at_ - Clock::now(), stop_);
        Transaction& now = transaction_.emplace(*this);
        const bool has_ledger = now.ledger.exists();
        if ((has_ledger ? now.ledger.commit_id() : "") != commit_id_)
            throw Error{ErrorKind::passing, address_.label() + " has been replaced, or written by another tailrace"};
        now.file.run("BEGIN");
        if (!has_ledger) now.ledger.make();
        return now;
    }

    void load_claims(Ledger& ledger) {
        claims_.clear();
        for (const Claim& claim : ledger.claims_of(feed_.log)) {
            if (claim.state != Claim::State::dropped) claims_[claim.table] = claim;
        }
    }

    const Address address_;
    const SinkOptions options_;
    const Feed feed_;
    const std::stop_token stop_;
    SinkState state_;
    SinkHealth health_;
    Claims claims_;
    std::optional<Cursor> committed_;
    std::string commit_id_;
    Clock::time_point next_turn_;
    Clock::time_point rested_at_;
    std::optional<Transaction> transaction_;
};

constexpr SinkAbilities abilities{
    .kind = "a DuckDB sink", .uses_given_tables = true, .drops = true, .keeps_deleted_rows = true};

class DuckSink final : public Sink {
public:
    DuckSink(Address address, SinkOptions options)
        : Sink(abilities, options), address_(std::move(address)), options_(std::move(options)) {}

    Problems survey(const Feed& feed, const std::vector<SchemaPtr>& tables, const std::string& /*source_instance*/,
                    const std::stop_token& stop) override {
        const std::filesystem::path folder = address_.path().parent_path();
        if (access(folder.c_str(), W_OK | X_OK) != 0) {
            return {{fmt::format("folder {} does not exist, or is not writable", folder.string()),
                     "Make it, or give another path."}};
        }
        Problems problems = check_names(tables);
        try {
            if (!std::filesystem::exists(address_.path()) && options_.schema == SchemaPolicy::none)
                problems.push_back({address_.label() + " does not exist", "Make it, or leave out --schema none."});
            visit(feed, Access::read, stop, [&](OpenFile& file, Ledger* ledger) {
                const std::set<TableName> ours = ledger != nullptr ? ledger->tables_of_source() : std::set<TableName>{};
                for (const SchemaPtr& schema : tables) {
                    // Whether an earlier log's table is taken over is for the delivery to say.
                    if (!ours.contains(schema->name) && !ours.contains(claim_name(schema->name, schema->tenure)))
                        problems.append_range(obstacles_to_claim(file, ledger, feed, options_, *schema));
                }
            });
        } catch (const Error& error) {
            const bool is_in_use = error.kind() == ErrorKind::passing;
            problems.push_back(
                is_in_use ? Problem::warning(error.message() + ", so its tables were not checked", error.remedy())
                          : Problem::from(error));
        }
        return problems;
    }

    std::unique_ptr<SinkSession> open(const Feed& feed, const std::stop_token& stop) override {
        return std::make_unique<Session>(address_, options_, feed, stop);
    }

    void remove(const Feed& feed) override {
        visit(feed, Access::write, {}, [&](OpenFile& file, Ledger* ledger) {
            if (ledger == nullptr) return;
            file.run("BEGIN");
            ledger->forget(feed.log);
            file.run("COMMIT");
        });
    }

    std::optional<SinkState> state(const Feed& feed, const std::stop_token& stop) override {
        std::optional<SinkState> left;
        visit(feed, Access::read, stop, [&](OpenFile& /*file*/, Ledger* ledger) {
            if (ledger != nullptr) left = {.tables = ledger->tables_of(feed.log)};
        });
        return left;
    }

    std::optional<std::vector<std::string>> columns_of(const TableName& table, const std::stop_token& stop) override {
        std::optional<std::vector<std::string>> columns;
        visit({}, Access::write, stop,
              [&](OpenFile& file, Ledger* /*ledger*/) { columns = writable_columns(file, table); });
        return columns;
    }

    std::optional<SinkState> predecessor(const Feed& feed, const std::stop_token& stop) override {
        std::optional<SinkState> left;
        visit(feed, Access::read, stop, [&](OpenFile& /*file*/, Ledger* ledger) {
            if (const auto earlier = ledger != nullptr ? ledger->predecessor() : std::nullopt)
                left = {earlier, ledger->tables_of(earlier->cursor.log)};
        });
        return left;
    }

private:
    // If the file exists. Its ledger may not.
    void visit(const Feed& feed, Access access, const std::stop_token& stop,
               const std::function<void(OpenFile&, Ledger*)>& work) const {
        std::error_code unreadable;
        if (!std::filesystem::exists(address_.path(), unreadable)) return;
        OpenFile file{address_, access, lock_patience, stop};
        Ledger ledger{file, feed, options_.state_schema};
        work(file, ledger.exists() ? &ledger : nullptr);
    }

    [[nodiscard]] Problems check_names(const std::vector<SchemaPtr>& tables) const {
        Problems problems;
        std::map<TableName, TableName> seen;
        for (const SchemaPtr& schema : tables) {
            const TableName& name = schema->name;
            problems.append_range(check_columns(*schema));
            if (const auto computed = warn_of_computed(*schema)) problems.push_back(*computed);
            const auto [earlier, is_new] = seen.try_emplace({lower_case(name.schema), lower_case(name.table)}, name);
            if (!is_new && earlier->second != name) problems.push_back(names_collide(earlier->second, name));
            if (same_name(name.schema, options_.state_schema)) {
                problems.push_back(
                    {fmt::format("table {} is in the schema that holds the sink's checkpoint", name.display()),
                     "Choose another with --state-schema."});
            }
        }
        return problems;
    }

    const Address address_;
    const SinkOptions options_;
};

}  // namespace

std::unique_ptr<Sink> make_sink(Address address, SinkOptions options) {
    return std::make_unique<DuckSink>(std::move(address), std::move(options));
}

}  // namespace tailrace::duckdb
