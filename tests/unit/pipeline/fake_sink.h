#pragma once

#include <atomic>

#include "pipeline/faults.h"
#include "pipeline/progress.h"
#include "pipeline/script.h"
#include "pipeline/sink.h"

namespace tailrace {

// A transactional target that compares every commit with the state that the source had at its position. A broken
// promise is an Error of kind `bug`, which ends the loop.
class FakeSink final : public Sink {
public:
    struct Contents {
        SinkState state;
        Tables tables;

        [[nodiscard]] Checkpoint checkpoint() const { return state.checkpoint.value_or(Checkpoint{}); }
    };

    // `name` begins the names of its faults.
    FakeSink(std::string name, const Script& script, Faults& faults)
        : Sink({}, {}), name_(std::move(name)), script_(script), faults_(faults) {}

    SharedProgress progress;
    std::atomic<std::size_t> position = 0;
    // For when no loop runs.
    Contents committed;
    Contents durable;
    std::size_t largest_piece = 0;

    Problems survey(const Feed& /*feed*/, const std::vector<SchemaPtr>& /*tables*/,
                    const std::string& /*source_instance*/, const std::stop_token& /*stop*/) override {
        return {};
    }
    void remove(const Feed& /*feed*/) override {}
    std::optional<SinkState> state(const Feed& /*feed*/, const std::stop_token& /*stop*/) override {
        return committed.state;
    }

    std::unique_ptr<SinkSession> open(const Feed& /*feed*/, const std::stop_token& /*stop*/) override {
        at("open");
        return std::make_unique<Session>(*this);
    }

private:
    void at(const char* site) { faults_.at(name_ + " " + site); }

    class Session final : public SinkSession {
    public:
        explicit Session(FakeSink& sink) : sink_(sink) {}

        SinkState state() const override {
            sink_.at("state");
            return sink_.committed.state;
        }

        void begin() override {
            sink_.at("begin");
            check(!open_, "a transaction began inside another");
            check(sink_.progress.copy().durable_offset <= sink_.durable.checkpoint().cursor.offset,
                  "retention may free entries that a crash of the target would need again");
            open_ = sink_.committed;
        }

        void apply(const Piece& piece) override {
            std::size_t bytes = 0;
            for (const Change& change : piece.in_source_order()) {
                sink_.at("change");
                apply_one(change);
                bytes += change.row()[2].bytes.size();
            }
            sink_.largest_piece = std::max(sink_.largest_piece, bytes);
        }

        void begin_copy(const SchemaPtr& schema) override {
            at("begin copy").state.tables[schema->id] = {schema->name};
            open_->tables[schema->id] = {};
        }
        void finish_copy(const SchemaPtr& schema) override {
            at("finish copy").state.tables.at(schema->id).copied = true;
        }
        void finish_snapshot() override {
            for (const auto& [id, table] : at("finish snapshot").state.tables) {
                check(table.copied, "a snapshot finished before one of its tables");
            }
        }
        void alter(const SchemaPtr& before, const SchemaPtr& after) override {
            check(before->columns.size() + 1 == after->columns.size(), "the script adds one column at a time");
            check(at("alter").state.tables.at(after->id).copied, "a table that is not copied got a column");
        }
        void remember(TableId table, const std::string& note) override { open_->state.tables.at(table).note = note; }
        void invalidate(TableId table) override { at("invalidate").state.tables.at(table).copied = false; }
        void release(TableId table) override { at("release").state.tables.erase(table); }

        void commit(const Checkpoint& checkpoint, bool is_durable) override {
            Contents& contents = at("commit");
            const Tables& source = sink_.script_.state_at(count_at(checkpoint.position));
            for (const auto& [id, table] : contents.state.tables) {
                check(!table.copied || contents.tables.at(id) == source.at(id), "the source never had this state");
            }
            check(checkpoint.cursor.offset >= contents.checkpoint().cursor.offset, "the checkpoint went back");
            contents.state.checkpoint = checkpoint;
            sink_.committed = *std::exchange(open_, std::nullopt);
            if (is_durable) sink_.durable = sink_.committed;
            try {
                sink_.at("crash");
            } catch (const Error&) {
                sink_.committed = sink_.durable;
                throw;
            }
            sink_.position = count_at(checkpoint.position);
            sink_.at("reply");
        }

    private:
        Contents& at(const char* site) {
            sink_.at(site);
            check(open_.has_value(), "a call came outside a transaction");
            return *open_;
        }

        void apply_one(const Change& change) {
            const TableId table = change.schema().id;
            const bool adds = change.op() == Op::read || change.op() == Op::insert;
            check(open_.value().state.tables.at(table).copied == (change.op() != Op::read),
                  "a copy and the stream were mixed");
            Rows& rows = open_->tables.at(table);
            const auto key = change.row()[0].as<std::int64_t>();
            check(rows.contains(key) != adds, "a change was lost or repeated");
            rows[key] = change.row()[1].as<std::int64_t>();
            if (change.op() == Op::erase) rows.erase(key);
        }

        FakeSink& sink_;
        std::optional<Contents> open_;
    };

    std::string name_;
    const Script& script_;
    Faults& faults_;
};

}  // namespace tailrace
