#include "connectors/kafka/cluster_brokers.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "base/error_code.h"
#include "base/text.h"

namespace tailrace::kafka {
namespace {

using namespace std::chrono_literals;

constexpr int usual_replicas = 3;
constexpr std::size_t most_idle_consumers = 8;
constexpr int admin_milliseconds = 3000;
// A consumer that is given back may have to wait this long before it can ask for anything else.
constexpr auto poll_of_readers = 50ms;

int count_brokers(Client& client) {
    const rd_kafka_metadata_t* metadata = nullptr;
    client.keep_trying("cannot list the brokers", patience_with_brokers,
                       [&] { return rd_kafka_metadata(client.raw(), 0, nullptr, &metadata, admin_milliseconds); });
    const Owned<const rd_kafka_metadata_t, rd_kafka_metadata_destroy> owner{metadata};
    return metadata->broker_cnt;
}

// Brokers that are starting may say that a topic has no leader, or is unknown, and the library would hold on to that.
void ask_again_about(const Client& client, const std::string& topic, int milliseconds) {
    const TopicHandle handle{rd_kafka_topic_new(client.raw(), topic.c_str(), nullptr)};
    const rd_kafka_metadata_t* metadata = nullptr;
    if (rd_kafka_metadata(client.raw(), 0, handle.get(), &metadata, milliseconds) == RD_KAFKA_RESP_ERR_NO_ERROR)
        rd_kafka_metadata_destroy(metadata);
}

Brokers::Bounds ask_for_bounds(const Client& client, const std::string& topic, int partition, Clock::duration patience,
                               const std::stop_token& stop,
                               const std::function<Error(std::string_view, rd_kafka_resp_err_t)>& explain) {
    const int step = static_cast<int>(std::clamp<Clock::duration>(patience, 100ms, 1s) / 1ms);
    for (const auto deadline = Clock::now() + patience;; sleep_for(20ms, stop)) {
        Brokers::Bounds found;
        const rd_kafka_resp_err_t code =
            rd_kafka_query_watermark_offsets(client.raw(), topic.c_str(), partition, &found.first, &found.next, step);
        if (code == RD_KAFKA_RESP_ERR_NO_ERROR) return found;
        const Error why = explain("cannot find the end of topic " + topic, code);
        if (why.kind() != ErrorKind::passing || Clock::now() > deadline) throw Error{why};
        ask_again_about(client, topic, step);
    }
}

std::unique_ptr<Client> uncommitted_consumer(const Address& address) {
    ClientSettings settings = consumer_settings(poll_of_readers);
    settings["isolation.level"] = "read_uncommitted";
    return std::make_unique<Client>(address, RD_KAFKA_CONSUMER, settings, std::stop_token{});
}

}  // namespace

Error cluster_error(const Client& client, std::string_view doing, rd_kafka_resp_err_t code, std::string_view detail) {
    Error error = client.error(doing, code, detail);
    switch (code) {
        case RD_KAFKA_RESP_ERR__FENCED:
        case RD_KAFKA_RESP_ERR_PRODUCER_FENCED:
            return {ErrorKind::passing, error.message(), "Another worker has taken it over."};
        case RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION:
        case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
        case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
            return {ErrorKind::passing, error.message(),
                    "If the topic has been deleted, drop its source or topic, and start that again."};
        case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
        case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
        case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
        case RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
            return {ErrorKind::needs_person, error.message(),
                    "`tailrace check --cluster ADDRESS` lists the rights that are missing."};
        default: return error;
    }
}

ClientSettings consumer_settings(std::chrono::milliseconds longest_poll) {
    return {{"isolation.level", "read_committed"},  {"auto.offset.reset", "error"},
            {"enable.auto.offset.store", "false"},  {"auto.commit.enable", "false"},
            {"enable.partition.eof", "true"},       {"fetch.wait.max.ms", std::to_string(longest_poll.count())},
            {"fetch.queue.backoff.ms", "5"},        {"fetch.error.backoff.ms", "50"},
            {"queued.max.messages.kbytes", "8192"}, {"max.partition.fetch.bytes", "4194304"},
            {"fetch.max.bytes", "16777216"}};
}

Brokers::Brokers(Address address)
    : address_(std::move(address)), asker_(address_, RD_KAFKA_CONSUMER, {{"isolation.level", "read_committed"}}, {}) {}

std::string Brokers::named(std::string_view name) const { return fmt::format("{}.{}", address_.cluster, name); }

Error Brokers::error(std::string_view doing, rd_kafka_resp_err_t code, std::string_view detail) {
    const std::scoped_lock lock{mutex_};
    asker_.poll(0);
    return cluster_error(asker_, doing, code, detail);
}

bool Brokers::has_topic(const std::string& topic) const {
    return !Client{address_, RD_KAFKA_PRODUCER, {}, {}}.partitions(topic).empty();
}

// With a copy to spare, one broker can be down and writes go on.
void Brokers::make_topic(const std::string& topic, int partitions, TopicSettings settings) const {
    Client client{address_, RD_KAFKA_PRODUCER, {}, {}};
    const int replicas = address_.replicas > 0 ? address_.replicas : std::min(usual_replicas, count_brokers(client));
    settings["min.insync.replicas"] = std::to_string(std::min(replicas, 2));
    settings["unclean.leader.election.enable"] = "false";
    client.create_topic(topic, partitions, replicas, settings);
}

void Brokers::remove_topic(const std::string& topic) const {
    Client{address_, RD_KAFKA_PRODUCER, {}, {}}.delete_topic(topic);
}

Brokers::Event Brokers::administer(
    std::string_view doing, const std::function<void(const rd_kafka_AdminOptions_t*, rd_kafka_queue_t*)>& start) {
    const Owned<rd_kafka_queue_t, rd_kafka_queue_destroy> queue{rd_kafka_queue_new(asker_.raw())};
    const Owned<rd_kafka_AdminOptions_t, rd_kafka_AdminOptions_destroy> options{
        rd_kafka_AdminOptions_new(asker_.raw(), RD_KAFKA_ADMIN_OP_ANY)};
    rd_kafka_AdminOptions_set_request_timeout(options.get(), admin_milliseconds, nullptr, 0);
    start(options.get(), queue.get());
    Event event{rd_kafka_queue_poll(queue.get(), 2 * admin_milliseconds)};
    const rd_kafka_resp_err_t code = event ? rd_kafka_event_error(event.get()) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) throw error(doing, code);
    return event;
}

