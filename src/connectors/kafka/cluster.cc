#include "connectors/kafka/cluster.h"

#include <fmt/format.h>

#include "base/guarded.h"
#include "base/random.h"
#include "connectors/kafka/cluster_group.h"
#include "connectors/kafka/log.h"
#include "records/names.h"

namespace tailrace::kafka {
namespace {

constexpr std::size_t longest_log_name = 100;

// "sources/shop/log" and "topics/shop/0a1b" both give "shop".
std::string plain_name_of(const std::string& key) {
    const std::size_t start = key.find('/') + 1;
    return records::valid_topic_name(key.substr(start, std::min(key.find('/', start) - start, longest_log_name)));
}

std::string turns_key(const std::string& topic) { return "turns/" + topic; }

class KafkaCommons final : public Commons {
public:
    KafkaCommons(const Address& address, bool makes) : brokers_(address), board_(brokers_, makes), topics_(brokers_) {}

    [[nodiscard]] std::string label() const override {
        return fmt::format("cluster {} at {}", brokers_.address().cluster, brokers_.address().label);
    }
    void refresh(Clock::duration patience) override { board_.refresh(patience); }
    std::unique_ptr<Watch> watch(std::vector<std::string> prefixes) override {
        return board_.watch(std::move(prefixes));
    }

    [[nodiscard]] Value read(const std::string& key) const override { return board_.read(key); }
    [[nodiscard]] std::vector<std::string> keys(const std::string& prefix) const override {
        return board_.keys(prefix);
    }
    [[nodiscard]] std::uint64_t version(const std::string& key) const override { return board_.version(key); }
    void edit(const std::string& key, const std::function<void(Value&)>& change) override { board_.edit(key, change); }

    void post(const std::string& key, const Value& text) override { board_.post(key, text); }
    [[nodiscard]] std::optional<Notice> notice(const std::string& key) const override { return board_.notice(key); }
    [[nodiscard]] std::vector<std::string> notice_keys(const std::string& prefix) const override {
        return board_.notice_keys(prefix);
    }

    std::unique_ptr<SharedLog> find_log(const std::string& key, const LocalLogOptions& options,
                                        const std::stop_token& stop) override {
        const std::optional<LogRecord> record = record_of(key);
        if (!record) return nullptr;
        const std::shared_ptr<Turns> turns = turns_.with([&](auto& all) {
            std::shared_ptr<Turns>& its = all[record->topic];
            if (!its) its = std::make_shared<Turns>(board_, turns_key(record->topic));
            return its;
        });
        const auto before_fencing = [this, key] {
            if (const auto guard = guard_.copy()) guard(key);
        };
        return open_topic_log({*record, topics_.open(record->topic, stop), turns, before_fencing}, options, stop);
    }

    [[nodiscard]] bool has_log(const std::string& key) const override { return record_of(key).has_value(); }

    void make_log(const std::string& key) override {
        if (has_log(key)) return;
        const LogRecord made{LogId{random_hex(local_log::log_id_digits)}, make_topic(key)};
        board_.edit(key, [&](Value& stored) { stored = stored.value_or(encode(made)); });
        if (board_.read(key) != encode(made)) brokers_.remove_topic(made.topic);
    }

    void copy_log(const std::string& key, const Log& from, Offset first, const std::stop_token& stop) override {
        const LogRecord made{from.id(), make_topic(key), from.edits()};
        try {
            copy_into(topics_.open(made.topic, stop), from, first, stop);
        } catch (const Stopped&) {
            brokers_.remove_topic(made.topic);
            throw;
        }
        replace_record(key, encode(made));
    }

    void remove_log(const std::string& key) override { replace_record(key, std::nullopt); }

    void guard_writers(std::function<void(const std::string&)> guard) override {
        guard_.with([&](auto& held) { held = std::move(guard); });
    }

    std::unique_ptr<Membership> join(const std::string& kind, const std::string& worker) override {
        return join_group(brokers_, kind, worker);
    }

private:
    [[nodiscard]] std::optional<LogRecord> record_of(const std::string& key) const {
        return decode_log_record(board_.read(key).value_or(""));
    }

    // Its name is new each time, so that a log is never mistaken for a dropped one.
    std::string make_topic(const std::string& key) {
        std::string topic = brokers_.named(fmt::format("log.{}.{}", plain_name_of(key), random_hex(8)));
        brokers_.make_topic(topic, 2,
                            {{"cleanup.policy", "delete"},
                             {"retention.ms", "-1"},
                             {"retention.bytes", "-1"},
                             {"segment.bytes", "134217728"}});
        return topic;
    }

    void replace_record(const std::string& key, const Value& record) {
        std::optional<LogRecord> old;
        board_.edit(key, [&](Value& stored) { old = decode_log_record(std::exchange(stored, record).value_or("")); });
        if (!old) return;
        turns_.with([&](auto& all) { all.erase(old->topic); });
        brokers_.remove_topic(old->topic);
        board_.edit(turns_key(old->topic), [](Value& turn) { turn.reset(); });
    }

    Brokers brokers_;
    Board board_;
    LogTopics topics_;
    Guarded<std::map<std::string, std::shared_ptr<Turns>>> turns_;
    Guarded<std::function<void(const std::string&)>> guard_;
};

}  // namespace

std::shared_ptr<Commons> open_cluster(const Address& address, bool makes) {
    return std::make_shared<KafkaCommons>(address, makes);
}

}  // namespace tailrace::kafka
