#pragma once

#include <arrow/record_batch.h>
#include <arrow/type.h>

#include <fstream>
#include <string>
#include <vector>

#include "common.h"
#include "formats/input.h"
#include "formats/output.h"

namespace tailrace {

struct FileRows {
    RowSchema schema;
    std::vector<Rows> batches;
};

inline FileRows read_file(std::string_view contents, const InputOptions& options = {}, const char* name = "rows") {
    const ScratchDirectory directory;
    std::ofstream{directory.path() / name, std::ios::binary} << contents;
    const auto stream = read_rows(directory.path() / name, options);
    FileRows file{stream->schema()};
    while (Rows rows = stream->next()) {
        EXPECT_EQ(rows->ValidateFull().ToString(), "OK");
        file.batches.push_back(std::move(rows));
    }
    return file;
}

inline std::string print(const FileRows& file, const OutputOptions& options = {}) {
    std::string printed;
    const auto writer = make_row_writer(options, file.schema, [&](std::string_view bytes) { printed += bytes; });
    for (const Rows& rows : file.batches) writer->write(rows);
    writer->finish();
    return printed;
}

}  // namespace tailrace
