#pragma once

#include <map>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "connectors/kafka/client.h"

namespace tailrace::kafka {

using Rights = std::set<rd_kafka_AclOperation_t>;

struct TopicFacts {
    bool exists = false;
    Rights lacking;  // Of those that were asked about, as far as Kafka tells.
    std::size_t partitions = 0;
    std::size_t replicas = 0;                     // Of the partition that has fewest.
    std::map<std::string, std::string> settings;  // None without the right to see them.
};

// Questions to Kafka that change nothing there. Each throws an Error if it gets no answer.
class ClusterSurvey {
public:
    ClusterSurvey(Address address, const std::stop_token& stop);

    // Each one's address, by its id.
    std::map<int, std::string> brokers();
    bool answers(int broker);

    // Those that the user may see.
    std::vector<std::string> topics_starting(const std::string& prefix);
    std::map<std::string, TopicFacts> topics(const std::vector<std::string>& names, const Rights& wanted);
    // What Kafka would answer, with its words in `detail`.
    rd_kafka_resp_err_t try_creating(const std::string& topic, int replicas, const ClientSettings& settings,
                                     std::string& detail);
    bool may_add_partitions(const std::string& topic);
    bool may_join(const std::string& group);
    // `id` must be one that no producer uses.
    bool may_transact(const std::string& id);

private:
    using Event = Owned<rd_kafka_event_t, rd_kafka_event_destroy>;
    using Request = std::function<void(rd_kafka_AdminOptions_t*, rd_kafka_queue_t*)>;

    Event send(rd_kafka_admin_op_t kind, const Request& request);
    Event ask(std::string_view doing, rd_kafka_admin_op_t kind, const Request& request);
    void add_settings(std::map<std::string, TopicFacts>& topics);

    const Address address_;
    const std::stop_token stop_;
    Client client_;
};

}  // namespace tailrace::kafka
