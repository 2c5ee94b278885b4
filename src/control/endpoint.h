#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "change/rows.h"
#include "pipeline/sink.h"
#include "pipeline/sink_options.h"
#include "pipeline/source.h"
#include "pipeline/source_options.h"

namespace tailrace {

class CutoverSource;
class CutoverTarget;
class VerifySource;
class VerifyTarget;

// An address that a connector has understood.
struct Endpoint {
    std::string secret_address;
    std::string label;  // Safe to show. Two addresses with one label are taken for the same database.
    std::string database;

    // Each is empty if the connector cannot take that part.
    std::function<std::unique_ptr<Source>(SourceOptions)> make_source;
    std::function<std::unique_ptr<Sink>(SinkOptions)> make_sink;
    std::function<std::unique_ptr<VerifySource>(const SourceOptions&, const std::stop_token&)> make_verify_source;
    std::function<std::unique_ptr<VerifyTarget>(const SinkOptions&, const Feed&, const std::stop_token&)>
        make_verify_target;
    std::function<std::unique_ptr<CutoverSource>(const std::stop_token&)> make_cutover_source;
    std::function<std::unique_ptr<CutoverTarget>(const SinkOptions&, const Feed&, const std::stop_token&)>
        make_cutover_target;
    std::function<std::unique_ptr<RowStream>(const std::string& sql, const std::stop_token&)> query;

    // For the address of a file: one that names it from any folder, if a relative path starts at this one.
    std::function<std::string(const std::filesystem::path&)> anchored_at;
    bool is_changelog = false;  // As a target, it has `mode: changelog` for every table.
    bool sends_events = false;
    std::vector<std::filesystem::path> local_paths;  // The files and folders that the address names.
    Share::By finest_split = Share::By::none;        // As a target.
};

// Passed in by the one layer that knows the connectors. Throws a usage Error for an address that none takes.
using ResolveAddress = Endpoint (*)(const std::string&);

}  // namespace tailrace
