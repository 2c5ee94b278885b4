// MySQL prints values in its own way, so the rows travel here, and the portable hashes are worked out here.
#include "connectors/mysql/verify.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "change/value_printer.h"
#include "connectors/mysql/catalog.h"
#include "connectors/mysql/sink_destination.h"
#include "connectors/mysql/sink_layouts.h"
#include "connectors/mysql/sql.h"
#include "connectors/mysql/verify_scanner.h"
#include "pipeline/sink_claims.h"
#include "pipeline/verify_errors.h"

namespace tailrace::mysql {
namespace {

// A commit shows a moment after it is in the binlog, unless it waits for a semi-synchronous replica.
constexpr std::chrono::seconds longest_commit_time{2};
constexpr std::chrono::milliseconds commit_poll{10};

// What both sides leave to the scanner and the hasher.
template <typename Side>
class HashingSide : public Side {
public:
    explicit HashingSide(TableScanner::Connect connect) : scanner(std::move(connect)) {}

    std::string native_hash() final { return {}; }
    std::vector<BucketSum> sum_buckets(const Hashing& hashing) final { return hasher->sum_buckets(hashing, scan({})); }
    void list_buckets(const Hashing& hashing, const std::vector<bool>& wanted,
                      const std::function<void(ListedRow)>& receive) final {
        hasher->list_buckets(hashing, wanted, scan({}), receive);
    }

protected:
    void open(TableScanner::Table table) {
        hasher.emplace(table.schema);
        scanner.open(std::move(table));
    }
    RowHasher::Scan scan(std::span<const KeyText> keys, std::function<void(Connection&)> first = {}) {
        return [this, keys, first = std::move(first)](const auto& receive) { scanner.scan(keys, receive, first); };
    }

    TableScanner scanner;
    std::optional<RowHasher> hasher;
};

// MySQL cannot say which commits a read saw.
class SourceSide final : public HashingSide<VerifySource> {
public:
    SourceSide(const Address& address, SourceOptions options, std::stop_token stop)
        : HashingSide([address, stop] { return connect_reader(address, stop); }),
          options_(std::move(options)),
          nulls_impossible_dates_(address.nulls_impossible_dates),
          stop_(std::move(stop)) {}

    std::uint64_t open_table(const SchemaPtr& schema) override {
        std::optional<CatalogTable> found;
        bool is_mariadb = false;
        scanner.use([&](Connection& connection) {
            is_mariadb = connection.is_mariadb();
            connection.execute("START TRANSACTION READ ONLY");
            found = read_table_locked(connection, schema->name);
            connection.execute("COMMIT");
        });
        TableScanner::Table table{
            .name = schema->name, .schema = schema, .nulls_impossible_dates = nulls_impossible_dates_};
        // A masked column is text in the log.
        for (const Column& column : schema->columns) {
            const LayoutColumn* there = found ? found->layout.find(column.name) : nullptr;
            if (there == nullptr || (!column.native_type.empty() && there->type.value_type() != column.type))
                throw changed_while_compared();
            table.slots.emplace_back(there->type.column(column.id, column.name), there->name, there->type, is_mariadb);
        }
        masks_ = options_.concealment.masks_of(*schema);
        open(std::move(table));
        return found ? found->expected_rows : 0;
    }

    bool wait_for_commits() override {
        bool are_visible = false;
        scanner.use([&](Connection& connection) {
            const std::function<bool()> shows_them = watch_commits(connection);
            for (const auto deadline = Clock::now() + longest_commit_time; Clock::now() < deadline;) {
                are_visible = shows_them();
                if (are_visible) return;
                sleep_for(commit_poll, stop_);
            }
        });
        return are_visible;
    }

    Sees read_rows(const Hashing& hashing, std::span<const KeyText> keys, FoundRows& rows) override {
        hasher->read_rows(hashing, keys, scan(keys), rows);
        return {};
    }

    Sees scan_rows(std::span<const KeyText> keys, const std::function<void(const Texts&)>& receive) override {
        scanner.scan(keys, [&](Texts row) {
            for (auto [cell, mask] : std::views::zip(row, masks_)) {
                if (cell && mask != nullptr) cell = mask->apply(*cell);
            }
            receive(row);
        });
        return {};
    }

    [[nodiscard]] std::string show(ValueType type, const Cell& cell) const override { return show_cell(type, cell); }

private:
    // Of those that are in the binlog now. MySQL's session owns its GTID from then until the commit shows.
    std::function<bool()> watch_commits(Connection& connection) const {
        if (connection.is_mariadb() || !gives_gtids(connection)) {
            return [&connection, this, end = end_position(connection)] {
                return !visible_position(connection, stop_).is_before(end);
            };
        }
        const std::string owned = connection.value("SELECT regexp_replace(@@global.gtid_owned, '#[0-9]+', '')");
        return [&connection, sql = fmt::format("SELECT gtid_subset({}, @@global.gtid_executed)", literal(owned))] {
            return connection.value(sql) == "1";
        };
    }

