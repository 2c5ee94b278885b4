#include "connectors/kafka/cluster_survey.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <span>

namespace tailrace::kafka {
namespace {

constexpr int survey_milliseconds = 10'000;
// On new brokers, the first question about a group or a transaction has them set its coordinator up.
constexpr std::chrono::seconds patience_with_coordinator{30};

using KafkaError = Owned<rd_kafka_error_t, rd_kafka_error_destroy>;
using ConfigResource = Owned<rd_kafka_ConfigResource_t, rd_kafka_ConfigResource_destroy>;

// The library gives each list as a pointer, and its length through a parameter.
template <typename Item, typename Whole>
std::span<Item> listed(Item* (*list)(const Whole*, std::size_t*), const Whole* whole) {
    std::size_t count = 0;
    Item* first = list(whole, &count);
    return {first, first == nullptr ? 0 : count};
}

void include_rights(rd_kafka_AdminOptions_t* options) {
    const KafkaError never{rd_kafka_AdminOptions_set_include_authorized_operations(options, 1)};
}

void only_validate(rd_kafka_AdminOptions_t* options) {
    check(rd_kafka_AdminOptions_set_validate_only(options, 1, nullptr, 0) == RD_KAFKA_RESP_ERR_NO_ERROR,
          "a trial request to Kafka would take effect");
}

// Whoever may see a thing has some right on it, so an empty list is from a broker that does not tell.
Rights lacking_of(const Rights& wanted, std::span<const rd_kafka_AclOperation_t> granted) {
    Rights lacking = granted.empty() || std::ranges::contains(granted, RD_KAFKA_ACL_OPERATION_ALL) ? Rights{} : wanted;
    for (const rd_kafka_AclOperation_t right : granted) lacking.erase(right);
    return lacking;
}

TopicFacts facts_of(const rd_kafka_TopicDescription_t* topic, const Rights& wanted) {
    const auto partitions = listed(&rd_kafka_TopicDescription_partitions, topic);
    TopicFacts facts{.exists = true,
                     .lacking = lacking_of(wanted, listed(&rd_kafka_TopicDescription_authorized_operations, topic)),
                     .partitions = partitions.size(),
                     .replicas = std::numeric_limits<std::size_t>::max()};
    for (const rd_kafka_TopicPartitionInfo_t* partition : partitions)
        facts.replicas = std::min(facts.replicas, listed(&rd_kafka_TopicPartitionInfo_replicas, partition).size());
    return facts;
}

}  // namespace

ClusterSurvey::ClusterSurvey(Address address, const std::stop_token& stop)
    : address_(std::move(address)), stop_(stop), client_(address_, RD_KAFKA_PRODUCER, {}, stop) {}

ClusterSurvey::Event ClusterSurvey::send(rd_kafka_admin_op_t kind, const Request& request) {
    const Owned<rd_kafka_queue_t, rd_kafka_queue_destroy> queue{rd_kafka_queue_new(client_.raw())};
    const Owned<rd_kafka_AdminOptions_t, rd_kafka_AdminOptions_destroy> options{
        rd_kafka_AdminOptions_new(client_.raw(), kind)};
    rd_kafka_AdminOptions_set_request_timeout(options.get(), survey_milliseconds, nullptr, 0);
    request(options.get(), queue.get());
    Event event;
    for (; !event; client_.poll(0)) event.reset(rd_kafka_queue_poll(queue.get(), Client::step_milliseconds));
    return event;
}

ClusterSurvey::Event ClusterSurvey::ask(std::string_view doing, rd_kafka_admin_op_t kind, const Request& request) {
    Event event = send(kind, request);
    if (const rd_kafka_resp_err_t code = rd_kafka_event_error(event.get())) throw client_.error(doing, code);
    return event;
}

std::map<int, std::string> ClusterSurvey::brokers() {
    const Event event =
        ask("cannot list the brokers", RD_KAFKA_ADMIN_OP_DESCRIBECLUSTER,
            [&](auto* options, auto* queue) { rd_kafka_DescribeCluster(client_.raw(), options, queue); });
    std::map<int, std::string> found;
    for (const rd_kafka_Node_t* node : listed(&rd_kafka_DescribeCluster_result_nodes, event.get()))
        found[rd_kafka_Node_id(node)] = fmt::format("{}:{}", rd_kafka_Node_host(node), rd_kafka_Node_port(node));
    return found;
}

// A refusal is an answer too.
bool ClusterSurvey::answers(int broker) {
    const ConfigResource topic{rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, address_.cluster.c_str())};
    const Event event = send(RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS, [&](auto* options, auto* queue) {
        rd_kafka_AdminOptions_set_broker(options, broker, nullptr, 0);
        rd_kafka_ConfigResource_t* one = topic.get();
        rd_kafka_DescribeConfigs(client_.raw(), &one, 1, options, queue);
    });
    return rd_kafka_event_error(event.get()) >= RD_KAFKA_RESP_ERR_NO_ERROR;
}

