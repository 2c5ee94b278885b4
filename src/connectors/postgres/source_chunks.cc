#include "connectors/postgres/source_chunks.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/errors.h"
#include "connectors/postgres/source_drift.h"
#include "connectors/postgres/source_key_order.h"
#include "connectors/postgres/source_waits.h"
#include "connectors/postgres/trigger_position.h"
#include "connectors/postgres/value_input.h"
#include "connectors/postgres/value_output.h"

namespace tailrace::postgres {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t first_limit = 128;  // Until the width of the rows is known.
constexpr std::size_t most_condition_bytes = std::size_t{64} << 10U;
constexpr auto give_way_period = 200ms;

constexpr const char* moment_query = R"(
SELECT pg_current_snapshot(), CASE WHEN NOT pg_is_in_recovery() THEN pg_current_wal_insert_lsn() END,
       (SELECT sum(greatest(reltuples, 0))::bigint FROM pg_class WHERE oid = ANY($1::oid[]))
WHERE to_regclass($2) = $3::oid)";

constexpr const char* give_way_query = R"(
SELECT pg_cancel_backend($1) WHERE EXISTS (
  SELECT FROM pg_locks WHERE locktype = 'relation' AND NOT granted AND $1 = ANY(pg_blocking_pids(pid))))";

// The place where the next record goes lies past the header of a new page, and the stream stops before that.
Lsn before_page_header(Lsn lsn) {
    constexpr std::uint64_t page_bytes = 8192;
    constexpr std::uint64_t longest_header = 40;
    const std::uint64_t into_page = std::to_underlying(lsn) % page_bytes;
    return into_page <= longest_header ? Lsn{std::to_underlying(lsn) - into_page} : lsn;
}

// Text that parses both bare and in brackets is one expression, and cannot reach outside its brackets. The extended
// protocol takes one statement only.
void check_condition(Connection& connection, const TableName& table, const std::string& condition) {
    const std::string remedy =
        "Write it as it would follow WHERE, and name functions and other tables with their schemas.";
    if (condition.size() > most_condition_bytes || condition.contains('\0'))
        throw Error{ErrorKind::usage, "a condition takes at most 64 KiB of text", remedy};
    connection.execute("BEGIN READ ONLY; SET LOCAL lock_timeout = '2s'");
    try {
        for (const std::string& text : {condition + "\n", "(" + condition + "\n)"})
            connection.query(fmt::format("EXPLAIN SELECT FROM {} WHERE {}", quote(table), text));
    } catch (const Error& error) {
        throw Error{error.kind() == ErrorKind::passing ? ErrorKind::passing : ErrorKind::usage,
                    fmt::format("the condition cannot filter {}: {}", table.display(), error.message()), remedy};
    }
    connection.execute("COMMIT");
}

class Reader final : public ChunkReader {
public:
    Reader(const Address& address, const SourceOptions& options, std::stop_token stop)
        : address_(address), options_(options), stop_(std::move(stop)) {}

    // Triggers are added only once a table's writers have ended, and a change is read only once it shows.
    void wait_out_transactions(TableId table, bool all_running) override {
        if (options_.capture == CaptureMethod::triggers) return;
        const Catalog catalog = look_at(table);
        if (catalog.tables.contains(table))
            postgres::wait_out_transactions(connection(), catalog.tables.at(table), all_running, catalog.on_standby,
                                            stop_);
    }

    // The catalog is compared before and after, since only then is it sure to have been the same during the read.
    ChunkRead read(const ChunkRequest& request, FrameBuilder& rows) override {
        if (!plan_ || plan_->schema != request.table.schema) {
            const Catalog catalog = look_at(request.table.schema->id);
            if (has_changed(request.table, catalog)) return {.table_changed = true};
            plan_.emplace(make_plan(request, catalog));
        }
        ChunkRead result;
        try {
            result = read_locked(*plan_, request, rows);
        } catch (const Error& error) {
            if (gave_way_) throw Error{ErrorKind::passing, "it gave way to a statement that was waiting for the table"};
            if (error.kind() == ErrorKind::passing) throw;
            connection().execute("ROLLBACK");
            if (!has_changed(request.table, look_at(request.table.schema->id))) throw;
            return {.table_changed = true};
        }
        result.table_changed = result.table_changed || has_changed(request.table, look_at(request.table.schema->id));
        return result;
    }

private:
    struct Plan {
        SchemaPtr schema;
        KeyOrder order;
        std::string relation;  // With ONLY, unless it is partitioned.
        std::string columns;
        std::string row_filter;
        std::string leaves;
        bool on_standby = false;
        std::vector<const Mask*> masks;
    };

