#include "connectors/kafka/cluster_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "connectors/kafka/cluster_survey.h"

namespace tailrace::kafka {
namespace {

using Severity = Problem::Severity;

constexpr std::size_t most_topics_named = 4;
constexpr std::size_t safe_replicas = 3;

// As kafka-acls.sh spells them. Each but the last implies Describe.
constexpr std::array<std::pair<rd_kafka_AclOperation_t, std::string_view>, 6> right_names{
    {{RD_KAFKA_ACL_OPERATION_CREATE, "Create"},
     {RD_KAFKA_ACL_OPERATION_READ, "Read"},
     {RD_KAFKA_ACL_OPERATION_WRITE, "Write"},
     {RD_KAFKA_ACL_OPERATION_DELETE, "Delete"},
     {RD_KAFKA_ACL_OPERATION_ALTER, "Alter"},
     {RD_KAFKA_ACL_OPERATION_DESCRIBE_CONFIGS, "DescribeConfigs"}}};

// What is wrong with a topic. Topics with the same flaw are named in one problem.
struct Flaw {
    std::string what;
    std::string remedy;
    Severity severity = Severity::blocking;

    auto operator<=>(const Flaw&) const = default;
};

Flaw wrong_setting(std::string_view setting, std::string_view value, std::string_view harm, std::string_view right,
                   Severity severity = Severity::blocking) {
    return {fmt::format("{} is {}, so {}", setting, value, harm),
            fmt::format("For each, run `kafka-configs.sh --alter --topic TOPIC --add-config {}={}`.", setting, right),
            severity};
}

std::string topics_named(std::span<const std::string> names) {
    const std::size_t shown = std::min(names.size(), most_topics_named);
    return fmt::format("topic{} {}{}", names.size() > 1 ? "s" : "", join(names.first(shown)),
                       shown < names.size() ? fmt::format(" and {} more", names.size() - shown) : "");
}

class ClusterInspector {
public:
    ClusterInspector(const std::string& address, std::stop_token stop)
        : address_(address), prefix_(address_.cluster + "."), stop_(std::move(stop)) {}

    Problems inspect(bool is_thorough) && {
        try {
            ClusterSurvey survey{address_, stop_};
            std::vector<std::string> names = survey.topics_starting(prefix_);
            const std::map<int, std::string> brokers = survey.brokers();
            brokers_ = brokers.size();
            if (is_thorough && !all_answer(survey, brokers)) return std::move(problems_);
            // A topic that the user may not see is not listed.
            for (const char* kind : {"config", "status", "sources", "sinks"}) {
                if (!std::ranges::contains(names, prefix_ + kind)) names.push_back(prefix_ + kind);
            }
            std::map<std::string, TopicFacts> topics = survey.topics(
                names, {RD_KAFKA_ACL_OPERATION_READ, RD_KAFKA_ACL_OPERATION_WRITE, RD_KAFKA_ACL_OPERATION_DELETE,
                        RD_KAFKA_ACL_OPERATION_ALTER, RD_KAFKA_ACL_OPERATION_DESCRIBE_CONFIGS});
            if (is_thorough) try_making_topics(survey, topics);
            judge(topics);
            if (is_thorough) try_groups_and_transactions(survey);
        } catch (const Error& error) {
            problems_.push_back(Problem::from(error));
        }
        return std::move(problems_);
    }

private:
    // No log has such a name, since theirs end in hex digits.
    [[nodiscard]] std::string trial_log() const { return prefix_ + "log.a-new-one"; }

    void add(std::string_view subject, const Flaw& flaw) {
        problems_.push_back(
            {fmt::format("{}: {}: {}", address_.label, subject, flaw.what), flaw.remedy, {}, flaw.severity});
    }

    [[nodiscard]] Flaw missing_rights(const Rights& lacking, std::string_view resource) const {
        std::vector<std::string> names;
        std::string flags;
        for (const auto& [right, name] : right_names) {
            if (!lacking.contains(right)) continue;
            names.emplace_back(name);
            flags += fmt::format(" --operation {}", name);
        }
        const auto user = address_.client.find("sasl.username");
        return {fmt::format("this user lacks the right{} {}", names.size() > 1 ? "s" : "", join(names)),
                fmt::format("Run `kafka-acls.sh --add --allow-principal User:{}{} --{} {} --resource-pattern-type "
                            "prefixed`.",
                            user == address_.client.end() ? "NAME" : user->second, flags, resource, prefix_)};
    }

    bool all_answer(ClusterSurvey& survey, const std::map<int, std::string>& brokers) {
        for (const auto& [id, place] : brokers) {
            if (survey.answers(id)) continue;
            add(fmt::format("broker {}", id),
                {fmt::format("it does not answer at {}", place),
                 "Check that it is running, and that its advertised.listeners can be reached from here.",
                 Severity::passing});
        }
        return problems_.empty();
    }

