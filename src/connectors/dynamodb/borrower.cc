// It remembers nothing from one start to the next, and decides nothing: see lender.cc.
#include "connectors/dynamodb/borrower.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <list>

#include "base/random.h"
#include "connectors/dynamodb/loan_format.h"
#include "connectors/dynamodb/position.h"
#include "connectors/dynamodb/request.h"
#include "connectors/dynamodb/shard_pace.h"
#include "log/common_files.h"
#include "pipeline/recorder.h"

namespace tailrace::dynamodb {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view reader_identity = "dynamodb-reader";
constexpr auto orders_period = 50ms;
// After so long without new orders, the source is taken to be paused or away. Each request is billed.
constexpr auto orders_hold_for = 3s;
// Of pages that the source has yet to take. The log's retention is well above this.
constexpr std::size_t most_bytes_ahead = std::size_t{32} << 20U;
constexpr Clock::time_point never = Clock::time_point::max();

struct Borrowed {
    std::shared_ptr<const Layout> layout;
    PageRequest next;
    ShardPace pace;
    std::deque<std::pair<std::string, std::size_t>> untaken;  // The last sequence number and the bytes of each page.
    bool is_done = false;                                     // It has been read to its end, or recalled.
    Request<ShardPage> request;
};

class ReaderSession final : public SourceSession {
public:
    ReaderSession(const Address& address, const SourceOptions& options, const ReaderLink& link, Recorder& recorder,
                  const std::stop_token& stop)
        : options_(options),
          link_(link),
          recorder_(recorder),
          follow_stop_(stop, [this] { halt_.request_stop(); }),
          service_(address, halt_.get_token()),
          settings_(digest_of_settings(address, options.concealment)),
          notice_(common::read_notice(link.orders)) {
        recorder_.advance(position());
    }
    ReaderSession(const ReaderSession&) = delete;
    ReaderSession& operator=(const ReaderSession&) = delete;
    ~ReaderSession() override { halt_.request_stop(); }

    SourceHealth watch_catalog() override {
        SourceHealth health{.held_bytes = 0};
        if (has_other_settings_) {
            health.warnings.push_back(Problem::warning(
                fmt::format("reader {} is idle, since its settings are not those of its source", link_.name),
                "Give every worker the same values for the references in the source's url and masks."));
        }
        return health;
    }
    Position present() override { return position(); }
    std::unique_ptr<Snapshot> take_snapshot(Clock::duration /*patience*/) override {
        fail_invariant("a reader has no table to copy");
    }
    std::unique_ptr<ChangeStream> open_stream(const Position& until) override {
        return std::make_unique<Stream>(*this, !until.encoded.empty());
    }

private:
    class Stream final : public ChangeStream {
    public:
        Stream(ReaderSession& session, bool has_end) : session_(session), has_end_(has_end) {}

        Outcome read() override {
            if (has_end_) return Outcome::reached;
            session_.read();
            return Outcome::dry;
        }
        void wait(Clock::duration timeout) override { session_.wait(timeout); }
        // The source shows that of its shards.
        [[nodiscard]] Clock::duration lag() const override { return {}; }
        void confirm(const Position& /*position*/) override {}
        void close() override {}

    private:
        ReaderSession& session_;
        const bool has_end_;
    };

    // It is only shown.
    [[nodiscard]] Position position() const {
        const auto shards = std::ranges::count_if(shards_, [](const auto& each) { return !each.second.is_done; });
        return {fmt::format("shards={},changes={}", shards, changes_)};
    }

    // No error is for a person to mend here. Starting again gives the shards back, and the source tries them itself.
    void read() {
        while (!arrivals_.empty()) arrivals_.pop();
        try {
            bool owes_report = look_for_orders_.due() && take_orders();
            for (auto& [ticket, shard] : shards_) {
                if (shard.request.has_ended()) owes_report |= take_page(ticket, shard);
            }
            if (owes_report) report_on_all();
            while (Borrowed* due = next_to_ask()) {
                if (next_ask(*due) > Clock::now()) break;
                due->request.send(arrivals_, [&service = service_, layout = due->layout, wanted = due->next] {
                    return read_page(service, *layout, wanted);
                });
            }
        } catch (const Error& error) {
            throw Error{ErrorKind::passing, error.message(),
                        "None is needed unless this stays: its source polls those shards meanwhile."};
        }
    }