    const SourceOptions options_;
    const bool nulls_impossible_dates_;
    const std::stop_token stop_;
    std::vector<const Mask*> masks_;
};

class TargetSide final : public HashingSide<VerifyTarget> {
public:
    TargetSide(const Address& address, const SinkOptions& options, Feed feed, const std::stop_token& stop)
        : HashingSide([address, stop, this] {
              auto connection = std::make_unique<Connection>(address, stop);
              server_ = target::Server::prepare(*connection);
              return connection;
          }),
          prefix_(options.state_schema),
          feed_(std::move(feed)) {}

    Holding holding(const TableSchema& schema) override {
        Holding holding;
        scanner.use([&](Connection& connection) {
            const std::optional<target::Claim> claim = claim_on(connection, schema.id);
            holding.state = state_of(claim);
            if (holding.state != Holding::State::current) return;
            const std::vector<target::LayoutRecord> records = ledger().layouts_of(connection, feed_.log);
            const auto record = std::ranges::find(records, claim->layout, &target::LayoutRecord::id);
            if (record == records.end() || !record->layout) throw changed_while_compared();
            layout_ = *record->layout;
        });
        if (holding.state != Holding::State::current) return holding;
        for (const Column& column : schema.columns) {
            if (layout_.skipped.contains(column.id)) holding.ignored.push_back(column.id);
        }
        return holding;
    }

    std::uint64_t open_table(const SchemaPtr& schema) override {
        std::optional<target::TargetTable> found;
        scanner.use([&](Connection& connection) { found = target::inspect(connection, layout_.name); });
        if (!found) throw table_has_gone(layout_.name).error();
        const auto has_place = [&](const Column& column) { return layout_.find(column.id) != nullptr; };
        if (!std::ranges::all_of(schema->columns, has_place)) throw changed_while_compared();
        target::Destination to{server_, layout_, *found, schema};
        TableScanner::Table table{.name = layout_.name, .schema = schema};
        const target::Layout::Place* until = schema->tenure.until ? layout_.find(*schema->tenure.until) : nullptr;
        table.filter = target::is_live_and_owned(schema->tenure, until != nullptr ? quote(until->name) : "");
        for (std::optional<Slot>& slot : to.slots) table.slots.push_back(*std::move(slot));
        open(std::move(table));
        return found->estimated_rows;
    }

    Offset read_rows(const Hashing& hashing, std::span<const KeyText> keys, FoundRows& rows) override {
        Offset offset{};
        const auto read_checkpoint = [&](Connection& connection) {
            const std::optional<target::Ledger::Progress> progress = ledger().progress(connection);
            if (!progress || state_of(claim_on(connection, layout_.table)) != Holding::State::current)
                throw changed_while_compared();
            offset = progress->checkpoint.cursor.offset;
        };
        hasher->read_rows(hashing, keys, scan(keys, read_checkpoint), rows);
        return offset;
    }

private:
    [[nodiscard]] target::Ledger ledger() const { return {server_, feed_, prefix_}; }

    std::optional<target::Claim> claim_on(Connection& connection, TableId table) const {
        if (!ledger().exists(connection)) return std::nullopt;
        for (const target::Claim& claim : ledger().claims_of(connection, feed_.log)) {
            if (claim.is_live() && claim.schema->id == table) return claim;
        }
        return std::nullopt;
    }

    static Holding::State state_of(const std::optional<target::Claim>& claim) {
        if (!claim) return Holding::State::absent;
        if (claim->held_at) return Holding::State::paused;
        const bool is_whole =
            claim->state == target::Claim::State::consistent && claim->chunks == target::Claim::Chunks::none;
        return is_whole ? Holding::State::current : Holding::State::copying;
    }

    const std::string prefix_;
    const Feed feed_;
    target::Server server_;
    target::Layout layout_;  // As holding() last found it.
};

}  // namespace

std::unique_ptr<VerifySource> make_verify_source(const Address& address, SourceOptions options, std::stop_token stop) {
    return std::make_unique<SourceSide>(address, std::move(options), std::move(stop));
}

std::unique_ptr<VerifyTarget> make_verify_target(const Address& address, const SinkOptions& options, Feed feed,
                                                 const std::stop_token& stop) {
    return std::make_unique<TargetSide>(address, options, std::move(feed), stop);
}

}  // namespace tailrace::mysql
