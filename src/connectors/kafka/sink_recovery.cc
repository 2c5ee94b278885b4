// Why a sink's events come once, though Kafka may commit a transaction in only some of its partitions.
//
// A broker leaves a transaction's marker out of a partition that has no leader just then (KAFKA-20734). The records
// hang there, and the producer's next marker in that partition decides for them too.
//
// 1. A new producer aborts whatever hangs before it commits anything. So no aborted record ever comes to light.
// 2. A producer that has aborted writes no more. So in each partition, only the end of what it committed can be lost.
// 3. Each transaction ends with a receipt, which says where those records lie that could still be lost.
// 4. A transaction was committed if its receipt, or any of its events, can be read. The new producer takes the last
//    such receipt, and copies the records that it lists and that cannot be read. An aborted record is still there for
//    a reader that asks for it. The ledger's records are copied like the rest, and the copies get a receipt too.
#include "connectors/kafka/sink_recovery.h"

#include <fmt/format.h>

#include <ranges>

#include "base/report.h"

namespace tailrace::kafka {
namespace {

using namespace std::chrono_literals;
using events::Ledger;
using Spans = std::map<Partition, Receipt::Run>;

constexpr auto patience_for_record = 30s;
constexpr auto patience_for_others = 10s;
constexpr std::int64_t no_end = INT64_MAX;

class Reader {
public:
    using Visit = std::function<void(const Partition&, const rd_kafka_message_t&)>;

    Reader(const Address& address, std::stop_token stop) : address_(address), stop_(std::move(stop)) {}

    // Passes over what the topic no longer has.
    void read(Spans spans, Isolation isolation, const Visit& visit) const {
        if (spans.empty()) return;
        Consumer consumer{
            address_,
            stop_,
            {{"isolation.level", isolation == Isolation::committed ? "read_committed" : "read_uncommitted"},
             {"auto.offset.reset", "earliest"},
             {"fetch.wait.max.ms", "10"}}};
        const std::map<std::string, int> counts = consumer.client().partitions();
        std::erase_if(spans, [&](const auto& each) { return !exists(each.first, counts); });
        for (const auto& [partition, span] : spans) consumer.start(partition.topic, partition.number, span.first);
        for (auto deadline = Clock::now() + patience_for_record; !spans.empty();) {
            const Consumer::Message message = consumer.next(100ms);
            if (!message && Clock::now() > deadline)
                throw consumer.client().error("cannot read topic " + spans.begin()->first.topic,
                                              RD_KAFKA_RESP_ERR__TIMED_OUT);
            if (!message) continue;
            const auto found = spans.find({rd_kafka_topic_name(message->rkt), message->partition});
            if (found == spans.end()) continue;
            deadline = Clock::now() + patience_for_record;
            const auto& [partition, span] = *found;
            const bool is_at_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
            if (!is_at_end && span.first <= message->offset && message->offset <= span.last) visit(partition, *message);
            if (is_at_end || message->offset >= span.last) spans.erase(found);
        }
    }

    static bool exists(const Partition& partition, const std::map<std::string, int>& counts) {
        const auto found = counts.find(partition.topic);
        return found != counts.end() && partition.number < found->second;
    }

private:
    const Address& address_;
    const std::stop_token stop_;
};

std::string_view key_of(const rd_kafka_message_t& message) {
    return bytes_at(message.key, message.key_len).value_or("");
}

void apply(const rd_kafka_message_t& message, Ledger& ledger) {
    const std::string key{key_of(message)};
    if (message.payload == nullptr) ledger.erase(key);
    if (message.payload != nullptr) ledger[key] = *bytes_at(message.payload, message.len);
}

events::Event event_of(const Partition& partition, const rd_kafka_message_t& message) {
    events::Event event{.topic = partition.topic,
                        .key = bytes_at(message.key, message.key_len),
                        .value = bytes_at(message.payload, message.len),
                        .partition = partition.number,
                        .timestamp = rd_kafka_message_timestamp(&message, nullptr)};
    rd_kafka_headers_t* headers = nullptr;
    if (rd_kafka_message_headers(&message, &headers) != RD_KAFKA_RESP_ERR_NO_ERROR) return event;
    for (std::size_t i = 0; i < rd_kafka_header_cnt(headers); ++i) {
        const char* name = nullptr;
        const void* value = nullptr;
        std::size_t size = 0;
        rd_kafka_header_get_all(headers, i, &name, &value, &size);
        event.headers.emplace_back(name, bytes_at(value, size));
    }
    return event;
}

// The error, if the user lacks a right on a topic.
std::optional<Error> refusal_of(const std::function<void()>& work) {
    try {
        work();
        return std::nullopt;
    } catch (const Error& error) {
        if (error.code() != not_allowed_on_topic) throw;
        return error;
    }
}

class Recovery {
public:
    Recovery(SinkProducer& producer, const Address& address, const std::stop_token& stop)
        : label_(address.label), producer_(producer), client_(producer.client()), reader_(address, stop), stop_(stop) {}

