#include "connectors/kafka/client.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "storage/http.h"

namespace tailrace::kafka {
namespace {

using namespace std::chrono_literals;

constexpr auto patience_for_answer = 10s;
constexpr auto patience_for_topic = 60s;
// A step is too short for a distant cluster's list of topics.
constexpr int request_milliseconds = 2500;
// The library's time for an answer grows with the square of this.
constexpr std::ptrdiff_t partitions_per_request = 1000;

std::optional<std::string_view> remedy_for(rd_kafka_resp_err_t code) {
    switch (code) {
        case RD_KAFKA_RESP_ERR__AUTHENTICATION:
        case RD_KAFKA_RESP_ERR_SASL_AUTHENTICATION_FAILED: return "Check the user, the password and sasl.mechanism.";
        case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
        case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
        case RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
            return "Grant this user the right; docs/kafka.md lists them.";
        case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
        case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
            return "Raise the topic's max.message.bytes, and give as much as ?message.max.bytes= in the address. "
                   "Nothing has been skipped.";
        case RD_KAFKA_RESP_ERR_INVALID_RECORD:
            return "A compacted topic takes no record without a key. Give the table one, or the topic another "
                   "cleanup.policy.";
        case RD_KAFKA_RESP_ERR__FENCED:
        case RD_KAFKA_RESP_ERR_PRODUCER_FENCED:
            return "Another tailrace writes this source to this cluster. Stop one of the two.";
        case RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET:
            return "Records were deleted before they were read. Drop the source, and start again from a new snapshot.";
        case RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION: return "Add partitions to the topic, or name one that it has.";
        case RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT:
            return "Give the broker's transaction.max.timeout.ms as ?transaction.timeout.ms= in the address.";
        case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
        case RD_KAFKA_RESP_ERR_INVALID_CONFIG:
        case RD_KAFKA_RESP_ERR_POLICY_VIOLATION: return "Change the topic's name or settings, or create it yourself.";
        default: return std::nullopt;
    }
}

// The library's would commit offsets for us, and jump to the end from one that is gone.
ClientSettings with_defaults_of_consumer(ClientSettings settings) {
    settings.insert({{"isolation.level", "read_committed"},
                     {"auto.offset.reset", "error"},
                     {"enable.auto.offset.store", "false"},
                     {"auto.commit.enable", "false"},
                     {"enable.partition.eof", "true"},
                     {"check.crcs", "true"},
                     {"fetch.wait.max.ms", "100"},
                     {"fetch.queue.backoff.ms", "5"},
                     {"queued.max.messages.kbytes", "16384"},
                     {"fetch.max.bytes", "16777216"}});
    return settings;
}

}  // namespace

Client::Client(const Address& address, rd_kafka_type_t type, ClientSettings settings, std::stop_token stop,
               std::function<void(const rd_kafka_message_t&)> on_refused)
    : label_(address.label), stop_(std::move(stop)), on_refused_(std::move(on_refused)) {
    settings.insert({{"client.id", "tailrace"},
                     {"enable.metrics.push", "false"},
                     {"allow.auto.create.topics", "false"},
                     {"socket.nagle.disable", "true"},
                     {"reconnect.backoff.max.ms", "1000"}});
    if (const std::string file = storage::trusted_certificates(); !file.empty()) settings["ssl.ca.location"] = file;
    for (const auto& [name, value] : address.client) settings[name] = value;
    Owned<rd_kafka_conf_t, rd_kafka_conf_destroy> conf{rd_kafka_conf_new()};
    std::array<char, 512> why{};
    for (const auto& [name, value] : settings) {
        if (rd_kafka_conf_set(conf.get(), name.c_str(), value.c_str(), why.data(), why.size()) != RD_KAFKA_CONF_OK)
            throw Error{ErrorKind::needs_person,
                        fmt::format("{} has a value that the Kafka client does not take", name),
                        "Correct it in the address."};
    }
    rd_kafka_conf_set_opaque(conf.get(), this);
    rd_kafka_conf_set_log_cb(conf.get(), [](const rd_kafka_t*, int, const char*, const char*) {});
    rd_kafka_conf_set_error_cb(conf.get(), [](rd_kafka_t*, int code, const char* reason, void* self) {
        if (code != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
            static_cast<Client*>(self)->last_trouble_ = {static_cast<rd_kafka_resp_err_t>(code), reason};
    });
    if (on_refused_) {
        rd_kafka_conf_set_dr_msg_cb(conf.get(), [](rd_kafka_t*, const rd_kafka_message_t* message, void* self) {
            const Client& client = *static_cast<Client*>(self);
            const auto& listener =
                message->err != RD_KAFKA_RESP_ERR_NO_ERROR ? client.on_refused_ : client.on_delivered_;
            if (listener) listener(*message);
        });
    }
    rd_kafka_conf_t* const given = conf.release();
    handle_.reset(rd_kafka_new(type, given, why.data(), why.size()));
    if (handle_) return;
    conf.reset(given);
    throw Error{ErrorKind::needs_person, fmt::format("the Kafka client did not start: {}", why.data()),
                "Correct the address."};
}

Client::~Client() {
    if (handle_ && rd_kafka_type(raw()) == RD_KAFKA_PRODUCER)
        rd_kafka_purge(raw(), RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
}

void Client::abandon() {
    topics_.clear();
    rd_kafka_destroy_flags(handle_.release(), RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
}

rd_kafka_topic_t* Client::topic(std::string_view name) {
    auto found = topics_.find(name);
    if (found != topics_.end()) return found->second.get();
    rd_kafka_topic_t* made = rd_kafka_topic_new(raw(), std::string(name).c_str(), nullptr);
    if (made == nullptr) throw error(fmt::format("topic {}", name), RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION);
    topics_.emplace(name, made);
    return made;
}

void Client::poll(int milliseconds) const {
    if (stop_.stop_requested()) throw Stopped{};
    rd_kafka_poll(raw(), milliseconds);
}

Error Client::error(std::string_view doing, rd_kafka_resp_err_t code, std::string_view detail) const {
    const bool is_vague = code == RD_KAFKA_RESP_ERR__TIMED_OUT || code == RD_KAFKA_RESP_ERR__TRANSPORT;
    if (is_vague && last_trouble_) std::tie(code, detail) = *last_trouble_;
    const std::optional<std::string_view> remedy = remedy_for(code);
    return {remedy ? ErrorKind::needs_person : ErrorKind::passing,
            fmt::format("{}: {}: {}", label_, doing, detail.empty() ? rd_kafka_err2str(code) : detail),
            std::string(remedy.value_or("Check the address, and that the brokers are running.")),
            code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ? not_allowed_on_topic : ""};
}

void Client::keep_trying(std::string_view doing, Clock::duration patience,
                         const std::function<rd_kafka_resp_err_t()>& attempt) const {
    for (const auto deadline = Clock::now() + patience;;) {
        const rd_kafka_resp_err_t code = attempt();
        if (code == RD_KAFKA_RESP_ERR_NO_ERROR) return;
        poll(0);
        if (const Error why = error(doing, code); why.kind() != ErrorKind::passing || Clock::now() > deadline)
            throw Error{why};
        sleep_for(10ms, stop_);
    }
}

std::map<std::string, int> Client::partitions(const std::string& only) {
    const rd_kafka_metadata_t* metadata = nullptr;
    keep_trying("cannot list topics", patience_for_answer / 2, [&] {
        return rd_kafka_metadata(raw(), only.empty() ? 1 : 0, only.empty() ? nullptr : topic(only), &metadata,
                                 request_milliseconds);
    });
    const Owned<const rd_kafka_metadata_t, rd_kafka_metadata_destroy> owner{metadata};
    std::map<std::string, int> counts;
    for (const rd_kafka_metadata_topic_t& each :
         std::span{metadata->topics, static_cast<std::size_t>(metadata->topic_cnt)}) {
        if (!only.empty() && remedy_for(each.err)) throw error("topic " + only, each.err);
        const std::span its{each.partitions, static_cast<std::size_t>(each.partition_cnt)};
        if (only.empty() || (!its.empty() && !std::ranges::contains(its, -1, &rd_kafka_metadata_partition_t::leader)))
            counts[each.topic] = each.partition_cnt;
    }
    return counts;
}

Owned<rd_kafka_event_t, rd_kafka_event_destroy> Client::answer_to(const Request& start) const {
    const Owned<rd_kafka_queue_t, rd_kafka_queue_destroy> queue{rd_kafka_queue_new(raw())};
    start(queue.get());
    Owned<rd_kafka_event_t, rd_kafka_event_destroy> event;
    for (; !event; poll(0)) event.reset(rd_kafka_queue_poll(queue.get(), step_milliseconds));
    return event;
}

rd_kafka_resp_err_t Client::administer(const Request& start, std::string& detail) const {
    const auto event = answer_to(start);
    if (const rd_kafka_resp_err_t code = rd_kafka_event_error(event.get())) return code;
    std::size_t count = 0;
    const rd_kafka_topic_result_t* result = *(rd_kafka_event_type(event.get()) == RD_KAFKA_EVENT_CREATETOPICS_RESULT
                                                  ? rd_kafka_CreateTopics_result_topics(event.get(), &count)
                                                  : rd_kafka_DeleteTopics_result_topics(event.get(), &count));
    if (const char* text = rd_kafka_topic_result_error_string(result)) detail = text;
    return rd_kafka_topic_result_error(result);
}

// It asks before it looks, since the library holds on to the news that a topic is missing.
void Client::create_topic(const std::string& name, int partition_count, int replicas,
                          const std::map<std::string, std::string, std::less<>>& settings) {
    const Owned<rd_kafka_NewTopic_t, rd_kafka_NewTopic_destroy> wanted{
        rd_kafka_NewTopic_new(name.c_str(), partition_count, replicas, nullptr, 0)};
    if (!wanted) throw error("cannot create topic " + name, RD_KAFKA_RESP_ERR_INVALID_CONFIG);
    for (const auto& [key, value] : settings) rd_kafka_NewTopic_set_config(wanted.get(), key.c_str(), value.c_str());
    std::string detail;
    const rd_kafka_resp_err_t code = administer(
        [&](rd_kafka_queue_t* queue) {
            rd_kafka_NewTopic_t* one = wanted.get();
            rd_kafka_CreateTopics(raw(), &one, 1, nullptr, queue);
        },
        detail);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR && code != RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS &&
        partitions(name).empty())
        throw error("cannot create topic " + name, code, detail);
    keep_trying("topic " + name, patience_for_topic, [&] {
        return partitions(name).empty() ? RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE : RD_KAFKA_RESP_ERR_NO_ERROR;
    });
}

void Client::delete_topic(const std::string& name) {
    const Owned<rd_kafka_DeleteTopic_t, rd_kafka_DeleteTopic_destroy> doomed{rd_kafka_DeleteTopic_new(name.c_str())};
    std::string detail;
    const rd_kafka_resp_err_t code = administer(
        [&](rd_kafka_queue_t* queue) {
            rd_kafka_DeleteTopic_t* one = doomed.get();
            rd_kafka_DeleteTopics(raw(), &one, 1, nullptr, queue);
        },
        detail);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR && code != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
        throw error("cannot delete topic " + name, code, detail);
}

std::pair<std::int64_t, std::int64_t> Client::bounds(const std::string& topic_name, int partition) {
    std::pair<std::int64_t, std::int64_t> found;
    keep_trying("cannot find the end of topic " + topic_name, patience_for_answer, [&] {
        return rd_kafka_query_watermark_offsets(raw(), topic_name.c_str(), partition, &found.first, &found.second,
                                                request_milliseconds);
    });
    return found;
}

std::map<Partition, std::expected<std::int64_t, rd_kafka_resp_err_t>> Client::ends(
    std::span<const Partition> partitions, Isolation isolation) const {
    const Owned<rd_kafka_AdminOptions_t, rd_kafka_AdminOptions_destroy> options{
        rd_kafka_AdminOptions_new(raw(), RD_KAFKA_ADMIN_OP_LISTOFFSETS)};
    rd_kafka_AdminOptions_set_request_timeout(options.get(), request_milliseconds, nullptr, 0);
    rd_kafka_AdminOptions_set_isolation_level(options.get(), isolation == Isolation::committed
                                                                 ? RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED
                                                                 : RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED);
    std::map<Partition, std::expected<std::int64_t, rd_kafka_resp_err_t>> all;
    for (const auto& some : partitions | std::views::chunk(partitions_per_request)) {
        const Owned<rd_kafka_topic_partition_list_t, rd_kafka_topic_partition_list_destroy> asked{
            rd_kafka_topic_partition_list_new(0)};
        for (const Partition& each : some) {
            rd_kafka_topic_partition_list_add(asked.get(), each.topic.c_str(), each.number)->offset =
                RD_KAFKA_OFFSET_SPEC_LATEST;
        }
        const auto event =
            answer_to([&](rd_kafka_queue_t* queue) { rd_kafka_ListOffsets(raw(), asked.get(), options.get(), queue); });
        const rd_kafka_resp_err_t code = rd_kafka_event_error(event.get());
        const bool has_failed = code != RD_KAFKA_RESP_ERR_NO_ERROR;
        for (const Partition& each : some)
            all[each] = std::unexpected{has_failed ? code : RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE};
        if (has_failed) continue;
        std::size_t count = 0;
        const auto** results = rd_kafka_ListOffsets_result_infos(event.get(), &count);
        for (const rd_kafka_ListOffsetsResultInfo_t* result : std::span{results, count}) {
            const rd_kafka_topic_partition_t& found = *rd_kafka_ListOffsetsResultInfo_topic_partition(result);
            auto& end = all.at({found.topic, found.partition});
            if (found.offset >= 0) end = found.offset;
            if (found.err != RD_KAFKA_RESP_ERR_NO_ERROR) end = std::unexpected{found.err};
        }
    }
    // The library would ask the same leaders again.
    const rd_kafka_metadata_t* metadata = nullptr;
    if (std::ranges::any_of(all, [](const auto& each) { return !each.second; }) &&
        rd_kafka_metadata(raw(), 0, nullptr, &metadata, request_milliseconds) == RD_KAFKA_RESP_ERR_NO_ERROR)
        rd_kafka_metadata_destroy(metadata);
    return all;
}

std::string Client::cluster_id() {
    char* id = rd_kafka_clusterid(raw(), request_milliseconds);
    if (id == nullptr) throw error("cannot identify the cluster", RD_KAFKA_RESP_ERR__TIMED_OUT);
    std::string text = id;
    rd_kafka_mem_free(raw(), id);
    return text;
}

Consumer::Consumer(const Address& address, const std::stop_token& stop, ClientSettings settings)
    : client_(address, RD_KAFKA_CONSUMER, with_defaults_of_consumer(std::move(settings)), stop),
      queue_(rd_kafka_queue_new(client_.raw())) {}

Consumer::~Consumer() {
    for (const auto& [topic, partition] : started_) rd_kafka_consume_stop(topic, partition);
}

void Consumer::start(const std::string& topic, int partition, std::int64_t offset) {
    if (rd_kafka_consume_start_queue(client_.topic(topic), partition, offset, queue_.get()) != 0)
        throw client_.error("cannot read topic " + topic, rd_kafka_last_error());
    started_.emplace_back(client_.topic(topic), partition);
}

Consumer::Message Consumer::next(Clock::duration timeout) {
    if (polling_.due()) client_.poll(0);
    Message message{rd_kafka_consume_queue(queue_.get(), static_cast<int>(timeout / 1ms))};
    if (!message || message->err == RD_KAFKA_RESP_ERR_NO_ERROR || message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF)
        return message;
    throw client_.error(
        fmt::format("cannot read topic {}", message->rkt != nullptr ? rd_kafka_topic_name(message->rkt) : ""),
        message->err, rd_kafka_message_errstr(message.get()));
}

}  // namespace tailrace::kafka
