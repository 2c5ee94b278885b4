#include <ranges>

#include "change/rewrite.h"
#include "change/row_bytes.h"
#include "pipeline/shape_piece.h"
#include "pipeline/shaped_session.h"
#include "shapes/workload.h"

namespace tailrace {
namespace {

OwnedCell instant(std::int64_t micros) {
    return {CellState::value, {reinterpret_cast<const char*>(&micros), sizeof micros}};
}

// A table that takes net effects as a warehouse does, and minds a row that is missing or there twice.
class MemoryTarget final : public SinkSession {
public:
    std::map<std::string, Cells> rows;
    std::size_t added_columns = 0;

    void apply(const Piece& piece) override {
        for (const std::vector<Change>& changes : piece.by_table()) {
            const TableSchema& schema = changes[0].schema();
            const Rewrite rewrite = rewrite_exactly(changes);
            if (rewrite.truncated) rows.clear();
            std::map<std::string, Cells> added;
            for (const Row& row : rewrite.inserts)
                added[cell_bytes(row, schema.key)] = cells_of(row, schema.columns.size());
            for (const RowUpdate& update : rewrite.successors) {
                Cells& cells = added[cell_bytes(update.row, schema.key)] = cells_of(update.row, schema.columns.size());
                for (std::size_t i = 0; i < cells.size(); ++i) {
                    if (cells[i] == absent_cell) cells[i] = rows.at(cell_bytes(update.origin, schema.key))[i];
                }
            }
            for (const Row& row : rewrite.removed)
                RC_ASSERT(rows.erase(cell_bytes(row, schema.key)) == 1U || !rewrite.is_exact);
            for (auto& [key, cells] : added)
                RC_ASSERT(rows.insert_or_assign(key, std::move(cells)).second || !rewrite.is_exact);
        }
    }

    void retire(const SchemaPtr& schema, Timestamp at, Retiring /*which*/) override {
        const bool has_versions = schema->tenure.since.has_value();
        const OwnedCell time = instant(at.time_since_epoch().count());
        for (auto& [key, cells] : std::exchange(rows, {})) {
            const bool is_live = cells.back() == (has_versions ? instant(end_of_time) : OwnedCell{});
            if (is_live && has_versions && cells[cells.size() - 2] == time) continue;
            if (is_live) cells.back() = time;
            std::vector<Cell> views;
            for (const OwnedCell& cell : cells) views.push_back({cell.state, cell.bytes});
            rows[cell_bytes(Row{views.data()}, schema->key)] = cells;
        }
    }

    std::vector<std::optional<LiveVersion>> look_up(const SchemaPtr& schema, std::span<const Row> asked) override {
        const std::size_t since = schema->columns.size() - 2;
        std::vector<std::optional<LiveVersion>> versions(asked.size());
        for (const auto& [version, row] : std::views::zip(versions, asked)) {
            const auto found = rows.find(cell_bytes(row, schema->key));
            if (found == rows.end()) continue;
            version = {load<Timestamp>(found->second[since].bytes.data()),
                       std::ranges::equal(cells_of(row, since), std::span{found->second}.first(since))};
        }
        return versions;
    }

    [[nodiscard]] SinkState state() const override { return {}; }
    void begin() override {}
    void begin_copy(const SchemaPtr& /*schema*/) override {}
    void finish_copy(const SchemaPtr& /*schema*/) override {}
    void finish_snapshot() override {}
    void alter(const SchemaPtr& before, const SchemaPtr& after) override {
        added_columns += after->columns.size() - before->columns.size();
    }
    void remember(TableId /*table*/, const std::string& /*note*/) override {}
    void invalidate(TableId /*table*/) override {}
    void release(TableId /*table*/) override {}
    void commit(const Checkpoint& /*checkpoint*/, bool /*durable*/) override {}
};

struct OnePlan final : Treatments {
    explicit OnePlan(const ShapePlan& its) : plan(its) {}

    Treatment treatment_of(const SchemaPtr& /*schema*/) override {
        return gave_up ? Treatment{} : Treatment{.plan = &plan, .keys = plan.has_assured_key ? nullptr : &keys};
    }
    void give_up(TableId /*table*/, std::string_view /*why*/) override { gave_up = true; }

