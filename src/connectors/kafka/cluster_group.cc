#include "connectors/kafka/cluster_group.h"

#include <span>
#include <thread>

namespace tailrace::kafka {
namespace {

using namespace std::chrono_literals;

constexpr auto patience_with_leaving = 2s;
// Nothing tells when the request has gone out. If it has not, the others only wait for the time-out.
constexpr auto time_to_send_leave = 100ms;

ClientSettings member_settings(const std::string& group, const std::string& worker) {
    return {{"group.id", group},
            {"client.id", "tailrace-" + worker},
            // It moves only the slots that it must, and the others are not even paused.
            {"partition.assignment.strategy", "cooperative-sticky"},
            {"session.timeout.ms", "6000"},  // The least that brokers allow by default.
            {"heartbeat.interval.ms", "500"},
            {"max.poll.interval.ms", "60000"},
            {"coordinator.query.interval.ms", "60000"},
            {"topic.metadata.refresh.interval.ms", "1000"},  // New slots are found by asking.
            {"enable.auto.commit", "false"},
            {"enable.auto.offset.store", "false"},
            {"enabled_events", std::to_string(RD_KAFKA_EVENT_REBALANCE)}};
}

class GroupMember final : public Membership {
public:
    GroupMember(Brokers& brokers, std::string name, const std::string& worker)
        : brokers_(brokers),
          name_(std::move(name)),
          client_(brokers.address(), RD_KAFKA_CONSUMER, member_settings(name_, worker), {}),
          queue_(rd_kafka_queue_get_consumer(client_.raw())) {
        const Owned<rd_kafka_topic_partition_list_t, rd_kafka_topic_partition_list_destroy> topics{
            rd_kafka_topic_partition_list_new(1)};
        rd_kafka_topic_partition_list_add(topics.get(), name_.c_str(), RD_KAFKA_PARTITION_UA);
        if (const rd_kafka_resp_err_t code = rd_kafka_subscribe(client_.raw(), topics.get()))
            throw cluster_error(client_, "cannot join group " + name_, code);
    }
    GroupMember(const GroupMember&) = delete;
    GroupMember& operator=(const GroupMember&) = delete;

    // Leaving spares the others the wait for a time-out. It is not done by closing the consumer, which can crash
    // librdkafka before 2.14.2 in the middle of a rebalance.
    ~GroupMember() override {
        rd_kafka_unsubscribe(client_.raw());
        for (const auto deadline = Clock::now() + patience_with_leaving; is_member() && Clock::now() < deadline;) {
            const Event event{rd_kafka_queue_poll(queue_.get(), 10)};
            if (event && rd_kafka_event_type(event.get()) == RD_KAFKA_EVENT_REBALANCE) rebalance(*event, {});
        }
        std::this_thread::sleep_for(time_to_send_leave);
        queue_.reset();
        client_.abandon();
    }

    void poll(Clock::duration timeout, const std::function<void(const std::set<int>&)>& release) override {
        client_.poll(0);
        const Event event{rd_kafka_queue_poll(queue_.get(), static_cast<int>(timeout / 1ms))};
        if (!event) return;
        if (rd_kafka_event_type(event.get()) == RD_KAFKA_EVENT_REBALANCE) {
            rebalance(*event, release);
        } else if (const rd_kafka_resp_err_t code = rd_kafka_event_error(event.get())) {
            throw cluster_error(client_, "group " + name_, code, rd_kafka_event_error_string(event.get()));
        }
    }

    [[nodiscard]] const std::set<int>& slots() const override { return slots_; }

    void expect_slots(int count) override {
        if (count <= known_slots_) return;
        brokers_.add_partitions(name_, count);
        known_slots_ = count;
    }

private:
    using Event = Owned<rd_kafka_event_t, rd_kafka_event_destroy>;
    using Failure = Owned<rd_kafka_error_t, rd_kafka_error_destroy>;

    [[nodiscard]] bool is_member() const {
        char* id = rd_kafka_memberid(client_.raw());
        const bool has_id = id != nullptr && *id != '\0';
        rd_kafka_mem_free(client_.raw(), id);
        return has_id;
    }

    void rebalance(rd_kafka_event_t& event, const std::function<void(const std::set<int>&)>& release) {
        rd_kafka_topic_partition_list_t* list = rd_kafka_event_topic_partition_list(&event);
        std::set<int> moved;
        for (rd_kafka_topic_partition_t& each : std::span{list->elems, static_cast<std::size_t>(list->cnt)}) {
            moved.insert(each.partition);
            each.offset = RD_KAFKA_OFFSET_END;
        }
        if (rd_kafka_event_error(&event) == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS) {
            const Failure ignored{rd_kafka_incremental_assign(client_.raw(), list)};
            rd_kafka_pause_partitions(client_.raw(), list);  // There is nothing in them to fetch.
            slots_.merge(moved);
            return;
        }
        for (const int slot : moved) slots_.erase(slot);
        if (release) release(moved);
        const Failure ignored{rd_kafka_incremental_unassign(client_.raw(), list)};
    }

    Brokers& brokers_;
    const std::string name_;
    Client client_;
    Owned<rd_kafka_queue_t, rd_kafka_queue_destroy> queue_;
    std::set<int> slots_;
    int known_slots_ = 1;
};

}  // namespace

std::unique_ptr<Membership> join_group(Brokers& brokers, const std::string& kind, const std::string& worker) {
    const std::string name = brokers.named(kind);
    if (!brokers.has_topic(name)) brokers.make_topic(name, 1, {});
    return std::make_unique<GroupMember>(brokers, name, worker);
}

}  // namespace tailrace::kafka
