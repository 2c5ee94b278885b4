#pragma once

#include <string_view>
#include <vector>

#include "change/schema.h"
#include "pipeline/problem.h"
#include "pipeline/sink_options.h"

namespace tailrace {

// The settings that a kind of sink honours. The rest are refused for it, so that none is ever ignored.
struct SinkAbilities {
    std::string_view kind = "this kind of sink";
    bool uses_given_tables = false;     // schema: none
    bool makes_details = false;         // schema: full
    bool holds_schema_changes = false;  // on_schema_change: ignore and stop
    bool parks = false;                 // on_error: park
    bool drops = false;                 // allow_drops
    bool keeps_deleted_rows = false;    // Tenure::until
    bool lays_out_files = false;        // write and partition_by

    [[nodiscard]] Problems refusals(const SinkOptions& options) const;
    [[nodiscard]] Problems refusals(const std::vector<SchemaPtr>& tables) const;
};

}  // namespace tailrace
