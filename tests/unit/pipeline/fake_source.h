#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "change/support.h"
#include "pipeline/faults.h"
#include "pipeline/recorder.h"
#include "pipeline/script.h"
#include "pipeline/source.h"
#include "pipeline/watched_log.h"

namespace tailrace {

// Plays a Script. Like a real server it moves on while tailrace is away, and discards what has been confirmed. A broken
// promise is an Error of kind `bug`, which ends the loop.
class FakeSource final : public Source {
public:
    struct Copy {
        std::size_t position = 0;
        std::vector<TableId> tables;

        bool operator==(const Copy&) const = default;
    };

    // Transactions that commit before each snapshot.
    static constexpr std::size_t drift = 3;

    FakeSource(const Script& script, const WatchedLog& log, Faults& faults)
        : script_(script), log_(log), faults_(faults) {}

    // Whether the stream has nothing for now, after so many transactions.
    std::function<bool(std::size_t)> pauses_at = [](std::size_t) { return false; };
    std::atomic<std::size_t> confirmed = 0;
    std::atomic<int> confirmations = 0;
    std::atomic<bool> hung_up = false;  // A session has ended.
    std::vector<Copy> copies;

    SourceTraits traits() const override { return {.transactions = true, .exact_positions = true}; }
    Survey survey(const CaptureState& /*state*/, bool /*capturing*/, const std::stop_token& /*stop*/) override {
        return {};
    }
    std::optional<std::uint64_t> held_bytes() override { return std::nullopt; }
    std::string footprint() const override { return {}; }
    Problems remove(const std::string& /*identity*/, const std::optional<CaptureState>& /*state*/) override {
        return {};
    }

    std::unique_ptr<SourceSession> open(Recorder& recorder, const std::stop_token& /*stop*/) override {
        faults_.at("source open");
        check(count_at(recorder.state().position) >= confirmed, "the log needs history that the source has discarded");
        if (recorder.state().source_identity.empty()) recorder.mark(mark::SourceBound{"fake"});
        return std::make_unique<Session>(*this, recorder);
    }

private:
    static void write_row(std::span<ColumnBuilder> columns, std::int64_t key, std::int64_t value, std::size_t padding) {
        columns[0].add_value(key);
        columns[1].add_value(value);
        columns[2].values().append_zeros(padding);
        columns[2].end_value();
    }

    // One step for each read, so that the loop has its turn in the middle of every transaction.
    class Stream final : public ChangeStream {
    public:
        Stream(FakeSource& source, Recorder& recorder, Position until)
            : source_(source), recorder_(recorder), until_(std::move(until)) {}

        Outcome read() override {
            const std::size_t at = count_at(recorder_.state().position);
            if (!recorder_.in_transaction()) {
                if (!until_.encoded.empty() && at >= count_at(until_)) return Outcome::reached;
                const bool copying = !recorder_.state().awaiting_copy().empty();
                if (at == source_.script_.size() || (!copying && source_.pauses_at(at))) return Outcome::dry;
                source_.faults_.at("stream begin");
                recorder_.begin({std::to_string(at), position_at(at + 1), wall_time()});
                source_.committed_ = std::max(source_.committed_, at + 1);
                step_ = 0;
            } else if (step_ < source_.script_.transaction(at).size()) {
                if (std::exchange(stalls_, !stalls_)) return Outcome::dry;
                source_.faults_.at("stream change");
                record(source_.script_.transaction(at)[step_++]);
            } else {
                source_.faults_.at("stream commit");
                recorder_.commit(position_at(at + 1));
            }
            return Outcome::more;
        }

        void wait(Clock::duration /*timeout*/) override {
            if (!recorder_.in_transaction()) std::this_thread::sleep_for(std::chrono::milliseconds{1});
        }
        Clock::duration lag() const override { return {}; }

        void confirm(const Position& position) override {
            check(count_at(position) <= source_.log_.synced, "a position was confirmed before its entry was synced");
            source_.confirmed = std::max(source_.confirmed.load(), count_at(position));
            ++source_.confirmations;
            source_.faults_.at("stream confirm");
        }

        void close() override { source_.faults_.at("stream close"); }

