#include "connectors/sqlite/verify.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "connectors/sqlite/rows.h"
#include "connectors/sqlite/values.h"
#include "pipeline/verify_errors.h"
#include "pipeline/verify_scanned.h"

namespace tailrace::sqlite {
namespace {

// Two commits may share a Transaction of the log, so a read cannot say which of those it saw.
class FileSide final : public ScannedSource {
public:
    FileSide(const Address& address, Concealment concealment, const std::stop_token& stop)
        : database_(address.path(), stop), concealment_(std::move(concealment)) {}

    std::uint64_t open_rows(const SchemaPtr& schema) override {
        schema_ = schema;
        masks_ = concealment_.masks_of(*schema);
        masks_.resize(schema->columns.size());
        const ReadTransaction transaction{database_};
        check_columns();
        return static_cast<std::uint64_t>(database_.number("SELECT count(*) FROM " + quote(schema->name.table)));
    }

    Sees scan_rows(std::span<const KeyText> keys, const Receive& receive) override {
        const auto wanted = std::ranges::to<std::set>(keys);
        const ReadTransaction transaction{database_};
        check_columns();
        Texts texts(schema_->columns.size());
        scan(database_, *schema_, [&](const Values& row) {
            for (auto [text, column, value, mask] : std::views::zip(texts, schema_->columns, row, masks_))
                text = text_of(column, value, mask);
            if (wanted.empty() || wanted.contains(key_in(texts))) receive(texts);
        });
        return {};
    }

private:
    void check_columns() {
        if (!has_columns(database_, *schema_)) throw changed_while_compared();
    }

    // As RowHasher names the row.
    [[nodiscard]] KeyText key_in(const Texts& row) const {
        KeyText key;
        key.reserve(schema_->key.size());
        for (const std::uint32_t column : schema_->key) key.push_back(row[column].value_or("NULL"));
        return key;
    }

    Database database_;
    const Concealment concealment_;
    SchemaPtr schema_;
    std::vector<const Mask*> masks_;
};

}  // namespace

std::unique_ptr<VerifySource> make_verify_source(const Address& address, const SourceOptions& options,
                                                 const std::stop_token& stop) {
    return std::make_unique<FileSide>(address, options.concealment, stop);
}

}  // namespace tailrace::sqlite