std::vector<std::string> ClusterSurvey::topics_starting(const std::string& prefix) {
    std::vector<std::string> names;
    for (const auto& [name, partitions] : client_.partitions()) {
        if (name.starts_with(prefix)) names.push_back(name);
    }
    return names;
}

std::map<std::string, TopicFacts> ClusterSurvey::topics(const std::vector<std::string>& names, const Rights& wanted) {
    std::vector<const char*> pointers(names.size());
    std::ranges::transform(names, pointers.begin(), &std::string::c_str);
    const Owned<rd_kafka_TopicCollection_t, rd_kafka_TopicCollection_destroy> collection{
        rd_kafka_TopicCollection_of_topic_names(pointers.data(), pointers.size())};
    const Event event =
        ask("cannot describe topics", RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, [&](auto* options, auto* queue) {
            include_rights(options);
            rd_kafka_DescribeTopics(client_.raw(), collection.get(), options, queue);
        });
    std::map<std::string, TopicFacts> found;
    for (const rd_kafka_TopicDescription_t* topic : listed(&rd_kafka_DescribeTopics_result_topics, event.get())) {
        const std::string name = rd_kafka_TopicDescription_name(topic);
        switch (const rd_kafka_resp_err_t code = rd_kafka_error_code(rd_kafka_TopicDescription_error(topic))) {
            case RD_KAFKA_RESP_ERR_NO_ERROR: found[name] = facts_of(topic, wanted); break;
            case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED: found[name] = {.lacking = wanted}; break;
            case RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE:  // It is being made.
            case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART: found[name] = {}; break;
            default: throw client_.error("cannot describe topic " + name, code);
        }
    }
    add_settings(found);
    return found;
}

void ClusterSurvey::add_settings(std::map<std::string, TopicFacts>& topics) {
    std::vector<ConfigResource> owners;
    std::vector<rd_kafka_ConfigResource_t*> resources;
    owners.reserve(topics.size());
    resources.reserve(topics.size());
    for (const auto& [name, facts] : topics)
        resources.push_back(
            owners.emplace_back(rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, name.c_str())).get());
    const Event event =
        ask("cannot read the settings of topics", RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS, [&](auto* options, auto* queue) {
            rd_kafka_DescribeConfigs(client_.raw(), resources.data(), resources.size(), options, queue);
        });
    for (const rd_kafka_ConfigResource_t* topic : listed(&rd_kafka_DescribeConfigs_result_resources, event.get())) {
        const std::string name = rd_kafka_ConfigResource_name(topic);
        const rd_kafka_resp_err_t code = rd_kafka_ConfigResource_error(topic);
        if (code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED) {
            topics[name].lacking.insert(RD_KAFKA_ACL_OPERATION_DESCRIBE_CONFIGS);
        } else if (code != RD_KAFKA_RESP_ERR_NO_ERROR && code != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) {
            throw client_.error("cannot read the settings of topic " + name, code);
        }
        for (const rd_kafka_ConfigEntry_t* entry : listed(&rd_kafka_ConfigResource_configs, topic)) {
            if (const char* value = rd_kafka_ConfigEntry_value(entry))
                topics[name].settings[rd_kafka_ConfigEntry_name(entry)] = value;
        }
    }
}

