#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "change/batch_builder.h"
#include "connectors/postgres/sql.h"

namespace tailrace::postgres {

// Reads COPY's binary format, which costs the server less than text, into the same cells that text would give.
class BinaryCopyDecoder {
public:
    // Whether a column with this base type can be read.
    static bool reads(Oid base_type, ValueType type);

    explicit BinaryCopyDecoder(std::vector<Oid> base_types) : types_(std::move(base_types)) {}

    // The row in one message of the server's, without the header before the first. Empty for the trailer.
    std::string_view row_in(std::string_view message);
    void add_row(std::span<ColumnBuilder> columns, std::string_view row) const;

private:
    std::vector<Oid> types_;
    bool header_seen_ = false;
};

}  // namespace tailrace::postgres
