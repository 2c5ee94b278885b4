#include "connectors/kafka/source_topics.h"

#include <fmt/format.h>

#include <ranges>

#include "pipeline/shape.h"
#include "records/pattern.h"
#include "records/properties.h"

namespace tailrace::kafka {
namespace {

// The last two parts of prefix.schema.table.
TableName table_of_topic(const std::string& topic, bool is_whole) {
    const std::vector<std::string> parts = records::split_on(topic, '.');
    if (is_whole || parts.size() < 2) return {std::string(usual_schema), topic};
    return {parts[parts.size() - 2], parts.back()};
}

void add_ids(Client& client, Topics& topics) {
    std::vector<const char*> names;
    names.reserve(topics.size());
    for (const std::string& topic : std::views::keys(topics)) names.push_back(topic.c_str());
    const Owned<rd_kafka_TopicCollection_t, rd_kafka_TopicCollection_destroy> asked{
        rd_kafka_TopicCollection_of_topic_names(names.data(), names.size())};
    const Owned<rd_kafka_AdminOptions_t, rd_kafka_AdminOptions_destroy> options{
        rd_kafka_AdminOptions_new(client.raw(), RD_KAFKA_ADMIN_OP_DESCRIBETOPICS)};
    constexpr int patience_milliseconds = 10'000;
    rd_kafka_AdminOptions_set_request_timeout(options.get(), patience_milliseconds, nullptr, 0);
    const Owned<rd_kafka_queue_t, rd_kafka_queue_destroy> queue{rd_kafka_queue_new(client.raw())};
    rd_kafka_DescribeTopics(client.raw(), asked.get(), options.get(), queue.get());
    Owned<rd_kafka_event_t, rd_kafka_event_destroy> event;
    for (; !event; client.poll(0)) event.reset(rd_kafka_queue_poll(queue.get(), Client::step_milliseconds));
    if (const rd_kafka_resp_err_t code = rd_kafka_event_error(event.get()))
        throw client.error("cannot describe topics", code);
    std::size_t count = 0;
    const rd_kafka_TopicDescription_t** found = rd_kafka_DescribeTopics_result_topics(event.get(), &count);
    for (const rd_kafka_TopicDescription_t* each : std::span{found, count}) {
        const rd_kafka_Uuid_t* id = rd_kafka_TopicDescription_topic_id(each);
        if (const auto bits = id == nullptr ? 0 : static_cast<std::uint64_t>(rd_kafka_Uuid_least_significant_bits(id)))
            topics.at(rd_kafka_TopicDescription_name(each)).id = fmt::format("{:x}", bits);
    }
}

}  // namespace

Topics list_topics(Client& client, const Address& address, const SourceOptions& options) {
    std::vector<records::Pattern> wanted;
    wanted.reserve(address.topics.size() + 1);
    for (const std::string& each : address.topics)
        wanted.emplace_back("\\Q" + records::replace_all(each, "*", R"(\E.*\Q)") + "\\E");
    if (!address.topics_regex.empty()) wanted.emplace_back(address.topics_regex);
    if (wanted.empty()) wanted.emplace_back(R"([^_][^.]*\..+\..+)");
    Topics topics;
    std::map<TableName, std::string> taken;
    for (const auto& [topic, partitions] : client.partitions()) {
        const TableName table = table_of_topic(topic, address.names_by_topic);
        if (topic.starts_with('_') || !any_matches(wanted, topic) || !options.tables.selects(table, usual_schema))
            continue;
        if (const auto [other, is_new] = taken.try_emplace(table, topic); !is_new) {
            throw Error{ErrorKind::needs_person,
                        fmt::format("topics {} and {} would both be table {}", other->second, topic, table.display()),
                        "Choose among them with the address's parameter topics=PREFIX.*, or give it names=topic."};
        }
        topics[topic] = {table, partitions};
    }
    if (!topics.empty()) add_ids(client, topics);
    return topics;
}

}  // namespace tailrace::kafka
