#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "query/duck.h"
#include "query/watched_cells.h"

namespace tailrace {

// What DuckDB is told of a watched cell, in a column of its own.
enum class CellFlag : std::uint8_t { ordinary, absent, text, infinity, minus_infinity };

// A checked predicate, as conditions for DuckDB.
struct PredicatePlan {
    struct Watch {
        WatchedCells cells;
        std::string flag_column;
        std::string dated_column;  // Its name in DuckDB, if the cell is a whole date or timestamp column.
    };

    std::map<int, std::string> columns;  // Those that it names, with their names in DuckDB.
    std::string condition;
    std::vector<Watch> watches;
    // Whether the condition is true whatever the flagged cells hold, and whether it is for something they could hold.
    std::string certainly;
    std::string possibly;
};

// Throws unless `text` is one expression that depends on nothing but its row. Unknown names and wrong types are left
// for DuckDB to find. The names of flag columns start with `prefix`.
PredicatePlan plan_predicate(duck::Connection& connection, std::string_view text, const arrow::Schema& schema,
                             std::string_view prefix);

}  // namespace tailrace
