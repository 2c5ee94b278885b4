#pragma once

#include <string>
#include <vector>

#include "connectors/postgres/sink_table.h"

// Which column of the target holds which of the source's. Names alone cannot say: two may be swapped, one may be used
// again, and the user may or may not have made the same change already. No I/O.
namespace tailrace::postgres {

struct Layout {
    struct Place {
        ColumnId id{};
        std::string name;
        int number = 0;
    };
    // Stored by number: append only.
    enum class Lag : std::uint8_t {
        none,
        behind,       // A change of the source's was left out, so the table has other names or fewer columns.
        catching_up,  // It has been made since, and the copy that fills it in is under way.
    };

    Oid table = 0;              // The numbers hold only for this one, and not for its restored dump.
    std::vector<Place> places;  // Also of the columns that the source has dropped and the target has kept.
    Lag lag = Lag::none;

    [[nodiscard]] const Place* find(ColumnId id) const;
    // Where the column is now. `name` is what the source calls it, or empty if the source has dropped it.
    [[nodiscard]] const TargetColumn* locate(const TargetTable& target, ColumnId id, std::string_view name) const;
};

// Of a table whose columns have the schema's names.
Layout layout_of(const TableSchema& schema, const TargetTable& table);

bool has_column(const TableSchema& schema, ColumnId id);

// The target's name for each of the schema's columns. Empty for one that a table which is behind does without.
std::vector<std::string> names_at_target(const TableSchema& schema, const Layout& layout, const TargetTable& table);
// The schema under those names, without the columns that have none.
TableSchema as_at_target(const TableSchema& schema, const Layout& layout, const TargetTable& table);

std::string encode_layout(const Layout& layout);
Layout decode_layout(std::string_view bytes);

}  // namespace tailrace::postgres
