#pragma once

#include <fmt/format.h>

#include "connectors/postgres/sink_statements.h"
#include "connectors/postgres/value_output.h"

// Rows travel as parameters: one array for each column, or plain values for a single row. They are cast to the target's
// full type, which cannot cut a value short because check_fit() has shown that the type holds them all.
namespace tailrace::postgres {

[[noreturn]] inline void missing_value(const Destination& to, const Row& row, std::uint32_t column) {
    throw Error{ErrorKind::needs_person,
                fmt::format("{}: the source did not send column {} of a new row", to.describe(row),
                            quote(to.columns[column].name)),
                "Check that the publication has no row filter; the table then needs a new copy."};
}

// A length, then whatever `write` appends.
template <typename Write>
void put_sized(Buffer& out, Write write) {
    const std::size_t at = out.size();
    out.extend(sizeof(std::int32_t));
    write();
    const auto size = std::byteswap(static_cast<std::int32_t>(out.size() - at - sizeof(std::int32_t)));
    std::memcpy(out.data() + at, &size, sizeof size);
}

// Builds the relation `u` that holds a statement's rows.
class Input {
public:
    Input(const Destination& to, std::size_t rows, std::size_t taken) : to_(to), rows_(rows), taken_(taken) {}

    // Returns the expression for the column's value. `row_at` gives each Row.
    template <typename RowAt>
    std::string add(std::uint32_t column, RowAt row_at) {
        const ValueType type = to_.schema->columns[column].type;
        bool as_text = false;
        for (std::size_t i = 0; i < rows_; ++i) {
            const CellState state = row_at(i)[column].state;
            if (state == CellState::absent) missing_value(to_, row_at(i), column);
            as_text |= state == CellState::text;
        }
        const NativeType native = native_type(as_text ? ValueKind::string : type.kind);
        const auto write = as_text ? &write_text : &write_binary;
        Parameter& parameter = parameters_.emplace_back();
        if (rows_ == 1) {
            if (const Cell cell = row_at(0)[column]; cell.state != CellState::null)
                write(parameter.emplace(), type, cell);
        } else {
            Buffer& out = parameter.emplace();
            for (const std::size_t field :
                 {1UL, 1UL, std::size_t{native.oid}, rows_, 1UL}) {  // Dimensions, NULLs, type, bounds.
                out.put_big_endian(static_cast<std::uint32_t>(field));
            }
            for (std::size_t i = 0; i < rows_; ++i) {
                if (const Cell cell = row_at(i)[column]; cell.state == CellState::null) {
                    out.put(std::int32_t{-1});
                } else {
                    put_sized(out, [&] { write(out, type, cell); });
                }
            }
        }
        const std::size_t number = taken_ + parameters_.size();
        append_item(list_, rows_ == 1 ? fmt::format("${0}::{1} AS c{0}", number, native.name)
                                      : fmt::format("unnest(${0}::{1}[]) AS c{0}", number, native.name));
        return fmt::format("u.c{}::{}", number, to_.columns[column].type_name);
    }

    [[nodiscard]] std::string relation() const {
        return list_.empty() ? fmt::format("generate_series(1, {}) u", rows_) : fmt::format("(SELECT {}) u", list_);
    }
    Statement finish(std::string sql) { return {std::move(sql), std::move(parameters_), rows_}; }

private:
    const Destination& to_;
    std::size_t rows_;
    std::size_t taken_;
    std::string list_;
    std::vector<Parameter> parameters_;
};

// As update_rows(), given the condition that finds each row, whose values `input` has already.
Statement update_matching(const Destination& to, std::span<const RowUpdate> updates, Input& input, std::string match);

// With plain equality, a planner that believes the table to be tiny scans it once for each row, which is ruinous when a
// large transaction has just filled it. It cannot turn = ANY around, so the index is probed whatever it believes.
inline std::string match_column(const TargetColumn& column, std::string value, std::size_t rows) {
    value += column.compare_as;
    const bool force_probe = rows > 1 && column.leads_index && !column.is_array;
    return fmt::format("t.{}{} {} {}", quote(column.name), column.compare_as, column.equals,
                       force_probe ? "ANY(ARRAY[" + value + "])" : value);
}

template <typename RowAt>
std::string match_key(const Destination& to, Input& input, std::size_t rows, RowAt row_at) {
    std::string match;
    for (const std::uint32_t index : to.schema->key)
        append_item(match, match_column(to.columns[index], input.add(index, row_at), rows), " AND ");
    return match.empty() ? match : match + and_owned(to.schema->tenure);
}

}  // namespace tailrace::postgres