    // True if there are new ones. Those that were there at the start may be of any age.
    bool take_orders() {
        common::Contents notice = common::read_notice(link_.orders);
        if (!notice || notice == notice_) return false;
        const Orders orders = decode_orders(*notice);
        notice_ = std::move(notice);
        has_other_settings_ = orders.settings != settings_;
        if (has_other_settings_) return false;
        if (session_ && session_ != orders.session) {
            for (auto& [ticket, shard] : shards_) retire(shard);
            shards_.clear();
        }
        session_ = orders.session;
        ordered_at_ = Clock::now();
        to_source_ = orders.posted - ordered_at_;
        goal_ = orders.goal ? *orders.goal - to_source_ : Clock::time_point::min();

        std::erase_if(retired_, [](const Request<ShardPage>& request) { return request.has_ended(); });
        for (auto& [ticket, shard] : shards_) {
            if (!orders.shards.contains(ticket)) retire(shard);
        }
        std::erase_if(shards_, [&](const auto& each) { return !orders.shards.contains(each.first); });
        for (const auto& [ticket, lent] : orders.shards) {
            if (!shards_.contains(ticket)) borrow(ticket, orders.tables.at(lent.table), lent);
            auto& untaken = shards_.at(ticket).untaken;
            while (!untaken.empty() && !is_later_sequence(untaken.front().first, lent.sequence)) untaken.pop_front();
        }
        return true;
    }

    void borrow(Ticket ticket, const Orders::Table& table, const Orders::Shard& lent) {
        // The source knows how far the shard had been read before, and goes by the later of the two.
        const Clock::time_point long_ago = Clock::now() - std::chrono::years{1};
        shards_.emplace(ticket,
                        Borrowed{std::make_shared<const Layout>(table.schema, service_.address(), options_.concealment),
                                 {table.stream, lent.id, lent.sequence, {}, table.has_both_images},
                                 ShardPace{service_.address(), long_ago}});
    }

    // Nothing waits for its answer.
    void retire(Borrowed& shard) {
        if (shard.request.is_under_way()) retired_.push_back(std::move(shard.request));
    }

    // True if the shard has just got to the goal.
    bool take_page(Ticket ticket, Borrowed& shard) {
        ShardPage page = shard.request.receive();
        shard.next.iterator = page.next;
        if (page.has_expired) {
            shard.pace.start_over();
            return false;
        }
        const bool was_short = shard.pace.read_to() < goal_;
        shard.is_done = page.next.empty();
        if (!page.sequence.empty()) {
            shard.pace.saw_records(page.asked, page.age, page.is_full);
        } else if (!shard.is_done) {
            shard.pace.saw_nothing(page.asked);
            return was_short && shard.pace.read_to() >= goal_;
        }
        std::vector<LentPage> pages{standing_of(ticket, shard)};
        if (!page.sequence.empty()) pages[0].sequence = shard.next.sequence = page.sequence;
        pages[0].ends_shard = shard.is_done;
        changes_ += page.changes.size();
        pages[0].changes = std::move(page.changes);
        shard.untaken.emplace_back(shard.next.sequence, report(std::move(pages)));
        return false;
    }

    [[nodiscard]] LentPage standing_of(Ticket ticket, const Borrowed& shard) const {
        const std::string& sequence = shard.next.sequence;
        return {ticket, sequence, sequence, false, shard.pace.read_to() + to_source_, shard.pace.lag()};
    }

    void report_on_all() {
        std::vector<LentPage> pages;
        for (const auto& [ticket, shard] : shards_) {
            if (!shard.is_done) pages.push_back(standing_of(ticket, shard));
        }
        report(std::move(pages));
    }

    // Returns its size.
    std::size_t report(std::vector<LentPage> pages) {
        std::string bytes = encode_report({session_.value_or(0), start_, std::move(pages)});
        const std::size_t size = bytes.size();
        recorder_.advance(position());
        recorder_.append_alone(mark::Message{std::string(reader_identity), std::move(bytes)});
        return size;
    }

