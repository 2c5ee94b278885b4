#pragma once

#include <span>
#include <string>

#include "connectors/postgres/sql.h"
#include "pipeline/verify_side.h"

namespace tailrace::postgres {

struct HashedCell {
    std::string name;  // In SQL.
    Oid base_type = 0;
};

// An expression for the cells' hash, as a bigint.
std::string hash_of(std::span<const HashedCell> cells, const Hashing& hashing);

// The cells' names, with commas.
std::string names_of(std::span<const HashedCell> cells);

}  // namespace tailrace::postgres
