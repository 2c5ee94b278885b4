#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "connectors/kafka/client.h"

namespace tailrace::kafka {

using TopicHandle = Owned<rd_kafka_topic_t, rd_kafka_topic_destroy>;
using TopicSettings = std::map<std::string, std::string, std::less<>>;

inline constexpr std::chrono::seconds patience_with_brokers{15};

// Passing unless it is about rights or sizes, since another worker, or a broker that restarts, causes all the rest.
Error cluster_error(const Client& client, std::string_view doing, rd_kafka_resp_err_t code,
                    std::string_view detail = {});

// What a cluster asks of its brokers, besides reading and writing. Safe to call from any thread.
class Brokers {
public:
    struct Bounds {
        std::int64_t first = 0;
        std::int64_t next = 0;  // Before any transaction that is open.
    };

    explicit Brokers(Address address);

    [[nodiscard]] const Address& address() const { return address_; }
    // The cluster's topic or group of that name.
    [[nodiscard]] std::string named(std::string_view name) const;

    [[nodiscard]] bool has_topic(const std::string& topic) const;
    // Unless it exists. It is replicated as far as the brokers allow.
    void make_topic(const std::string& topic, int partitions, TopicSettings settings) const;
    void remove_topic(const std::string& topic) const;
    // Unless it has as many.
    void add_partitions(const std::string& topic, int total);
    void delete_before(const std::string& topic, int partition, std::int64_t offset);
    Bounds bounds(const std::string& topic, int partition, Clock::duration patience, const std::stop_token& stop);
    // As that client sees them, which with read_uncommitted is past any open transaction.
    static Bounds bounds_for(const Client& client, const std::string& topic, int partition,
                             const std::stop_token& stop);
    // Nothing if the brokers do not say.
    std::optional<std::size_t> largest_message(const std::string& topic);

    // Consumers are slow to make, so those that have stopped reading are kept.
    std::unique_ptr<Client> take_consumer();
    void give_back(std::unique_ptr<Client> consumer);

private:
    using Event = Owned<rd_kafka_event_t, rd_kafka_event_destroy>;

    Event administer(std::string_view doing,
                     const std::function<void(const rd_kafka_AdminOptions_t*, rd_kafka_queue_t*)>& start);
    Error error(std::string_view doing, rd_kafka_resp_err_t code, std::string_view detail = {});

    const Address address_;
    std::mutex mutex_;  // Guards the idle consumers, and the polling of the asker.
    Client asker_;      // It fetches nothing, so no question waits behind a long poll.
    std::vector<std::unique_ptr<Client>> idle_;
};

// Committed records only, and an error for an offset that is gone.
ClientSettings consumer_settings(std::chrono::milliseconds longest_poll);

// Reads one partition from an offset, on a consumer that it borrows. Driven by one thread.
class Fetch {
public:
    Fetch(Brokers& brokers, std::string topic, int partition, std::int64_t offset,
          Isolation isolation = Isolation::committed);
    Fetch(const Fetch&) = delete;
    Fetch& operator=(const Fetch&) = delete;
    ~Fetch();

    // Waits for a record, or gives null at the partition's end if that is `end` or later: a new leader may lag for a
    // moment. Its Error for deleted records has the code offset_out_of_range.
    Consumer::Message next(const std::stop_token& stop, std::optional<std::int64_t> end = {});

private:
    Brokers& brokers_;
    const std::string name_;
    const int partition_;
    std::unique_ptr<Client> client_;
    TopicHandle topic_;
    bool is_reusable_;
};

}  // namespace tailrace::kafka
