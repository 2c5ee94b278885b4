#pragma once

#include <map>
#include <string>
#include <vector>

#include "change/schema.h"

namespace tailrace {

// The databases that rows have come through, by which a loop is found. Only a connector interprets their names.
struct Lineage {
    std::string database;                                  // The source itself. Empty if it was not reached.
    std::map<TableId, std::vector<std::string>> upstream;  // For those of its tables that a sink writes to.

    bool operator==(const Lineage&) const = default;
};

}  // namespace tailrace
