// The ledger is a compacted topic, written in the same Kafka transaction as the events. A new producer with the same
// transactional id settles what the last one left open and fences it, and only then is the ledger read. So the ledger
// says exactly which events a read_committed consumer can see, and no other writer can change that unnoticed.
//
// Each sink has its own such topic, since a reader cannot get past another's open transaction.
#include "connectors/kafka/sink.h"

#include <fmt/format.h>

#include <array>
#include <set>

#include "base/report.h"
#include "connectors/kafka/client.h"
#include "events/sink.h"
#include "log/commons.h"
#include "records/names.h"

namespace tailrace::kafka {
namespace {

using namespace std::chrono_literals;
using events::Event;
using events::Ledger;

constexpr auto patience_for_transaction = 30s;

// A broker may leave a transaction open in a partition that had no leader when it ended (KAFKA-20734).
void warn_if_hanging(const Client& reader, const std::string& topic, std::int64_t read_to) {
    std::int64_t first = 0;
    std::int64_t written = 0;
    rd_kafka_get_watermark_offsets(reader.raw(), topic.c_str(), 0, &first, &written);
    if (written <= read_to) return;
    report::warning(
        fmt::format("a transaction hangs in topic {}, so the events after the checkpoint before it may come twice",
                    topic),
        "Have the consumers drop the repeats, by each event's position at the source.");
}

Ledger read_ledger_topic(const Address& address, const std::string& topic, bool is_settled,
                         const std::stop_token& stop) {
    Consumer consumer{address, stop};
    Ledger ledger;
    if (!consumer.client().partitions().contains(topic)) return ledger;
    consumer.start(topic, 0, RD_KAFKA_OFFSET_BEGINNING);
    for (auto deadline = Clock::now() + patience_for_transaction; Clock::now() < deadline;) {
        const Consumer::Message message = consumer.next(100ms);
        if (!message) continue;
        if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
            if (is_settled) warn_if_hanging(consumer.client(), topic, message->offset);
            return ledger;
        }
        const std::string key{bytes_at(message->key, message->key_len).value_or("")};
        if (message->payload == nullptr) ledger.erase(key);
        if (message->payload != nullptr) ledger[key] = *bytes_at(message->payload, message->len);
        deadline = Clock::now() + patience_for_transaction;
    }
    throw consumer.client().error("cannot read topic " + topic, RD_KAFKA_RESP_ERR__TIMED_OUT);
}

class Producer final : public events::Outlet {
public:
    Producer(const Address& address, const std::string& id, std::string ledger_topic, const events::Options& options,
             bool has_rivals, const std::stop_token& stop)
        : address_(address),
          ledger_topic_(std::move(ledger_topic)),
          options_(options),
          has_rivals_(has_rivals),
          stop_(stop),
          client_(address, RD_KAFKA_PRODUCER,
                  {{"transactional.id", id},
                   {"transaction.timeout.ms", "900000"},
                   {"partitioner", "murmur2_random"},
                   {"message.max.bytes", "1048576"},
                   {"batch.size", "524288"},
                   // The library spins while a message has lingered its time and the last batch is unanswered. So
                   // that time is long, and a commit or a full queue cuts it short.
                   {"linger.ms", "500"},
                   {"queue.buffering.max.kbytes", "8192"},
                   {"delivery.report.only.error", "true"},
                   {"retry.backoff.ms", "10"}},
                  stop, std::bind_front(&Producer::note_refusal, this)) {}

    Ledger ledger() override {
        static_cast<void>(client_.partitions());  // Fails sooner than the rest if no broker answers.
        client_.create_topic(ledger_topic_, 1, options_.replicas,
                             {{"cleanup.policy", "compact"},
                              {"segment.bytes", "8388608"},
                              {"max.message.bytes", std::to_string(largest_message() * 2)}});
        known_topics_.insert(ledger_topic_);
        transact("cannot start a transaction",
                 [&] { return rd_kafka_init_transactions(client_.raw(), Client::step_milliseconds); });
        return read_ledger_topic(address_, ledger_topic_, true, stop_);
    }

