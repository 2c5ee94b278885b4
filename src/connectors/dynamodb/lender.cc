// The source alone lists the shards, knows which wait for a parent, and keeps the place in each. It lends a shard that
// it could poll itself, from its own place, and takes a page only if that starts just where the last one ended:
//
//   the log has shard A up to 40, and it is lent "after 40"
//   (40, 55] comes, and is recorded
//   (70, 90] comes, since (55, 70] was lost with the reader's log: the loan is recalled, and A is polled after 55
//
// So a reader's log is only a way to carry pages, and no record depends on it. A reader that is dead, slow, new or run
// twice costs time, and the position in the source's log is the same with any number of readers.
#include "connectors/dynamodb/lender.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/random.h"
#include "log/common_files.h"

namespace tailrace::dynamodb {
namespace {

using namespace std::chrono_literals;

constexpr auto post_period = 1s;
constexpr auto longest_silence = 5s;
// A reader runs only so far ahead of what its orders show as taken, so they must keep up.
constexpr std::size_t most_bytes_between_posts = std::size_t{4} << 20U;
// So that its orders fit in a message of Kafka's.
constexpr std::size_t most_loans = 500;
// The source has the shards meanwhile, so one that keeps failing holds them up less and less.
constexpr Clock::duration shortest_rest = 1s;
constexpr Clock::duration longest_rest = 5min;

bool continues(const LentPage& page, const Loan& loan) {
    const std::size_t columns = loan.table.schema->columns.size();
    return page.after == loan.sequence && std::ranges::all_of(page.changes, [&](const ItemChange& change) {
               return change.row.size() == columns && (!change.before || change.before->size() == columns);
           });
}

}  // namespace

Lender::Lender(const Address& address, const SourceOptions& options, Arrivals& arrivals)
    : arrivals_(arrivals), session_(random_u64()), settings_(digest_of_settings(address, options.concealment)) {
    for (const ReaderLink& link : options.readers) readers_.emplace_back(link, arrivals);
}

void Lender::collect(std::size_t shards) {
    share_ = std::min((shards + readers_.size() - 1) / readers_.size(), most_loans);
    for (Reader& reader : readers_) collect_from(reader);
}

void Lender::collect_from(Reader& reader) {
    while (std::optional<ReportInbox::Received> received = reader.inbox.take()) {
        if (received->report.session == session_) take(reader, received->report);
        reader.bytes_since_post += received->bytes;
        if (reader.bytes_since_post < most_bytes_between_posts) continue;
        reader.next_post = {};
        std::ignore = arrivals_.push(true, 0);
        return;
    }
    if (reader.start && reader.unanswered_since && Clock::now() - *reader.unanswered_since > longest_silence) {
        reader.is_silent = true;
        recall(reader);
    }
}

// A reader starts again after any error. If that is the stream's, the source then meets it too, and knows what to do.
void Lender::take(Reader& reader, Report& report) const {
    reader.is_silent = false;
    reader.unanswered_since.reset();
    if (std::exchange(reader.start, report.start) != report.start) recall(reader);
    for (LentPage& page : report.pages) {
        const auto found = reader.loans.find(page.ticket);
        const std::shared_ptr<Loan> loan = found != reader.loans.end() ? found->second.lock() : nullptr;
        if (!loan) continue;
        if (!continues(page, *loan)) {
            recall(reader);
            return;
        }
        loan->sequence = page.sequence;
        if (page.ends_shard) {
            reader.loans.erase(found);
            reader.next_post = {};
        }
        loan->pages.push_back(std::move(page));
    }
}

void Lender::recall(Reader& reader) {
    if (reader.loans.empty()) return;
    for (const auto& [ticket, held] : std::exchange(reader.loans, {})) {
        if (const std::shared_ptr<Loan> loan = held.lock()) loan->is_recalled = true;
    }
    const Clock::time_point now = Clock::now();
    const bool has_failed_lately = now < reader.rests_until + longest_rest;
    reader.rest = std::clamp(has_failed_lately ? reader.rest * 2 : shortest_rest, shortest_rest, longest_rest);
    reader.rests_until = now + reader.rest;
    reader.next_post = {};
}

std::shared_ptr<Loan> Lender::lend(const Orders::Table& table, const std::string& shard, const std::string& sequence) {
    Reader* chosen = nullptr;
    for (Reader& reader : readers_) {
        const std::size_t fewest = chosen != nullptr ? chosen->loans.size() : share_;
        if (reader.loans.size() < fewest && reader.start && !reader.is_silent && Clock::now() >= reader.rests_until)
            chosen = &reader;
    }
    if (chosen == nullptr) return nullptr;
    auto loan = std::make_shared<Loan>(table, shard, sequence);
    chosen->loans.emplace(Ticket{++tickets_}, loan);
    chosen->next_post = {};
    return loan;
}

void Lender::post(Clock::time_point goal) {
    const bool has_new_goal = std::exchange(goal_, goal) != goal;
    for (Reader& reader : readers_) {
        const bool has_fewer = std::erase_if(reader.loans, [](const auto& each) { return each.second.expired(); }) > 0;
        const Clock::time_point now = Clock::now();
        if (now < reader.next_post && !has_fewer && (!has_new_goal || reader.loans.empty())) continue;
        Orders orders{session_, settings_, now};
        if (goal != Clock::time_point::min()) orders.goal = goal;
        for (const auto& [ticket, held] : reader.loans) {
            const std::shared_ptr<const Loan> loan = held.lock();
            orders.tables.emplace(loan->table.schema->id, loan->table);
            orders.shards[ticket] = {loan->table.schema->id, loan->shard, loan->sequence};
        }
        common::post_notice(reader.link.orders, encode_orders(orders));
        reader.next_post = now + post_period;
        reader.bytes_since_post = 0;
        if (!reader.unanswered_since) reader.unanswered_since = now;
    }
}

// Of one that has never answered, nothing is said: it may not be meant to run, and has a status of its own.
Problems Lender::warnings() const {
    Problems warnings;
    for (const Reader& reader : readers_) {
        const std::optional<Error> trouble = reader.inbox.trouble();
        if (!trouble && !reader.is_silent) continue;
        warnings.push_back(
            Problem::warning(fmt::format("reader {} {}, so the source polls its share of the shards", reader.link.name,
                                         trouble ? "cannot be heard (" + trouble->message() + ")" : "does not answer"),
                             "Nothing is lost. `tailrace status` shows what has become of that reader."));
    }
    return warnings;
}

}  // namespace tailrace::dynamodb
