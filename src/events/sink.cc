// A copy's events say which is the first and the last, of its table and of all. The last is known only afterwards, so
// the newest row of each copy is held back, in the ledger, until another follows it or the copy ends.
#include "events/sink.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>

#include "base/report.h"
#include "events/emitter.h"
#include "events/memory.h"

namespace tailrace::events {
namespace {

std::filesystem::path data_directory_of(const Feed& feed) { return feed.folder.parent_path().parent_path(); }

bool is_of(const Memory& memory, const Feed& feed) {
    return memory.checkpoint && memory.checkpoint->cursor.log == feed.log;
}

std::string frame_of(const Change& change) {
    FrameBuilder frame;
    frame.begin(change.transaction());
    frame.set_ordinal(change.ordinal());
    std::size_t column = 0;
    for (ColumnBuilder& builder : frame.add(change.batch->schema, Op::read, 0).columns())
        builder.add(change.row()[column++]);
    return std::string(frame.finish_frame().view());
}

void warn_of_new_copy(const SinkState::Table& table) {
    if (!table.copied) return;
    report::warning(
        fmt::format("the rows of table {} will be sent again, and one that has gone without a delete gets no event",
                    table.name.display()),
        "Consumers can tell them by their op, which is r.");
}

class EventSession final : public SinkSession {
public:
    EventSession(std::unique_ptr<Outlet> outlet, const Options& options, const Feed& feed, const std::stop_token& stop)
        : outlet_(std::move(outlet)),
          heartbeat_(options.heartbeat),
          emitter_(options, {feed.source_name, feed.database, data_directory_of(feed)}, stop,
                   std::bind_front(&Outlet::send, outlet_.get())),
          memory_(Memory::from(outlet_->ledger())) {
        opened_with_ =
            is_of(memory_, feed) ? memory_.state() : SinkState{.has_predecessor = memory_.checkpoint.has_value()};
        emitter_.last_commit = memory_.last_commit;
    }

    [[nodiscard]] SinkState state() const override { return opened_with_; }
    [[nodiscard]] bool sends_events() const override { return true; }
    [[nodiscard]] SinkHealth health() const override { return {.warnings = emitter_.warnings()}; }
    [[nodiscard]] bool is_beat_due() const override { return heartbeat_.count() > 0 && Clock::now() >= next_beat_; }

    void begin() override { outlet_->begin(); }

    void apply(const Piece& piece) override {
        std::map<TableId, Change> newest;
        for (const Change& change : piece.in_source_order()) {
            const TableId id = change.schema().id;
            if (change.op() != Op::read || memory_.tables.at(id).state.in_chunks ||
                memory_.tables.at(id).state.copied) {
                if (!memory_.held.empty()) send_last_rows(true);
                emitter_.emit(change, change.op() == Op::read ? "incremental" : "false");
            } else if (const auto [held, is_first] = newest.try_emplace(id, change); !is_first) {
                send_copied(std::exchange(held->second, change), {});
            } else {
                send_last_rows(false);
                send_held(id, {});
            }
        }
        for (const auto& [id, change] : newest) {
            memory_.held[id] = {frame_of(change), change.batch->epoch, change.batch->offset};
            changed_.insert(id);
        }
    }

    void take_message(const mark::Message& message, Epoch epoch, Offset offset) override {
        emitter_.emit(message, epoch, offset);
    }

    void begin_copy(const SchemaPtr& schema) override {
        define(schema);
        invalidate(schema->id);
    }
    void finish_copy(const SchemaPtr& schema) override {
        define(schema).copied = true;
        if (!memory_.held.contains(schema->id)) return;
        send_last_rows(false);
        memory_.held.at(schema->id).is_last = true;
    }
    void finish_snapshot() override {
        send_last_rows(true);
        memory_.has_sent_rows = false;
    }
    void adopt(const SchemaPtr& schema) override { define(schema).copied = true; }
    void alter(const SchemaPtr& /*before*/, const SchemaPtr& after) override { define(after); }
    void begin_chunks(const SchemaPtr& schema, bool all_rows) override {
        if (all_rows) warn_of_new_copy(define(schema));
        define(schema).in_chunks = true;
        if (all_rows) send_held(schema->id, {});
    }
    void end_chunks(const SchemaPtr& schema, bool abandoned) override {
        SinkState::Table& table = define(schema);
        table.in_chunks = false;
        table.copied |= !abandoned;
    }
    void invalidate(TableId id) override {
        send_held(id, {});
        SinkState::Table& table = edit(id);
        warn_of_new_copy(table);
        table.copied = table.in_chunks = memory_.tables.at(id).has_sent_rows = false;
    }
    void release(TableId id) override {
        send_held(id, {});
        memory_.tables.erase(id);
        changed_.insert(id);
    }
    void hold(TableId id, std::optional<Offset> at) override { edit(id).held_at = at; }
    void remember(TableId id, const std::string& note) override { edit(id).note = note; }
    std::map<TableId, SinkState::Table> take_over() override { return memory_.state().tables; }
    std::optional<std::vector<std::string>> columns_of(const TableName& /*table*/) override { return std::nullopt; }

