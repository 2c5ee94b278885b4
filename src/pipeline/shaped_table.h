#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/problem.h"
#include "pipeline/shape_memory.h"
#include "pipeline/shape_piece.h"

namespace tailrace {

// One table of a sink with shapes, through its copies and its changes of schema and of shape. The calls that write are
// those of SinkSession, inside the caller's transaction.
class ShapedTable {
public:
    // See Sink::refusals(). A table may come after the survey.
    using Refusals = std::function<Problems(const SchemaPtr&)>;

    // What the tables of a session share.
    struct Context {
        SinkSession& sink;
        const Shapes& shapes;
        std::string sink_name;
        Refusals refusals;
        Offset offset{};  // Of the entry that is being delivered.
        Timestamp time;
    };

    ShapedTable(const Context& context, TableId id) : context_(context), id_(id) {}
    ShapedTable(const Context& context, TableId id, const SinkState::Table& stored);

    [[nodiscard]] const ShapeMemory& memory() const { return memory_; }
    [[nodiscard]] const ShapePtr& shape() const { return shape_; }  // Null if the table is left out.
    [[nodiscard]] const SchemaPtr& held() const { return held_; }   // As the sink was last given it.
    bool needs_whole_rows();
    Treatment treatment_of(const SchemaPtr& schema);

    // Outside a transaction: true if follow_shape() has work. With `at_target`, it looks at the target's table too.
    bool look_for_changes(bool at_target);
    void follow_shape();

    // For a table that is about to be given all its rows, or to be adopted. Returns what it will be at the target.
    const TableSchema& start_over(const SchemaPtr& schema, bool has_rows_kept);
    void begin_all_rows(ShapeMemory::Copy copy);
    void adopt();
    void begin_some_rows(const SchemaPtr& schema);
    void end_copy(const SchemaPtr& schema, bool abandoned);

    void alter(const SchemaPtr& before, const SchemaPtr& after);
    // True if, as `source` is now, this part of a split sink must leave what it holds. See pipeline/split.cc.
    [[nodiscard]] bool is_displaced(const TableSchema& source) const;
    void vacate(const TableSchema& source);
    void invalidate();
    void make_unfit(std::string_view why);
    // For what the sink need not hear of before the commit.
    ShapeMemory& edit();
    void save();

private:
    [[nodiscard]] bool is_changelog() const { return memory_.mode == TableShape::Mode::changelog; }
    [[nodiscard]] bool takes_changes() const;
    [[nodiscard]] bool keeps_its_place() const;
    const ShapePlan& plan();
    ShapePlan plan_anew();
    std::optional<ShapePlan> try_plan();
    void note_shape();

    void leave_old_place();
    void open_to_sharing();
    void add_notice(std::string_view op);
    void follow_meanwhile();
    void stop_following();
    void follow_plan(ShapePlan next, const ShapePlan* before);

    const Context& context_;
    const TableId id_;
    ShapeMemory memory_;
    ShapePtr shape_;
    SchemaPtr held_;
    std::optional<ShapePlan> plan_;
    KeyWatch keys_;
    std::vector<std::string> columns_seen_;  // At the target, for common columns.
    std::optional<bool> needs_whole_rows_;
    bool has_changed_ = false;
    bool is_unsaved_ = false;
};

}  // namespace tailrace
