#include "topics/captured_cells.h"

#include <algorithm>
#include <span>

namespace tailrace::captured {

std::shared_ptr<const std::vector<ColumnMap::Source>> ColumnMap::sources_in(const SchemaPtr& stored) {
    if (stored == stored_) return sources_;
    std::vector<Source> sources;
    for (const Column& column : present_->columns) {
        const auto found = std::ranges::lower_bound(stored->columns, column.id, {}, &Column::id);
        Source& source = sources.emplace_back();
        // Any other stays absent: it had a type that cannot be converted, or went by another id for a while.
        if (found == stored->columns.end()) {
            source.otherwise = backfill_of(column);
        } else if (found->id == column.id && (found->type == column.type || widens(found->type, column.type))) {
            source.column = found - stored->columns.begin();
            if (found->type != column.type) source.widened_to = column.type;
        }
    }
    sources_ = std::make_shared<const std::vector<Source>>(std::move(sources));
    stored_ = stored;
    return sources_;
}

namespace {

std::string widened(const ColumnView& cells, std::size_t size, ValueType from, ValueType to) {
    std::string values(size * to.width(), '\0');
    for (std::size_t row = 0; row < size; ++row) {
        const Cell cell = cells.at(row);
        if (cell.state == CellState::value) widen(cell, from, to, &values[row * to.width()]);
    }
    return values;
}

}  // namespace

ShapedBatch::ShapedBatch(ChangeBatch batch, ColumnMap& map)
    : batch_(std::move(batch)),
      sources_(map.sources_in(batch_.schema)),
      arrays_(value_arrays(batch_)),
      has_deletes_(std::ranges::contains(std::span{batch_.ops, batch_.size}, Op::erase)) {
    for (std::size_t column = 0; column < width(); ++column) {
        const ColumnMap::Source& source = (*sources_)[column];
        if (!source.column || !source.widened_to) continue;
        widened_.resize(width());
        const ValueType from = batch_.schema->columns[*source.column].type;
        widened_[column].row = widened(batch_.columns[*source.column], size(), from, *source.widened_to);
        if (batch_.before.empty()) continue;
        widened_[column].before = widened(batch_.before[*source.column], size(), from, *source.widened_to);
    }
}

Cell ShapedBatch::logged(std::size_t row, std::size_t column, bool before) const {
    const ColumnMap::Source& source = (*sources_)[column];
    if (!source.column) return source.otherwise.view();
    Cell found = (before ? batch_.before : batch_.columns)[*source.column].at(row);
    if (source.widened_to && found.state == CellState::value) {
        const std::size_t bytes = source.widened_to->width();
        found.bytes =
            std::string_view{before ? widened_[column].before : widened_[column].row}.substr(row * bytes, bytes);
    }
    return found;
}

Cell ShapedBatch::cell(std::size_t row, std::size_t column) const {
    if (batch_.ops[row] == Op::truncate) return {};
    const Cell found = logged(row, column, false);
    return found.state == CellState::absent && batch_.has_before[row] != 0 ? logged(row, column, true) : found;
}

Cell ShapedBatch::origin(std::size_t row, std::size_t column) const {
    return logged(row, column, batch_.has_before[row] != 0);
}

bool ShapedBatch::may_have(CellState state, std::size_t column) const {
    const ColumnMap::Source& source = (*sources_)[column];
    if (!source.column) return source.otherwise.state == state;
    const ColumnView& view = batch_.columns[*source.column];
    if (state == CellState::absent) return view.has_absent();
    return view.has_text() || (!batch_.before.empty() && batch_.before[*source.column].has_text());
}

std::optional<std::size_t> ShapedBatch::array_of(std::size_t column) const {
    const ColumnMap::Source& source = (*sources_)[column];
    return source.widened_to ? std::nullopt : source.column;
}

CellColumn ShapedBatch::column(std::size_t column) const {
    CellColumn cells{.at = [this, column](std::size_t row) { return cell(row, column); },
                     .plain = !may_have(CellState::absent, column) && !may_have(CellState::text, column)};
    if (const auto stored = array_of(column)) {
        const bool filled =
            batch_.columns[*stored].has_absent() && !batch_.before.empty() && batch_.before[*stored].has_values();
        if (!filled) cells.stored = arrays_[*stored];
    }
    return cells;
}

CellColumn ShapedBatch::old_column(std::size_t column) const {
    CellColumn cells{
        .at = [this, column](std::size_t row) { return has_old_image(row) ? origin(row, column) : Cell{}; }};
    // A delete's old image is stored as its row.
    if (const auto stored = array_of(column); stored && !has_deletes_ && !batch_.before.empty()) {
        cells.stored = arrays_[batch_.columns.size() + *stored];
    }
    return cells;
}

TypeSurvey::TypeSurvey(const TableSchema& table) : stored_(stored_types(table)), fits_(stored_.size()) {
    for (std::size_t column = 0; column < stored_.size(); ++column) {
        if (is_number_as_string(table.columns[column], table)) numbers_.push_back(column);
    }
}

std::vector<ValueType> TypeSurvey::types() const {
    std::vector<ValueType> types = stored_;
    for (const std::size_t column : numbers_) types[column] = fits_[column].type();
    return types;
}

bool TypeSurvey::holds_all() const { return std::ranges::all_of(fits_, &DecimalFit::holds_all); }

std::vector<ValueType> stored_types(const TableSchema& table) {
    std::vector<ValueType> types(table.columns.size());
    std::ranges::transform(table.columns, types.begin(), &Column::type);
    return types;
}

}  // namespace tailrace::captured