rd_kafka_resp_err_t ClusterSurvey::try_creating(const std::string& topic, int replicas, const ClientSettings& settings,
                                                std::string& detail) {
    const Owned<rd_kafka_NewTopic_t, rd_kafka_NewTopic_destroy> trial{
        rd_kafka_NewTopic_new(topic.c_str(), 1, replicas, nullptr, 0)};
    if (!trial) return RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR;
    for (const auto& [key, value] : settings) rd_kafka_NewTopic_set_config(trial.get(), key.c_str(), value.c_str());
    const Event event =
        ask("cannot try creating a topic", RD_KAFKA_ADMIN_OP_CREATETOPICS, [&](auto* options, auto* queue) {
            only_validate(options);
            rd_kafka_NewTopic_t* one = trial.get();
            rd_kafka_CreateTopics(client_.raw(), &one, 1, options, queue);
        });
    const rd_kafka_topic_result_t* result = listed(&rd_kafka_CreateTopics_result_topics, event.get()).front();
    if (const char* text = rd_kafka_topic_result_error_string(result)) detail = text;
    return rd_kafka_topic_result_error(result);
}

bool ClusterSurvey::may_add_partitions(const std::string& topic) {
    const Owned<rd_kafka_NewPartitions_t, rd_kafka_NewPartitions_destroy> trial{
        rd_kafka_NewPartitions_new(topic.c_str(), 1, nullptr, 0)};
    const Event event =
        ask("cannot try adding partitions", RD_KAFKA_ADMIN_OP_CREATEPARTITIONS, [&](auto* options, auto* queue) {
            only_validate(options);
            rd_kafka_NewPartitions_t* one = trial.get();
            rd_kafka_CreatePartitions(client_.raw(), &one, 1, options, queue);
        });
    return rd_kafka_topic_result_error(listed(&rd_kafka_CreatePartitions_result_topics, event.get()).front()) !=
           RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
}

bool ClusterSurvey::may_join(const std::string& group) {
    bool may = true;
    client_.keep_trying("cannot describe group " + group, patience_with_coordinator, [&] {
        const Event event = send(RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS, [&](auto* options, auto* queue) {
            include_rights(options);
            const char* one = group.c_str();
            rd_kafka_DescribeConsumerGroups(client_.raw(), &one, 1, options, queue);
        });
        if (const rd_kafka_resp_err_t code = rd_kafka_event_error(event.get())) return code;
        const auto* found = listed(&rd_kafka_DescribeConsumerGroups_result_groups, event.get()).front();
        const rd_kafka_resp_err_t code = rd_kafka_error_code(rd_kafka_ConsumerGroupDescription_error(found));
        const auto granted = listed(&rd_kafka_ConsumerGroupDescription_authorized_operations, found);
        may = code != RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED &&
              lacking_of({RD_KAFKA_ACL_OPERATION_READ}, granted).empty();
        return !may || code == RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND ? RD_KAFKA_RESP_ERR_NO_ERROR : code;
    });
    return may;
}

// A broker checks the right, then refuses a time-out above its limit, and only then would record the id.
bool ClusterSurvey::may_transact(const std::string& id) {
    Address impossible = address_;
    impossible.client["transaction.timeout.ms"] = std::to_string(std::numeric_limits<std::int32_t>::max());
    const Client producer{impossible, RD_KAFKA_PRODUCER, {{"transactional.id", id}}, stop_};
    bool may = true;
    producer.keep_trying("cannot reach the coordinator of transactions", patience_with_coordinator, [&] {
        const KafkaError failure{rd_kafka_init_transactions(producer.raw(), Client::step_milliseconds)};
        const rd_kafka_resp_err_t code = rd_kafka_error_code(failure.get());
        may = code != RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
        return !may || code == RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT ? RD_KAFKA_RESP_ERR_NO_ERROR : code;
    });
    return may;
}

}  // namespace tailrace::kafka
