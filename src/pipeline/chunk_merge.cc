// The sinks have taken every streamed change already, so a chunk must not undo one. Where a change said all there is to
// say of a key (a whole row, or that there is none), the chunk leaves that key out. Where it lacked cells, a sink may
// have had no row to apply it to, so the chunk's row takes its cells.
//
// Merging a change that the read did see is harmless, as long as the later ones of its key are merged too.
#include "pipeline/chunk_merge.h"

#include <algorithm>
#include <unordered_map>

#include "change/reduce.h"
#include "change/row_bytes.h"

namespace tailrace {
namespace {

bool lacks_cells(const Change& change) {
    return std::ranges::any_of(change.batch->columns, [&](const ColumnView& column) {
        return column.has_absent() && column.at(change.index).state == CellState::absent;
    });
}

// A change of the columns locks the table, so a read that has them sees every change that was made with others.
bool has_same_layout(const TableSchema& one, const TableSchema& other) {
    return one.key == other.key && std::ranges::equal(one.columns, other.columns, [](const Column& a, const Column& b) {
               return a.id == b.id && a.type == b.type;
           });
}

struct Fate {
    bool left_out = false;
    std::vector<Change> overlays;
};

class Fates {
public:
    explicit Fates(const TableSchema& schema) : schema_(schema) {}

    void add(const Change& change) {
        if (change.op() == Op::truncate) {
            truncated_ = true;
            return;
        }
        Fate& fate = by_key_[cell_bytes(change.row(), schema_.key)];
        const bool moved = changes_key(change);
        if (change.op() == Op::update && !moved && lacks_cells(change)) {
            fate.overlays.push_back(change);
            return;
        }
        fate.left_out = true;
        if (moved) by_key_[cell_bytes(change.origin(), schema_.key)].left_out = true;
    }

    [[nodiscard]] const Fate& of(const Row& row) const {
        static const Fate untouched;
        static const Fate gone{.left_out = true};
        if (truncated_) return gone;
        const auto found = by_key_.empty() ? by_key_.end() : by_key_.find(cell_bytes(row, schema_.key));
        return found != by_key_.end() ? found->second : untouched;
    }

private:
    const TableSchema& schema_;
    std::unordered_map<std::string, Fate> by_key_;
    bool truncated_ = false;
};

void add_row(const SchemaPtr& schema, const Change& read, std::span<const Change> overlays, FrameBuilder& out) {
    const std::span<ColumnBuilder> columns = out.add(schema, read.op(), 0).columns();
    for (std::size_t column = 0; column < columns.size(); ++column) {
        Cell cell = read.row()[column];
        for (const Change& overlay : overlays) {
            if (const Cell newer = overlay.row()[column]; newer.state != CellState::absent) cell = newer;
        }
        columns[column].add(cell);
    }
}

}  // namespace

bool arrives_incomplete(const Change& change) {
    return (change.op() == Op::insert || (change.op() == Op::update && changes_key(change))) && lacks_cells(change);
}

MergedChunk merge_chunk(const SchemaPtr& schema, std::span<const ChangeBatch> chunk,
                        std::span<const ChangeBatch> streamed, const std::function<bool(const Transaction&)>& was_seen,
                        FrameBuilder& out) {
    MergedChunk merged;
    Fates fates{*schema};
    for (const ChangeBatch& batch : streamed) {
        if (!has_same_layout(*batch.schema, *schema)) continue;
        for (Change change{&batch}; change.index < batch.size; ++change.index) {
            if (was_seen(change.transaction())) continue;
            fates.add(change);
            if (arrives_incomplete(change)) merged.to_revisit.push_back(change);
        }
    }
    for (const ChangeBatch& batch : chunk) {
        for (Change read{&batch}; read.index < batch.size; ++read.index) {
            const Fate& fate = fates.of(read.row());
            if (fate.left_out) continue;
            add_row(schema, read, read.op() == Op::read ? fate.overlays : std::span<const Change>{}, out);
            ++merged.rows;
        }
    }
    return merged;
}

}  // namespace tailrace
