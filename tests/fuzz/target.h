#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "change/frame.h"

// What each fuzz target defines. entry.cc connects it to libFuzzer.
namespace tailrace::fuzz {

// Well-formed inputs to start from.
std::vector<std::string> seeds();

// May refuse `input` with an Error. One of ErrorKind::bug is a finding, as is any other exception.
void examine(std::string_view input);

// Calls `visit(type, cell)` for every cell of a frame, old images included.
template <typename Visit>
void for_each_cell(const Frame& frame, Visit visit) {
    for (const ChangeBatch& batch : frame.batches) {
        for (std::size_t index = 0; index < batch.size; ++index) {
            const Change change{&batch, index};
            for (std::size_t i = 0; i < batch.columns.size(); ++i) {
                visit(batch.schema->columns[i].type, change.row()[i]);
                visit(batch.schema->columns[i].type, change.origin()[i]);
            }
        }
    }
}

}  // namespace tailrace::fuzz
