#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "change/cell.h"
#include "change/schema.h"

// The values that the log keeps as the source printed them.
namespace tailrace::captured {

struct KeptCell {
    CellState state = CellState::absent;
    std::string bytes;

    [[nodiscard]] Cell view() const { return {state, bytes}; }
};

// What `column` holds in the rows from before it was added.
KeptCell backfill_of(const Column& column);

// True if `to` holds every number that `from` does.
bool widens(ValueType from, ValueType to);
// Writes to.width() bytes.
void widen(const Cell& value, ValueType from, ValueType to, char* out);

// True for an exact number that is stored as a string, since no one decimal type holds all its possible values.
bool is_number_as_string(const Column& column, const TableSchema& table);

// Nothing unless `text` is a plain number that `type`, a decimal, holds exactly.
std::optional<Int128> parse_scaled(std::string_view text, ValueType type);

// Finds a decimal type for numbers. Where none holds them all, large ones go before long fractions.
class DecimalFit {
public:
    void add(const Cell& cell);
    // With a scale of at least `wanted_scale`, if there is room.
    [[nodiscard]] ValueType type(std::size_t wanted_scale = 0) const;
    [[nodiscard]] bool holds_all() const;

private:
    std::size_t whole_digits_ = 0;
    std::size_t needed_scale_ = 0;
    std::size_t written_scale_ = 0;  // With trailing zeros.
    bool misfit_ = false;            // NaN, say, or a number that no decimal holds.
};

}  // namespace tailrace::captured
