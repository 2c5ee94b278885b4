#include "connectors/mysql/cutover.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "base/text.h"
#include "connectors/mysql/catalog.h"
#include "connectors/mysql/details.h"
#include "connectors/mysql/sink_details.h"
#include "connectors/mysql/sink_ledger.h"
#include "connectors/mysql/sql.h"

namespace tailrace::mysql {
namespace {

using PlacedTables = std::map<TableId, target::PlacedTable>;

// A prepared transaction has no connection.
constexpr const char* open_writes_query = R"(
SELECT trx_id, if(trx_mysql_thread_id = 0, 'a prepared transaction',
                  concat('the open transaction of connection ', trx_mysql_thread_id, coalesce(concat(' (user ', user, ')'), '')))
FROM information_schema.innodb_trx LEFT JOIN information_schema.processlist ON id = trx_mysql_thread_id
WHERE trx_rows_modified > 0)";
// The server renews that table only when nobody has read it for a tenth of a second.
constexpr std::chrono::milliseconds writers_poll{150};
constexpr std::chrono::seconds writers_patience{2};

// Each has a kind, a database and a name.
constexpr const char* objects_query = R"(
SELECT if(table_type = 'VIEW', 'views', if(table_type = 'SEQUENCE', 'sequences', 'tables')), table_schema, table_name
FROM information_schema.tables WHERE table_schema = {0} AND table_comment NOT LIKE 'tailrace bookkeeping: %'
UNION ALL SELECT 'triggers', trigger_schema, trigger_name FROM information_schema.triggers WHERE trigger_schema = {0}
UNION ALL SELECT 'functions', routine_schema, routine_name FROM information_schema.routines WHERE routine_schema = {0}
UNION ALL SELECT 'events', event_schema, event_name FROM information_schema.events WHERE event_schema = {0})";

void add_parts_of_table(Connection& connection, const target::PlacedTable& table, const std::set<TableName>& copied,
                        std::vector<DatabaseObject>& objects) {
    const std::optional<ShownTable> shown = show_table(connection, table.name);
    if (!shown) return;
    const std::string& name = table.name.table;
    for (const ShownColumn& column : shown->columns) {
        if (!table.schema->index_of(column.name)) objects.push_back({"columns", name + "." + column.name, true});
        if (column.is_generated) objects.push_back({"generation expressions", name + "." + column.name});
    }
    for (const ShownForeignKey& key : shown->foreign_keys) {
        if (!copied.contains(key.parent)) objects.push_back({"foreign keys to other tables", key.name + " on " + name});
    }
    if (shown->is_partitioned) objects.push_back({"partitioning", name});
    for (const auto& row :
         connection.query(fmt::format("SELECT DISTINCT collation_name FROM information_schema.columns WHERE "
                                      "table_schema = {} AND table_name = {}",
                                      literal(table.name.schema), literal(name)))) {
        if (!target::TargetColumn{.collation = row[0]}.compares_exactly())
            objects.push_back({"collations", row[0] + " in " + name});
    }
}

// Names go without their database's, which differs between the two sides.
std::vector<DatabaseObject> inventory_around(Connection& connection, const PlacedTables& tables) {
    std::set<TableName> copied;
    std::set<std::string> databases;
    for (const auto& [id, table] : tables) {
        copied.insert(table.name);
        databases.insert(table.name.schema);
    }
    std::vector<DatabaseObject> objects;
    for (const std::string& database : databases) {
        for (const auto& row : connection.query(fmt::format(objects_query, literal(database)))) {
            const bool is_table = row[0] == "tables";
            if (!is_table || !copied.contains({row[1], row[2]})) objects.push_back({row[0], row[2], is_table});
        }
    }
    for (const auto& [id, table] : tables) add_parts_of_table(connection, table, copied, objects);
    return objects;
}

const ShownColumn* counter_in(const std::optional<ShownTable>& table) {
    if (!table) return nullptr;
    const auto found = std::ranges::find_if(table->columns, &ShownColumn::is_counter);
    return found != table->columns.end() ? &*found : nullptr;
}

class Leaving final : public CutoverSource {
public:
    Leaving(const Address& address, std::stop_token stop)
        : stop_(std::move(stop)), connection_(connect_reader(address, stop_)) {}

    // The server does not say which tables a transaction has written. Those that end soon are left to the log to show.
    std::vector<std::string> writers(std::span<const SchemaPtr> /*tables*/) override {
        Rows open = open_writes();
        for (const auto deadline = Clock::now() + writers_patience; !open.empty() && Clock::now() < deadline;) {
            const Rows still = open_writes();
            std::erase_if(open, [&](const auto& row) {
                return std::ranges::none_of(still, [&](const auto& other) { return other[0] == row[0]; });
            });
        }
        return {std::from_range, std::views::transform(open, [](const auto& row) {
                    return row[1] + ", which may be on any table of the server";
                })};
    }

    std::vector<TableDetail> details(std::span<const SchemaPtr> tables) override {
        return read_details(*connection_, tables, Writes::have_stopped);
    }

    std::vector<Sequence> sequences(std::span<const SchemaPtr> tables) override {
        std::vector<Sequence> counters;
        for (const SchemaPtr& schema : tables) {
            const std::optional<ShownTable> shown = show_table(*connection_, schema->name);
            const ShownColumn* column = counter_in(shown);
            if (!shown || column == nullptr) continue;
            const auto next = static_cast<std::int64_t>(std::min<std::uint64_t>(shown->next_number, INT64_MAX));
            counters.push_back({.name = "AUTO_INCREMENT of " + schema->name.display(),
                                .state = Sequence::State{next, false},
                                .columns = {{schema->id, column->name}}});
        }
        return counters;
    }

