// DuckDB prints values in its own way, so the portable hashes are worked out here. The rows do not leave the process.
#include "connectors/duckdb/verify.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <ranges>

#include "base/text.h"
#include "change/value_parser.h"
#include "connectors/duckdb/ledger.h"
#include "connectors/duckdb/stage.h"
#include "connectors/duckdb/tenure.h"
#include "pipeline/verify_errors.h"
#include "pipeline/verify_hasher.h"
#include "query/duck_cells.h"
#include "query/sql_text.h"

namespace tailrace::duckdb {
namespace {

class FileSide final : public VerifyTarget {
public:
    FileSide(Address address, SinkOptions options, Feed feed, std::stop_token stop)
        : address_(std::move(address)), options_(std::move(options)), feed_(std::move(feed)), stop_(std::move(stop)) {}

    std::string native_hash() override { return {}; }

    Holding holding(const TableSchema& schema) override {
        if (!std::filesystem::exists(address_.path())) return {};
        OpenFile file = take_turn();
        return {state_of(claim_on(file, schema.id))};
    }

    std::uint64_t open_table(const SchemaPtr& schema) override {
        schema_ = schema;
        hasher_.emplace(schema);
        OpenFile file = take_turn();
        return file.count("SELECT count(*) FROM " + destination(file).sql_name);
    }

    std::vector<BucketSum> sum_buckets(const Hashing& hashing) override {
        OpenFile file = take_turn();
        return hasher_->sum_buckets(hashing, scan(file, destination(file), ""));
    }

    void list_buckets(const Hashing& hashing, const std::vector<bool>& wanted,
                      const std::function<void(ListedRow)>& receive) override {
        OpenFile file = take_turn();
        hasher_->list_buckets(hashing, wanted, scan(file, destination(file), ""), receive);
    }

    Offset read_rows(const Hashing& hashing, std::span<const KeyText> keys, FoundRows& rows) override {
        OpenFile file = take_turn();
        const Destination to = destination(file);
        std::deque<Buffer> rooms;
        std::vector<std::vector<Cell>> key_rows;
        std::string narrowing;
        if (has_key()) {
            for (const KeyText& key : keys) {
                std::vector<Cell>& cells = key_rows.emplace_back(std::ranges::max(schema_->key) + 1);
                for (const auto& [column, text] : std::views::zip(schema_->key, key))
                    cells[column] = parse_cell(rooms.emplace_back(), schema_->columns[column].type, text);
            }
            Stage stage{to, keys.size()};
            const std::string match = matches_key(to, stage, [&](std::size_t i) { return Row{key_rows[i].data()}; });
            narrowing = fmt::format("SEMI JOIN {} ON {}", stage.relation(file), match);
        }
        hasher_->read_rows(hashing, keys, scan(file, to, narrowing), rows);
        const std::optional<Checkpoint> checkpoint = Ledger{file, feed_, options_.state_schema}.checkpoint(feed_.log);
        return checkpoint ? checkpoint->cursor.offset : Offset{};
    }

private:
    OpenFile take_turn() { return {address_, Access::read, std::nullopt, stop_}; }
    [[nodiscard]] bool has_key() const { return schema_->key_kind == KeyKind::strict; }

    std::optional<Claim> claim_on(OpenFile& file, TableId table) {
        Ledger ledger{file, feed_, options_.state_schema};
        return ledger.exists() ? ledger.claim_of(table) : std::nullopt;
    }

    static Holding::State state_of(const std::optional<Claim>& claim) {
        if (!claim) return Holding::State::absent;
        if (claim->held_at) return Holding::State::paused;
        const bool is_whole = claim->state == Claim::State::consistent && claim->chunks == Claim::Chunks::none;
        return is_whole ? Holding::State::current : Holding::State::copying;
    }

    Destination destination(OpenFile& file) {
        const std::optional<Claim> claim = claim_on(file, schema_->id);
        const auto is_held = [&](const Column& column) {
            const auto held = claim->schema->index_of(column.id);
            return held && claim->schema->columns[*held].name == column.name &&
                   claim->schema->columns[*held].type == column.type;
        };
        if (state_of(claim) != Holding::State::current || !std::ranges::all_of(schema_->columns, is_held))
            throw changed_while_compared();
        compared_rows_ = is_live_and_owned(*claim->schema);
        return Destination::of(file, claim->name, schema_);
    }

    RowHasher::Scan scan(OpenFile& file, const Destination& to, const std::string& narrowing) {
        std::vector<std::string> names;
        for (const Column& column : schema_->columns) names.push_back("t." + quoted_name(column.name));
        const std::string sql =
            fmt::format("SELECT {} FROM {} t {} WHERE {}", join(names), to.sql_name, narrowing, compared_rows_);
        return [&file, sql, held = to.held](const std::function<void(const Texts&)>& receive) {
            Texts row(held.size());
            file.scan(sql, [&](duckdb_data_chunk chunk) {
                for (idx_t i = 0; i < duckdb_data_chunk_get_size(chunk); ++i) {
                    for (std::size_t column = 0; column < row.size(); ++column)
                        row[column] = duck::read_text(duckdb_data_chunk_get_vector(chunk, column), i, held[column]);
                    receive(row);
                }
            });
        };
    }

    const Address address_;
    const SinkOptions options_;
    const Feed feed_;
    const std::stop_token stop_;
    SchemaPtr schema_;
    std::string compared_rows_;  // In SQL, as of the last destination().
    std::optional<RowHasher> hasher_;
};

}  // namespace

std::unique_ptr<VerifyTarget> make_verify_target(Address address, SinkOptions options, Feed feed,
                                                 std::stop_token stop) {
    return std::make_unique<FileSide>(std::move(address), std::move(options), std::move(feed), std::move(stop));
}

}  // namespace tailrace::duckdb
