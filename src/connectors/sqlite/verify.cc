#include "connectors/sqlite/verify.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "change/value_printer.h"
#include "connectors/sqlite/rows.h"
#include "connectors/sqlite/values.h"
#include "pipeline/verify_errors.h"
#include "pipeline/verify_hasher.h"

namespace tailrace::sqlite {
namespace {

// Two commits may share a Transaction of the log, so a read cannot say which of those it saw.
class FileSide final : public VerifySource {
public:
    FileSide(const Address& address, Concealment concealment, const std::stop_token& stop)
        : database_(address.path(), stop), concealment_(std::move(concealment)) {}

    std::string native_hash() override { return {}; }
    bool wait_for_commits() override { return true; }

    std::uint64_t open_table(const SchemaPtr& schema) override {
        schema_ = schema;
        hasher_ = std::make_unique<RowHasher>(schema);
        masks_ = concealment_.masks_of(*schema);
        masks_.resize(schema->columns.size());
        const ReadTransaction transaction{database_};
        check_columns();
        return static_cast<std::uint64_t>(database_.number("SELECT count(*) FROM " + quote(schema->name.table)));
    }

    std::vector<BucketSum> sum_buckets(const Hashing& hashing) override {
        return hasher_->sum_buckets(hashing, all_rows());
    }
    void list_buckets(const Hashing& hashing, const std::vector<bool>& wanted,
                      const std::function<void(ListedRow)>& receive) override {
        hasher_->list_buckets(hashing, wanted, all_rows(), receive);
    }
    Sees read_rows(const Hashing& hashing, std::span<const KeyText> keys, FoundRows& rows) override {
        hasher_->read_rows(hashing, keys, all_rows(), rows);
        return {};
    }

    Sees scan_rows(std::span<const KeyText> keys, const std::function<void(const Texts&)>& receive) override {
        const auto wanted = std::ranges::to<std::set>(keys);
        all_rows()([&](const Texts& row) {
            KeyText key;
            for (const std::uint32_t column : schema_->key) key.push_back(row[column].value_or(""));
            if (wanted.empty() || wanted.contains(key)) receive(row);
        });
        return {};
    }

    [[nodiscard]] std::string show(ValueType type, const Cell& cell) const override { return show_cell(type, cell); }

private:
    void check_columns() {
        if (!has_columns(database_, *schema_)) throw changed_while_compared();
    }

    RowHasher::Scan all_rows() {
        return [this](const std::function<void(const Texts&)>& receive) {
            const ReadTransaction transaction{database_};
            check_columns();
            Texts texts(schema_->columns.size());
            scan(database_, *schema_, [&](const Values& row) {
                for (auto [text, column, value, mask] : std::views::zip(texts, schema_->columns, row, masks_))
                    text = text_of(column, value, mask);
                receive(texts);
            });
        };
    }

    Database database_;
    const Concealment concealment_;
    SchemaPtr schema_;
    std::vector<const Mask*> masks_;
    std::unique_ptr<RowHasher> hasher_;
};

}  // namespace

std::unique_ptr<VerifySource> make_verify_source(const Address& address, const SourceOptions& options,
                                                 const std::stop_token& stop) {
    return std::make_unique<FileSide>(address, options.concealment, stop);
}

}  // namespace tailrace::sqlite
