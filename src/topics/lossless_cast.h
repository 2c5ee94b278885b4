#pragma once

#include <memory>
#include <string>

#include "base/error.h"

namespace arrow {
class Array;
class Field;
}  // namespace arrow

namespace tailrace {

// `values` as the type of `field`, if that changes none of them and `field` allows their nulls. Otherwise throws an
// Error that names `path`, the column. Numbers stay numbers, text stays text, and no time gains or loses a zone.
std::shared_ptr<arrow::Array> cast_losslessly(const std::shared_ptr<arrow::Array>& values, const arrow::Field& field,
                                              const std::string& path);

Error schema_mismatch(std::string message, std::string remedy);

}  // namespace tailrace