    void begin() override {
        transact("cannot start a transaction", [&] { return rd_kafka_begin_transaction(client_.raw()); });
    }

    void send(const Event& event) override {
        if (event.topic != last_topic_name_) switch_to(event.topic);
        Owned<rd_kafka_headers_t, rd_kafka_headers_destroy> headers{
            event.headers.empty() ? nullptr : rd_kafka_headers_new(event.headers.size())};
        for (const auto& [name, value] : event.headers)
            rd_kafka_header_add(headers.get(), name.data(), std::ssize(name), start_of(value),
                                std::ssize(value.value_or("")));
        const std::array<rd_kafka_vu_t, 7> parts{
            {{RD_KAFKA_VTYPE_RKT, {.rkt = last_topic_}},
             {RD_KAFKA_VTYPE_PARTITION, {.i32 = event.partition.value_or(RD_KAFKA_PARTITION_UA)}},
             {RD_KAFKA_VTYPE_KEY, {.mem = {start_of(event.key), event.key.value_or("").size()}}},
             {RD_KAFKA_VTYPE_VALUE, {.mem = {start_of(event.value), event.value.value_or("").size()}}},
             {RD_KAFKA_VTYPE_MSGFLAGS, {.i = RD_KAFKA_MSG_F_COPY}},
             {RD_KAFKA_VTYPE_TIMESTAMP, {.i64 = event.timestamp.value_or(0)}},
             {RD_KAFKA_VTYPE_HEADERS, {.headers = headers.get()}}}};
        std::optional<Clock::time_point> deadline;
        for (int attempt = 1;; ++attempt) {
            const Failure failure{rd_kafka_produceva(client_.raw(), parts.data(), parts.size() - (headers ? 0 : 1))};
            if (!failure) break;
            const rd_kafka_resp_err_t code = rd_kafka_error_code(failure.get());
            if (!deadline) deadline = Clock::now() + patience_for_transaction;
            client_.poll(code == RD_KAFKA_RESP_ERR__QUEUE_FULL ? 2 : 0);
            if (code != RD_KAFKA_RESP_ERR__QUEUE_FULL || Clock::now() > deadline)
                fail(describe(event.topic, event.key, event.value), failure);
            // With many partitions, the queue can fill before any batch does.
            if (attempt % 4 == 2) rd_kafka_flush(client_.raw(), 1);
        }
        static_cast<void>(headers.release());  // NOLINT(bugprone-unused-return-value): the message has them now.
    }

    void commit(const events::LedgerEdits& edits) override {
        for (const auto& [key, value] : edits)
            send({.topic = ledger_topic_, .key = key, .value = value, .partition = 0});
        transact("cannot commit",
                 [&] { return rd_kafka_commit_transaction(client_.raw(), Client::step_milliseconds); });
    }

private:
    using Failure = Owned<rd_kafka_error_t, rd_kafka_error_destroy>;

    // The library takes a null pointer for no value, and an empty view may have one.
    static char* start_of(const Event::Bytes& bytes) {
        return bytes ? const_cast<char*>(bytes->empty() ? "" : bytes->data()) : nullptr;
    }

    static std::string describe(std::string_view topic, Event::Bytes key, Event::Bytes value) {
        return fmt::format("{}, of {} bytes", events::describe(topic, key), value.value_or("").size());
    }

    [[nodiscard]] std::int64_t largest_message() const {
        const auto given = address_.client.find("message.max.bytes");
        return std::min<std::int64_t>(given != address_.client.end() ? std::stoll(given->second) : 1'048'576,
                                      INT32_MAX / 2);
    }

    void switch_to(std::string_view topic) {
        if (!known_topics_.contains(topic)) {
            if (topic.empty() || records::valid_topic_name(topic) != topic)
                throw client_.error(fmt::format("'{:.300}'", topic), RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION);
            client_.create_topic(std::string(topic), options_.partitions, options_.replicas, options_.topic_settings);
            known_topics_.emplace(topic);
        }
        last_topic_ = client_.topic(topic);
        last_topic_name_ = topic;
    }

