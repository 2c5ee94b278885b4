// Filling in at delivery could not work, since sinks are at different offsets. Here there is one present.
//
// The store is settled only after the log's sync, and at a start it reads the entries that it lacks. Those were filled
// when they were written, so it needs nothing of its own to apply them, and may have applied some already. For the same
// reason a copy of any age, or nothing at all and the whole log, gives the very store that another worker had.
#include "pipeline/filling_writer.h"

#include <algorithm>
#include <ranges>

#include "base/report.h"
#include "change/piece.h"
#include "change/rewrite.h"
#include "pipeline/kept_rows.h"
#include "pipeline/state_copy.h"

namespace tailrace {
namespace {

std::size_t bytes_of(std::span<const Cell> cells) {
    std::size_t bytes = 0;
    for (const Cell& cell : cells) bytes += cell.bytes.size();
    return bytes;
}

void add_cells(std::span<ColumnBuilder> columns, std::span<const Cell> cells) {
    for (auto [column, cell] : std::views::zip(columns, cells)) column.add(cell);
}

bool could_lack_cells(const ChangeBatch& batch) {
    return std::ranges::any_of(std::span{batch.ops, batch.size},
                               [](Op op) { return op == Op::update || op == Op::upsert || op == Op::erase; });
}

bool has_whole_old_row(const Change& change) {
    return (change.has_before() || change.op() == Op::erase) && !has_absent_cell(change.schema(), change.origin());
}

class FillingWriter final : public LogWriter {
public:
    FillingWriter(const Log& log, std::unique_ptr<LogWriter> writer, const CaptureState& state,
                  const std::filesystem::path& folder, const std::stop_token& stop)
        : log_(log), writer_(std::move(writer)), first_(state.offset), rows_(folder), copier_(folder) {
        if (rows_.cursor() && !goes_on_from(*rows_.cursor())) rows_.discard();
        const auto is_kept = [](const CapturedTable& table) { return table.keeping != Keeping::none; };
        const bool restores =
            std::ranges::any_of(std::views::values(state.tables), is_kept) && is_state_restored(folder);
        if (restores) take_newer_copy(stop);
        if (rows_.cursor()) {
            catch_up(rows_.cursor()->offset, stop);
        } else if (restores && log_.whole_from() == Offset{} && log_.edits().erased_before == Offset{}) {
            report::info(folder.parent_path().filename().string() + ": rebuilding the row store from the log");
            catch_up(Offset{}, stop);
        }
    }

    [[nodiscard]] std::set<TableId> tables() const { return rows_.tables(); }

    void append(std::string_view payload, bool ends_entry, Timestamp time) override {
        Frame frame = rows_.is_empty() ? FrameDecoder::decode_without_changes(payload) : decoder_.decode_copy(payload);
        const auto is_to_be_filled = [&](const ChangeBatch& batch) {
            return rows_.keeps(batch.schema->id) && could_lack_cells(batch);
        };
        if (std::ranges::any_of(frame.batches, is_to_be_filled)) {
            append_filled(frame, ends_entry, time);
        } else {
            writer_->append(payload, ends_entry, time);
        }
        keep(frame);
        if (!ends_entry) return;
        end_ = next(end_);
        rows_.end_entry();
        if (rows_.must_settle()) sync();
    }

    void sync() override {
        writer_->sync();
        settle();
    }

    [[nodiscard]] bool wants_restart_point() const override { return writer_->wants_restart_point(); }

    void add_restart_point(std::string_view state) override {
        writer_->add_restart_point(state);
        settle();
    }

private:
    [[nodiscard]] bool goes_on_from(const Cursor& cursor) const {
        return cursor.offset >= log_.whole_from() && log_.cursor_at(cursor.offset) == cursor;
    }

    // One from before an erasure would bring rows back.
    void take_newer_copy(const std::stop_token& stop) {
        const std::optional<StateStamp> copy = copier_.newest();
        const Offset to_beat = std::max(rows_.cursor().value_or(Cursor{}).offset, log_.edits().erased_before);
        if (!copy || copy->cursor.offset <= to_beat || !goes_on_from(copy->cursor)) return;
        if (const std::optional<std::filesystem::path> fetched = copier_.fetch(stop)) rows_.adopt(*fetched);
        if (rows_.cursor() && !goes_on_from(*rows_.cursor())) rows_.discard();
    }

