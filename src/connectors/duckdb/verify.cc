// DuckDB prints values in its own way, so the portable hashes are worked out here. The rows do not leave the process.
#include "connectors/duckdb/verify.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <deque>
#include <ranges>
#include <set>

#include "base/text.h"
#include "change/value_parser.h"
#include "connectors/duckdb/ledger.h"
#include "connectors/duckdb/stage.h"
#include "connectors/duckdb/values.h"
#include "pipeline/verify_rows.h"
#include "query/sql_text.h"

namespace tailrace::duckdb {
namespace {

// See Hashing.
class PortableHash {
public:
    std::uint64_t operator()(const Hashing& hashing, const Texts& row, std::span<const std::uint32_t> columns) {
        text_ = fmt::format("{}(", hashing.seed);
        for (const std::uint32_t column : columns) {
            append_row_field(text_, row[column]);
            text_ += ',';
        }
        text_.back() = ')';
        std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
        check(EVP_Digest(text_.data(), text_.size(), digest.data(), nullptr, sha256_.get(), nullptr) == 1,
              "SHA-256 failed");
        return std::byteswap(load<std::uint64_t>(reinterpret_cast<const char*>(digest.data())));
    }

private:
    std::unique_ptr<EVP_MD, decltype(&EVP_MD_free)> sha256_{EVP_MD_fetch(nullptr, "SHA256", nullptr), &EVP_MD_free};
    std::string text_;
};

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
        identifying_ = identifying_columns(*schema);
        all_ = std::ranges::to<std::vector>(std::views::iota(0U, static_cast<std::uint32_t>(schema->columns.size())));
        OpenFile file = take_turn();
        return file.count("SELECT count(*) FROM " + destination(file).sql_name);
    }

    std::vector<BucketSum> sum_buckets(const Hashing& hashing) override {
        std::vector<BucketSum> sums(hashing.buckets);
        OpenFile file = take_turn();
        scan(file, destination(file), "", [&](const Texts& row) {
            BucketSum& sum = sums[bucket_of(hashing, row)];
            sum = {sum.rows + 1, sum.hashes + hash_(hashing, row, all_)};
        });
        return sums;
    }

    void list_buckets(const Hashing& hashing, const std::vector<bool>& wanted,
                      const std::function<void(ListedRow)>& receive) override {
        OpenFile file = take_turn();
        scan(file, destination(file), "", [&](const Texts& row) {
            if (!wanted[bucket_of(hashing, row)]) return;
            const bool key_has_null =
                has_key() && std::ranges::any_of(identifying_, [&](auto column) { return !row[column]; });
            receive({key_of(hashing, row), hash_(hashing, row, all_), 1, key_has_null});
        });
    }

    Offset read_rows(const Hashing& hashing, std::span<const KeyText> keys, FoundRows& rows) override {
        OpenFile file = take_turn();
        const Destination to = destination(file);
        const std::set<KeyText> hashes = has_key() ? std::set<KeyText>{} : std::ranges::to<std::set>(keys);
        std::deque<Buffer> rooms;
        std::vector<std::vector<Cell>> key_rows;
        std::string narrowing;
        if (has_key()) {
            for (const KeyText& key : keys) {
                std::vector<Cell>& cells = key_rows.emplace_back(std::ranges::max(identifying_) + 1);
                for (const auto& [column, text] : std::views::zip(identifying_, key))
                    cells[column] = parse_cell(rooms.emplace_back(), schema_->columns[column].type, text);
            }
            Stage stage{to, keys.size()};
            const std::string match = matches_key(to, stage, [&](std::size_t i) { return Row{key_rows[i].data()}; });
            narrowing = fmt::format("SEMI JOIN {} ON {}", stage.relation(file), match);
        }
        scan(file, to, narrowing, [&](const Texts& row) {
            if (KeyText key = key_of(hashing, row); has_key() || hashes.contains(key))
                hand_over(std::move(key), row, rows);
        });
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
        const auto is_same = [](const Column& a, const Column& b) {
            return a.id == b.id && a.name == b.name && a.type == b.type;
        };
        if (state_of(claim) != Holding::State::current ||
            !std::ranges::equal(claim->schema->columns, schema_->columns, is_same))
            throw Error{ErrorKind::passing, "it was altered or copied while it was being compared"};
        return Destination::of(file, claim->name, schema_);
    }

    void scan(OpenFile& file, const Destination& to, const std::string& narrowing,
              const std::function<void(const Texts&)>& receive) {
        std::vector<std::string> names;
        for (const Column& column : schema_->columns) names.push_back("t." + quoted_name(column.name));
        Texts row(names.size());
        file.scan(fmt::format("SELECT {} FROM {} t {}", join(names), to.sql_name, narrowing),
                  [&](duckdb_data_chunk chunk) {
                      for (idx_t i = 0; i < duckdb_data_chunk_get_size(chunk); ++i) {
                          for (const std::uint32_t column : all_)
                              row[column] = read_text(duckdb_data_chunk_get_vector(chunk, column), i, to.held[column]);
                          receive(row);
                      }
                  });
    }

    std::size_t bucket_of(const Hashing& hashing, const Texts& row) {
        return hash_(hashing, row, identifying_) & (hashing.buckets - 1);
    }

    KeyText key_of(const Hashing& hashing, const Texts& row) {
        if (!has_key()) return {std::to_string(static_cast<std::int64_t>(hash_(hashing, row, all_)))};
        KeyText key;
        for (const std::uint32_t column : identifying_) key.push_back(row[column].value_or("NULL"));
        return key;
    }

    static void hand_over(KeyText key, const Texts& row, FoundRows& rows) {
        std::size_t bytes = 0;
        for (const std::optional<std::string>& text : row) bytes += text ? text->size() + 1 : 1;
        Buffer room;
        for (auto [column, text] : std::views::zip(rows.add_row(std::move(key), bytes), row))
            column.add(text ? parse_cell(room, column.type(), *text) : Cell{});
    }

    const Address address_;
    const SinkOptions options_;
    const Feed feed_;
    const std::stop_token stop_;
    PortableHash hash_;
    SchemaPtr schema_;
    std::vector<std::uint32_t> identifying_;
    std::vector<std::uint32_t> all_;
};

}  // namespace

std::unique_ptr<VerifyTarget> make_verify_target(Address address, SinkOptions options, Feed feed,
                                                 std::stop_token stop) {
    return std::make_unique<FileSide>(std::move(address), std::move(options), std::move(feed), std::move(stop));
}

}  // namespace tailrace::duckdb
