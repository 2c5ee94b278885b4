#pragma once

#include <set>

#include "connectors/kafka/client.h"
#include "connectors/kafka/sink_receipt.h"
#include "events/sink.h"

namespace tailrace::kafka {

std::uint64_t digest_of(const rd_kafka_message_t& message);

// Writes a sink's transactions, each of which ends with a receipt in the ledger. After a throw it is of no more use.
class SinkProducer {
public:
    // In a cluster there are rivals: a former owner may fence this one for a moment. `options` outlive it.
    SinkProducer(const Address& address, const std::string& id, std::string ledger_topic,
                 const events::Options& options, bool has_rivals, const std::stop_token& stop);

    // Called first. Has the coordinator end the last producer's transaction, and fences that producer.
    void take_id();
    // The topics in which the sink may have left a transaction open, as a ledger lists them.
    static std::set<std::string> topics_in(const events::Ledger& ledger);
    // Nothing is open in a listed topic. It leaves the list if it is gone, or if nothing is written there for an hour.
    void note_settled(const std::string& topic, bool exists) {
        (exists ? idle_topics_ : topics_to_unlist_).insert(topic);
    }
    // Whether a ledger's record is one that each producer writes for itself.
    static bool is_own_key(std::string_view key);

    void begin();
    void send(const events::Event& event);
    void commit();
    // Aborts whatever this id has open there, and writes no record.
    void abort_in(const std::vector<Partition>& partitions);

    Client& client() { return client_; }
    [[nodiscard]] const std::string& ledger_topic() const { return ledger_topic_; }

private:
    using Failure = Owned<rd_kafka_error_t, rd_kafka_error_destroy>;

    void switch_to(std::string_view topic);
    void produce(rd_kafka_topic_t* topic, const events::Event& event);
    void send_to_ledger(std::string_view key, events::Event::Bytes value);
    void flush();
    void shorten_receipt();
    void note_delivery(const rd_kafka_message_t& message);
    void note_refusal(const rd_kafka_message_t& message);
    void transact(std::string_view doing, const std::function<rd_kafka_error_t*()>& call);
    [[noreturn]] void fail(std::string_view doing, rd_kafka_resp_err_t code, std::string_view detail = {});

    const std::string label_;
    const std::string ledger_topic_;
    const events::Options& options_;
    const bool has_rivals_;
    const std::size_t largest_message_;
    std::optional<Error> refusal_;
    std::size_t refused_bytes_ = 0;
    bool is_receipt_whole_ = true;
    Receipt receipt_;
    Clock::time_point next_shortening_;
    Client client_;
    std::set<std::string, std::less<>> made_topics_;
    std::set<std::string> idle_topics_;
    std::set<std::string> topics_to_unlist_;
    const Clock::time_point started_ = Clock::now();
    std::string last_topic_name_ = "?";
    rd_kafka_topic_t* last_topic_ = nullptr;
    std::uint64_t produced_ = 0;
    // Reports come in batches of one partition.
    std::pair<const rd_kafka_topic_t*, int> last_delivered_{};
    Receipt::Share* last_share_ = nullptr;
};

}  // namespace tailrace::kafka