void Brokers::add_partitions(const std::string& topic, int total) {
    const std::string doing = "cannot add partitions to topic " + topic;
    const Owned<rd_kafka_NewPartitions_t, rd_kafka_NewPartitions_destroy> wanted{
        rd_kafka_NewPartitions_new(topic.c_str(), static_cast<std::size_t>(total), nullptr, 0)};
    if (!wanted) throw error(doing, RD_KAFKA_RESP_ERR_INVALID_CONFIG);
    const Event event = administer(doing, [&](const rd_kafka_AdminOptions_t* options, rd_kafka_queue_t* queue) {
        rd_kafka_NewPartitions_t* one = wanted.get();
        rd_kafka_CreatePartitions(asker_.raw(), &one, 1, options, queue);
    });
    std::size_t count = 0;
    const rd_kafka_resp_err_t code =
        rd_kafka_topic_result_error(*rd_kafka_CreatePartitions_result_topics(event.get(), &count));
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR && code != RD_KAFKA_RESP_ERR_INVALID_PARTITIONS) throw error(doing, code);
}

void Brokers::delete_before(const std::string& topic, int partition, std::int64_t offset) {
    // This finds the leader. The library's own search can be lost as it connects, and is not repeated in time.
    bounds(topic, partition, std::chrono::milliseconds{admin_milliseconds}, {});
    const std::string doing = "cannot free records of topic " + topic;
    const Owned<rd_kafka_topic_partition_list_t, rd_kafka_topic_partition_list_destroy> places{
        rd_kafka_topic_partition_list_new(1)};
    rd_kafka_topic_partition_list_add(places.get(), topic.c_str(), partition)->offset = offset;
    const Owned<rd_kafka_DeleteRecords_t, rd_kafka_DeleteRecords_destroy> doomed{
        rd_kafka_DeleteRecords_new(places.get())};
    const Event event = administer(doing, [&](const rd_kafka_AdminOptions_t* options, rd_kafka_queue_t* queue) {
        rd_kafka_DeleteRecords_t* one = doomed.get();
        rd_kafka_DeleteRecords(asker_.raw(), &one, 1, options, queue);
    });
    const rd_kafka_resp_err_t code = rd_kafka_DeleteRecords_result_offsets(event.get())->elems->err;
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) throw error(doing, code);
}

Brokers::Bounds Brokers::bounds(const std::string& topic, int partition, Clock::duration patience,
                                const std::stop_token& stop) {
    return ask_for_bounds(asker_, topic, partition, patience, stop,
                          [&](std::string_view doing, rd_kafka_resp_err_t code) { return error(doing, code); });
}