    const ShapePlan& plan;
    KeyWatch keys;
    bool gave_up = false;
};

ShapePlan plan_for(TableShape shape) {
    shape.where = "c1 > 0";
    shape.columns = {"c0", "c2"};
    return plan_shape(std::make_shared<const TableShape>(std::move(shape)), Workload{}.schema);
}

// A frame ends after one change in `period`, and a piece after one frame in as many.
std::vector<Cells> deliver(const Workload& load, const ShapePlan& plan, std::int64_t period) {
    MemoryTarget target;
    OnePlan treatments{plan};
    FrameBuilder frame;
    Piece piece;
    for (const Event& event : load.events) {
        load.add(event, frame);
        const bool is_last = &event == &load.events.back();
        if (!is_last && *between(0, period) > 0) continue;
        piece.add(decode_frame(frame.finish_frame().view()).batches, 0);
        if (!is_last && *between(0, period) > 0) continue;
        apply_shaped(std::exchange(piece, {}), treatments, target);
    }
    RC_ASSERT(!treatments.gave_up);
    return std::ranges::to<std::vector>(std::views::values(target.rows));
}

std::map<std::string, Cells> filtered(const Workload::Table& table) {
    std::map<std::string, Cells> rows;
    for (const auto& [key, row] : table) {
        if (row[1] != number(0)) rows[key] = {row[0], row[2]};
    }
    return rows;
}

TEST(Shapes, GiveAHistoryOfTheCommittedStatesWhateverTheBatches) {
    const ShapePlan plan = plan_for({.mode = TableShape::Mode::history});
    EXPECT_TRUE(holds([&] {
        const Workload load = Workload::random();
        std::vector<Cells> versions;
        std::map<std::string, Cells> live;
        for (const auto& [time, table] : load.committed) {
            const std::map<std::string, Cells> rows = filtered(table);
            const OwnedCell now = instant(time);
            std::erase_if(live, [&](const auto& each) {
                const auto& [key, version] = each;
                if (rows.contains(key) && rows.at(key)[1] == version[1]) return false;
                versions.push_back({version[0], version[1], version[2], now});
                return true;
            });
            for (const auto& [key, row] : rows)
                live.try_emplace(key, Cells{row[0], row[1], instant(time), instant(end_of_time)});
        }
        versions.append_range(std::views::values(live));
        RC_ASSERT(std::ranges::is_permutation(deliver(load, plan, *between(1, 12)), versions));
    }));
}

TEST(Shapes, GiveAFilteredMirrorWhateverTheBatches) {
    const ShapePlan plan = plan_for({.key = {"c2"}});
    EXPECT_TRUE(holds([&] {
        const Workload load = Workload::random();
        const auto rows = filtered(load.committed.rbegin()->second);
        RC_ASSERT(std::ranges::is_permutation(deliver(load, plan, *between(1, 12)), std::views::values(rows)));
    }));
}

TEST(Shapes, KeepTheLastOfEachDeletedRowWhateverTheBatches) {
    const ShapePlan ignoring = plan_for({.deletes = TableShape::Deletes::ignore});
    const ShapePlan marking = plan_for({.deletes = TableShape::Deletes::soft});
    EXPECT_TRUE(holds([&] {
        const Workload load = Workload::random();
        std::map<std::string, Cells> last;
        for (const Event& event : load.events) {
            for (auto& [key, row] : last) {
                const Cells& left = event.op == Op::erase ? event.row : event.before;
                const bool goes = event.op == Op::truncate || (!left.empty() && left[0].bytes == key);
                if (goes && row[2] == OwnedCell{}) row[2] = instant(event.time);
            }
            if (event.op != Op::erase && event.op != Op::truncate && event.row[1] != number(0))
                last[event.row[0].bytes] = {event.row[0], event.row[2], {}};
        }
        RC_ASSERT(std::ranges::is_permutation(deliver(load, marking, *between(1, 12)), std::views::values(last)));
        for (auto& [key, row] : last) row.pop_back();
        RC_ASSERT(std::ranges::is_permutation(deliver(load, ignoring, *between(1, 12)), std::views::values(last)));
    }));
}

TEST(Shapes, NoticeAKeyThatTwoRowsHeldForAWhileAcrossPieces) {
    const ShapePlan plan = plan_shape(std::make_shared<const TableShape>(TableShape{.key = {"c1"}}), Workload{}.schema);
    const Workload load;
    KeyWatch keys;
    const auto sees_shift_of = [&](std::int32_t row) {
        FrameBuilder frame;
        load.add({Op::update, {number(row), number(row + 1), {}}, {number(row), number(row), {}}, 1}, frame);
        const ChangeBatch batch = decode_frame(frame.finish_frame().view()).batches.at(0);
        const bool is_sure = keys.see(plan, ShapedRows{plan, batch, Footing::exact}.changes(), Footing::exact);
        keys.end_piece();
        return is_sure;
    };

    EXPECT_TRUE(sees_shift_of(1));
    EXPECT_FALSE(sees_shift_of(2));
}

TEST(Shapes, PassNewColumnsOnToTheSink) {
    const SchemaPtr before = make_schema(1, {{ValueKind::int32}}, {0});
    const SchemaPtr after = make_schema(1, {{ValueKind::int32}, {}, {}}, {0});
    const Shapes shapes{};
    MemoryTarget target;
    ShapedSession session{target, shapes, "mirror"};
    session.begin_copy(before);
    session.finish_copy(before);

    session.alter(before, after);

    EXPECT_EQ(target.added_columns, 2U);
}

TEST(Shapes, SayThatAChangeLacksTheOldRowThatAFilterNeeds) {
    const ShapePlan plan = plan_for({});
    const Workload load;
    FrameBuilder frame;
    load.add({Op::erase, {number(1), absent_cell, absent_cell}, {}, 1}, frame);
    const ChangeBatch batch = decode_frame(frame.finish_frame().view()).batches.at(0);

    EXPECT_FALSE((ShapedRows{plan, batch, Footing::exact}.is_complete()));
    const ShapedRows leniently{plan, batch, Footing::lenient};
    ASSERT_TRUE(leniently.is_complete());
    EXPECT_EQ(leniently.changes()[0].op, Op::erase);
}

}  // namespace
}  // namespace tailrace
