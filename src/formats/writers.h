#pragma once

#include <memory>

#include "formats/output.h"

// The formats behind make_row_writer().
namespace tailrace::formats {

std::unique_ptr<RowWriter> make_table_writer(const RowSchema& schema, WriteBytes out);
std::unique_ptr<RowWriter> make_parquet_writer(const RowSchema& schema, WriteBytes out);

// For a format that states its columns once, when later rows have others.
[[noreturn]] void refuse_changed_columns(std::string_view format);

}  // namespace tailrace::formats
