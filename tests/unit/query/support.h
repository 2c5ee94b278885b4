#pragma once

#include <arrow/type_fwd.h>

#include <string>
#include <string_view>
#include <vector>

#include "change/rows.h"

namespace tailrace {

struct TestColumn {
    std::string name;
    std::shared_ptr<arrow::Array> values;
};

std::shared_ptr<arrow::Array> array_of(const std::shared_ptr<arrow::DataType>& type, std::string_view json);

// With a first column, `id`, that counts from 0.
Rows numbered(const std::vector<TestColumn>& columns);
// The first column of such rows, as "0 2 3". Empty for null.
std::string ids_of(const Rows& rows);

struct TypeSample {
    std::shared_ptr<arrow::Array> values;  // Four: a value, a null, another value and the first again.
    std::string third;                     // A condition on column `v` that only the third satisfies.
};

std::vector<TypeSample> samples_of_every_type();

// id  op      body     amount  due        _before.body
//  0  insert  a        1.5     2026-01-01
//  1  update  absent   2.5     'infinity' old, and its amount absent
//  2  insert  NULL     'NaN'   NULL
//  3  delete  b        NULL    2020-01-01 absent
Rows rows_with_notes();

}  // namespace tailrace