    [[nodiscard]] Clock::time_point next_ask(const Borrowed& shard) const {
        return shard.is_done || shard.request.is_under_way() ? never : shard.pace.next_ask(goal_);
    }

    // Null while no more requests may be sent.
    Borrowed* next_to_ask() {
        if (shards_.empty() || Clock::now() - ordered_at_ > orders_hold_for) return nullptr;
        std::size_t requests = retired_.size();
        std::size_t bytes_ahead = 0;
        for (const auto& [ticket, shard] : shards_) {
            if (shard.request.is_under_way()) ++requests;
            for (const auto& [sequence, bytes] : shard.untaken) bytes_ahead += bytes;
        }
        if (requests >= most_requests || bytes_ahead >= most_bytes_ahead) return nullptr;
        return &std::ranges::min_element(shards_, {}, [&](const auto& each) { return next_ask(each.second); })->second;
    }

    void wait(Clock::duration timeout) {
        const auto now = Clock::now();
        Clock::time_point until = now + std::min<Clock::duration>(timeout, orders_period);
        if (const Borrowed* due = next_to_ask()) until = std::clamp(next_ask(*due), now, until);
        arrivals_.wait(std::chrono::ceil<std::chrono::milliseconds>(until - now));
    }

    const SourceOptions& options_;
    const ReaderLink& link_;
    Recorder& recorder_;
    std::stop_source halt_;
    const std::stop_callback<std::function<void()>> follow_stop_;
    Service service_;
    const std::uint64_t settings_;
    const std::uint64_t start_ = random_u64();
    common::Contents notice_;
    Interval look_for_orders_{orders_period};
    bool has_other_settings_ = false;
    std::optional<std::uint64_t> session_;
    Clock::time_point ordered_at_;
    // Makes a time here one by the source's clock. It errs to the early side, by as long as the orders took to come.
    Clock::duration to_source_{};
    Clock::time_point goal_ = Clock::time_point::min();
    std::uint64_t changes_ = 0;
    Arrivals arrivals_{1};
    std::map<Ticket, Borrowed> shards_;
    std::list<Request<ShardPage>> retired_;
};

class ReaderSource final : public Source {
public:
    ReaderSource(Address address, SourceOptions options)
        : address_(std::move(address)),
          options_(std::move(options)),
          link_(options_.as_reader.value_or(ReaderLink{})) {}

    [[nodiscard]] SourceTraits traits() const override { return {.exact_positions = true}; }
    // Whoever waits for it to catch up need not.
    [[nodiscard]] bool is_before(const Position& /*earlier*/, const Position& /*later*/) const override {
        return false;
    }

    // Its source tries the rights and the tables.
    Survey survey(const CaptureState& state, bool /*capturing*/, const std::stop_token& /*stop*/) override {
        return {.problems = problems_with(state), .identity = std::string(reader_identity)};
    }

    std::unique_ptr<SourceSession> open(Recorder& recorder, const std::stop_token& stop) override {
        throw_first(problems_with(recorder.state()));
        if (recorder.state().source_identity.empty()) recorder.mark(mark::SourceBound{std::string(reader_identity)});
        return std::make_unique<ReaderSession>(address_, options_, link_, recorder, stop);
    }

    std::optional<std::uint64_t> held_bytes() override { return 0; }
    [[nodiscard]] std::string footprint() const override {
        return "its share of the shards, which its source takes back";
    }
    Problems remove(const std::string& /*identity*/, const std::optional<CaptureState>& /*state*/) override {
        return {};
    }

private:
    [[nodiscard]] Problems problems_with(const CaptureState& state) const {
        if (state.source_identity.empty() || state.source_identity == reader_identity) return {};
        return {
            {fmt::format("a reader needs the name {}, which has the log of another source", link_.name),
             fmt::format("Leave split out, or if that source is gone for good, run `tailrace drop {}`.", link_.name)}};
    }

    const Address address_;
    const SourceOptions options_;
    const ReaderLink link_;
};

}  // namespace

std::unique_ptr<Source> make_reader(Address address, SourceOptions options) {
    return std::make_unique<ReaderSource>(std::move(address), std::move(options));
}

}  // namespace tailrace::dynamodb