    std::vector<DatabaseObject> inventory(std::span<const SchemaPtr> tables) override {
        PlacedTables placed;
        for (const SchemaPtr& schema : tables) placed[schema->id] = {schema->name, schema};
        return inventory_around(*connection_, placed);
    }

private:
    Rows open_writes() {
        sleep_for(writers_poll, stop_);
        try {
            return connection_->query(open_writes_query);
        } catch (const Error& error) {
            if (error.code() != error_number::privilege_denied) throw;
            const std::string user = connection_->value("SELECT current_user()");
            const std::size_t at = user.rfind('@');
            throw Error{ErrorKind::needs_person,
                        "the source's user may not see whether a transaction is still writing there",
                        fmt::format("Run at the source: GRANT PROCESS ON *.* TO {}@{};", literal(user.substr(0, at)),
                                    literal(user.substr(at + 1)))};
        }
    }

    const std::stop_token stop_;
    const std::unique_ptr<Connection> connection_;
};

PlacedTables tables_at_target(Connection& connection, const SinkOptions& options, const Feed& feed) {
    const target::Ledger ledger{target::Server::prepare(connection), feed, options.state_schema};
    PlacedTables tables;
    if (!ledger.exists(connection)) return tables;
    const std::vector<target::LayoutRecord> records = ledger.layouts_of(connection, feed.log);
    for (const target::Claim& claim : ledger.claims_of(connection, feed.log)) {
        const auto record = std::ranges::find(records, claim.layout, &target::LayoutRecord::id);
        if (!claim.is_live() || record == records.end()) continue;
        if (const std::optional<target::Layout>& layout = record->layout)
            tables[claim.schema->id] = {layout->name, claim.schema};
    }
    return tables;
}

// Its tables are read at each call, since the sink is drained only after this has been made.
class Arriving final : public CutoverTarget {
public:
    Arriving(const Address& address, SinkOptions options, Feed feed, const std::stop_token& stop)
        : connection_(address, stop, {.several_statements = true}),
          options_(std::move(options)),
          feed_(std::move(feed)) {}

    Problems add_details(std::span<const TableDetail> details) override {
        return target::TargetDetails{connection_, tables()}.create(details, Writes::have_stopped);
    }
    std::vector<std::string> missing_details(std::span<const TableDetail> details) override {
        return target::TargetDetails{connection_, tables()}.missing(details);
    }
    Problems stricter_details(std::span<const TableDetail> details) override {
        return target::TargetDetails{connection_, tables()}.stricter(details);
    }
    std::vector<DatabaseObject> inventory() override { return inventory_around(connection_, tables()); }

    SequencesSet set_sequences(std::span<const Sequence> at_source) override {
        SequencesSet result;
        for (const auto& [id, table] : tables()) {
            try {
                set_counter(table, at_source, result);
            } catch (const Error& error) {
                if (error.kind() == ErrorKind::passing) throw;
                result.problems.push_back({fmt::format("the AUTO_INCREMENT of {} could not be set: {}",
                                                       table.name.display(), error.message()),
                                           "Grant the user ALTER on the table."});
            }
        }
        return result;
    }

private:
    PlacedTables tables() { return tables_at_target(connection_, options_, feed_); }

    // The server keeps a counter past the values in its column.
    void set_counter(const target::PlacedTable& table, std::span<const Sequence> at_source, SequencesSet& result) {
        const std::optional<ShownTable> shown = show_table(connection_, table.name);
        const ShownColumn* column = counter_in(shown);
        if (!shown || column == nullptr) return;
        const auto feeds_it = [&](const auto& fed) {
            return fed.first == table.schema->id && target::same_column_name(fed.second, column->name);
        };
        std::uint64_t next = shown->next_number;
        for (const Sequence& sequence : at_source) {
            if (std::ranges::none_of(sequence.columns, feeds_it)) continue;
            if (!sequence.state) {
                result.problems.push_back(
                    Problem::warning(fmt::format("the source's sequence {} may not be read, so the "
                                                 "AUTO_INCREMENT of {} is only past its column's values",
                                                 sequence.name, table.name.display()),
                                     "At the source, grant the role SELECT on it."));
            } else if (sequence.rises && sequence.state->value > 0) {
                next = std::max(next,
                                static_cast<std::uint64_t>(sequence.state->value) + (sequence.state->is_used ? 1 : 0));
            }
        }
        if (next > shown->next_number)
            connection_.execute(fmt::format("ALTER TABLE {} AUTO_INCREMENT = {}", quote(table.name), next));
        result.values.push_back(fmt::format("AUTO_INCREMENT of {} goes on at {}", table.name.display(), next));
    }

    Connection connection_;
    const SinkOptions options_;
    const Feed feed_;
};

}  // namespace

std::unique_ptr<CutoverSource> make_cutover_source(const Address& address, const std::stop_token& stop) {
    return std::make_unique<Leaving>(address, stop);
}

std::unique_ptr<CutoverTarget> make_cutover_target(const Address& address, const SinkOptions& options, const Feed& feed,
                                                   const std::stop_token& stop) {
    return std::make_unique<Arriving>(address, options, feed, stop);
}

}  // namespace tailrace::mysql
