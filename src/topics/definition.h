#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "change/rows.h"

namespace tailrace {

// With neither limit, a registered topic keeps everything.
struct TopicRetention {
    std::optional<std::chrono::seconds> age;
    std::optional<std::uint64_t> bytes;
};

// What a registered topic is, apart from its rows. Its bytes are laid out in docs/topic-format.md.
struct TopicDefinition {
    std::string id;
    RowSchema schema;
    int first_columns = 0;  // Those that it was registered with. A batch may lack the later ones.
    TopicRetention retention;
};

std::string encode_definition(const TopicDefinition& definition);
// `file` is for messages.
TopicDefinition decode_definition(std::string_view bytes, const std::filesystem::path& file);

// Throws a usage Error if it is past the limits of change/rows.h, or a column has no name of its own.
void check_schema(const arrow::Schema& schema);

// The topic's schema, followed by the new columns of `wanted`. Throws if `wanted` is not the same but for order,
// nullable columns that are new, and columns that were added later.
RowSchema widened_schema(const TopicDefinition& definition, const arrow::Schema& wanted);

// One message of Arrow's IPC format. The second gives null if the bytes are not one.
std::string encode_row_schema(const arrow::Schema& schema);
RowSchema decode_row_schema(std::string_view bytes);

}  // namespace tailrace