    // A whole batch fails together, and its largest message is the likeliest cause.
    void note_refusal(const rd_kafka_message_t& message) {
        Error error = client_.error(describe(rd_kafka_topic_name(message.rkt), bytes_at(message.key, message.key_len),
                                             bytes_at(message.payload, message.len)),
                                    message.err);
        if (error.kind() == ErrorKind::passing || (refusal_ && message.len <= refused_bytes_)) return;
        refusal_ = std::move(error);
        refused_bytes_ = message.len;
    }

    [[noreturn]] void fail(std::string_view doing, const Failure& failure) {
        client_.poll(0);
        const rd_kafka_resp_err_t fatal = rd_kafka_fatal_error(client_.raw(), nullptr, 0);
        const rd_kafka_resp_err_t code =
            fatal != RD_KAFKA_RESP_ERR_NO_ERROR ? fatal : rd_kafka_error_code(failure.get());
        if (has_rivals_ && (code == RD_KAFKA_RESP_ERR__FENCED || code == RD_KAFKA_RESP_ERR_PRODUCER_FENCED))
            throw Error{ErrorKind::passing, fmt::format("another worker has begun to write to {}", address_.label)};
        if (refusal_) throw Error{*refusal_};
        throw client_.error(doing, code, rd_kafka_error_string(failure.get()));
    }

    // Any other failure ends the session, and the next one aborts the transaction.
    void transact(std::string_view doing, const std::function<rd_kafka_error_t*()>& call) {
        for (const auto deadline = Clock::now() + patience_for_transaction;; client_.poll(0)) {
            const Failure failure{call()};
            if (!failure) return;
            if (rd_kafka_error_is_retriable(failure.get()) == 0 || Clock::now() > deadline) fail(doing, failure);
        }
    }

    const Address& address_;
    const std::string ledger_topic_;
    const events::Options& options_;
    const bool has_rivals_;  // In a cluster, a former owner may fence this one for a moment.
    const std::stop_token stop_;
    std::optional<Error> refusal_;
    std::size_t refused_bytes_ = 0;
    Client client_;
    std::set<std::string, std::less<>> known_topics_;
    std::string last_topic_name_ = "?";
    rd_kafka_topic_t* last_topic_ = nullptr;
};

class Cluster final : public events::Target {
public:
    Cluster(Address address, std::string prefix) : address_(std::move(address)), prefix_(std::move(prefix)) {}

    Problems survey(const events::Options& options, const std::stop_token& stop) override {
        static_cast<void>(Client{address_, RD_KAFKA_PRODUCER, {}, stop}.partitions());
        if (options.signing_keys.empty()) return {};
        return {{"secret is for a webhook", "Leave it out."}};
    }

    std::unique_ptr<events::Outlet> open(const Feed& feed, const events::Options& options,
                                         const std::stop_token& stop) override {
        return std::make_unique<Producer>(address_, id(feed), ledger_topic(feed), options,
                                          static_cast<bool>(common_place(feed.folder)), stop);
    }

    Ledger read_ledger(const Feed& feed, const std::stop_token& stop) override {
        return read_ledger_topic(address_, ledger_topic(feed), false, stop);
    }
    void remove_ledger(const Feed& feed) override {
        Client{address_, RD_KAFKA_PRODUCER, {}, {}}.delete_topic(ledger_topic(feed));
    }

private:
    [[nodiscard]] std::string id(const Feed& feed) const {
        return address_.transactional_id.empty() ? prefix_ + "-" + events::short_name(feed.source_identity)
                                                 : address_.transactional_id;
    }
    [[nodiscard]] std::string ledger_topic(const Feed& feed) const {
        return records::valid_topic_name("_" + id(feed) + "-checkpoint");
    }

    const Address address_;
    const std::string prefix_;
};

}  // namespace

std::unique_ptr<Sink> make_sink(const Address& address, const SinkOptions& options) {
    return events::make_event_sink(std::make_unique<Cluster>(address, options.state_schema), options);
}

}  // namespace tailrace::kafka
