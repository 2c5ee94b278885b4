#include "connectors/postgres/verify.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "connectors/postgres/sink_ledger.h"
#include "connectors/postgres/sink_tenure.h"
#include "connectors/postgres/source_catalog.h"
#include "connectors/postgres/value_output.h"
#include "connectors/postgres/verify_scanner.h"
#include "pipeline/verify_errors.h"

namespace tailrace::postgres {
namespace {

using namespace std::chrono_literals;

// A commit shows a moment after it is streamed, unless it waits for a synchronous standby.
constexpr auto usual_commit_time = 200ms;
constexpr auto longest_commit_time = 2s;

// A transaction keeps its locks until it shows. The role may not be let see what another's session is waiting for.
constexpr const char* writers_query = R"(
SELECT virtualtransaction, bool_or(CASE WHEN a.state IS NULL THEN current_setting('synchronous_standby_names') <> ''
                                        ELSE a.wait_event = 'SyncRep' END)
FROM pg_locks LEFT JOIN pg_stat_activity a USING (pid)
WHERE locktype = 'relation' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND relation = ANY($1::oid[]) AND mode = 'RowExclusiveLock' AND granted GROUP BY 1)";

// A standby's snapshot does not list the transactions that are running.
constexpr const char* snapshot_query = R"(
SELECT pg_snapshot_xmax(pg_current_snapshot()), running
FROM (SELECT) one LEFT JOIN pg_snapshot_xip(pg_current_snapshot()) running ON true WHERE NOT pg_is_in_recovery())";

Sees what_it_sees(Connection& connection) {
    Visibility visibility;
    for (Fields row : connection.query(snapshot_query)) {
        visibility.first_unassigned = row.number<std::uint64_t>();
        visibility.running.push_back(static_cast<std::uint32_t>(row.number<std::uint64_t>()));
    }
    if (visibility.first_unassigned == 0) return {};
    return [visibility](const Transaction& transaction) {
        const std::optional<std::uint32_t> xid = parse_number<std::uint32_t>(transaction.id);
        return xid && visibility.sees(*xid);
    };
}

// What both sides leave to the scanner.
template <typename Side>
class Scanning : public Side {
public:
    Scanning(Address address, std::stop_token stop) : scanner(std::move(address), std::move(stop)) {}

    std::string native_hash() final { return scanner.native_hash(); }
    std::vector<BucketSum> sum_buckets(const Hashing& hashing) final { return scanner.sum_buckets(hashing); }
    void list_buckets(const Hashing& hashing, const std::vector<bool>& wanted,
                      const std::function<void(ListedRow)>& receive) final {
        scanner.list_buckets(hashing, wanted, receive);
    }

protected:
    TableScanner scanner;
};

class SourceSide final : public Scanning<VerifySource> {
public:
    SourceSide(Address address, SourceOptions options, const std::stop_token& stop)
        : Scanning(std::move(address), stop), options_(std::move(options)), stop_(stop) {}

    std::uint64_t open_table(const SchemaPtr& schema) override {
        Catalog catalog;
        std::optional<TargetTable> table;
        scanner.use([&](Connection& connection) {
            catalog = read_catalog(connection, options_, [](const ListedRelation&) { return true; }, schema->id);
            table = inspect(connection, schema->name);
        });
        const auto has = [&](const Column& column) { return table->find(column.name) != nullptr; };
        if (!catalog.tables.contains(schema->id) || !table || TableId{table->oid} != schema->id ||
            !std::ranges::all_of(schema->columns, has)) {
            throw changed_while_compared();
        }
        const SourceTable& captured = catalog.tables.at(schema->id);
        masks_ = options_.concealment.masks_of(*schema);
        relations_.clear();
        for (const Relation& relation : captured.relations) relations_.push_back(relation.oid);
        return scanner.open(std::move(*table), schema, captured.row_filter());
    }

    bool wait_for_commits() override {
        const auto start = Clock::now();
        for (std::map<std::string, bool> awaited = writers(); !awaited.empty();) {
            const auto waited = Clock::now() - start;
            const bool may_be_committed =
                std::ranges::any_of(awaited, [](const auto& writer) { return writer.second; });
            if (waited > (may_be_committed ? longest_commit_time : usual_commit_time)) return !may_be_committed;
            sleep_for(10ms, stop_);
            std::map<std::string, bool> now = writers();
            std::erase_if(now, [&](const auto& writer) { return !awaited.contains(writer.first); });
            awaited = std::move(now);
        }
        return true;
    }

    Sees read_rows(const Hashing& hashing, std::span<const KeyText> keys, FoundRows& rows) override {
        Sees sees;
        scanner.read_rows(hashing, keys, rows, [&](Connection& connection) { sees = what_it_sees(connection); });
        return sees;
    }

