#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>

#include "connectors/dynamodb/report_inbox.h"
#include "pipeline/problem.h"
#include "pipeline/source_options.h"

namespace tailrace::dynamodb {

// A shard that a reader polls in the source's place. Letting go of it ends that.
struct Loan {
    Orders::Table table;
    std::string shard;
    std::string sequence;        // Where the next page must go on from.
    std::deque<LentPage> pages;  // That have come. Each goes on from the one before.
    bool is_recalled = false;    // No more will.
};

// Lends the shards of a source that is split to its readers. Driven by one thread, and never waits.
class Lender {
public:
    Lender(const Address& address, const SourceOptions& options, Arrivals& arrivals);

    [[nodiscard]] bool has_readers() const { return !readers_.empty(); }
    // Hands the pages that have come to their loans. `shards` is how many could be lent in all.
    void collect(std::size_t shards);
    // Null if no reader that answers has room for it. It is to be read after `sequence`.
    std::shared_ptr<Loan> lend(const Orders::Table& table, const std::string& shard, const std::string& sequence);
    // Tells the readers what has changed. `goal` is as Horizon::next_goal() gives it.
    void post(Clock::time_point goal);
    [[nodiscard]] Problems warnings() const;

private:
    struct Reader {
        Reader(ReaderLink its, Arrivals& arrivals) : link(std::move(its)), inbox(link.log, arrivals) {}

        const ReaderLink link;
        ReportInbox inbox;
        std::map<Ticket, std::weak_ptr<Loan>> loans;
        std::optional<std::uint64_t> start;  // Of its last report.
        bool is_silent = false;
        std::optional<Clock::time_point> unanswered_since;
        Clock::time_point next_post;
        std::size_t bytes_since_post = 0;
        Clock::time_point rests_until;
        Clock::duration rest{};
    };

    void collect_from(Reader& reader);
    void take(Reader& reader, Report& report) const;
    static void recall(Reader& reader);

    Arrivals& arrivals_;
    const std::uint64_t session_;
    const std::uint64_t settings_;
    std::deque<Reader> readers_;
    std::size_t share_ = 0;  // The most that one of them is lent.
    std::uint64_t tickets_ = 0;
    Clock::time_point goal_ = Clock::time_point::min();
};

}  // namespace tailrace::dynamodb
