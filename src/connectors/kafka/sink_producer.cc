#include "connectors/kafka/sink_producer.h"

#include <fmt/format.h>

#include <array>
#include <ranges>

#include "base/text.h"
#include "records/names.h"

namespace tailrace::kafka {
namespace {

using namespace std::chrono_literals;
using events::Event;

constexpr auto patience_for_transaction = 30s;
constexpr std::size_t usual_largest_message = 1'048'576;
constexpr std::string_view topic_key = "topic.";
constexpr std::uint64_t messages_per_poll = 256;
// A longer receipt is shortened more often.
constexpr std::size_t usual_most_shares = 256;

// The library takes a null pointer for no value, and an empty view may have one.
char* start_of(const Event::Bytes& bytes) {
    return bytes ? const_cast<char*>(bytes->empty() ? "" : bytes->data()) : nullptr;
}

std::string key_of_topic(std::string_view topic) { return fmt::format("{}{}", topic_key, topic); }

std::string describe(std::string_view topic, Event::Bytes key, Event::Bytes value) {
    return fmt::format("{}, of {} bytes", events::describe(topic, key), value.value_or("").size());
}

std::size_t largest_message_of(const Address& address) {
    const auto given = address.client.find("message.max.bytes");
    if (given == address.client.end()) return usual_largest_message;
    return std::min<std::size_t>(parse_number<std::size_t>(given->second).value_or(usual_largest_message),
                                 INT32_MAX / 2);
}

// The library spins while a message has lingered its time and the last batch is unanswered, and abort_in() needs a
// message to wait. So that time is long, and a commit or a full queue cuts it short.
Address with_long_linger(Address address) {
    address.client["linger.ms"] = "500";
    return address;
}

}  // namespace

std::uint64_t digest_of(const rd_kafka_message_t& message) {
    return Receipt::digest_of(bytes_at(message.key, message.key_len).value_or(""),
                              bytes_at(message.payload, message.len).value_or(""));
}

SinkProducer::SinkProducer(const Address& address, const std::string& id, std::string ledger_topic,
                           const events::Options& options, bool has_rivals, const std::stop_token& stop)
    : label_(address.label),
      ledger_topic_(std::move(ledger_topic)),
      options_(options),
      has_rivals_(has_rivals),
      largest_message_(largest_message_of(address)),
      client_(with_long_linger(address), RD_KAFKA_PRODUCER,
              {{"transactional.id", id},
               {"transaction.timeout.ms", "900000"},
               {"partitioner", "murmur2_random"},
               {"message.max.bytes", std::to_string(usual_largest_message)},
               {"batch.size", "524288"},
               {"queue.buffering.max.kbytes", "8192"},
               {"retry.backoff.ms", "10"}},
              stop, std::bind_front(&SinkProducer::note_refusal, this)) {
    client_.on_delivered(std::bind_front(&SinkProducer::note_delivery, this));
}

void SinkProducer::take_id() {
    static_cast<void>(client_.partitions());  // Fails sooner than the rest if no broker answers.
    client_.create_topic(ledger_topic_, 1, options_.replicas,
                         {{"cleanup.policy", "compact"},
                          {"segment.bytes", "8388608"},
                          {"max.message.bytes", std::to_string(largest_message_ * 2)}});
    made_topics_.insert(ledger_topic_);
    transact("cannot start a transaction",
             [&] { return rd_kafka_init_transactions(client_.raw(), Client::step_milliseconds); });
}

std::set<std::string> SinkProducer::topics_in(const events::Ledger& ledger) {
    std::set<std::string> topics;
    for (const std::string& key : ledger | std::views::keys) {
        if (key.starts_with(topic_key)) topics.insert(key.substr(topic_key.size()));
    }
    return topics;
}

bool SinkProducer::is_own_key(std::string_view key) { return key.starts_with(topic_key) || Receipt::is_key(key); }

void SinkProducer::begin() {
    receipt_.begin_transaction();
    transact("cannot start a transaction", [&] { return rd_kafka_begin_transaction(client_.raw()); });
}

void SinkProducer::send(const Event& event) {
    if (event.topic != last_topic_name_) switch_to(event.topic);
    produce(last_topic_, event);
}

void SinkProducer::commit() {
    if (Clock::now() - started_ > 1h) topics_to_unlist_.merge(idle_topics_);
    for (const std::string& topic : std::exchange(topics_to_unlist_, {})) send_to_ledger(key_of_topic(topic), {});
    flush();
    shorten_receipt();
    for (const auto& [key, value] : receipt_.records(largest_message_ / 2)) send_to_ledger(key, value);
    transact("cannot commit", [&] { return rd_kafka_commit_transaction(client_.raw(), Client::step_milliseconds); });
}

// A partition joins the transaction as soon as a message is queued for it, and an abort drops what is still queued.
void SinkProducer::abort_in(const std::vector<Partition>& partitions) {
    for (const Partition& partition : partitions) client_.topic(partition.topic);
    static_cast<void>(client_.partitions());  // A message is queued only once its topic's partitions are known.
    begin();
    for (const Partition& partition : partitions)
        produce(client_.topic(partition.topic), {.topic = partition.topic, .partition = partition.number});
    for (const auto joined = Clock::now() + 50ms; Clock::now() < joined;) client_.poll(10);
    transact("cannot end a transaction that hangs",
             [&] { return rd_kafka_abort_transaction(client_.raw(), Client::step_milliseconds); });
    receipt_ = {};
    last_delivered_ = {};
    refusal_.reset();
}

void SinkProducer::switch_to(std::string_view topic) {
    if (!made_topics_.contains(topic) && idle_topics_.erase(std::string(topic)) > 0) made_topics_.emplace(topic);
    if (!made_topics_.contains(topic)) {
        if (topic.empty() || records::valid_topic_name(topic) != topic)
            throw client_.error(fmt::format("'{:.300}'", topic), RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION);
        client_.create_topic(std::string(topic), options_.partitions, options_.replicas, options_.topic_settings);
        made_topics_.emplace(topic);
        // Before any event, so that the next producer knows where to look even if this transaction is aborted.
        topics_to_unlist_.erase(std::string(topic));
        send_to_ledger(key_of_topic(topic), "");
        flush();
    }
    last_topic_ = client_.topic(topic);
    last_topic_name_ = topic;
}

void SinkProducer::produce(rd_kafka_topic_t* topic, const Event& event) {
    Owned<rd_kafka_headers_t, rd_kafka_headers_destroy> headers{
        event.headers.empty() ? nullptr : rd_kafka_headers_new(event.headers.size())};
    for (const auto& [name, value] : event.headers)
        rd_kafka_header_add(headers.get(), name.data(), std::ssize(name), start_of(value),
                            std::ssize(value.value_or("")));
    const std::array<rd_kafka_vu_t, 7> parts{
        {{RD_KAFKA_VTYPE_RKT, {.rkt = topic}},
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
            fail(describe(event.topic, event.key, event.value), code, rd_kafka_error_string(failure.get()));
        // With many partitions, the queue can fill before any batch does.
        if (attempt % 4 == 2) rd_kafka_flush(client_.raw(), 1);
    }
    static_cast<void>(headers.release());  // NOLINT(bugprone-unused-return-value): the message has them now.
    // A message keeps its room in the queue until its report is heard.
    if (++produced_ % messages_per_poll == 0) client_.poll(0);
}

void SinkProducer::send_to_ledger(std::string_view key, Event::Bytes value) {
    produce(client_.topic(ledger_topic_), {.topic = ledger_topic_, .key = key, .value = value, .partition = 0});
}

void SinkProducer::flush() {
    const auto deadline = Clock::now() + patience_for_transaction;
    for (; rd_kafka_flush(client_.raw(), Client::step_milliseconds) != RD_KAFKA_RESP_ERR_NO_ERROR; client_.poll(0)) {
        if (Clock::now() > deadline) fail("cannot commit", RD_KAFKA_RESP_ERR__TIMED_OUT);
    }
    if (refusal_) fail("cannot commit", RD_KAFKA_RESP_ERR__FAIL);
    if (!is_receipt_whole_)
        throw Error{ErrorKind::passing, fmt::format("{}: a broker did not say where it put an event", label_)};
}

// Every earlier transaction has had its markers by now, or this one's records would not have been taken.
void SinkProducer::shorten_receipt() {
    const auto start = Clock::now();
    if (start < next_shortening_) return;
    last_delivered_ = {};
    const auto partitions = receipt_.shares | std::views::keys | std::ranges::to<std::vector>();
    const auto ends = client_.ends(partitions, Isolation::committed);
    // It takes seconds while a broker is away.
    next_shortening_ = start + (4 * (Clock::now() - start)) + (partitions.size() > usual_most_shares ? 0s : 1s);
    for (const auto& [partition, stable] : ends) {
        if (!stable) continue;
        if (receipt_.hangs(partition, *stable)) {
            throw Error{ErrorKind::passing, fmt::format("{}: a broker left a transaction open in partition {} of {}",
                                                        label_, partition.number, partition.topic)};
        }
        receipt_.settle(partition, *stable);
    }
}

void SinkProducer::note_delivery(const rd_kafka_message_t& message) {
    if (const decltype(last_delivered_) place{message.rkt, message.partition}; place != last_delivered_) {
        last_delivered_ = place;
        last_share_ = &receipt_.shares[{rd_kafka_topic_name(message.rkt), message.partition}];
    }
    // The library has none for a retry that it learns was a repeat.
    is_receipt_whole_ &= message.offset >= 0;
    last_share_->add(message.offset);
    last_share_->digest = digest_of(message);
}

// A whole batch fails together, and its largest message is the likeliest cause.
void SinkProducer::note_refusal(const rd_kafka_message_t& message) {
    Error error = client_.error(describe(rd_kafka_topic_name(message.rkt), bytes_at(message.key, message.key_len),
                                         bytes_at(message.payload, message.len)),
                                message.err);
    if (error.kind() == ErrorKind::passing || (refusal_ && message.len <= refused_bytes_)) return;
    refusal_ = std::move(error);
    refused_bytes_ = message.len;
}

// Any other failure ends the session, and the next one aborts the transaction.
void SinkProducer::transact(std::string_view doing, const std::function<rd_kafka_error_t*()>& call) {
    for (const auto deadline = Clock::now() + patience_for_transaction;; client_.poll(0)) {
        const Failure failure{call()};
        if (!failure) return;
        if (rd_kafka_error_is_retriable(failure.get()) == 0 || Clock::now() > deadline)
            fail(doing, rd_kafka_error_code(failure.get()), rd_kafka_error_string(failure.get()));
    }
}

void SinkProducer::fail(std::string_view doing, rd_kafka_resp_err_t code, std::string_view detail) {
    client_.poll(0);
    // Once a transaction has failed, only a call on it says why.
    const Failure cause{code == RD_KAFKA_RESP_ERR__STATE ? rd_kafka_begin_transaction(client_.raw()) : nullptr};
    if (cause) std::tie(code, detail) = std::pair{rd_kafka_error_code(cause.get()), rd_kafka_error_string(cause.get())};
    if (const rd_kafka_resp_err_t fatal = rd_kafka_fatal_error(client_.raw(), nullptr, 0)) code = fatal;
    if (has_rivals_ && (code == RD_KAFKA_RESP_ERR__FENCED || code == RD_KAFKA_RESP_ERR_PRODUCER_FENCED))
        throw Error{ErrorKind::passing, fmt::format("another worker has begun to write to {}", label_)};
    if (refusal_) throw Error{*refusal_};
    throw client_.error(doing, code, detail);
}

}  // namespace tailrace::kafka
