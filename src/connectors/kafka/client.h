#pragma once

#include <librdkafka/rdkafka.h>

#include <expected>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>

#include "base/error.h"
#include "base/time.h"
#include "connectors/kafka/address.h"
#include "connectors/kafka/partition.h"

namespace tailrace::kafka {

template <auto destroy>
struct Destroy {
    void operator()(auto* handle) const { destroy(handle); }
};
template <typename T, auto destroy>
using Owned = std::unique_ptr<T, Destroy<destroy>>;

using ClientSettings = std::map<std::string, std::string>;

enum class Isolation : std::uint8_t { committed, uncommitted };

// Error::code() when the user lacks a right on a topic.
inline constexpr const char* not_allowed_on_topic = "not_allowed_on_topic";

// A producer or a consumer. Driven by one thread. A call that waits throws Stopped soon after the token fires.
class Client {
public:
    // How long one call into the library may block.
    static constexpr int step_milliseconds = 250;

    // `settings` give way to the address's. `on_refused` hears of each message that was not delivered, inside poll().
    Client(const Address& address, rd_kafka_type_t type, ClientSettings settings, std::stop_token stop,
           std::function<void(const rd_kafka_message_t&)> on_refused = {});
    Client(const Client&) = delete;
    Client& operator=(const Client&) = delete;
    ~Client();

    [[nodiscard]] rd_kafka_t* raw() const { return handle_.get(); }
    // Ends a consumer without a word to its group. Nothing more may be called.
    void abandon();
    rd_kafka_topic_t* topic(std::string_view name);
    void poll(int milliseconds) const;
    // Hears of each message that was delivered, inside poll(). Only for one that was given `on_refused`.
    void on_delivered(std::function<void(const rd_kafka_message_t&)> listener) { on_delivered_ = std::move(listener); }

    // The number of partitions of each topic, or of the one named if it exists and each of them has a leader.
    std::map<std::string, int> partitions(const std::string& only = {});
    // Unless it exists. Returns once it can be written.
    void create_topic(const std::string& name, int partition_count, int replicas,
                      const std::map<std::string, std::string, std::less<>>& settings);
    void delete_topic(const std::string& name);
    // The first offset that is kept, and the next that can be read.
    std::pair<std::int64_t, std::int64_t> bounds(const std::string& topic_name, int partition);
    // The next offset that such a reader can reach in each, from one attempt.
    std::map<Partition, std::expected<std::int64_t, rd_kafka_resp_err_t>> ends(std::span<const Partition> partitions,
                                                                               Isolation isolation) const;
    std::string cluster_id();

    // "Kafka at ADDRESS: <doing>: <cause>", passing unless only a person can mend it.
    [[nodiscard]] Error error(std::string_view doing, rd_kafka_resp_err_t code, std::string_view detail = {}) const;
    // Calls `attempt` until it gives no error, or one that waiting does not mend, or `patience` is over.
    void keep_trying(std::string_view doing, Clock::duration patience,
                     const std::function<rd_kafka_resp_err_t()>& attempt) const;

private:
    using Request = std::function<void(rd_kafka_queue_t*)>;

    // Starts a request on a queue of its own.
    [[nodiscard]] Owned<rd_kafka_event_t, rd_kafka_event_destroy> answer_to(const Request& start) const;
    // Gives the outcome for the request's one topic.
    rd_kafka_resp_err_t administer(const Request& start, std::string& detail) const;

    const std::string label_;
    const std::stop_token stop_;
    std::function<void(const rd_kafka_message_t&)> on_refused_;
    std::function<void(const rd_kafka_message_t&)> on_delivered_;
    std::optional<std::pair<rd_kafka_resp_err_t, std::string>> last_trouble_;
    Owned<rd_kafka_t, rd_kafka_destroy> handle_;
    std::map<std::string, Owned<rd_kafka_topic_t, rd_kafka_topic_destroy>, std::less<>> topics_;
};

// Reads the partitions that it is given, by default what is committed, and belongs to no group.
class Consumer {
public:
    using Message = Owned<rd_kafka_message_t, rd_kafka_message_destroy>;

    Consumer(const Address& address, const std::stop_token& stop, ClientSettings settings = {});
    Consumer(const Consumer&) = delete;
    Consumer& operator=(const Consumer&) = delete;
    ~Consumer();

    Client& client() { return client_; }
    void start(const std::string& topic, int partition, std::int64_t offset);
    // Null on the timeout. At a partition's end, one whose `err` says so and whose offset is the next. Throws any
    // other.
    Message next(Clock::duration timeout);

private:
    Client client_;
    Owned<rd_kafka_queue_t, rd_kafka_queue_destroy> queue_;
    std::vector<std::pair<rd_kafka_topic_t*, int>> started_;
    Interval polling_{std::chrono::milliseconds{100}};
};

inline std::optional<std::string_view> bytes_at(const void* start, std::size_t size) {
    return start == nullptr ? std::nullopt : std::optional{std::string_view{static_cast<const char*>(start), size}};
}

}  // namespace tailrace::kafka