    void catch_up(Offset from, const std::stop_token& stop) {
        const std::unique_ptr<LogReader> reader = log_.read_from(from);
        while (const std::optional<StoredFrame> stored = reader->next()) {
            if (stop.stop_requested()) throw Stopped{};
            keep(rows_.is_empty() ? FrameDecoder::decode_without_changes(stored->payload())
                                  : decoder_.decode(stored->bytes, stored->size));
            if (!stored->ends_entry) continue;
            rows_.end_entry();
            if (rows_.has_store()) rows_.settle({log_.id(), stored->epoch, next(stored->offset)});
        }
    }

    void keep(const Frame& frame) {
        for (const ChangeBatch& batch : frame.batches) {
            if (!rows_.keeps(batch.schema->id)) continue;
            for (Change change{&batch}; change.index < batch.size; ++change.index) rows_.apply(change, false);
        }
        for (const Mark& mark : frame.marks) rows_.apply(mark);
    }

    // Takes the frame's changes. Small updates of large rows may make many frames of one.
    void append_filled(Frame& frame, bool ends_entry, Timestamp time) {
        Piece piece;
        piece.add(std::exchange(frame.batches, {}), 0);
        FrameBuilder out;
        out.set_audience(frame.audience);
        const Transaction* transaction = nullptr;
        for (const Change& change : piece.in_source_order()) {
            if (out.full()) writer_->append(out.finish_frame().view(), false, time);
            if (std::exchange(transaction, &change.transaction()) != transaction) out.begin(*transaction);
            const KeptRows::Images& images =
                rows_.keeps(change.schema().id) ? rows_.apply(change, true) : as_sent(change);
            out.set_ordinal(change.ordinal());
            out.set_provenance({change.provenance().place, !has_whole_old_row(change)});
            BatchBuilder& batch =
                out.add(change.batch->schema, change.op(), bytes_of(images.row) + bytes_of(images.before));
            add_cells(batch.columns(), images.row);
            if (change.has_before() || !images.before.empty()) add_cells(batch.add_before(), images.before);
        }
        for (const Mark& mark : frame.marks) out.add(mark);
        writer_->append((ends_entry ? out.finish_entry(frame.position) : out.finish_frame()).view(), ends_entry, time);
    }

    const KeptRows::Images& as_sent(const Change& change) {
        sent_.row.clear();
        sent_.before.clear();
        for (std::size_t column = 0; column < change.schema().columns.size(); ++column) {
            sent_.row.push_back(change.row()[column]);
            if (change.has_before()) sent_.before.push_back(change.origin()[column]);
        }
        return sent_;
    }

    // Looking up a cursor reads the log, and all our entries have one epoch. The log's own end may be a later writer's.
    void settle() {
        if (end_ == first_) return;
        if (rows_.has_store()) {
            if (!cursor_) cursor_ = log_.cursor_at(end_);
            check(cursor_.has_value(), "the log has no cursor at its end");
            cursor_->offset = end_;
            rows_.settle(*cursor_);
        }
        if (rows_.has_store()) {
            copier_.offer({*cursor_, {}, {{cursor_->log.hex, end_}}}, std::bind_front(&KeptRows::copy_to, &rows_));
        } else {
            copier_.withdraw(end_);
        }
    }

    const Log& log_;
    const std::unique_ptr<LogWriter> writer_;
    const Offset first_;
    Offset end_ = first_;
    KeptRows rows_;
    StateCopier copier_;
    std::optional<Cursor> cursor_;
    FrameDecoder decoder_;
    KeptRows::Images sent_;
};

}  // namespace

std::unique_ptr<LogWriter> open_filling_writer(const Log& log, std::unique_ptr<LogWriter> writer,
                                               const CaptureState& state, const std::filesystem::path& folder,
                                               std::set<TableId>& kept, const std::stop_token& stop) {
    auto filling = std::make_unique<FillingWriter>(log, std::move(writer), state, folder, stop);
    kept = filling->tables();
    return filling;
}

}  // namespace tailrace
