#include "connectors/dynamodb/chunks.h"

#include <set>

#include "base/text.h"
#include "connectors/dynamodb/scanner.h"

namespace tailrace::dynamodb {
namespace {

class ScanReader final : public ChunkReader {
public:
    ScanReader(const Address& address, const Concealment& concealment, Horizon& horizon, std::stop_token stop)
        : concealment_(concealment), horizon_(horizon), service_(address, std::move(stop)) {}

    // A strongly consistent read sees every write that the stream has shown.
    void wait_out_transactions(TableId /*table*/, bool /*all_running*/) override {}

    ChunkRead read(const ChunkRequest& request, FrameBuilder& rows) override {
        const Layout layout{request.table.schema, service_.address(), concealment_};
        if (!scanner_) {
            const std::optional<TableInfo> table = describe_table(service_, layout.table());
            if (!table) return {.table_changed = true};
            scanner_ = std::make_unique<Scanner>(service_, *table, horizon_.allowance_of(layout.schema()->id));
            expected_rows_ = table->items;
        }
        ChunkRead result{.sees =
                             [seen = horizon_.changes.load()](const Transaction& each) {
                                 return parse_number<std::uint64_t>(each.commit_position.encoded) <= seen;
                             },
                         .expected_rows = expected_rows_};
        if (request.keys.empty()) {
            ScanPlace place{request.after, layout.schema()->key.size(), service_.address().segments};
            for (const Texts& row : scanner_->read_on(layout, place, request.most_rows)) add_read(layout, row, rows);
            result.scanned = place.is_done();
            result.bookmark = place.bookmark();
        } else {
            result.keys_read = read_keys(layout, request, rows);
        }
        horizon_.scanned_to.with([&](auto& tables) { tables[layout.schema()->id] = service_.time(); });
        result.position = horizon_.present();
        return result;
    }

private:
    static void add_read(const Layout& layout, const Texts& row, FrameBuilder& rows) {
        Layout::add(rows.add(layout.schema(), Op::read, bytes_of(row)).columns(), row);
    }

    // Returns how many are done. A target may spell a number in its own way, and 1.50 must not delete the row of 1.5.
    std::size_t read_keys(const Layout& layout, const ChunkRequest& request, FrameBuilder& rows) {
        std::set<KeyText> done;
        std::size_t count = 0;
        while (count < request.keys.size() && rows.bytes() < request.most_bytes) {
            const auto some =
                std::span{request.keys}.subspan(count, std::min(request.keys.size() - count, most_keys_at_once));
            const std::map<KeyText, Texts> found = scanner_->read_keys(layout, some);
            for (const KeyText& asked : some) {
                const Json item_key = layout.item_key(asked);
                const KeyText key = item_key.is_null() ? asked : layout.key_of(item_key);
                if (!done.insert(key).second) continue;
                if (found.contains(key)) {
                    add_read(layout, found.at(key), rows);
                } else if (request.with_deletes) {
                    Layout::add(rows.add(layout.schema(), Op::erase, 0).columns(), layout.row_of_key(key),
                                CellState::absent);
                }
            }
            count += some.size();
        }
        return count;
    }

    const Concealment& concealment_;
    Horizon& horizon_;
    Service service_;
    std::unique_ptr<Scanner> scanner_;
    std::uint64_t expected_rows_ = 0;
};

}  // namespace

std::unique_ptr<ChunkReader> open_chunk_reader(const Address& address, const Concealment& concealment, Horizon& horizon,
                                               const std::stop_token& stop) {
    return std::make_unique<ScanReader>(address, concealment, horizon, stop);
}

}  // namespace tailrace::dynamodb