    Connection& connection() {
        if (connection_) return *connection_;
        connection_ = std::make_unique<Connection>(address_, stop_);
        connection_->execute("SET lock_timeout = '2s'; SET max_parallel_workers_per_gather = 0");
        return *connection_;
    }

    Catalog look_at(TableId table) {
        return read_catalog(connection(), options_, [](const ListedRelation&) { return true; }, table);
    }

    static bool has_changed(const CapturedTable& known, const Catalog& catalog) {
        if (!catalog.tables.contains(known.schema->id)) return true;
        const Drift drift = compare(known, catalog.tables.at(known.schema->id), catalog);
        return !drift.stop.empty() || !drift.stale.empty() ||
               (drift.definition && drift.definition->schema != known.schema);
    }

    Plan make_plan(const ChunkRequest& request, const Catalog& catalog) {
        const SchemaPtr& schema = request.table.schema;
        const SourceTable& table = catalog.tables.at(schema->id);
        std::string columns;
        for (const Column& column : schema->columns) append_item(columns, "scanned." + quote(column.name));
        std::vector<Oid> leaves;
        for (const Relation* leaf : table.leaves()) leaves.push_back(leaf->oid);
        const std::string filter = table.row_filter();
        return {schema,
                KeyOrder{connection(), table, *schema, catalog.types},
                (table.root().holds_rows() ? "ONLY " : "") + quote(schema->name),
                columns,
                filter.empty() ? "true" : filter,
                oid_array(leaves),
                catalog.on_standby,
                options_.concealment.masks_of(*schema)};
    }

    Lsn replayed() { return parse_lsn(connection().query("SELECT pg_last_wal_replay_lsn()").first().text()); }

