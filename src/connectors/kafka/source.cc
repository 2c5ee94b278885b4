#include "connectors/kafka/source.h"

#include <fmt/format.h>

#include <utility>

#include "connectors/kafka/client.h"
#include "connectors/kafka/source_offsets.h"
#include "connectors/kafka/source_stream.h"
#include "pipeline/recorder.h"
#include "pipeline/source_checks.h"
#include "registry/registry.h"

namespace tailrace::kafka {
namespace {

Problems warn_if_none(const Topics& topics) {
    if (!topics.empty()) return {};
    return {Problem::warning("no topic is selected yet", "Check ?topics= in the address, and --tables.")};
}

std::string identity_of(Client& client, const SourceOptions& options, const CaptureState& state) {
    std::string identity = fmt::format("kafka/{}/{}", client.cluster_id(), options.name);
    if (state.source_identity.empty() || state.source_identity == identity) return identity;
    throw Error{ErrorKind::needs_person,
                fmt::format("the log of {} was not captured from this Kafka cluster", options.name),
                "Check the address. For another cluster, give another --data or another --name."};
}

class Session final : public SourceSession {
public:
    Session(const Address& address, const SourceOptions& options, Recorder& recorder, const std::stop_token& stop)
        : address_(address),
          options_(options),
          recorder_(recorder),
          stop_(stop),
          consumer_(address, stop),
          topics_(list_topics(consumer_.client(), address, options)) {
        const std::string identity = identity_of(consumer_.client(), options, recorder.state());
        if (!recorder.state().source_identity.empty()) return;
        recorder.mark(mark::SourceBound{identity});
        recorder.advance(Offsets{}.encode());
    }

    SourceHealth watch_catalog() override {
        const Topics before = std::exchange(topics_, list_topics(consumer_.client(), address_, options_));
        return {.warnings = warn_if_none(topics_), .stream_is_outdated = topics_ != before};
    }

    Position present() override {
        Offsets ends;
        for (const auto& [topic, its] : topics_) {
            for (int partition = 0; partition < its.partitions; ++partition)
                ends.next[{topic, partition}] = consumer_.client().bounds(topic, partition).second;
        }
        return ends.encode();
    }

    std::unique_ptr<Snapshot> take_snapshot(Clock::duration /*patience*/) override {
        throw Error{ErrorKind::needs_person, "a sink needs a new copy of a table, and Kafka has only changes",
                    "Drop the source, and read the topics anew into empty tables."};
    }
    std::unique_ptr<ChangeStream> open_stream(const Position& until) override {
        return kafka::open_stream(address_, topics_, recorder_, until, stop_);
    }

private:
    const Address& address_;
    const SourceOptions& options_;
    Recorder& recorder_;
    const std::stop_token stop_;
    Consumer consumer_;
    Topics topics_;
};

class KafkaSource final : public Source {
public:
    KafkaSource(Address address, SourceOptions options) : address_(std::move(address)), options_(std::move(options)) {}

    [[nodiscard]] SourceTraits traits() const override { return {.exact_positions = true}; }
    [[nodiscard]] bool is_before(const Position& earlier, const Position& later) const override {
        return Offsets::decode(earlier).is_before(Offsets::decode(later));
    }

    // A table is known only once it has had a record, so the survey names no instance to hold a sink's `tables`
    // against.
    Survey survey(const CaptureState& state, bool /*capturing*/, const std::stop_token& stop) override {
        Survey found;
        found.problems = refuse_what_is_for_slots(options_, "a Kafka source");
        if (!options_.concealment.empty() || options_.signal_table || options_.recopies_after_gap ||
            options_.capture != CaptureMethod::log)
            found.problems.push_back(
                {"mask, exclude_columns, signal_table, capture and on_gap are not for a Kafka source",
                 "Leave them out. A sink's `columns` can leave some out."});
        try {
            Consumer consumer{address_, stop};
            found.problems.append_range(warn_if_none(list_topics(consumer.client(), address_, options_)));
            found.identity = identity_of(consumer.client(), options_, state);
            if (!address_.registry.empty()) registry::connect(address_.registry, {}, stop)->probe();
        } catch (const Error& error) {
            found.problems.push_back(Problem::from(error));
        }
        for (const auto& [id, table] : state.tables) found.tables.push_back(table.schema);
        return found;
    }

    std::unique_ptr<SourceSession> open(Recorder& recorder, const std::stop_token& stop) override {
        return std::make_unique<Session>(address_, options_, recorder, stop);
    }

    std::optional<std::uint64_t> held_bytes() override { return 0; }
    [[nodiscard]] std::string footprint() const override { return "its place in the topics at " + address_.label; }
    Problems remove(const std::string& /*identity*/, const std::optional<CaptureState>& /*state*/) override {
        return {};
    }

private:
    const Address address_;
    const SourceOptions options_;
};

}  // namespace

std::unique_ptr<Source> make_source(const Address& address, const SourceOptions& options) {
    return std::make_unique<KafkaSource>(address, options);
}

}  // namespace tailrace::kafka