Brokers::Bounds Brokers::bounds_for(const Client& client, const std::string& topic, int partition,
                                    const std::stop_token& stop) {
    return ask_for_bounds(
        client, topic, partition, patience_with_brokers, stop,
        [&](std::string_view doing, rd_kafka_resp_err_t code) { return cluster_error(client, doing, code); });
}

std::optional<std::size_t> Brokers::largest_message(const std::string& topic) {
    const Owned<rd_kafka_ConfigResource_t, rd_kafka_ConfigResource_destroy> asked{
        rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic.c_str())};
    const Event event = administer("cannot read the settings of topic " + topic,
                                   [&](const rd_kafka_AdminOptions_t* options, rd_kafka_queue_t* queue) {
                                       rd_kafka_ConfigResource_t* one = asked.get();
                                       rd_kafka_DescribeConfigs(asker_.raw(), &one, 1, options, queue);
                                   });
    std::size_t count = 0;
    const rd_kafka_ConfigResource_t* resource = *rd_kafka_DescribeConfigs_result_resources(event.get(), &count);
    const rd_kafka_ConfigEntry_t** entries = rd_kafka_ConfigResource_configs(resource, &count);
    for (const rd_kafka_ConfigEntry_t* entry : std::span{entries, count}) {
        const char* value = rd_kafka_ConfigEntry_value(entry);
        if (value != nullptr && std::string_view{rd_kafka_ConfigEntry_name(entry)} == "max.message.bytes")
            return parse_number<std::size_t>(value);
    }
    return std::nullopt;
}

std::unique_ptr<Client> Brokers::take_consumer() {
    if (const std::scoped_lock lock{mutex_}; !idle_.empty()) {
        std::unique_ptr<Client> taken = std::move(idle_.back());
        idle_.pop_back();
        return taken;
    }
    return std::make_unique<Client>(address_, RD_KAFKA_CONSUMER, consumer_settings(poll_of_readers), std::stop_token{});
}

void Brokers::give_back(std::unique_ptr<Client> consumer) {
    const std::scoped_lock lock{mutex_};
    if (idle_.size() < most_idle_consumers) idle_.push_back(std::move(consumer));
}

Fetch::Fetch(Brokers& brokers, std::string topic, int partition, std::int64_t offset, Isolation isolation)
    : brokers_(brokers),
      name_(std::move(topic)),
      partition_(partition),
      client_(isolation == Isolation::committed ? brokers.take_consumer() : uncommitted_consumer(brokers.address())),
      topic_(rd_kafka_topic_new(client_->raw(), name_.c_str(), nullptr)),
      is_reusable_(isolation == Isolation::committed) {
    if (!topic_ || rd_kafka_consume_start(topic_.get(), partition, offset) != 0)
        throw cluster_error(*client_, "cannot read topic " + name_, rd_kafka_last_error());
}

Fetch::~Fetch() {
    rd_kafka_consume_stop(topic_.get(), partition_);
    topic_.reset();
    if (is_reusable_) brokers_.give_back(std::move(client_));
}

Consumer::Message Fetch::next(const std::stop_token& stop, std::optional<std::int64_t> end) {
    bool is_at_end = false;
    for (auto deadline = Clock::now() + patience_with_brokers;;) {
        Consumer::Message message{rd_kafka_consume(topic_.get(), partition_, 100)};
        const rd_kafka_resp_err_t code = message ? message->err : RD_KAFKA_RESP_ERR__TIMED_OUT;
        if (code == RD_KAFKA_RESP_ERR_NO_ERROR) return message;
        if (code == RD_KAFKA_RESP_ERR__PARTITION_EOF && end && message->offset >= *end) return nullptr;
        if (stop.stop_requested()) throw Stopped{};
        client_->poll(0);
        const bool is_quiet = code == RD_KAFKA_RESP_ERR__TIMED_OUT || code == RD_KAFKA_RESP_ERR__PARTITION_EOF;
        is_at_end |= code == RD_KAFKA_RESP_ERR__PARTITION_EOF;
        if (is_quiet && Clock::now() < deadline) continue;
        is_reusable_ = false;
        // The library passes over an aborted transaction in silence, however large. This throws if no broker answers.
        if (is_quiet && !is_at_end && brokers_.bounds(name_, partition_, 1s, stop).next > 0) {
            deadline = Clock::now() + patience_with_brokers;
            continue;
        }
        if (code == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET) {
            throw Error{ErrorKind::needs_person, fmt::format("records of topic {} have been deleted", name_),
                        "Leave its retention to tailrace.", error_code::offset_out_of_range};
        }
        throw cluster_error(*client_, "cannot read topic " + name_, is_quiet ? RD_KAFKA_RESP_ERR__TIMED_OUT : code);
    }
}

}  // namespace tailrace::kafka