    Sees scan_rows(std::span<const KeyText> keys, const std::function<void(const Texts&)>& receive) override {
        Sees sees;
        scanner.scan_rows(
            keys,
            [&](Texts& row) {
                for (auto [cell, mask] : std::views::zip(row, masks_)) {
                    if (cell && mask != nullptr) cell = mask->apply(*cell);
                }
                receive(row);
            },
            [&](Connection& connection) { sees = what_it_sees(connection); });
        return sees;
    }

    [[nodiscard]] std::string show(ValueType type, const Cell& cell) const override { return show_cell(type, cell); }

private:
    // The transactions that have written to the table, and whether each may be waiting for a standby.
    std::map<std::string, bool> writers() {
        std::map<std::string, bool> found;
        scanner.use([&](Connection& connection) {
            for (Fields row : connection.query(writers_query, {oid_array(relations_)})) {
                const std::string transaction = row.text();
                found[transaction] = row.flag();
            }
        });
        return found;
    }

    const SourceOptions options_;
    const std::stop_token stop_;
    std::vector<Oid> relations_;
    std::vector<const Mask*> masks_;
};

class TargetSide final : public Scanning<VerifyTarget> {
public:
    TargetSide(Address address, SinkOptions options, Feed feed, std::stop_token stop)
        : Scanning(std::move(address), std::move(stop)), options_(std::move(options)), feed_(std::move(feed)) {}

    Holding holding(const TableSchema& schema) override {
        Holding holding;
        Layout layout;
        scanner.use([&](Connection& connection) {
            const std::optional<Claim> claim = claim_of(connection, schema.id);
            holding.state = state_of(claim);
            if (holding.state != Holding::State::current) return;
            std::optional<TargetTable> table = inspect(connection, claim->name);
            if (!table) throw spoilt(schema, "it has gone from the target");
            table_ = std::move(*table);
            layout = claim->layout;
        });
        if (holding.state != Holding::State::current) return holding;
        names_.clear();
        for (const auto& [column, name] : std::views::zip(schema.columns, names_at_target(schema, layout, table_))) {
            if (name.empty()) {
                holding.ignored.push_back(column.id);
            } else if (table_.find(name) == nullptr) {
                throw spoilt(schema, fmt::format("the target lacks column {}", quote(name)));
            }
            names_[column.id] = name;
        }
        return holding;
    }

    std::uint64_t open_table(const SchemaPtr& schema) override {
        id_ = schema->id;
        auto renamed = std::make_shared<TableSchema>(*schema);
        for (Column& column : renamed->columns) column.name = names_.at(column.id);
        const Tenure& tenure = schema->tenure;
        std::string filter = tenure.owns.empty() ? "" : "(" + tenure.owns + "\n)";
        if (tenure.until) append_item(filter, is_live(tenure, quote(names_.at(*tenure.until))), " AND ");
        return scanner.open(table_, std::move(renamed), filter);
    }

    Offset read_rows(const Hashing& hashing, std::span<const KeyText> keys, FoundRows& rows) override {
        Offset offset{};
        scanner.read_rows(hashing, keys, rows, [&](Connection& connection) {
            if (state_of(claim_of(connection, id_)) != Holding::State::current) throw changed_while_compared();
            offset = checkpoint(connection);
        });
        return offset;
    }

private:
    static Error spoilt(const TableSchema& schema, std::string what) {
        return {ErrorKind::passing, std::move(what),
                fmt::format("Put it back, and run `tailrace snapshot {}`.", schema.name.display())};
    }

    static Holding::State state_of(const std::optional<Claim>& claim) {
        if (!claim) return Holding::State::absent;
        const bool is_whole = claim->state == Claim::State::consistent && claim->chunks == Claim::Chunks::none;
        return is_whole ? Holding::State::current : Holding::State::copying;
    }

    std::optional<Claim> claim_of(Connection& connection, TableId table) const {
        for (Claim& claim : Ledger{connection, feed_, options_.state_schema}.claims()) {
            if (claim.log == feed_.log && claim.table == table && claim.state != Claim::State::dropped)
                return std::move(claim);
        }
        return std::nullopt;
    }

    Offset checkpoint(Connection& connection) const {
        const Result found = connection.query(
            fmt::format("SELECT next_offset FROM {}.checkpoints WHERE log_id = $1", quote(options_.state_schema)),
            {feed_.log.hex});
        if (found.empty()) throw changed_while_compared();
        return Offset{found.first().number<std::uint64_t>()};
    }

    const SinkOptions options_;
    const Feed feed_;
    TargetTable table_;                      // As holding() last found it.
    std::map<ColumnId, std::string> names_;  // There.
    TableId id_{};
};

}  // namespace

std::unique_ptr<VerifySource> make_verify_source(Address address, SourceOptions options, std::stop_token stop) {
    return std::make_unique<SourceSide>(std::move(address), std::move(options), stop);
}

std::unique_ptr<VerifyTarget> make_verify_target(Address address, SinkOptions options, Feed feed,
                                                 std::stop_token stop) {
    return std::make_unique<TargetSide>(std::move(address), std::move(options), std::move(feed), std::move(stop));
}

}  // namespace tailrace::postgres
