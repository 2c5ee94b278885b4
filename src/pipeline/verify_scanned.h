#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "change/value_printer.h"
#include "pipeline/verify_hasher.h"

namespace tailrace {

// A source that can only go through its rows, and whose reads see all that its log has. It need only give open_rows()
// and scan_rows().
class ScannedSource : public VerifySource {
public:
    using Receive = std::function<void(const Texts&)>;

    // As open_table().
    virtual std::uint64_t open_rows(const SchemaPtr& schema) = 0;

    std::string native_hash() final { return {}; }
    bool wait_for_commits() final { return true; }
    [[nodiscard]] std::string show(ValueType type, const Cell& cell) const final { return show_cell(type, cell); }

    std::uint64_t open_table(const SchemaPtr& schema) final {
        hasher_.emplace(schema);
        has_key_ = schema->key_kind == KeyKind::strict;
        return open_rows(schema);
    }

    std::vector<BucketSum> sum_buckets(const Hashing& hashing) final {
        return hasher_->sum_buckets(hashing, whole_scan());
    }

    void list_buckets(const Hashing& hashing, const std::vector<bool>& wanted,
                      const std::function<void(ListedRow)>& receive) final {
        hasher_->list_buckets(hashing, wanted, whole_scan(), receive);
    }

    Sees read_rows(const Hashing& hashing, std::span<const KeyText> keys, FoundRows& rows) final {
        Sees sees;
        const auto read = [&](const Receive& receive) {
            // A row without a strict key goes by its hash, which no source can look up.
            sees = scan_rows(has_key_ ? keys : std::span<const KeyText>{}, receive);
        };
        hasher_->read_rows(hashing, keys, read, rows);
        return sees;
    }

private:
    RowHasher::Scan whole_scan() {
        return [this](const Receive& receive) { scan_rows({}, receive); };
    }

    std::optional<RowHasher> hasher_;
    bool has_key_ = false;
};

}  // namespace tailrace
