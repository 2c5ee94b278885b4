#pragma once

#include <string>
#include <vector>

#include "query/duck.h"

namespace arrow {
class Field;
}

// Arrow columns as DuckDB columns. DuckDB's own import rounds what it cannot hold; here that is an Error.
namespace tailrace::duck {

// Names that DuckDB can tell apart, since it ignores case: fields `a` and `A` become "a:1" and "A:2", by position.
std::vector<std::string> distinct_names(const std::vector<std::shared_ptr<arrow::Field>>& fields);

// The schema's column `index`, under `name`. A value that DuckDB cannot hold exactly is refused when it is read.
Column input_column(const arrow::Schema& schema, int index, std::string name);

void set_null(duckdb_vector vector, idx_t row);

}  // namespace tailrace::duck
