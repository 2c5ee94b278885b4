#pragma once

#include <memory>

#include "formats/input.h"
#include "formats/input_file.h"

// The formats behind read_rows(). CSV and JSON are given their text in UTF-8.
namespace tailrace::formats {

inline constexpr std::size_t batch_bytes = std::size_t{4} << 20U;

std::unique_ptr<RowStream> read_csv(const std::shared_ptr<const InputFile>& file, const InputOptions& options);
std::unique_ptr<RowStream> read_json(std::shared_ptr<const InputFile> file, const InputOptions& options);
std::unique_ptr<RowStream> read_parquet(std::shared_ptr<const InputFile> file);

[[noreturn]] void refuse_empty(const InputFile& file);

}  // namespace tailrace::formats
