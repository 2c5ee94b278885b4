#include "connectors/mysql/sink.h"

#include <algorithm>
#include <ranges>

#include "connectors/mysql/handover.h"
#include "connectors/mysql/sink_parking.h"
#include "connectors/mysql/sink_survey.h"
#include "connectors/mysql/sink_tables.h"
#include "connectors/mysql/sink_triage.h"
#include "pipeline/sink_claims.h"

namespace tailrace::mysql {
namespace target {
namespace {

class WritingSession final : public SinkSession {
public:
    WritingSession(const Address& address, SinkOptions options, Feed feed, const std::stop_token& stop)
        : options_(std::move(options)),
          feed_(std::move(feed)),
          writer_(address, stop),
          definer_(writer_, ledger_, stop) {
        Connection& connection = writer_.connection;
        evict_others(connection, stop);
        if (!ledger_.exists(connection)) ledger_.make(connection);
        if (const auto progress = ledger_.progress(connection, Ledger::Reading::after_commits)) {
            state_.checkpoint = progress->checkpoint;
            commit_id_ = progress->commit_id;
        }
        tables_.load(feed_.log);
        state_.tables = tables_.states();
        if (options_.on_error == ErrorPolicy::park) parked_.make();
        parked_.keep_only(state_.tables);
        parking_.load();
        health_.parked_changes = parking_.size();
        if (const std::optional<Checkpoint> earlier = ledger_.predecessor(connection)) {
            state_.has_predecessor =
                std::ranges::any_of(ledger_.layouts_of(connection, earlier->cursor.log), [&](const LayoutRecord& each) {
                    return each.layout && has_table(connection, each.layout->name) &&
                           has_rows(connection, each.layout->name, {});
                });
        }
        health_.warnings = tables_.warnings();
        definer_.disconnect();
    }

    [[nodiscard]] SinkState state() const override { return state_; }
    [[nodiscard]] SinkHealth health() const override { return health_; }

    void begin() override { commit_id_ = ledger_.begin(writer_.connection, commit_id_); }
    void apply(const Piece& piece) override { triage_.apply(piece); }
    void retry_parked() override { triage_.retry_parked(); }

    void begin_copy(const SchemaPtr& schema) override {
        parking_.clear(schema->id);
        tables_.begin_copy(schema);
    }
    void finish_copy(const SchemaPtr& schema) override { tables_.finish_copy(schema->id); }
    void finish_snapshot() override {}
    void add_details(const std::vector<TableDetail>& details) override {
        if (options_.schema == SchemaPolicy::full) tables_.add_details(details);
    }
    void adopt(const SchemaPtr& schema) override {
        reshaping(schema->id, [&] { tables_.adopt(schema); });
    }
    void begin_chunks(const SchemaPtr& schema, bool all_rows) override {
        reshaping(schema->id, [&] {
            tables_.begin_chunks(schema, all_rows);
            if (tables_.find(schema->id)->state == Claim::State::copying) parking_.clear(schema->id);
        });
        if (all_rows) parking_.mark_outdated(schema->id);
    }
    void end_chunks(const SchemaPtr& schema, bool abandoned) override {
        const Claim* claim = tables_.find(schema->id);
        if (!abandoned && claim != nullptr && claim->chunks == Claim::Chunks::all_rows)
            parking_.clear_outdated(schema->id);
        tables_.end_chunks(schema->id, abandoned);
    }
    void alter(const SchemaPtr& /*before*/, const SchemaPtr& after) override {
        reshaping(after->id, [&] { tables_.alter(after); });
    }
    void invalidate(TableId table) override {
        parking_.clear(table);
        tables_.invalidate(table);
    }
    void release(TableId table) override {
        parking_.clear(table);
        tables_.release(table);
    }
    void drop(TableId table) override {
        parking_.clear(table);
        tables_.drop(table);
    }

    void retire(const SchemaPtr& schema, Timestamp at, Retiring which) override {
        if (which == Retiring::all_rows) parking_.clear(schema->id);
        tables_.retire(schema, at, which);
    }
    std::vector<std::optional<LiveVersion>> look_up(const SchemaPtr& schema, std::span<const Row> rows) override {
        return tables_.look_up(schema, rows);
    }
    std::optional<std::vector<std::string>> columns_of(const TableName& table) override {
        return writable_columns(writer_.connection, writer_.server.place_of(table, feed_.database));
    }

    void hold(TableId table, std::optional<Offset> at) override {
        if (Claim* claim = tables_.edit(table)) claim->held_at = at;
    }
    void remember(TableId table, const std::string& note) override {
        if (Claim* claim = tables_.edit(table)) claim->note = note;
    }

    std::map<TableId, SinkState::Table> take_over() override {
        if (const std::optional<Checkpoint> earlier = ledger_.predecessor(writer_.connection)) {
            ledger_.remove_checkpoint(writer_.connection, earlier->cursor.log);
            tables_.load(earlier->cursor.log);
            parked_.take_over(earlier->cursor.log);
            parked_.keep_only(tables_.states());
            parking_.load();
        }
        return tables_.states();
    }

