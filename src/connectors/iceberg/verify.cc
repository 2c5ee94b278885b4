// Each scan reads one snapshot, as any reader would, so the sink never waits for it.
#include "connectors/iceberg/verify.h"

#include <arrow/record_batch.h>

#include <algorithm>

#include "connectors/iceberg/claimed_rows.h"
#include "connectors/iceberg/ledger.h"
#include "pipeline/verify_errors.h"
#include "pipeline/verify_hasher.h"

namespace tailrace::iceberg {
namespace {

// For a table that is a commit behind its ledger, which is usually a matter of milliseconds.
constexpr std::chrono::milliseconds look_period{50};
constexpr int most_looks = 600;

class LakeSide final : public VerifyTarget {
public:
    LakeSide(Address address, const SinkOptions& options, Feed feed, std::stop_token stop)
        : address_(std::move(address)),
          state_schema_(options.state_schema),
          feed_(std::move(feed)),
          stop_(std::move(stop)) {}

    std::string native_hash() override { return {}; }

    Holding holding(const TableSchema& schema) override {
        const std::optional<Claim> claim = read_claim(schema.id);
        Holding holding{state_of(claim)};
        if (!claim) return holding;
        for (const auto& [column, field] : claim->fields) {
            if (field == not_written) holding.ignored.push_back(column);
        }
        return holding;
    }

    std::uint64_t open_table(const SchemaPtr& schema) override {
        schema_ = schema;
        hasher_.emplace(schema);
        move_to_latest();
        std::int64_t rows = 0;
        for (const auto& [number, file] : table_->contents().files()) rows += file.live_rows();
        return static_cast<std::uint64_t>(rows);
    }

    std::vector<BucketSum> sum_buckets(const Hashing& hashing) override {
        return hasher_->sum_buckets(hashing, scan());
    }

    void list_buckets(const Hashing& hashing, const std::vector<bool>& wanted,
                      const std::function<void(ListedRow)>& receive) override {
        hasher_->list_buckets(hashing, wanted, scan(), receive);
    }

    Offset read_rows(const Hashing& hashing, std::span<const KeyText> keys, FoundRows& rows) override {
        hasher_->read_rows(hashing, keys, scan(), rows);
        return offset_;
    }

private:
    static Holding::State state_of(const std::optional<Claim>& claim) {
        using enum Holding::State;
        if (!claim || claim->is_dropped) return absent;
        if (claim->held_at) return paused;
        return claim->copied && !claim->in_chunks ? current : copying;
    }

    std::optional<Claim> read_claim(TableId id) {
        if (!catalog_) catalog_ = open_catalog(address_, Access::read, stop_);
        ledger_ = Ledger::find(*catalog_, state_schema_, feed_);
        if (!ledger_ || ledger_->log() != feed_.log) return std::nullopt;
        auto found = ledger_->claims().extract(id);
        return found ? std::optional{std::move(found.mapped())} : std::nullopt;
    }

    // A table that has its claim's last commit stands at the ledger's checkpoint, and one that has moved on since says
    // for itself where it stands.
    void move_to_latest() {
        std::optional<Claim> claim = read_claim(schema_->id);
        if (!claim) throw changed_while_compared();
        const Offset decided = ledger_->checkpoint()->cursor.offset;
        for (int looks = 0; looks < most_looks; ++looks) {
            const bool is_under_way = !ledger_->drafts().empty();
            std::optional<TableMetadata> metadata = catalog_->load(claim->name);
            const Receipt receipt = metadata ? Receipt::of(*metadata, ledger_->writer()) : Receipt{};
            if (metadata && (receipt.commit == claim->commit || receipt.offset > decided)) {
                offset_ = std::max(receipt.offset, decided);
                use(*std::move(claim), *std::move(metadata));
                return;
            }
            if (!is_under_way) break;
            sleep_for(look_period, stop_);
        }
        throw Error{ErrorKind::passing, "it has gone from the target, or lacks a commit",
                    "Run the sink. If that stops too, copy the table again with `tailrace snapshot`."};
    }

    void use(Claim claim, TableMetadata metadata) {
        const auto is_held = [&](const Column& column) {
            const std::optional<std::uint32_t> index = claim.schema->index_of(column.id);
            return index && claim.schema->columns[*index].type == column.type &&
                   metadata.layout.find(claim.fields.at(column.id)) != nullptr;
        };
        if (state_of(claim) != Holding::State::current || !std::ranges::all_of(schema_->columns, is_held))
            throw changed_while_compared();
        metadata.require_supported();
        claim_ = std::move(claim);
        if (!place_) place_.emplace(*catalog_, ledger_->writer(), stop_);
        if (table_ && table_->metadata().uuid == metadata.uuid) {
            table_->move_to(std::move(metadata), Author::anyone);
        } else {
            table_.emplace(*place_, std::move(metadata));
        }
    }

    RowHasher::Scan scan() {
        return [this](const std::function<void(const Texts&)>& receive) {
            move_to_latest();
            const ClaimedRows claimed{*table_, claim_, schema_};
            Fields fields;
            for (const std::uint32_t column : all_indexes(std::ssize(schema_->columns)))
                fields.push_back(*claimed.field_of(column));
            Texts texts(fields.size());
            claimed.scan_live(fields, [&](const Rows& rows, FileNumber, std::span<const RowPosition>) {
                const Arrays arrays = rows->columns();
                for (std::int64_t row = 0; row < rows->num_rows(); ++row) {
                    for (std::size_t at = 0; at < fields.size(); ++at)
                        texts[at] = storage::text_at(*arrays[at], row, fields[at].type);
                    receive(texts);
                }
            });
        };
    }

    const Address address_;
    const std::string state_schema_;
    const Feed feed_;
    const std::stop_token stop_;
    std::unique_ptr<Catalog> catalog_;
    std::optional<Ledger> ledger_;
    std::optional<Workplace> place_;
    std::optional<Table> table_;
    Claim claim_;
    Offset offset_{};
    SchemaPtr schema_;
    std::optional<RowHasher> hasher_;
};

}  // namespace

std::unique_ptr<VerifyTarget> make_verify_target(const Address& address, const SinkOptions& options, const Feed& feed,
                                                 const std::stop_token& stop) {
    return std::make_unique<LakeSide>(address, options, feed, stop);
}

}  // namespace tailrace::iceberg