    void commit(const Checkpoint& checkpoint, bool /*durable*/) override {
        emitter_.end_transaction();
        if (is_beat_due()) {
            emitter_.beat();
            next_beat_ = Clock::now() + heartbeat_;
        }
        memory_.checkpoint = checkpoint;
        memory_.last_commit = emitter_.last_commit;
        outlet_->commit(memory_.edits(std::exchange(changed_, {})));
    }

private:
    SinkState::Table& edit(TableId id) {
        changed_.insert(id);
        return memory_.tables.at(id).state;
    }

    SinkState::Table& define(const SchemaPtr& schema) {
        memory_.tables.try_emplace(schema->id);
        SinkState::Table& table = edit(schema->id);
        table.name = schema->name;
        table.schema = schema;
        return table;
    }

    void send_copied(const Change& change, std::string_view last) {
        const bool is_first = !std::exchange(memory_.has_sent_rows, true);
        const bool starts_table = !std::exchange(memory_.tables.at(change.schema().id).has_sent_rows, true);
        const std::string_view early = starts_table ? "first_in_data_collection" : "true";
        emitter_.emit(change, is_first && last != "last" ? "first" : (last.empty() ? early : last));
    }

    void send_held(TableId id, std::string_view last) {
        const auto held = memory_.held.extract(id);
        if (!held) return;
        changed_.insert(id);
        ChangeBatch batch = FrameDecoder{}.decode_copy(held.mapped().frame).batches.at(0);
        batch.epoch = held.mapped().epoch;
        batch.offset = held.mapped().offset;
        send_copied({&batch}, last);
    }

    // At most one table's last row waits.
    void send_last_rows(bool ends_snapshot) {
        const auto found = std::ranges::find_if(memory_.held, [](const auto& each) { return each.second.is_last; });
        if (found != memory_.held.end()) send_held(found->first, ends_snapshot ? "last" : "last_in_data_collection");
    }

    const std::unique_ptr<Outlet> outlet_;
    const std::chrono::milliseconds heartbeat_;
    Emitter emitter_;
    Memory memory_;
    SinkState opened_with_;
    std::set<TableId> changed_;
    Clock::time_point next_beat_;
};

class EventSink final : public Sink {
public:
    EventSink(std::unique_ptr<Target> target, const SinkOptions& options)
        : Sink({.kind = "a sink of events"}, options),
          target_(std::move(target)),
          options_(Options::from(options.events)) {}

    Problems survey(const Feed& feed, const std::vector<SchemaPtr>& tables, const std::string& /*source_instance*/,
                    const std::stop_token& stop) override {
        Problems problems;
        const auto attempt = [&](const auto& work) {
            try {
                work();
            } catch (const Error& error) {
                if (!std::ranges::contains(problems, Problem::from(error))) problems.push_back(Problem::from(error));
            }
        };
        attempt([&] { problems.append_range(target_->survey(options_, stop)); });
        for (const Conversion* side : {&options_.key, &options_.value}) {
            if (!side->registry.empty())
                attempt([&] { registry::connect(side->registry, side->credentials, stop)->probe(); });
        }
        std::map<std::string, TableName> topics;
        for (const SchemaPtr& table : tables) {
            attempt([&] {
                const auto [other, is_new] =
                    topics.try_emplace(TableCodec{table, options_, feed.source_name}.topic(), table->name);
                if (is_new || !options_.topic_template.empty()) return;
                problems.push_back({fmt::format("tables {} and {} would share topic {}", other->second.display(),
                                                table->name.display(), other->first),
                                    "Give one another name with `as`."});
            });
        }
        return problems;
    }

    std::unique_ptr<SinkSession> open(const Feed& feed, const std::stop_token& stop) override {
        return std::make_unique<EventSession>(target_->open(feed, options_, stop), options_, feed, stop);
    }

    void remove(const Feed& feed) override {
        if (!predecessor(feed, {})) target_->remove_ledger(feed);
    }

    std::optional<SinkState> state(const Feed& feed, const std::stop_token& stop) override {
        const Memory memory = Memory::from(target_->read_ledger(feed, stop));
        return is_of(memory, feed) ? std::optional{memory.state()} : std::nullopt;
    }

    std::optional<SinkState> predecessor(const Feed& feed, const std::stop_token& stop) override {
        const Memory memory = Memory::from(target_->read_ledger(feed, stop));
        return memory.checkpoint && !is_of(memory, feed) ? std::optional{memory.state()} : std::nullopt;
    }

private:
    const std::unique_ptr<Target> target_;
    const Options options_;
};

}  // namespace

std::unique_ptr<Sink> make_event_sink(std::unique_ptr<Target> target, const SinkOptions& options) {
    return std::make_unique<EventSink>(std::move(target), options);
}

std::string short_name(std::string_view text) { return fmt::format("{:016x}", XXH3_64bits(text.data(), text.size())); }

}  // namespace tailrace::events
