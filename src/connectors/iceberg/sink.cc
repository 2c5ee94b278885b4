// lake.cc has the argument for exactly once.
#include "connectors/iceberg/sink.h"

#include <fmt/format.h>

#include <algorithm>

#include "connectors/iceberg/late_stop.h"
#include "connectors/iceberg/sink_tables.h"
#include "connectors/iceberg/warnings.h"

namespace tailrace::iceberg {
namespace {

WriteMode write_mode(const SinkOptions& options) { return options.write.value_or(WriteMode::merge_on_read); }

std::vector<std::string> column_names(const Layout& layout) {
    std::vector<std::string> names;
    names.reserve(layout.fields.size());
    for (const Field& field : layout.fields) names.push_back(field.name);
    return names;
}

Ledger ledger_for(Catalog& catalog, const SinkOptions& options, const Feed& feed) {
    std::optional<Ledger> found = Ledger::find(catalog, options.state_schema, feed);
    return found ? *std::move(found) : Ledger{catalog, options.state_schema, feed};
}

class Session final : public SinkSession {
public:
    Session(const Address& address, SinkOptions options, Feed feed, const std::stop_token& stop)
        : options_(std::move(options)),
          feed_(std::move(feed)),
          commit_interval_(address.commit_interval()),
          stop_(stop),
          catalog_(open_catalog(address, Access::write, stop_.token())),
          ledger_(ledger_for(*catalog_, options_, feed_)),
          lake_(*catalog_, ledger_.writer(), write_mode(options_), stop_.token()),
          tables_(lake_, ledger_, options_) {
        lake_.recover(ledger_);
        if (ledger_.log() == feed_.log) {
            tables_.load_claims();
            state_ = {ledger_.checkpoint(), tables_of(tables_.claims())};
            health_.warnings = tables_.warnings();
            return;
        }
        // Our first commit takes the other log's ledger. Without rows, its claims are of no account.
        for (const auto& [id, claim] : ledger_.claims()) {
            Table* table = claim.is_dropped ? nullptr : lake_.find(claim.name);
            state_.has_predecessor |= table != nullptr && has_rows(*table, {{}, {}});
        }
        must_take_over_ = state_.has_predecessor;
        lake_.end();
    }

    [[nodiscard]] SinkState state() const override { return state_; }
    [[nodiscard]] SinkHealth health() const override { return health_; }
    [[nodiscard]] Clock::time_point next_commit() const override { return next_commit_; }

    void begin() override {}
    void finish_snapshot() override {}

    void apply(const Piece& piece) override {
        for (const std::vector<Change>& changes : piece.by_table()) tables().apply(changes);
    }

    void begin_copy(const SchemaPtr& schema) override { tables().begin_copy(schema); }
    void adopt(const SchemaPtr& schema) override { tables().adopt(schema); }
    void finish_copy(const SchemaPtr& schema) override { tables().finish_copy(schema->id); }
    void invalidate(TableId table) override { tables().invalidate(table); }

    void begin_chunks(const SchemaPtr& schema, bool all_rows) override {
        tables().begin_chunks(schema, all_rows);
        is_swept_ = false;
    }
    void end_chunks(const SchemaPtr& schema, bool abandoned) override {
        tables().end_chunks(schema->id, abandoned);
        is_swept_ = false;
    }

    void alter(const SchemaPtr& /*before*/, const SchemaPtr& after) override { tables().alter(after); }
    void drop(TableId table) override { tables().drop(table); }
    void release(TableId table) override { tables().release(table); }

    void hold(TableId table, std::optional<Offset> at) override {
        if (Claim* claim = tables().find(table)) claim->held_at = at;
    }
    void remember(TableId table, const std::string& note) override {
        if (Claim* claim = tables().find(table)) claim->note = note;
    }

    std::map<TableId, SinkState::Table> take_over() override {
        if (std::exchange(must_take_over_, false)) tables().load_claims();
        return tables_of(tables_.claims());
    }

    void retire(const SchemaPtr& schema, Timestamp at, Retiring which) override { tables().retire(schema, at, which); }
    std::vector<std::optional<LiveVersion>> look_up(const SchemaPtr& schema, std::span<const Row> rows) override {
        return tables().look_up(schema, rows);
    }

    std::optional<std::vector<std::string>> columns_of(const TableName& name) override {
        const Table* table = lake_.find(name);
        std::optional<std::vector<std::string>> names;
        if (table != nullptr && !table->is_dropped()) names = column_names(table->layout());
        if (!is_used_) lake_.end();
        return names;
    }

    // Every commit is durable. One that only moves the checkpoint leaves the tables alone.
    void commit(const Checkpoint& checkpoint, bool /*durable*/) override {
        check(!must_take_over_, "a sink committed over another log without taking over");
        tables_.prepare_commit();
        const std::optional<Checkpoint>& stored = ledger_.checkpoint();
        if (!std::exchange(is_used_, false) && stored && stored->cursor == checkpoint.cursor) return;
        const Clock::time_point began = Clock::now();
        if (lake_.is_changed()) next_commit_ = began + commit_interval_;
        stop_.put_off_during([&] { lake_.commit(ledger_, feed_, checkpoint, tables_.claims()); });
        if (!std::exchange(is_swept_, true)) ledger_.sweep();
        health_.warnings = tables_.warnings();
    }

private:
    SinkTables& tables() {
        is_used_ = true;
        return tables_;
    }

