#pragma once

#include <map>
#include <set>

#include "pipeline/shaped_table.h"

namespace tailrace {

// Stands between the delivery loop, which knows tables as the log has them, and a sink, which knows them as shaped.
class ShapedSession final : public SinkSession, private Treatments {
public:
    // `sink` is the name to use in messages.
    ShapedSession(SinkSession& inner, const Shapes& shapes, std::string sink, ShapedTable::Refusals refusals = {});

    // Itself; or if no table is shaped, or was, the sink's own session.
    SinkSession& session() { return is_needed_ ? *this : inner_; }

    // What the log says besides the calls of a SinkSession.
    void reach(Offset offset, Timestamp time) {
        context_.offset = offset;
        context_.time = time;
    }
    void rows_are_kept(std::optional<TableId> table) { announced_ = table; }
    // These two in a transaction.
    void rows_are_forgotten(TableId table) { tables_.at(table).edit().has_rows_kept = false; }
    void join();
    // How far an earlier log had brought the target.
    void follow_on_from(Offset reached) { reached_before_ = std::max(reached_before_, reached); }

    [[nodiscard]] bool selects() const { return !context_.shapes.is_plain(); }
    // Null if the sink does not take the table.
    [[nodiscard]] ShapePtr shape_of(const TableSchema& schema) const;
    [[nodiscard]] bool takes(const TableSchema& schema) const;
    // Even while the table waits for a copy.
    [[nodiscard]] bool takes_every_change(TableId table) const;
    [[nodiscard]] bool depends_on_kept_rows(TableId table) const;
    [[nodiscard]] bool follows_the_target() const;
    // The tables that only a copy of all their rows can make right.
    [[nodiscard]] std::set<TableId> unfit() const;
    std::set<TableId> in_need_of_whole_rows();
    // Changes when that may have.
    [[nodiscard]] std::uint64_t revision() const { return revision_; }

    // For a part of a split sink. A table that it has vacated stays displaced until that is committed, since the other
    // parts may be waiting for it.
    void expect_entry_after(const mark::TableAltered& altered) const;
    [[nodiscard]] bool is_displaced(const TableSchema& schema) const;
    void vacate(const TableSchema& schema);
    // Those that an edit of the shapes has displaced. Each is given once.
    std::vector<SchemaPtr> take_displaced() { return std::exchange(displaced_, {}); }

    // Outside a transaction: true if follow_changes() has work, because a shape or a target's table has changed.
    bool look_for_changes();
    void follow_changes();

    [[nodiscard]] SinkState state() const override { return state_; }
    void begin() override { inner_.begin(); }
    void apply(const Piece& piece) override { apply_shaped(piece, *this, inner_); }
    void begin_copy(const SchemaPtr& schema) override { start_over(schema).begin_all_rows(ShapeMemory::Copy::whole); }
    void finish_copy(const SchemaPtr& schema) override { tables_.at(schema->id).end_copy(schema, false); }
    void finish_snapshot() override { inner_.finish_snapshot(); }
    void invalidate(TableId table) override { tables_.at(table).invalidate(); }
    void release(TableId table) override;
    void commit(const Checkpoint& checkpoint, bool durable) override;
    void alter(const SchemaPtr& before, const SchemaPtr& after) override;
    void drop(TableId table) override;
    void adopt(const SchemaPtr& schema) override { start_over(schema).adopt(); }
    void begin_chunks(const SchemaPtr& schema, bool all_rows) override;
    void end_chunks(const SchemaPtr& schema, bool abandoned) override {
        tables_.at(schema->id).end_copy(schema, abandoned);
    }
    [[nodiscard]] bool can_sweep() const override { return inner_.can_sweep(); }
    void sweep() override { inner_.sweep(); }
    void hold(TableId table, std::optional<Offset> at) override { inner_.hold(table, at); }
    void remember(TableId table, const std::string& note) override { tables_.at(table).edit().note = note; }
    std::map<TableId, SinkState::Table> take_over() override;
    void add_details(const std::vector<TableDetail>& details) override;
    void retry_parked() override { inner_.retry_parked(); }
    [[nodiscard]] bool sends_events() const override { return inner_.sends_events(); }
    void take_message(const mark::Message& message, Epoch epoch, Offset offset) override {
        inner_.take_message(message, epoch, offset);
    }
    [[nodiscard]] bool is_beat_due() const override { return inner_.is_beat_due(); }
    [[nodiscard]] bool wants_commit() const override { return !vacated_.empty() || inner_.wants_commit(); }
    [[nodiscard]] Clock::time_point next_turn() const override { return inner_.next_turn(); }
    [[nodiscard]] Clock::time_point next_commit() const override { return inner_.next_commit(); }
    [[nodiscard]] SinkHealth health() const override { return inner_.health(); }

private:
    Treatment treatment_of(const SchemaPtr& schema) override { return tables_.at(schema->id).treatment_of(schema); }
    void give_up(TableId table, std::string_view why) override;

    // Returns them as the log knows them, without those that are left out.
    std::map<TableId, SinkState::Table> load(const std::map<TableId, SinkState::Table>& stored);
    [[nodiscard]] const ShapeMemory& memory_of(TableId table) const;
    ShapedTable& start_over(const SchemaPtr& schema);

    SinkSession& inner_;
    ShapedTable::Context context_;
    bool is_needed_ = false;
    SinkState state_;
    std::map<TableId, ShapedTable> tables_;
    std::uint64_t revision_ = 0;
    Clock::time_point next_look_;
    Offset reached_before_{};
    std::optional<TableId> announced_;
    std::vector<SchemaPtr> displaced_;
    std::set<TableId> vacated_;
};

}  // namespace tailrace
