#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "change/batch_builder.h"
#include "topics/captured_values.h"

namespace tailrace::captured {

// One column of a run of rows, on its way to Arrow.
struct CellColumn {
    std::function<Cell(std::size_t row)> at;
    std::shared_ptr<arrow::ArrayData> stored;  // Set if the log has an array of just these values.
    bool plain = false;                        // Known to have no absent or text cell.
};

// Where each column of a table's present definition is found in the rows of another, by id.
class ColumnMap {
public:
    struct Source {
        std::optional<std::size_t> column;
        KeptCell otherwise;
        std::optional<ValueType> widened_to;
    };

    explicit ColumnMap(SchemaPtr present) : present_(std::move(present)) {}

    [[nodiscard]] const TableSchema& present() const { return *present_; }
    std::shared_ptr<const std::vector<Source>> sources_in(const SchemaPtr& stored);

private:
    SchemaPtr present_;
    SchemaPtr stored_;  // As last asked.
    std::shared_ptr<const std::vector<Source>> sources_;
};

// A batch of changes under the present definition. What it hands out is valid while it stays where it is.
class ShapedBatch {
public:
    ShapedBatch(ChangeBatch batch, ColumnMap& map);

    [[nodiscard]] std::size_t size() const { return batch_.size; }
    [[nodiscard]] std::size_t width() const { return sources_->size(); }
    [[nodiscard]] Change change(std::size_t row) const { return {&batch_, row}; }

    // A value that an update left out is taken from its old image. A truncate has no row, so its cells are NULL.
    [[nodiscard]] Cell cell(std::size_t row, std::size_t column) const;
    // As Change::origin().
    [[nodiscard]] Cell origin(std::size_t row, std::size_t column) const;
    [[nodiscard]] bool has_old_image(std::size_t row) const {
        return batch_.has_before[row] != 0 || batch_.ops[row] == Op::erase;
    }
    // False where cell() is sure never to give that state.
    [[nodiscard]] bool may_have(CellState state, std::size_t column) const;

    [[nodiscard]] CellColumn column(std::size_t column) const;
    // NULL in the rows that have no old image.
    [[nodiscard]] CellColumn old_column(std::size_t column) const;

private:
    // The values of one column in a wider type than the log has them in.
    struct Widened {
        std::string row;
        std::string before;
    };

    [[nodiscard]] Cell logged(std::size_t row, std::size_t column, bool before) const;
    // The batch's own column, if its values can be handed on as they are.
    [[nodiscard]] std::optional<std::size_t> array_of(std::size_t column) const;

    ChangeBatch batch_;
    std::shared_ptr<const std::vector<ColumnMap::Source>> sources_;
    std::vector<std::shared_ptr<arrow::ArrayData>> arrays_;
    bool has_deletes_;
    std::vector<Widened> widened_;  // By column. Empty if none is.
};

// Chooses the types that SQL sees: a decimal for each number that is stored as a string.
class TypeSurvey {
public:
    explicit TypeSurvey(const TableSchema& table);

    // The columns whose cells add() must be given.
    [[nodiscard]] const std::vector<std::size_t>& numbers() const { return numbers_; }
    void add(std::size_t column, const Cell& cell) { fits_[column].add(cell); }

    [[nodiscard]] std::vector<ValueType> types() const;
    // False if some number will be a text cell.
    [[nodiscard]] bool holds_all() const;

private:
    std::vector<ValueType> stored_;
    std::vector<std::size_t> numbers_;
    std::vector<DecimalFit> fits_;
};

std::vector<ValueType> stored_types(const TableSchema& table);

}  // namespace tailrace::captured
