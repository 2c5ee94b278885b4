#pragma once

#include <memory>

#include "cli/commands.h"
#include "formats/output.h"

namespace tailrace::cli {

// From --format and --escape-formulas. Throws a usage Error.
OutputOptions to_output_options(const Arguments& arguments);

// To standard output. It throws Stopped once nothing reads that any more.
std::unique_ptr<RowWriter> print_rows(const OutputOptions& options, const RowSchema& schema);
bool output_is_closed();

}  // namespace tailrace::cli