    const SinkOptions options_;
    const Feed feed_;
    const Clock::duration commit_interval_;
    LateStop stop_;
    const std::unique_ptr<Catalog> catalog_;
    Ledger ledger_;
    Lake lake_;
    SinkTables tables_;
    SinkState state_;
    SinkHealth health_;
    Clock::time_point next_commit_;
    bool must_take_over_ = false;
    bool is_used_ = false;   // In this transaction.
    bool is_swept_ = false;  // The ledger's folder, since a copy last began or ended.
};

constexpr SinkAbilities abilities{.kind = "an Iceberg sink",
                                  .uses_given_tables = true,
                                  .holds_schema_changes = true,
                                  .drops = true,
                                  .keeps_deleted_rows = true,
                                  .lays_out_files = true};

class IcebergSink final : public Sink {
public:
    IcebergSink(Address address, SinkOptions options)
        : Sink(abilities, options), address_(std::move(address)), options_(std::move(options)) {}

    Problems survey(const Feed& feed, const std::vector<SchemaPtr>& tables, const std::string& /*source_instance*/,
                    const std::stop_token& stop) override {
        Problems problems = check_names(tables);
        try {
            const std::unique_ptr<Catalog> catalog = open_catalog(address_, Access::read, stop);
            const Ledger ledger = ledger_for(*catalog, options_, feed);
            const Rivals rivals = rivals_of(*catalog, options_.state_schema, ledger.writer());
            // Whether an earlier log's tables are taken over is for the delivery to say.
            std::set<TableName> ours;
            const Claims claims = ledger.claims();
            for (const auto& [id, claim] : claims) ours.insert(claim.name);
            for (const SchemaPtr& schema : tables) {
                Lake lake{*catalog, ledger.writer(), write_mode(options_), stop};
                problems.append_range(ours.contains(schema->name)
                                          ? check_schema(*schema)
                                          : obstacles_to_claim(lake, *schema, rivals, options_, feed.skips_copies));
                problems.append_range(warnings_about(*schema));
            }
        } catch (const Error& error) {
            problems.push_back(Problem::from(error));
        }
        return problems;
    }

    std::unique_ptr<SinkSession> open(const Feed& feed, const std::stop_token& stop) override {
        return std::make_unique<Session>(address_, options_, feed, stop);
    }

    void remove(const Feed& feed) override {
        const std::unique_ptr<Catalog> catalog = open_catalog(address_, Access::write, {});
        Ledger ledger = ledger_for(*catalog, options_, feed);
        if (ledger.log() != feed.log) return;
        Lake{*catalog, ledger.writer(), write_mode(options_), {}}.recover(ledger);
        ledger.drop();
    }

    std::optional<SinkState> predecessor(const Feed& feed, const std::stop_token& stop) override {
        std::optional<SinkState> left = stored_state(feed, stop);
        return left && left->checkpoint->cursor.log != feed.log ? left : std::nullopt;
    }

    std::optional<SinkState> state(const Feed& feed, const std::stop_token& stop) override {
        std::optional<SinkState> left = stored_state(feed, stop);
        return left && left->checkpoint->cursor.log == feed.log ? left : std::nullopt;
    }

    std::optional<std::vector<std::string>> columns_of(const TableName& name, const std::stop_token& stop) override {
        const std::optional<TableMetadata> table = open_catalog(address_, Access::read, stop)->load(name);
        return table ? std::optional{column_names(table->layout)} : std::nullopt;
    }

private:
    // Of the feed's log, or else of another of its source.
    [[nodiscard]] std::optional<SinkState> stored_state(const Feed& feed, const std::stop_token& stop) const {
        const std::unique_ptr<Catalog> catalog = open_catalog(address_, Access::read, stop);
        const Ledger ledger = ledger_for(*catalog, options_, feed);
        if (!ledger.checkpoint()) return std::nullopt;
        return SinkState{ledger.checkpoint(), tables_of(ledger.claims())};
    }

    [[nodiscard]] Problems check_names(const std::vector<SchemaPtr>& tables) const {
        Problems problems;
        for (const SchemaPtr& schema : tables) {
            const std::string name = schema->name.display();
            if (schema->name.schema == options_.state_schema) {
                problems.push_back({fmt::format("table {} is in the namespace of the sink's ledger", name),
                                    "Choose another for that with --state-schema."});
            }
        }
        return problems;
    }

    const Address address_;
    const SinkOptions options_;
};

}  // namespace

std::unique_ptr<Sink> make_sink(Address address, SinkOptions options) {
    return std::make_unique<IcebergSink>(std::move(address), std::move(options));
}

}  // namespace tailrace::iceberg
