// Kafka has no compare-and-set, but it has an order. An edit proposes the next version of a record, under a message key
// of its own, and of the proposals for one version the first in the topic stands. Every reader comes to the same
// verdict, the proposer too, which tries again if it has lost.
//
// Compaction keeps the last message of each message key, so it would never choose a loser over a winner. Whoever wins
// clears away the record's other messages with tombstones.
//
//   message key := record key, newline, version, newline, nonce
//   value       := format is_present bytes
//   notice      := format bytes
#include "connectors/kafka/cluster_board.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/random.h"
#include "base/text.h"
#include "connectors/kafka/cluster_threads.h"

namespace tailrace::kafka {
namespace {

using namespace std::chrono_literals;

constexpr char board_format = 1;
// What hosted services allow.
constexpr std::size_t largest_record = 8'000'000;
constexpr auto patience_with_edit = 10s;

TopicSettings compacted(const char* lag_milliseconds) {
    return {{"cleanup.policy", "compact"},      {"segment.bytes", "16777216"},
            {"segment.ms", "600000"},           {"min.compaction.lag.ms", lag_milliseconds},
            {"delete.retention.ms", "3600000"}, {"max.message.bytes", std::to_string(largest_record + 100'000)}};
}

template <typename Map, typename Counts>
std::vector<std::string> keys_under(const Map& all, const std::string& prefix, Counts counts) {
    std::vector<std::string> found;
    for (auto each = all.lower_bound(prefix); each != all.end() && each->first.starts_with(prefix); ++each) {
        if (counts(each->second)) found.push_back(each->first);
    }
    return found;
}

}  // namespace

class Board::Watcher final : public Commons::Watch {
public:
    Watcher(Board& board, std::vector<std::string> prefixes) : board_(board), prefixes_(std::move(prefixes)) {
        const std::scoped_lock lock{board_.mutex_};
        place_ = board_.watchers_.insert(board_.watchers_.end(), this);
    }
    Watcher(const Watcher&) = delete;
    Watcher& operator=(const Watcher&) = delete;
    ~Watcher() override {
        const std::scoped_lock lock{board_.mutex_};
        board_.watchers_.erase(place_);
    }

    bool wait(Clock::duration timeout, const std::stop_token& stop) override {
        std::unique_lock lock{board_.mutex_};
        return changed_.wait_for(lock, stop, timeout, [&] { return std::exchange(has_news_, false); });
    }

    void tell(const std::string& key) {
        if (std::ranges::none_of(prefixes_, [&](const std::string& prefix) { return key.starts_with(prefix); })) return;
        has_news_ = true;
        changed_.notify_all();
    }

private:
    Board& board_;
    const std::vector<std::string> prefixes_;
    std::list<Watcher*>::iterator place_;
    std::condition_variable_any changed_;
    bool has_news_ = false;
};

Board::Board(Brokers& brokers, bool makes)
    : brokers_(brokers),
      topics_{brokers.named("config"), brokers.named("status")},
      consumer_(brokers.address(), RD_KAFKA_CONSUMER, consumer_settings(250ms), {}) {
    for (const Side side : {status, config}) {
        if (brokers.has_topic(topics_.at(side))) continue;
        if (!makes) {
            throw Error{ErrorKind::needs_person,
                        fmt::format("{} has no cluster named {}", brokers.address().label, brokers.address().cluster),
                        "Check the address and its ?cluster=. `tailrace run --cluster` makes one."};
        }
        // A proposer must still find its rival when it gets to it.
        brokers.make_topic(topics_.at(side), 1, compacted(side == config ? "300000" : "0"));
    }
    listening_ = deaf_thread([this](const std::stop_token& stop) { listen(stop); });
    refresh(patience_with_brokers);
}

Board::~Board() {
    listening_ = {};
    if (producer_) rd_kafka_flush(producer_->raw(), 500);
}

void Board::listen(const std::stop_token& stop) {
    const Owned<rd_kafka_queue_t, rd_kafka_queue_destroy> queue{rd_kafka_queue_new(consumer_.raw())};
    for (const std::string& topic : topics_)
        rd_kafka_consume_start_queue(consumer_.topic(topic), 0, RD_KAFKA_OFFSET_BEGINNING, queue.get());
    Interval polling{100ms};
    while (!stop.stop_requested()) {
        if (const Consumer::Message message{rd_kafka_consume_queue(queue.get(), 100)}) hear(*message);
        if (!polling.due()) continue;
        consumer_.poll(0);
        tend_producer();
    }
    for (const std::string& topic : topics_) rd_kafka_consume_stop(consumer_.topic(topic), 0);
}

void Board::tend_producer() {
    const std::scoped_lock lock{producer_mutex_};
    if (producer_) producer_->poll(0);
    if (producer_ && rd_kafka_fatal_error(producer_->raw(), nullptr, 0) != RD_KAFKA_RESP_ERR_NO_ERROR)
        producer_.reset();
}

void Board::hear(const rd_kafka_message_t& message) {
    const Side side = message.rkt != nullptr && rd_kafka_topic_name(message.rkt) == topics_[status] ? status : config;
    const std::optional<std::string_view> bytes = bytes_at(message.payload, message.len);
    const std::scoped_lock lock{mutex_};
    heard_.notify_all();
    if (message.err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        read_to_.at(side) = std::max(read_to_.at(side), message.offset);
        return;
    }
    if (message.err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET) {
        failure_ = Error{ErrorKind::needs_person, fmt::format("topic {} has lost records", topics_.at(side)),
                         "Run `tailrace check --cluster ADDRESS`, and start every worker again."};
    } else if (message.err == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED && read_to_.at(side) == 0) {
        failure_ = cluster_error(consumer_, "cannot read topic " + topics_.at(side), message.err);
    }
    if (message.err != RD_KAFKA_RESP_ERR_NO_ERROR) return;
    read_to_.at(side) = message.offset + 1;
    const std::string key{bytes_at(message.key, message.key_len).value_or("")};
    if (bytes && !bytes->starts_with(board_format)) {
        failure_ = Error{ErrorKind::needs_person,
                         fmt::format("topic {} was written by a newer tailrace, or another program", topics_.at(side)),
                         "Upgrade tailrace, or give another name as ?cluster= in the address."};
    } else if (side == config) {
        hear_record(key, bytes);
    } else {
        const std::chrono::milliseconds posted{rd_kafka_message_timestamp(&message, nullptr)};
        if (bytes) notices_[key] = {std::string{bytes->substr(1)}, message.offset, Timestamp{posted}};
        if (!bytes) notices_.erase(key);
        tell_watchers(key);
    }
}

void Board::hear_record(const std::string& message_key, std::optional<std::string_view> bytes) {
    const std::string_view versioned = std::string_view{message_key}.substr(0, message_key.rfind('\n'));
    const std::size_t cut = versioned.rfind('\n');
    if (cut == std::string_view::npos) return;
    const std::string key{versioned.substr(0, cut)};
    Record& record = records_[key];
    if (!bytes || bytes->size() < 2) {
        record.outdated.erase(message_key);
        return;
    }
    const std::uint64_t version = parse_number<std::uint64_t>(versioned.substr(cut + 1)).value_or(0);
    const bool wins = version > record.version;
    if (const auto ours = proposals_.find(message_key); ours != proposals_.end() && !ours->second.has_won)
        ours->second.has_won = wins;
    if (!wins) {
        if (message_key != record.winner) record.outdated.insert(message_key);
        return;
    }
    if (!record.winner.empty()) record.outdated.insert(record.winner);
    record.winner = message_key;
    record.version = version;
    record.value = (*bytes)[1] != 0 ? Commons::Value{bytes->substr(2)} : std::nullopt;
    tell_watchers(key);
}

void Board::tell_watchers(const std::string& key) {
    for (Watcher* watcher : watchers_) watcher->tell(key);
}

std::unique_ptr<Commons::Watch> Board::watch(std::vector<std::string> prefixes) {
    return std::make_unique<Watcher>(*this, std::move(prefixes));
}

// The patience is for each step forward, so a long topic takes as long as it needs.
void Board::catch_up(Side side, Clock::duration patience) {
    const std::int64_t end = brokers_.bounds(topics_.at(side), 0, patience, {}).next;
    std::unique_lock lock{mutex_};
    while (!failure_ && read_to_.at(side) < end) {
        const std::int64_t before = read_to_.at(side);
        if (heard_.wait_for(lock, patience, [&] { return failure_ || read_to_.at(side) != before; })) continue;
        throw Error{ErrorKind::passing,
                    fmt::format("{}: topic {} is not being read", brokers_.address().label, topics_.at(side)),
                    "Check that the brokers are running."};
    }
    if (failure_) throw Error{*failure_};
}

void Board::refresh(Clock::duration patience) {
    catch_up(config, patience);
    catch_up(status, patience);
}

Commons::Value Board::read(const std::string& key) const {
    const std::scoped_lock lock{mutex_};
    const auto found = records_.find(key);
    return found != records_.end() ? found->second.value : std::nullopt;
}

std::vector<std::string> Board::keys(const std::string& prefix) const {
    const std::scoped_lock lock{mutex_};
    return keys_under(records_, prefix, [](const Record& record) { return record.value.has_value(); });
}

std::uint64_t Board::version(const std::string& key) const {
    const std::scoped_lock lock{mutex_};
    const auto found = records_.find(key);
    return found != records_.end() ? found->second.version : 0;
}

void Board::edit(const std::string& key, const std::function<void(Commons::Value&)>& change) {
    catch_up(config, patience_with_edit);
    while (true) {
        std::unique_lock lock{mutex_};
        const auto found = records_.find(key);
        const Record before = found != records_.end() ? found->second : Record{};
        lock.unlock();
        Commons::Value after = before.value;
        change(after);
        if (after == before.value) return;
        if (!propose(key, before.version + 1, after)) continue;
        lock.lock();
        const std::set<std::string> outdated = std::exchange(records_[key].outdated, {});
        lock.unlock();
        for (const std::string& message_key : outdated) send(config, message_key, std::nullopt);
        return;
    }
}

bool Board::propose(const std::string& key, std::uint64_t version, const Commons::Value& value) {
    if (value && value->size() > largest_record) {
        throw Error{ErrorKind::needs_person,
                    fmt::format("{} would take {}, and a cluster's records hold {}", key, human_size(value->size()),
                                human_size(largest_record)),
                    "Divide the work among several clusters."};
    }
    const std::string message_key = fmt::format("{}\n{}\n{}", key, version, random_hex(16));
    std::unique_lock lock{mutex_};
    const Proposal& proposal = proposals_[message_key];
    lock.unlock();
    const rd_kafka_resp_err_t code =
        send(config, message_key, std::string{board_format, value ? '\1' : '\0'} + value.value_or(""));
    lock.lock();
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR)
        heard_.wait_for(lock, patience_with_edit, [&] { return proposal.has_won || proposal.refusal; });
    const Proposal outcome = std::move(proposals_.extract(message_key).mapped());
    if (outcome.has_won) return *outcome.has_won;
    throw outcome.refusal.value_or(
        Error{ErrorKind::passing,
              fmt::format("{}: cannot tell whether {} was stored: {}", brokers_.address().label, key,
                          rd_kafka_err2str(code != RD_KAFKA_RESP_ERR_NO_ERROR ? code : RD_KAFKA_RESP_ERR__TIMED_OUT)),
              "Check that the brokers are running, and look before trying again."});
}

// What a worker said before it was cut off is out of date by the time that it is back, so messages do not wait long.
rd_kafka_resp_err_t Board::send(Side side, const std::string& key, const Commons::Value& bytes) {
    const std::scoped_lock lock{producer_mutex_};
    if (!producer_) {
        const auto on_refused = [this](const rd_kafka_message_t& message) {
            const std::scoped_lock hearing{mutex_};
            const auto ours = proposals_.find(std::string{bytes_at(message.key, message.key_len).value_or("")});
            if (ours == proposals_.end()) return;
            ours->second.refusal = cluster_error(*producer_, "cannot write to topic " + topics_[config], message.err);
            heard_.notify_all();
        };
        producer_ = std::make_unique<Client>(brokers_.address(), RD_KAFKA_PRODUCER,
                                             ClientSettings{{"enable.idempotence", "true"},
                                                            {"linger.ms", "0"},
                                                            {"compression.type", "lz4"},
                                                            {"message.timeout.ms", "5000"},
                                                            {"message.max.bytes", "8050000"},
                                                            {"queue.buffering.max.kbytes", "32768"},
                                                            {"delivery.report.only.error", "true"}},
                                             std::stop_token{}, on_refused);
    }
    const int result = rd_kafka_produce(producer_->topic(topics_.at(side)), 0, RD_KAFKA_MSG_F_COPY,
                                        bytes ? const_cast<char*>(bytes->data()) : nullptr, bytes ? bytes->size() : 0,
                                        key.data(), key.size(), nullptr);
    return result == 0 ? RD_KAFKA_RESP_ERR_NO_ERROR : rd_kafka_last_error();
}

void Board::post(const std::string& key, const Commons::Value& text) {
    send(status, key, text.transform([](const std::string& its) { return board_format + its; }));
}

std::optional<Commons::Notice> Board::notice(const std::string& key) const {
    const std::scoped_lock lock{mutex_};
    const auto found = notices_.find(key);
    return found != notices_.end() ? std::optional{found->second} : std::nullopt;
}

std::vector<std::string> Board::notice_keys(const std::string& prefix) const {
    const std::scoped_lock lock{mutex_};
    return keys_under(notices_, prefix, [](const Commons::Notice& /*any*/) { return true; });
}

}  // namespace tailrace::kafka
