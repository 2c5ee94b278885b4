#include "connectors/dynamodb/verify.h"

#include <ranges>
#include <set>

#include "connectors/dynamodb/scanner.h"
#include "pipeline/verify_scanned.h"

namespace tailrace::dynamodb {
namespace {

constexpr std::size_t rows_per_round = 16'384;

// A scan is not of one moment. That only makes more keys suspect, and each is then read by itself.
class ScannedSide final : public ScannedSource {
public:
    ScannedSide(Address address, Concealment concealment, const std::stop_token& stop)
        : address_(std::move(address)), concealment_(std::move(concealment)), service_(address_, stop) {}

    std::uint64_t open_rows(const SchemaPtr& schema) override {
        const std::optional<TableInfo> table = describe_table(service_, schema->name.table);
        if (!table) throw Error{ErrorKind::passing, "it is no longer at the source"};
        layout_ = std::make_unique<Layout>(schema, address_, concealment_);
        scanner_ = std::make_unique<Scanner>(service_, *table);
        return table->items;
    }

    Sees scan_rows(std::span<const KeyText> keys, const Receive& receive) override {
        std::set<KeyText> given;
        for (const auto some : std::views::chunk(keys, most_keys_at_once)) {
            for (const auto& [key, row] : scanner_->read_keys(*layout_, some)) {
                if (given.insert(key).second) receive(row);
            }
        }
        for (ScanPlace place{{}, 0, address_.segments}; keys.empty() && !place.is_done();)
            std::ranges::for_each(scanner_->read_on(*layout_, place, rows_per_round), receive);
        return {};
    }

private:
    const Address address_;
    const Concealment concealment_;
    Service service_;
    std::unique_ptr<Layout> layout_;
    std::unique_ptr<Scanner> scanner_;
};

}  // namespace

std::unique_ptr<VerifySource> make_verify_source(const Address& address, const SourceOptions& options,
                                                 const std::stop_token& stop) {
    return std::make_unique<ScannedSide>(address, options.concealment, stop);
}

}  // namespace tailrace::dynamodb