    // A session cannot choose whether its commit is flushed.
    void commit(const Checkpoint& checkpoint, bool /*durable*/) override {
        tables_.save();
        ledger_.commit(writer_.connection, checkpoint);
        writer_.touched.clear();
        health_.parked_changes = parking_.size();
        if (tables_.settle()) health_.warnings = tables_.warnings();
        definer_.disconnect();
    }

private:
    // Parked changes follow their table to its new schema.
    void reshaping(TableId table, const std::function<void()>& work) {
        const SchemaPtr before = parking_.has_any(table) ? tables_.find(table)->schema : nullptr;
        work();
        if (before && *before != *tables_.find(table)->schema)
            parking_.follow_alter(*before, *tables_.find(table)->schema);
    }

    const SinkOptions options_;
    const Feed feed_;
    Writer writer_;
    const Ledger ledger_{writer_.server, feed_, options_.state_schema};
    Definer definer_;
    SinkTables tables_{writer_, definer_, ledger_, feed_, options_};
    ParkedTable parked_{writer_, ledger_, feed_.log};
    Parking parking_{parked_, [this](TableId table) { return tables_.find(table)->schema; }};
    SinkTriage triage_{writer_, std::bind_front(&SinkTables::destination_unless_void, &tables_), parking_,
                       options_.on_error};
    SinkState state_;
    SinkHealth health_;
    std::string commit_id_;
};

constexpr SinkAbilities abilities{.kind = "a MySQL sink",
                                  .uses_given_tables = true,
                                  .makes_details = true,
                                  .holds_schema_changes = true,
                                  .parks = true,
                                  .drops = true,
                                  .keeps_deleted_rows = true};

class MysqlSink final : public Sink {
public:
    MysqlSink(Address address, SinkOptions options)
        : Sink(abilities, options), address_(std::move(address)), options_(std::move(options)) {}

    Problems survey(const Feed& feed, const std::vector<SchemaPtr>& tables, const std::string& source_instance,
                    const std::stop_token& stop) override {
        Problems problems = check_options(options_);
        try {
            Connection connection{address_, stop};
            problems.append_range(survey_target(connection, options_, feed, tables, source_instance));
        } catch (const Error& error) {
            problems.push_back(Problem::from(error));
        }
        return problems;
    }

    std::unique_ptr<SinkSession> open(const Feed& feed, const std::stop_token& stop) override {
        throw_first(check_options(options_));
        const Address address = badged(address_, feed.folder, feed.log, "sink " + options_.state_schema);
        return std::make_unique<WritingSession>(address, options_, feed, stop);
    }

    void remove(const Feed& feed) override {
        visit(feed, {}, [&](Writer& writer, const Ledger& ledger) {
            ledger.forget(writer.connection);
            ParkedTable{writer, ledger, feed.log}.keep_only({});
        });
    }

    void list_rejects(const Feed& feed, const std::function<void(const Reject&)>& receive) override {
        visit(feed, {}, [&](Writer& writer, const Ledger& ledger) {
            writer.connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION READ ONLY");
            ParkedTable{writer, ledger, feed.log}.list(tables_among(ledger.claims_of(writer.connection, feed.log)),
                                                       receive);
        });
    }

    std::optional<SinkState> state(const Feed& feed, const std::stop_token& stop) override {
        std::optional<SinkState> left;
        visit(feed, stop, [&](Writer& writer, const Ledger& ledger) {
            left = {.tables = tables_among(ledger.claims_of(writer.connection, feed.log))};
        });
        return left;
    }

    std::optional<SinkState> predecessor(const Feed& feed, const std::stop_token& stop) override {
        std::optional<SinkState> left;
        visit(feed, stop, [&](Writer& writer, const Ledger& ledger) {
            if (const std::optional<Checkpoint> earlier = ledger.predecessor(writer.connection))
                left = {earlier, tables_among(ledger.claims_of(writer.connection, earlier->cursor.log))};
        });
        return left;
    }

    // The source's database is not known here, so the table may be in either place.
    std::optional<std::vector<std::string>> columns_of(const TableName& table, const std::stop_token& stop) override {
        Connection connection{address_, stop};
        const Server server = Server::prepare(connection);
        return writable_columns(connection, server.place_of(table, table.schema)).or_else([&] {
            return writable_columns(connection, server.place_of(table, {}));
        });
    }

private:
    // If there is a ledger.
    void visit(const Feed& feed, const std::stop_token& stop,
               const std::function<void(Writer&, const Ledger&)>& work) const {
        Writer writer{address_, stop};
        const Ledger ledger{writer.server, feed, options_.state_schema};
        if (ledger.exists(writer.connection)) work(writer, ledger);
    }

    const Address address_;
    const SinkOptions options_;
};

}  // namespace
}  // namespace target

std::unique_ptr<Sink> make_sink(Address address, SinkOptions options) {
    return std::make_unique<target::MysqlSink>(std::move(address), std::move(options));
}

}  // namespace tailrace::mysql