    Ledger run() {
        producer_.take_id();
        read_ledger(end_hanging({ledger_partition_}).at(ledger_partition_));
        const std::map<Partition, std::int64_t> settled = end_hanging(partitions_of_events());
        for (const std::string& topic : SinkProducer::topics_in(ledger_))
            producer_.note_settled(topic, settled.contains({topic, 0}));
        std::optional<std::pair<Receipt, Spans>> lost;
        if (const std::optional<Error> refusal = refusal_of([&] { lost = find_lost(); })) {
            report::warning("the sink cannot check that its last events were committed: " + refusal->message(),
                            "Grant this user Read on the topics.");
        }
        if (lost) copy(lost->first, lost->second);
        return std::move(ledger_);
    }

private:
    void read_ledger(std::int64_t end) {
        if (end == 0) return;
        std::int64_t next = 0;
        reader_.read({{ledger_partition_, {0, end - 1}}}, Isolation::committed,
                     [&](const Partition&, const rd_kafka_message_t& message) {
                         apply(message, ledger_);
                         next = message.offset + 1;
                     });
        Ledger attempted = ledger_;
        if (end > next + 1) {
            reader_.read({{ledger_partition_, {next, end - 1}}}, Isolation::uncommitted,
                         [&](const Partition&, const rd_kafka_message_t& message) {
                             apply(message, attempted);
                             if (!Receipt::is_last_key(key_of(message))) return;
                             if (auto receipt = Receipt::from(attempted)) in_doubt_.push_back(*std::move(receipt));
                         });
        }
        topics_ = SinkProducer::topics_in(attempted);
        topics_.merge(SinkProducer::topics_in(ledger_));
    }

    std::vector<Partition> partitions_of_events() {
        std::vector<Partition> all;
        if (topics_.empty()) return all;
        for (const auto& [topic, count] : client_.partitions()) {
            for (int number = 0; number < count && topics_.contains(topic); ++number) all.push_back({topic, number});
        }
        return all;
    }

    std::map<Partition, std::int64_t> ends_of(std::vector<Partition> partitions, Isolation isolation) {
        std::map<Partition, std::int64_t> found;
        for (const auto deadline = Clock::now() + patience_for_others;; sleep_for(20ms, stop_)) {
            for (const auto& [partition, end] : client_.ends(std::exchange(partitions, {}), isolation)) {
                if (end) found[partition] = *end;
                if (end) continue;
                const Error why = client_.error("cannot find the end of topic " + partition.topic, end.error());
                if (why.kind() != ErrorKind::passing || Clock::now() > deadline) throw Error{why};
                partitions.push_back(partition);
            }
            if (partitions.empty()) return found;
        }
    }

    // Returns once every transaction that is open there has ended: there is no telling whose it is. Gives the ends.
    std::map<Partition, std::int64_t> end_hanging(std::vector<Partition> open) {
        const std::map<Partition, std::int64_t> written = ends_of(open, Isolation::uncommitted);
        std::map<Partition, std::int64_t> stable;
        std::optional<Error> refusal;
        Interval aborting{1s};
        aborting.postpone(100ms);
        for (const auto deadline = Clock::now() + patience_for_others;; sleep_for(20ms, stop_)) {
            for (const auto& [partition, end] : ends_of(open, Isolation::committed)) stable[partition] = end;
            std::erase_if(open, [&](const Partition& each) { return stable.at(each) >= written.at(each); });
            if (open.empty()) return stable;
            if (Clock::now() > deadline && refusal) throw Error{*refusal};
            if (Clock::now() > deadline) {
                throw Error{ErrorKind::passing,
                            fmt::format("another producer has a transaction open in partition {} of topic {}",
                                        open.front().number, open.front().topic),
                            "Wait for it to end. If it never does, find it with kafka-transactions.sh and abort it."};
            }
            if (!aborting.due()) continue;
            // What cannot be read cannot be copied, and must not be aborted.
            refusal = refusal_of([&] {
                Spans oldest;
                for (const Partition& each : open) oldest[each] = {stable.at(each), stable.at(each)};
                reader_.read(oldest, Isolation::uncommitted, [](const Partition&, const rd_kafka_message_t&) {});
            });
            if (!refusal) producer_.abort_in(open);
        }
    }

