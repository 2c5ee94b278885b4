#include "change/piece.h"
#include "log/local_log.h"
#include "pipeline/filling_writer.h"
#include "shapes/workload.h"

namespace tailrace {
namespace {

// As under the default replica identity, with a text that is stored out of line.
Event as_sent(Event event) {
    if (event.op == Op::erase) event.row = {event.row[0], absent_cell, absent_cell};
    if (event.op != Op::update) return event;
    if (event.row[2] == event.before[2]) event.row[2] = absent_cell;
    event.before = event.row[0] == event.before[0] ? Cells{} : Cells{event.before[0], absent_cell, absent_cell};
    return event;
}

class FillingWriterTest : public testing::Test {
protected:
    struct Rig {
        Rig() {
            open();
            FrameBuilder frame;
            frame.add(mark::RowsKept{Workload{}.schema});
            writer->append(frame.finish_entry({}).view(), true, {});
            writer->sync();
        }

        void open() {
            writer = log->open_writer();
            writer =
                open_filling_writer(*log, std::move(writer), {.offset = log->end()}, folder.path() / "rows", kept, {});
        }

        // What was not synced is lost. The store may go back further, to what it was at an earlier crash.
        void crash(bool loses_rows) {
            writer.reset();
            const std::filesystem::path rows = folder.path() / "rows";
            const std::filesystem::path earlier = folder.path() / "earlier";
            if (!std::filesystem::exists(earlier)) {
                std::filesystem::copy(rows, earlier);
            } else if (loses_rows) {
                std::filesystem::remove_all(rows);
                std::filesystem::copy(earlier, rows);
            }
            open();
        }

        [[nodiscard]] std::vector<Frame> frames() const {
            std::vector<Frame> all;
            const std::unique_ptr<LogReader> reader = log->read_from(Offset{1});
            while (const std::optional<StoredFrame> stored = reader->next())
                all.push_back(decode_frame(stored->payload()));
            return all;
        }

        ScratchDirectory folder;
        std::unique_ptr<Log> log = open_local_log(folder.path() / "log");
        std::set<TableId> kept;
        std::unique_ptr<LogWriter> writer;
    };
};

TEST_F(FillingWriterTest, LogsWholeRowsThoughEntriesAreAbandonedOrNeverSettled) {
    EXPECT_TRUE(holds([] {
        const Workload load = Workload::random();
        Rig rig;
        for (std::size_t next = 0; next < load.events.size(); ++next) {
            FrameBuilder frame;
            if (*between(1, 40) == 39) {
                load.add({Op::truncate, Cells(3, absent_cell)}, frame);
                rig.writer->append(frame.finish_frame().view(), false, {});
                rig.crash(*between(0, 2) == 0);
                RC_ASSERT(rig.kept.size() == 1U);
                next = rig.frames().size();
            }
            load.add(as_sent(load.events[next]), frame);
            rig.writer->append(frame.finish_entry({}).view(), true, {});
            if (*between(0, 10) == 0) rig.writer->sync();
        }
        rig.writer->sync();

        const std::vector<Frame> frames = rig.frames();
        RC_ASSERT(frames.size() == load.events.size());
        for (std::size_t i = 0; i < frames.size(); ++i) {
            const Change change{&frames[i].batches.at(0)};
            RC_ASSERT(cells_of(change.row(), 3) == load.events[i].row);
            RC_ASSERT((change.has_before() ? cells_of(change.origin(), 3) : Cells{}) == load.events[i].before);
        }
    }));
}

TEST_F(FillingWriterTest, CutsAFrameThatLargeValuesWouldSwell) {
    const Workload load;
    const OwnedCell large{CellState::value, std::string(frame_target_bytes / 3, 'x')};
    Rig rig;
    FrameBuilder frame;
    load.add({Op::insert, {number(1), number(0), large}}, frame);
    for (int i = 1; i <= 20; ++i) load.add({Op::update, {number(1), number(i), absent_cell}}, frame);
    rig.writer->append(frame.finish_entry({"end"}).view(), true, {});
    rig.writer->sync();

    Piece piece;
    for (const Frame& each : rig.frames()) {
        EXPECT_LT(each.bytes, 2 * frame_target_bytes);
        piece.add(each.batches, 0);
    }
    const std::vector<Change> changes = piece.in_source_order();
    ASSERT_EQ(changes.size(), 21U);
    EXPECT_EQ(changes.back().ordinal(), 20U);
    EXPECT_EQ(cells_of(changes.back().origin(), 3), (Cells{number(1), number(19), large}));
    EXPECT_EQ(rig.frames().back().position.encoded, "end");
}

}  // namespace
}  // namespace tailrace
