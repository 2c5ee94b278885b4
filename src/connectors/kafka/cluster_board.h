#pragma once

#include <array>
#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "connectors/kafka/cluster_brokers.h"
#include "log/commons.h"

namespace tailrace::kafka {

// A cluster's records and notices: two compacted topics, of which each process has all in memory. Safe to call from any
// thread. Its calls are those of Commons.
class Board {
public:
    // Returns once it has read both. If `makes`, it makes them if need be.
    Board(Brokers& brokers, bool makes);
    Board(const Board&) = delete;
    Board& operator=(const Board&) = delete;
    ~Board();

    void refresh(Clock::duration patience);
    std::unique_ptr<Commons::Watch> watch(std::vector<std::string> prefixes);

    [[nodiscard]] Commons::Value read(const std::string& key) const;
    [[nodiscard]] std::vector<std::string> keys(const std::string& prefix) const;
    [[nodiscard]] std::uint64_t version(const std::string& key) const;
    void edit(const std::string& key, const std::function<void(Commons::Value&)>& change);

    void post(const std::string& key, const Commons::Value& text);
    [[nodiscard]] std::optional<Commons::Notice> notice(const std::string& key) const;
    [[nodiscard]] std::vector<std::string> notice_keys(const std::string& prefix) const;

private:
    class Watcher;
    enum Side : std::uint8_t { config, status };

    struct Record {
        Commons::Value value;
        std::uint64_t version = 0;
        std::string winner;              // The key of the message that holds it.
        std::set<std::string> outdated;  // Those of the others that are still in the topic.
    };

    struct Proposal {
        std::optional<bool> has_won;
        std::optional<Error> refusal;
    };

    void listen(const std::stop_token& stop);
    void hear(const rd_kafka_message_t& message);
    void hear_record(const std::string& message_key, std::optional<std::string_view> bytes);
    void tell_watchers(const std::string& key);
    void catch_up(Side side, Clock::duration patience);
    bool propose(const std::string& key, std::uint64_t version, const Commons::Value& value);
    rd_kafka_resp_err_t send(Side side, const std::string& key, const Commons::Value& bytes);
    void tend_producer();

    Brokers& brokers_;
    const std::array<std::string, 2> topics_;
    Client consumer_;

    std::mutex producer_mutex_;  // Taken before the one below.
    std::unique_ptr<Client> producer_;

    mutable std::mutex mutex_;  // Guards the members below. Never held across I/O.
    std::condition_variable heard_;
    std::array<std::int64_t, 2> read_to_{};
    std::optional<Error> failure_;
    std::map<std::string, Record> records_;
    std::map<std::string, Commons::Notice> notices_;
    std::map<std::string, Proposal> proposals_;  // Ours, by message key.
    std::list<Watcher*> watchers_;

    std::jthread listening_;  // Last, so that it ends first.
};

}  // namespace tailrace::kafka