    private:
        void record(const Script::Step& step) {
            const CapturedTable table = *recorder_.state().find(step.table);
            if (!table.in_log) return;
            switch (step.kind) {
                using enum Script::Step::Kind;
                case change: {
                    const std::size_t bytes = step.fills_frame ? frame_target_bytes : step.padding_bytes + 16;
                    BatchBuilder& batch = recorder_.add(table.schema, step.op, bytes);
                    write_row(batch.columns(), step.key, step.value, step.padding_bytes);
                    break;
                }
                case rewrite: recorder_.mark(mark::TableStale{step.table, "it was rewritten"}); break;
                // The padding stands in for the new column.
                case add_column: recorder_.mark(mark::TableDefined{table.schema, 1}); break;
                // More than delivery likes in one commit, which tempts it to commit inside the transaction.
                case drop_many_tables:
                    for (std::uint64_t id = 100; id < 250; ++id) recorder_.mark(mark::TableRemoved{TableId{id}});
                    break;
            }
        }

        FakeSource& source_;
        Recorder& recorder_;
        Position until_;
        std::size_t step_ = 0;
        bool stalls_ = false;
    };

    // A table has two parts: its even keys and its odd.
    class Reader final : public SnapshotReader {
    public:
        Reader(const Tables& tables, Faults& faults) : tables_(tables), faults_(faults) {}

        void read(const CopyPart& part, RowReceiver& rows) override {
            for (const auto& [key, value] : tables_.at(part.schema->id)) {
                if (key % 2 != part.index % 2) continue;
                faults_.at("copy row");
                write_row(rows.add_row(frame_target_bytes / 2), key, value, 0);
            }
        }

    private:
        const Tables& tables_;
        Faults& faults_;
    };

    class FrozenState final : public Snapshot {
    public:
        explicit FrozenState(FakeSource& source) : source_(source), at_(source.committed_) {}

        Position position() const override { return position_at(at_); }

        std::vector<CopyPart> plan(const std::vector<SchemaPtr>& tables) override {
            source_.faults_.at("copy plan");
            source_.copies.push_back({at_});
            std::vector<CopyPart> parts(tables.size() * 2);
            for (std::uint32_t i = 0; i < parts.size(); ++i) parts[i] = {tables[i / 2], i};
            for (const SchemaPtr& table : tables) source_.copies.back().tables.push_back(table->id);
            return parts;
        }

        std::unique_ptr<SnapshotReader> open_reader(const std::stop_token& /*stop*/) override {
            source_.faults_.at("copy open");
            return std::make_unique<Reader>(source_.script_.state_at(at_), source_.faults_);
        }

        void give_way() override {}

    private:
        FakeSource& source_;
        std::size_t at_;
    };

    class Session final : public SourceSession {
    public:
        Session(FakeSource& source, Recorder& recorder) : source_(source), recorder_(recorder) {}
        ~Session() override { source_.hung_up = true; }

        SourceHealth watch_catalog() override {
            source_.faults_.at("source catalog");
            for (const TableId table : {accounts, orders, journal}) {
                if (recorder_.state().find(table) != nullptr) continue;
                const std::vector<ValueType> types{{ValueKind::int64}, {ValueKind::int64}, {ValueKind::binary}};
                recorder_.mark(mark::TableDefined{make_schema(std::to_underlying(table), types, {0}), 0, "note"});
            }
            return {};
        }

        Position present() override {
            source_.faults_.at("source present");
            return position_at(source_.script_.size());
        }

        std::unique_ptr<Snapshot> take_snapshot(Clock::duration /*patience*/) override {
            source_.faults_.at("source snapshot");
            source_.committed_ = std::min(source_.committed_ + drift, source_.script_.size());
            return std::make_unique<FrozenState>(source_);
        }

        std::unique_ptr<ChangeStream> open_stream(const Position& until) override {
            source_.faults_.at("stream open");
            return std::make_unique<Stream>(source_, recorder_, until);
        }

    private:
        FakeSource& source_;
        Recorder& recorder_;
    };

    const Script& script_;
    const WatchedLog& log_;
    Faults& faults_;
    std::size_t committed_ = 0;
};

}  // namespace tailrace