    // The snapshot is taken after the lock, so no rewrite can lie between the two.
    ChunkRead read_locked(const Plan& plan, const ChunkRequest& request, FrameBuilder& rows) {
        if (request.condition != checked_condition_ && !request.condition.empty()) {
            check_condition(connection(), plan.schema->name, request.condition);
            checked_condition_ = request.condition;
        }
        const Lsn replayed_before = plan.on_standby ? replayed() : Lsn{};
        connection().execute(fmt::format(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; LOCK TABLE {} IN ACCESS SHARE MODE", plan.relation));
        const Result moment = connection().query(
            moment_query, {plan.leaves, quote(plan.schema->name), std::to_string(std::to_underlying(plan.schema->id))});
        ChunkRead result{.table_changed = moment.empty()};
        if (!result.table_changed && request.keys.empty()) result.scanned = scan(plan, request, rows);
        if (!result.table_changed && !request.keys.empty()) result.keys_read = read_keys(plan, request, rows);
        connection().execute("COMMIT");
        if (result.table_changed) return result;

        Fields fields = moment.first();
        const std::string snapshot = fields.text();
        const std::optional<std::string> inserted = fields.nullable();
        result.expected_rows = fields.number<std::uint64_t>();
        if (inserted) {
            // The same snapshot sees the same commits, whatever else was written since.
            if (std::exchange(last_snapshot_, snapshot) != snapshot)
                past_commits_ = before_page_header(parse_lsn(*inserted));
            result.sees = [visibility = Visibility::parse(snapshot)](const Transaction& transaction) {
                return visibility.sees(parse_number<std::uint32_t>(transaction.id).value_or(0));
            };
        } else {
            // A standby's snapshot does not list what runs, but it replays commits in the stream's order.
            past_commits_ = replayed();
            result.sees = [replayed_before](const Transaction& transaction) {
                return parse_lsn(transaction.commit_position.encoded) < replayed_before;
            };
        }
        result.position = options_.capture == CaptureMethod::triggers
                              ? TriggerPosition{EndedTransactions::parse(snapshot)}.encode()
                              : WalPosition::after_copy(past_commits_, 1).encode();
        return result;
    }

    // True if it has reached the table's end.
    bool scan(const Plan& plan, const ChunkRequest& request, FrameBuilder& rows) {
        const std::size_t limit = std::min(limit_, request.most_rows);
        std::string conditions = "(" + plan.row_filter + ")";
        if (!request.condition.empty()) conditions += " AND (" + request.condition + "\n)";
        if (!request.after.empty()) conditions += " AND " + plan.order.after(request.after);
        // A condition may name the table, so the alias is given outside.
        const std::string sql = fmt::format("SELECT {} FROM (SELECT * FROM {} WHERE {}) scanned ORDER BY {} LIMIT {}",
                                            plan.columns, plan.relation, conditions, plan.order.order_by(), limit);
        std::size_t sent = 0;
        std::size_t kept = 0;
        copy_out(sql, [&](std::span<char> line) {
            ++sent;
            if (rows.bytes() >= request.most_bytes) return;
            ++kept;
            add_copy_line(rows.add(plan.schema, Op::read, line.size()).columns(), line, plan.masks);
        });
        if (kept > 0) limit_ = std::clamp<std::size_t>(kept * request.most_bytes * 9 / 10 / rows.bytes(), 1, kept * 64);
        return sent < limit && kept == sent;
    }

    // One line comes for each key, in order, and starts with whether it has a row. Returns how many keys are done.
    std::size_t read_keys(const Plan& plan, const ChunkRequest& request, FrameBuilder& rows) {
        std::string values;
        for (std::size_t i = 0; i < request.keys.size(); ++i)
            append_item(values, fmt::format("({}, {})", i, plan.order.values(request.keys[i])));
        const std::string sql = fmt::format(
            "SELECT found.* FROM (VALUES {}) wanted LEFT JOIN LATERAL (SELECT true, {} FROM (SELECT * FROM {} WHERE "
            "{}) "
            "scanned WHERE {} LIMIT 1) found ON true ORDER BY wanted.column1",
            values, plan.columns, plan.relation, plan.row_filter, plan.order.equals_columns_of("wanted"));
        std::set<KeyText> done;
        std::size_t count = 0;
        copy_out(sql, [&](std::span<char> line) {
            if (rows.bytes() >= request.most_bytes) return;
            const KeyText& key = request.keys.at(count++);
            if (!done.insert(key).second) return;
            if (line.front() == 't') {
                add_copy_line(rows.add(plan.schema, Op::read, line.size()).columns(), line.subspan(2), plan.masks);
            } else if (request.with_deletes) {
                add_delete(plan.schema, key, rows);
            }
        });
        return count;
    }

    static void add_delete(const SchemaPtr& schema, const KeyText& key, FrameBuilder& rows) {
        const std::span<ColumnBuilder> columns = rows.add(schema, Op::erase, 0).columns();
        for (std::uint32_t column = 0; column < columns.size(); ++column) {
            const auto part = std::ranges::find(schema->key, column);
            if (part == schema->key.end()) {
                columns[column].add_absent();
            } else {
                add_value_text(columns[column], key.at(static_cast<std::size_t>(part - schema->key.begin())));
            }
        }
    }

    // A rare condition can make one chunk take long, and DDL that waits for it would hold up the application.
    void copy_out(const std::string& query, const std::function<void(std::span<char>)>& receive) {
        connection().while_waiting = [this, look = Interval{give_way_period}] mutable {
            if (!look.due()) return;
            if (!observer_) observer_ = std::make_unique<Connection>(address_, stop_);
            gave_way_ |= !observer_->query(give_way_query, {std::to_string(connection_->pid())}).empty();
        };
        connection().execute("COPY (" + query + ") TO STDOUT");
        connection().copy_out(receive);
        connection().while_waiting = nullptr;
    }

    const Address& address_;
    const SourceOptions& options_;
    const std::stop_token stop_;
    std::unique_ptr<Connection> connection_;
    std::unique_ptr<Connection> observer_;
    std::optional<Plan> plan_;
    std::string checked_condition_;
    std::size_t limit_ = first_limit;
    std::string last_snapshot_;
    Lsn past_commits_{};
    bool gave_way_ = false;
};

}  // namespace

std::unique_ptr<ChunkReader> open_chunk_reader(const Address& address, const SourceOptions& options,
                                               std::stop_token stop) {
    return std::make_unique<Reader>(address, options, std::move(stop));
}

// A table that is locked for now is not worth failing the stream for. The reader checks again.
void check_condition(const Address& address, const TableName& table, const std::string& condition,
                     const std::stop_token& stop) {
    try {
        Connection connection{address, stop};
        check_condition(connection, table, condition);
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::passing) throw;
    }
}

}  // namespace tailrace::postgres
