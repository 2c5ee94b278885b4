#include "connectors/kafka/cluster.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <thread>

#include "base/random.h"
#include "connectors/kafka/cluster_brokers.h"
#include "connectors/kafka/log_format.h"
#include "log/contract.h"
#include "log/contract_test.cc"  // NOLINT(bugprone-suspicious-include): the one suite, for this kind of log too.
#include "log/fake_disk.h"
#include "log/support.h"

namespace tailrace {
namespace {

const kafka::Address& cluster_address() {
    static const kafka::Address address = [] {
        const char* brokers = std::getenv("TAILRACE_TEST_BROKERS");
        check(brokers != nullptr, "TAILRACE_TEST_BROKERS is not set");
        return kafka::Address{std::string{"kafka://"} + brokers + "?cluster=t" + random_hex(8)};
    }();
    return address;
}

// Each stands for a process.
Commons& worker(std::size_t number) {
    static const std::array all{kafka::open_cluster(cluster_address(), true),
                                kafka::open_cluster(cluster_address(), true)};
    return *all.at(number % all.size());
}

std::string new_key() { return "sources/" + random_hex(8) + "/log"; }

std::unique_ptr<SharedLog> open_at(std::size_t number, const std::string& key, const LocalLogOptions& options = {}) {
    worker(number).refresh(1min);
    worker(number).make_log(key);
    return worker(number).find_log(key, options, {});
}

class BrokerSite final : public LogSite {
public:
    std::unique_ptr<SharedLog> open(const LocalLogOptions& options) override {
        return open_at(opened_++ > 0 ? 1 : 0, key_, options);
    }

private:
    const std::string key_ = new_key();
    std::size_t opened_ = 0;
};

INSTANTIATE_TEST_SUITE_P(Kafka, LogContract,
                         testing::Values(LogKind{"kafka", [] { return std::make_unique<BrokerSite>(); }, 1}));

std::string topic_of(const std::string& key) { return kafka::decode_log_record(*worker(0).read(key))->topic; }

TEST(KafkaLog, CutsFramesToTheTopicsLimit) {
    kafka::Brokers brokers{cluster_address()};
    const kafka::LogRecord record{LogId{random_hex(32)}, brokers.named("log.small")};
    brokers.make_topic(record.topic, 2, {{"max.message.bytes", "20000"}});
    const std::string key = new_key();
    worker(0).edit(key, [&](Commons::Value& stored) { stored = encode(record); });
    const std::vector<Entry> entries{{noise(300'000), noise(18'976), noise(18'977)}, {noise(10)}};
    const auto writer = open_at(0, key)->open_writer();
    for (const Entry& entry : entries) append(*writer, entry);
    writer->sync();
    EXPECT_TRUE(read_all(*open_at(1, key)) == entries);
}

TEST(KafkaLog, WhatABrokerDeletesIsAGapAndNeverASkip) {
    const std::string key = new_key();
    const auto log = open_at(0, key);
    const auto writer = log->open_writer();
    for (const char* payload : {"a", "b"}) commit(*writer, {payload});
    writer->add_restart_point("state");
    commit(*writer, {"c"});
    kafka::Brokers brokers{cluster_address()};
    brokers.delete_before(topic_of(key), kafka::frames_partition, 1);
    EXPECT_TRUE(fails_saying([&] { log->read_from(Offset{0})->next(); }, {"offset 0", "retention has freed"}));
    EXPECT_EQ(read_all(*open_at(1, key)), (std::vector<Entry>{{"c"}}));

    brokers.delete_before(topic_of(key), kafka::frames_partition, RD_KAFKA_OFFSET_END);
    EXPECT_TRUE(fails_saying([&] { open_at(1, key); }, {"damaged", "restart point"}));
    brokers.delete_before(topic_of(key), kafka::marks_partition, RD_KAFKA_OFFSET_END);
    const auto stranger = kafka::open_cluster(cluster_address(), false);
    EXPECT_TRUE(fails_saying([&] { stranger->find_log(key, {}, {}); }, {"damaged", "last mark"}));
}

// The library loses a new client's first search for a leader, a few times in a hundred.
TEST(KafkaLog, RecordsAreFreedThroughAClientThatHasJustStarted) {
    const std::string key = new_key();
    commit(*open_at(0, key)->open_writer(), {"a"});
    const std::string topic = topic_of(key);
    const auto free_again_and_again = [&] {
        for (int round = 0; round < 25; ++round)
            ASSERT_NO_THROW(kafka::Brokers{cluster_address()}.delete_before(topic, kafka::frames_partition, 1));
    };
    std::array<std::jthread, 8> clients;
    for (std::jthread& each : clients) each = std::jthread{free_again_and_again};
    for (std::jthread& each : clients) each.join();
    EXPECT_EQ(kafka::Brokers{cluster_address()}.bounds(topic, kafka::frames_partition, 1min, {}).first, 1);
}

TEST(KafkaLog, ACopyHasTheCursorsOfItsOriginal) {
    FakeDisk disk;
    const auto original = open_local_log("/log", {}, disk);
    for (int second = 0; second < 4; ++second) {
        const auto writer = original->open_writer();
        commit(*writer, {"first", noise(10, static_cast<std::uint64_t>(second))}, at_second(second));
        if (second < 3) writer->add_restart_point(std::to_string(second));
    }
    const std::string key = new_key();
    worker(0).copy_log(key, *original, Offset{1}, {});
    const auto copy = open_at(1, key);
    EXPECT_EQ(copy->begin(), Offset{1});
    EXPECT_EQ(read_all(*copy), drain(*original->read_from(Offset{1})));
    for (std::uint64_t offset = 1; offset <= 4; ++offset)
        EXPECT_EQ(copy->cursor_at(Offset{offset}), original->cursor_at(Offset{offset}));
    EXPECT_EQ(copy->last_restart_point().state, "2");
    EXPECT_EQ(copy->offset_for_time(at_second(2)), Offset{2});
}

// Leaves what a broker does that commits a transaction's frames and not its mark.
void add_strays(const std::string& key, Offset offset, std::string_view payload, bool ends_entry) {
    kafka::Client producer{cluster_address(), RD_KAFKA_PRODUCER, {}, {}};
    const kafka::PieceKey piece{false, 0, local_log::header_for({offset, Epoch{7}}, payload, payload, ends_entry)};
    const std::string bytes = encode(piece);
    ASSERT_EQ(rd_kafka_produce(producer.topic(topic_of(key)), kafka::frames_partition, RD_KAFKA_MSG_F_COPY,
                               std::string{payload}.data(), payload.size(), bytes.data(), bytes.size(), nullptr),
              0);
    ASSERT_EQ(rd_kafka_flush(producer.raw(), 60'000), RD_KAFKA_RESP_ERR_NO_ERROR);
}

TEST(KafkaLog, FramesThatNoMarkCoversNeverJoinTheLog) {
    const std::string key = new_key();
    const auto follower = open_at(1, key);
    const auto reader = follower->read_from(Offset{});
    std::vector<Entry> entries;
    // They come before any entry, after one, and after a restart point; whole, and in part.
    for (const std::string payload : {"a", "b", "c", "d"}) {
        add_strays(key, Offset{entries.size()}, "stray", payload != "d");
        open_at(0, key)->open_writer();
        const auto writer = open_at(0, key)->open_writer();
        commit(*writer, entries.emplace_back(Entry{payload}));
        if (payload == "b") writer->add_restart_point("state");
        ASSERT_TRUE(reader->wait(1min, {}));
        EXPECT_EQ(drain(*reader), std::vector<Entry>(1, entries.back()));
    }
    const auto stranger = kafka::open_cluster(cluster_address(), false);
    const auto log = stranger->find_log(key, {}, {});
    EXPECT_EQ(read_all(*log), entries);
    EXPECT_EQ(log->restart_point_for(Offset{1}).state, "");
    EXPECT_EQ(log->last_restart_point().state, "state");
}

TEST(KafkaLog, AReaderRefusesAStrayThatNoWriterListed) {
    const std::string key = new_key();
    const auto log = open_at(0, key);
    const auto writer = log->open_writer();
    add_strays(key, Offset{}, "stray", true);
    commit(*writer, {"a"});
    EXPECT_TRUE(fails_saying([&] { read_all(*log); }, {"damaged", "not the one that was committed"}));
}

TEST(KafkaCommons, ARemovedLogLeavesNoRecordOfTurns) {
    const std::string key = new_key();
    open_at(0, key)->take_turn([](LogWriter& writer, Offset) { commit(writer, {"a"}); }, {});
    const std::string turns = "turns/" + topic_of(key);
    ASSERT_TRUE(worker(0).read(turns));
    worker(1).remove_log(key);
    worker(0).refresh(1min);
    EXPECT_FALSE(worker(0).read(turns));
}

TEST(KafkaCommons, EditsOfSeveralWorkersAreAtomic) {
    const std::string key = random_hex(8);
    {
        std::vector<std::jthread> all;
        all.reserve(4);
        for (std::size_t number = 0; number < 4; ++number) {
            all.emplace_back([&, number] {
                for (int i = 0; i < 10; ++i)
                    worker(number).edit(key, [](Commons::Value& tally) { tally = tally.value_or("") + "|"; });
            });
        }
    }
    const auto stranger = kafka::open_cluster(cluster_address(), false);
    EXPECT_EQ(stranger->read(key), std::string(40, '|'));
    stranger->edit(key, [](Commons::Value& tally) { tally.reset(); });
    worker(0).refresh(1min);
    EXPECT_FALSE(worker(0).read(key));
    EXPECT_EQ(worker(0).version(key), 41U);
}

}  // namespace
}  // namespace tailrace