    // The last committed transaction's receipt, and the part of it that was lost.
    std::optional<std::pair<Receipt, Spans>> find_lost() {
        for (const Receipt& receipt : in_doubt_ | std::views::reverse) {
            const Spans uncommitted = with_uncommitted_end(receipt);
            const auto shows_commit = [&](const auto& each) {
                return each.second.is_fresh && !uncommitted.contains(each.first);
            };
            if (std::ranges::any_of(receipt.shares, shows_commit)) return lost_of(receipt, uncommitted);
        }
        const std::optional<Receipt> receipt = Receipt::from(ledger_);
        return receipt ? lost_of(*receipt, with_uncommitted_end(*receipt)) : std::nullopt;
    }

    // Those of the shares whose last record such a reader gets.
    std::set<Partition> with_readable_end(const Receipt& receipt, const Spans& shares, Isolation isolation) {
        Spans last_records;
        for (const auto& [partition, span] : shares) last_records[partition] = {span.last, span.last};
        std::set<Partition> found;
        reader_.read(last_records, isolation, [&](const Partition& partition, const rd_kafka_message_t& message) {
            if (digest_of(message) == receipt.shares.at(partition).digest) found.insert(partition);
        });
        return found;
    }

    Spans with_uncommitted_end(const Receipt& receipt) {
        Spans spans;
        for (const auto& [partition, share] : receipt.shares) spans[partition] = share.span();
        for (const Partition& each : with_readable_end(receipt, spans, Isolation::committed)) spans.erase(each);
        return spans;
    }

    std::optional<std::pair<Receipt, Spans>> lost_of(const Receipt& receipt, const Spans& uncommitted) {
        if (uncommitted.empty()) return std::nullopt;
        Spans lost;
        for (const Partition& each : with_readable_end(receipt, uncommitted, Isolation::uncommitted))
            lost[each] = uncommitted.at(each);
        reader_.read(lost, Isolation::committed, [&](const Partition& partition, const rd_kafka_message_t& message) {
            if (receipt.shares.at(partition).has(message.offset)) lost.at(partition).first = message.offset + 1;
        });
        return std::pair{receipt, std::move(lost)};
    }

    // With nothing to copy, the new receipt still retires one whose topic has been deleted.
    void copy(const Receipt& receipt, const Spans& lost) {
        std::uint64_t records = 0;
        producer_.begin();
        reader_.read(lost, Isolation::uncommitted, [&](const Partition& partition, const rd_kafka_message_t& message) {
            if (!receipt.shares.at(partition).has(message.offset)) return;
            if (partition == ledger_partition_ && SinkProducer::is_own_key(key_of(message))) return;
            if (partition == ledger_partition_) apply(message, ledger_);
            ++records;
            producer_.send(event_of(partition, message));
        });
        producer_.commit();
        if (records == 0) return;
        report::info(fmt::format("{} had committed only part of a transaction, so its other {} records were sent again",
                                 label_, records));
    }

    const std::string label_;
    SinkProducer& producer_;
    Client& client_;
    const Reader reader_;
    const std::stop_token stop_;
    const Partition ledger_partition_{producer_.ledger_topic(), 0};
    Ledger ledger_;
    std::vector<Receipt> in_doubt_;  // Those after the last committed one.
    std::set<std::string> topics_;
};

}  // namespace

Ledger read_ledger_topic(const Address& address, const std::string& topic, const std::stop_token& stop) {
    Ledger ledger;
    Reader{address, stop}.read({{{topic, 0}, {0, no_end}}}, Isolation::committed,
                               [&](const Partition&, const rd_kafka_message_t& message) { apply(message, ledger); });
    return ledger;
}

Ledger recover(SinkProducer& producer, const Address& address, const std::stop_token& stop) {
    return Recovery{producer, address, stop}.run();
}

}  // namespace tailrace::kafka