    void try_making_topics(ClusterSurvey& survey, std::map<std::string, TopicFacts>& topics) {
        const int replicas =
            address_.replicas > 0 ? address_.replicas : static_cast<int>(std::min(brokers_, safe_replicas));
        std::string detail;
        const rd_kafka_resp_err_t code = survey.try_creating(trial_log(), replicas, {{"retention.ms", "-1"}}, detail);
        if (code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED) {
            add(fmt::format("topics {}*", prefix_), missing_rights({RD_KAFKA_ACL_OPERATION_CREATE}, "topic"));
        } else if (code != RD_KAFKA_RESP_ERR_NO_ERROR) {
            add(fmt::format("topics {}log.*", prefix_),
                {fmt::format("none can be created: {}", detail.empty() ? rd_kafka_err2str(code) : detail),
                 "Give ?replicas= in the address as the brokers allow, and have them allow retention.ms=-1."});
        } else if (TopicFacts& config = topics[prefix_ + "config"]; !config.exists) {
            config.replicas = static_cast<std::size_t>(replicas);
        }
        for (const char* kind : {"sources", "sinks"}) {
            TopicFacts& slots = topics[prefix_ + kind];
            if (!slots.exists && !survey.may_add_partitions(prefix_ + kind))
                slots.lacking.insert(RD_KAFKA_ACL_OPERATION_ALTER);
        }
    }

    void try_groups_and_transactions(ClusterSurvey& survey) {
        for (const char* kind : {"sources", "sinks"}) {
            if (!survey.may_join(prefix_ + kind))
                add(fmt::format("group {}{}", prefix_, kind), missing_rights({RD_KAFKA_ACL_OPERATION_READ}, "group"));
        }
        if (!survey.may_transact(trial_log()))
            add(fmt::format("transactional ids {}log.*", prefix_),
                missing_rights({RD_KAFKA_ACL_OPERATION_WRITE}, "transactional-id"));
    }

    void judge(const std::map<std::string, TopicFacts>& topics) {
        std::map<Flaw, std::vector<std::string>> flawed;
        for (const auto& [name, facts] : topics) {
            for (const Flaw& flaw : flaws_of(std::string_view{name}.substr(prefix_.size()), facts))
                flawed[flaw].push_back(name);
        }
        for (const auto& [flaw, names] : flawed) add(topics_named(names), flaw);
    }

    [[nodiscard]] std::vector<Flaw> flaws_of(std::string_view kind, const TopicFacts& topic) const {
        std::vector<Flaw> flaws;
        const auto expect = [&](const char* setting, std::string_view right, std::string_view harm,
                                Severity severity = Severity::blocking) {
            if (const auto found = topic.settings.find(setting);
                found != topic.settings.end() && found->second != right)
                flaws.push_back(wrong_setting(setting, found->second, harm, right, severity));
        };
        if (!topic.lacking.empty()) flaws.push_back(missing_rights(topic.lacking, "topic"));
        const bool is_log = kind.starts_with("log.");
        if (is_log) {
            expect("cleanup.policy", "delete", "Kafka would compact changes away");
            for (const char* limit : {"retention.ms", "retention.bytes"})
                expect(limit, "-1", "Kafka would delete changes that a sink has yet to take");
        } else if (kind == "config") {
            expect("cleanup.policy", "compact", "Kafka would delete the cluster's configuration as it ages");
            if (const auto lag = topic.settings.find("min.compaction.lag.ms");
                lag != topic.settings.end() && lag->second == "0")
                flaws.push_back(wrong_setting(lag->first, lag->second,
                                              "two workers' edits may both seem to have come first", "300000",
                                              Severity::warning));
        } else if (kind == "status") {
            expect("cleanup.policy", "compact", "a worker that starts has to read every old status", Severity::warning);
        }
        if (!is_log && kind != "config") return flaws;
        expect("unclean.leader.election.enable", "false", "a replica that lacks acknowledged records may take over");
        if (std::optional<Flaw> flaw = too_few_copies(topic)) flaws.push_back(*std::move(flaw));
        return flaws;
    }

    // Only a warning where there is no better choice, or the address asks for it.
    [[nodiscard]] std::optional<Flaw> too_few_copies(const TopicFacts& topic) const {
        if (topic.replicas == 1) {
            return Flaw{"the replication factor is 1, so a broker that loses its disk or its power loses data",
                        brokers_ == 1 ? "For production, run three brokers."
                                      : "Add replicas with kafka-reassign-partitions.sh.",
                        brokers_ == 1 || address_.replicas == 1 ? Severity::warning : Severity::blocking};
        }
        const auto least = topic.settings.find("min.insync.replicas");
        if (least == topic.settings.end() || least->second != "1") return std::nullopt;
        return wrong_setting(least->first, least->second, "a record may be acknowledged while only one broker has it",
                             "2", topic.replicas < safe_replicas ? Severity::warning : Severity::blocking);
    }

    const Address address_;
    const std::string prefix_;
    const std::stop_token stop_;
    std::size_t brokers_ = 0;
    Problems problems_;
};

}  // namespace

Problems check_cluster(const std::string& address, const std::stop_token& stop) {
    return ClusterInspector{address, stop}.inspect(true);
}

Problems check_cluster_topics(const std::string& address, const std::stop_token& stop) {
    return ClusterInspector{address, stop}.inspect(false);
}

bool cluster_exists(const std::string& address, const std::stop_token& stop) {
    const Address parsed{address};
    return !ClusterSurvey{parsed, stop}.topics_starting(parsed.cluster + ".config").empty();
}

}  // namespace tailrace::kafka
