// The ledger is a compacted topic, written in the same Kafka transaction as the events. A new producer with the same
// transactional id settles what the last one left open and fences it, and only then is the ledger read. So the ledger
// says exactly which events a read_committed consumer can see, and no other writer can change that unnoticed.
//
// Each sink has its own such topic, since a reader cannot get past another's open transaction.
#include "connectors/kafka/sink.h"

#include "connectors/kafka/sink_recovery.h"
#include "log/commons.h"
#include "records/names.h"

namespace tailrace::kafka {
namespace {

using events::Ledger;

class Connection final : public events::Outlet {
public:
    Connection(const Address& address, const std::string& id, std::string ledger_topic, const events::Options& options,
               bool has_rivals, std::stop_token stop)
        : address_(address),
          stop_(std::move(stop)),
          producer_(address, id, std::move(ledger_topic), options, has_rivals, stop_) {}

    Ledger ledger() override { return recover(producer_, address_, stop_); }
    void begin() override { producer_.begin(); }
    void send(const events::Event& event) override { producer_.send(event); }

    void commit(const events::LedgerEdits& edits) override {
        for (const auto& [key, value] : edits)
            send({.topic = producer_.ledger_topic(), .key = key, .value = value, .partition = 0});
        producer_.commit();
    }

private:
    const Address& address_;
    const std::stop_token stop_;
    SinkProducer producer_;
};

class Cluster final : public events::Target {
public:
    Cluster(Address address, std::string prefix) : address_(std::move(address)), prefix_(std::move(prefix)) {}

    Problems survey(const events::Options& options, const std::stop_token& stop) override {
        static_cast<void>(Client{address_, RD_KAFKA_PRODUCER, {}, stop}.partitions());
        if (options.signing_keys.empty()) return {};
        return {{"secret is for a webhook", "Leave it out."}};
    }

    std::unique_ptr<events::Outlet> open(const Feed& feed, const events::Options& options,
                                         const std::stop_token& stop) override {
        return std::make_unique<Connection>(address_, id(feed), ledger_topic(feed), options,
                                            static_cast<bool>(common_place(feed.folder)), stop);
    }

    Ledger read_ledger(const Feed& feed, const std::stop_token& stop) override {
        return read_ledger_topic(address_, ledger_topic(feed), stop);
    }
    void remove_ledger(const Feed& feed) override {
        Client{address_, RD_KAFKA_PRODUCER, {}, {}}.delete_topic(ledger_topic(feed));
    }

private:
    [[nodiscard]] std::string id(const Feed& feed) const {
        return address_.transactional_id.empty() ? prefix_ + "-" + events::short_name(feed.source_identity)
                                                 : address_.transactional_id;
    }
    [[nodiscard]] std::string ledger_topic(const Feed& feed) const {
        return records::valid_topic_name("_" + id(feed) + "-checkpoint");
    }

    const Address address_;
    const std::string prefix_;
};

}  // namespace

std::unique_ptr<Sink> make_sink(const Address& address, const SinkOptions& options) {
    return events::make_event_sink(std::make_unique<Cluster>(address, options.state_schema), options);
}

}  // namespace tailrace::kafka
