#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "connectors/dynamodb/lender.h"
#include "connectors/dynamodb/position.h"
#include "connectors/dynamodb/request.h"
#include "connectors/dynamodb/shard_pace.h"
#include "connectors/dynamodb/shard_page.h"

namespace tailrace::dynamodb {

// Follows the shards of one table, each request on a thread of its own. Driven by one thread, and never waits.
class TableStream {
public:
    // `service` must have had an answer, so that it knows the time. `place` is kept up to date.
    TableStream(Service& service, Arrivals& arrivals, StreamPlace& place, std::shared_ptr<const Layout> layout,
                const TableInfo& table, std::shared_ptr<Allowance> allowance);

    [[nodiscard]] Clock::time_point next_ask(Clock::time_point goal) const;
    // Sends the request that is due first.
    void ask(Clock::time_point goal);
    [[nodiscard]] std::size_t requests() const { return requests_; }
    // Reading back draws on the allowance of the table's copies, and so stays with those.
    [[nodiscard]] std::size_t shards_to_lend() const { return read_back_ ? 0 : place_.open.size(); }
    // Lends those that it can, in place of asking for their next pages.
    void lend_shards(Lender& lender);

    // The changes of an answer that has moved the place, which is then past them. Throws what the request threw.
    std::optional<std::vector<ItemChange>> take();

    [[nodiscard]] const Layout& layout() const { return *layout_; }
    [[nodiscard]] bool has_both_images() const { return has_both_images_; }
    // Every write before this is taken to have been read.
    [[nodiscard]] Clock::time_point read_to() const { return read_to_; }
    [[nodiscard]] Clock::duration lag() const;
    // The stream is disabled, and has been read to its end.
    [[nodiscard]] bool has_ended() const { return has_ended_; }

private:
    struct Reader {
        ShardPace pace;
        std::string iterator;
        bool has_tried_leap = false;
        std::optional<Clock::time_point> finished_at;  // It stays until its children have been listed.
        Request<ShardPage> request;
        std::shared_ptr<Loan> loan;
    };

    template <typename Answer, typename Function>
    void send(Request<Answer>& request, Function function);
    template <typename Answer>
    std::optional<Answer> receive(Request<Answer>& request);

    [[nodiscard]] static Clock::time_point next_ask(const Reader& reader, Clock::time_point goal);
    [[nodiscard]] Clock::time_point next_listing() const;
    void ask_for_page(const std::string& shard, Reader& reader);
    bool take_page(const std::string& shard, Reader& reader, const ShardPage& page);
    bool take_lent_page(const std::string& shard, Reader& reader, const LentPage& page);
    void finish(const std::string& shard, Reader& reader);
    bool take_listing(const Listing& listing);
    void update_read_to();

    Service& service_;
    Arrivals& arrivals_;
    StreamPlace& place_;
    const std::shared_ptr<const Layout> layout_;
    const bool has_both_images_;
    const std::shared_ptr<Allowance> read_back_;  // As in PageRequest.
    Clock::time_point read_to_;
    std::optional<Clock::time_point> listing_asked_;
    bool knows_its_shards_ = false;
    int listings_without_parent_ = 0;
    bool has_ended_ = false;
    std::size_t requests_ = 0;
    Request<Listing> listing_;
    std::map<std::string, Reader> readers_;
};

}  // namespace tailrace::dynamodb
