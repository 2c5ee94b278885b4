// An item's records are in order within a shard, and go on in a child when that closes. So a shard is opened only once
// its parent has been read to its end and recorded, and then from its oldest record.
#include "connectors/dynamodb/table_stream.h"

#include <algorithm>
#include <ranges>

namespace tailrace::dynamodb {
namespace {

using namespace std::chrono_literals;

constexpr auto listing_period = 10'000ms;
constexpr auto listing_period_in_haste = 200ms;
constexpr auto longest_wait_for_children = 1min;
// A listing is not of one moment, and may show a child before its parent.
constexpr int most_listings_without_parent = 10;
constexpr Clock::time_point never = Clock::time_point::max();

}  // namespace

TableStream::TableStream(Service& service, Arrivals& arrivals, StreamPlace& place, std::shared_ptr<const Layout> layout,
                         const TableInfo& table, std::shared_ptr<Allowance> allowance)
    : service_(service),
      arrivals_(arrivals),
      place_(place),
      layout_(std::move(layout)),
      has_both_images_(table.has_both_images()),
      read_back_(table.has_new_images() || layout_->has_only_keys() ? nullptr : std::move(allowance)),
      read_to_(Clock::now() -
               std::max<Clock::duration>(service.time() + 1s - place.read_to, service.address().settle)) {}

template <typename Answer, typename Function>
void TableStream::send(Request<Answer>& request, Function function) {
    request.send(arrivals_, std::move(function));
    ++requests_;
}

template <typename Answer>
std::optional<Answer> TableStream::receive(Request<Answer>& request) {
    if (!request.has_ended()) return std::nullopt;
    --requests_;
    return request.receive();
}

Clock::time_point TableStream::next_ask(const Reader& reader, Clock::time_point goal) {
    return reader.finished_at || reader.loan || reader.request.is_under_way() ? never : reader.pace.next_ask(goal);
}

Clock::time_point TableStream::next_listing() const {
    if (listing_.is_under_way()) return never;
    if (!listing_asked_) return {};
    const bool is_awaited = !knows_its_shards_ || readers_.size() > place_.open.size();
    return *listing_asked_ + (is_awaited ? listing_period_in_haste : listing_period);
}

Clock::time_point TableStream::next_ask(Clock::time_point goal) const {
    Clock::time_point first = next_listing();
    for (const auto& [shard, reader] : readers_) first = std::min(first, next_ask(reader, goal));
    return first;
}

void TableStream::ask(Clock::time_point goal) {
    const auto first =
        std::ranges::min_element(readers_, {}, [&](const auto& each) { return next_ask(each.second, goal); });
    if (first != readers_.end() && next_ask(first->second, goal) < next_listing()) {
        ask_for_page(first->first, first->second);
    } else {
        listing_asked_ = Clock::now();
        send(listing_, [&service = service_, arn = place_.arn] { return list_shards(service, arn); });
    }
}

void TableStream::ask_for_page(const std::string& shard, Reader& reader) {
    PageRequest request{place_.arn, shard, place_.open.at(shard), reader.iterator, has_both_images_, read_back_};
    const bool is_unread = request.sequence.empty() && request.iterator.empty();
    request.may_leap = is_unread && place_.awaits_copy && !std::exchange(reader.has_tried_leap, true);
    if (is_unread) expect_untrimmed(layout_->table(), Clock::now() - reader.pace.read_to());
    send(reader.request, [&service = service_, layout = layout_, wanted = std::move(request)] {
        return read_page(service, *layout, wanted);
    });
}

void TableStream::lend_shards(Lender& lender) {
    if (read_back_) return;
    const Orders::Table table{layout_->schema(), place_.arn, has_both_images_};
    for (auto& [shard, reader] : readers_) {
        if (next_ask(reader, Clock::time_point::min()) == never) continue;
        const std::string& sequence = place_.open.at(shard);
        if (sequence.empty() && reader.iterator.empty() && place_.awaits_copy && !reader.has_tried_leap) continue;
        reader.loan = lender.lend(table, shard, sequence);
    }
}

std::optional<std::vector<ItemChange>> TableStream::take() {
    if (const std::optional<Listing> listing = receive(listing_); listing && take_listing(*listing))
        return std::vector<ItemChange>{};
    for (auto& [shard, reader] : readers_) {
        std::optional<ShardPage> page = receive(reader.request);
        if (page && take_page(shard, reader, *page)) return std::move(page->changes);
        while (reader.loan && !reader.loan->pages.empty()) {
            LentPage lent = std::move(reader.loan->pages.front());
            reader.loan->pages.pop_front();
            if (take_lent_page(shard, reader, lent)) return std::move(lent.changes);
        }
        if (reader.loan && reader.loan->is_recalled) {
            reader.loan.reset();
            reader.iterator.clear();
            reader.pace.start_over();
        }
    }
    update_read_to();
    return std::nullopt;
}

// True if the place has moved.
bool TableStream::take_page(const std::string& shard, Reader& reader, const ShardPage& page) {
    if (page.has_expired || (page.has_leapt && !place_.awaits_copy)) {
        reader.iterator.clear();
        reader.pace.start_over();
        return false;
    }
    reader.iterator = page.next;
    if (page.sequence.empty()) {
        if (!page.next.empty()) reader.pace.saw_nothing(page.asked);
    } else {
        reader.pace.saw_records(page.asked, page.age, page.is_full);
        place_.open[shard] = page.sequence;
    }
    if (page.next.empty()) finish(shard, reader);
    return page.next.empty() || !page.sequence.empty();
}

// Likewise.
bool TableStream::take_lent_page(const std::string& shard, Reader& reader, const LentPage& page) {
    std::string& sequence = place_.open.at(shard);
    check(page.after == sequence, "a reader's page does not go on from the log's place");
    if (sequence.empty()) expect_untrimmed(layout_->table(), Clock::now() - reader.pace.read_to());
    sequence = page.sequence;
    reader.pace.was_told(page.read_to, page.lag);
    if (page.ends_shard) finish(shard, reader);
    return page.ends_shard || page.sequence != page.after;
}

void TableStream::finish(const std::string& shard, Reader& reader) {
    place_.finish(shard, service_.time());
    reader.finished_at = Clock::now();
    reader.loan.reset();
}

// Likewise. A shard that has gone is found when it is read, since a listing may leave it out by chance.
bool TableStream::take_listing(const Listing& listing) {
    if (listing.status.empty()) throw history_gap(layout_->table(), "DynamoDB no longer has that stream");
    const std::size_t were_open = place_.open.size();
    const std::string missing = place_.admit(listing, service_.time());
    listings_without_parent_ = missing.empty() ? 0 : listings_without_parent_ + 1;
    if (listings_without_parent_ >= most_listings_without_parent)
        throw history_gap(layout_->table(), "shard " + missing + " went before it had been read");

    for (const std::string& shard : std::views::keys(place_.open)) {
        if (!readers_.contains(shard)) readers_.emplace(shard, Reader{ShardPace{service_.address(), read_to_}});
    }
    std::erase_if(readers_, [&](const auto& each) {
        const std::optional<Clock::time_point>& finished = each.second.finished_at;
        return finished && finished < listing_asked_ &&
               (std::ranges::contains(listing.shards, each.first, &Shard::parent) || listing.is_disabled() ||
                Clock::now() - *finished > longest_wait_for_children);
    });
    knows_its_shards_ = missing.empty() && !readers_.empty();
    has_ended_ = missing.empty() && readers_.empty() && listing.is_disabled();
    return place_.open.size() != were_open;
}

void TableStream::update_read_to() {
    if (!knows_its_shards_) return;
    Clock::time_point least = never;
    for (const auto& [shard, reader] : readers_) least = std::min(least, reader.pace.read_to());
    read_to_ = std::max(read_to_, least);
    place_.read_to =
        std::max(place_.read_to, service_.time() - std::chrono::ceil<std::chrono::seconds>(Clock::now() - read_to_));
}

Clock::duration TableStream::lag() const {
    Clock::duration most{};
    for (const auto& [shard, reader] : readers_) most = std::max(most, reader.pace.lag());
    return most;
}

}  // namespace tailrace::dynamodb
