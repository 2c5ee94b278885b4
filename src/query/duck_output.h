#pragma once

#include <vector>

#include "query/duck.h"

namespace tailrace::duck {

// Turns the chunks of one result into Arrow. What Arrow would hold inexactly is an Error.
class Output {
public:
    explicit Output(Result& result);

    [[nodiscard]] const RowSchema& schema() const { return schema_; }
    [[nodiscard]] Rows convert(const Chunk& chunk) const;

private:
    Owned<duckdb_arrow_options, duckdb_destroy_arrow_options> options_;
    std::vector<Type> types_;
    RowSchema exported_;  // As DuckDB gives it.
    RowSchema schema_;
};

}  // namespace tailrace::duck
