#include "connectors/postgres/source_rows.h"

#include <algorithm>

#include "connectors/postgres/source_drift.h"
#include "connectors/postgres/value_input.h"

namespace tailrace::postgres {
namespace {

void add_cell(ColumnBuilder& column, const WireCell& cell) {
    switch (cell.kind) {
        case WireCell::Kind::text: add_value_text(column, cell.text); break;
        case WireCell::Kind::null: column.add_null(); break;
        case WireCell::Kind::unchanged: column.add_absent(); break;
    }
}

// A row from before ADD COLUMN reads, at the source too, as the column's backfill.
void add_backfill(ColumnBuilder& builder, const Column& column) {
    switch (column.backfill) {
        case Backfill::value: add_value_text(builder, column.backfill_text); break;
        case Backfill::null: builder.add_null(); break;
        case Backfill::unknown: builder.add_absent(); break;
    }
}

// An old key has NULL in every other column, which says nothing of their values.
bool old_row_has(const RowMessage& row, bool in_key) {
    return row.old == RowMessage::Old::whole || (row.old == RowMessage::Old::key && in_key);
}

}  // namespace

void RowDecoder::describe(RelationMessage message, std::uint32_t xid) {
    const std::optional<TableId> table = tables_.identify(message, xid);
    const Oid oid = message.oid;
    bindings_[oid] = {std::move(message), table};
}

RowDecoder::Binding& RowDecoder::binding(Oid relation) {
    const auto found = bindings_.find(relation);
    if (found == bindings_.end()) WireReader::malformed();
    Binding& bound = found->second;
    if (bound.revision == recorder_.table_revision()) return bound;
    bound.revision = recorder_.table_revision();
    const CapturedTable* known = bound.table ? recorder_.state().find(*bound.table) : nullptr;
    const SchemaPtr schema = known != nullptr && known->in_log ? known->schema : nullptr;
    if (std::exchange(bound.schema, schema) == schema || !schema) return bound;

    const auto& sent = bound.message.columns;
    bound.sources.assign(schema->columns.size(), {});
    for (std::size_t i = 0; i < schema->columns.size(); ++i) {
        const auto cell = std::ranges::find(sent, schema->columns[i].name, &RelationMessage::Column::name);
        if (cell != sent.end()) bound.sources[i].cell = cell - sent.begin();
    }
    for (const std::uint32_t column : schema->key) bound.sources[column].in_key = true;
    return bound;
}

void RowDecoder::record(char type, const RowMessage& row, std::size_t bytes) {
    const Binding& bound = binding(row.relation);
    if (!bound.schema) return;
    const std::size_t width = bound.message.columns.size();
    const bool has_old = row.old != RowMessage::Old::none;
    if ((has_old && row.old_cells.size() != width) || (type != 'D' && row.new_cells.size() != width))
        WireReader::malformed();
    if (type != 'I' && bound.schema->key_kind != KeyKind::strict && row.old != RowMessage::Old::whole) {
        throw unfollowed_change(bound.schema->name, "was changed while it had another replica identity than FULL");
    }
    if (type == 'D') {
        add_old(bound, row, recorder_.add(bound.schema, Op::erase, bytes).columns());
        return;
    }
    // A value that is filled in from the old row takes its room twice.
    BatchBuilder& batch =
        recorder_.add(bound.schema, type == 'I' ? Op::insert : Op::update, has_old ? 2 * bytes : bytes);
    add_new(bound, row, batch.columns());
    if (has_old) add_old(bound, row, batch.add_before());
}

void RowDecoder::add_old(const Binding& bound, const RowMessage& row, std::span<ColumnBuilder> columns) {
    for (std::size_t i = 0; i < columns.size(); ++i) {
        const Source& source = bound.sources[i];
        if (!old_row_has(row, source.in_key)) {
            columns[i].add_absent();
        } else if (source.cell) {
            add_cell(columns[i], row.old_cells[*source.cell]);
        } else {
            add_backfill(columns[i], bound.schema->columns[i]);
        }
    }
}

void RowDecoder::add_new(const Binding& bound, const RowMessage& row, std::span<ColumnBuilder> columns) {
    for (std::size_t i = 0; i < columns.size(); ++i) {
        const Source& source = bound.sources[i];
        if (!source.cell) {
            add_backfill(columns[i], bound.schema->columns[i]);
            continue;
        }
        const WireCell& cell = row.new_cells[*source.cell];
        const bool from_old = cell.kind == WireCell::Kind::unchanged && old_row_has(row, source.in_key);
        add_cell(columns[i], from_old ? row.old_cells[*source.cell] : cell);
    }
}

// A target does not know which of its rows were in which partition, so emptying only some takes a new copy.
void RowDecoder::truncate(const std::vector<Oid>& relations) {
    std::map<TableId, std::size_t> emptied;
    for (const Oid relation : relations) {
        if (const Binding& bound = binding(relation); bound.schema) ++emptied[bound.schema->id];
    }
    for (const auto& [id, leaves] : emptied) {
        if (leaves < tables_.table(id).leaves().size()) continue;
        for (ColumnBuilder& column : recorder_.add(recorder_.state().find(id)->schema, Op::truncate, 0).columns()) {
            column.add_absent();
        }
    }
    for (const auto& [id, leaves] : emptied) {
        if (leaves < tables_.table(id).leaves().size())
            recorder_.mark(mark::TableStale{id, "some of its partitions were truncated"});
    }
}

}  // namespace tailrace::postgres
