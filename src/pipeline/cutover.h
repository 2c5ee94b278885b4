#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "pipeline/cutover_side.h"
#include "pipeline/sink_options.h"
#include "pipeline/verify.h"

namespace tailrace {

struct Migration {
    VerifiedSink sink;
    CutoverSource* source = nullptr;
    CutoverTarget* target = nullptr;
    SchemaPolicy schema = SchemaPolicy::keys;
};

struct CutoverReport {
    std::vector<std::string> sequences;
    std::vector<TableVerdict> verdicts;
    std::vector<std::string> missing_details;
    std::vector<DatabaseObject> not_copied;
    Problems problems;

    // The application may move.
    [[nodiscard]] bool is_ready() const;
};

// Readies the target for the application. Throws if the source is written to at any point. It can be run again.
CutoverReport cut_over(const Migration& migration, const std::stop_token& stop);

}  // namespace tailrace
