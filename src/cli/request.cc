#include "cli/request.h"

#include <fmt/format.h>

#include "base/text.h"
#include "cli/connectors.h"

namespace tailrace::cli {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t smallest_segment = std::uint64_t{4} << 10U;

std::vector<TablePattern> to_patterns(const std::vector<std::string>& lists) {
    std::vector<TablePattern> patterns;
    for (const std::string& list : lists) {
        if (list.contains("://"))
            throw Error{ErrorKind::usage, "an address stands where tables should", "Put the tables after the option."};
        patterns.append_range(TablePattern::parse_list(list));
    }
    return patterns;
}

KeylessPolicy to_keyless(std::string_view text) {
    if (text == "refuse") return KeylessPolicy::refuse;
    if (text == "skip") return KeylessPolicy::skip;
    if (text == "insert-only") return KeylessPolicy::insert_only;
    if (text == "full") return KeylessPolicy::full;
    throw Error{ErrorKind::usage, "--keyless has an unknown value", "Give refuse, skip, insert-only or full."};
}

SchemaPolicy to_schema(std::string_view text) {
    if (text == "keys") return SchemaPolicy::keys;
    if (text == "none") return SchemaPolicy::none;
    throw Error{ErrorKind::usage, "--schema takes keys or none",
                "For the full definitions, load the output of `pg_dump --schema-only` into the target first."};
}

std::string to_name(const Arguments& arguments, const Endpoint& source) {
    if (!arguments.name) return name_from(source.database);
    if (is_valid_name(*arguments.name)) return *arguments.name;
    throw Error{ErrorKind::usage, "--name cannot be part of a slot's name",
                fmt::format("Use up to {} lower-case letters, digits and underscores.", longest_name)};
}

}  // namespace

SyncRequest to_request(const Arguments& arguments) {
    SyncRequest request{.directory = DataDirectory{arguments.data}, .source = resolve_address(arguments.source)};
    for (const std::string& target : arguments.targets) request.targets.push_back(resolve_address(target));
    request.source_options = {to_name(arguments, request.source),
                              {to_patterns(arguments.tables), to_patterns(arguments.exclude)},
                              to_keyless(arguments.keyless)};
    request.name_was_given = arguments.name.has_value();
    request.sink_options = {to_schema(arguments.schema)};
    request.once = arguments.once;
    request.copy_workers = arguments.copy_workers;
    request.retention = {parse_duration(arguments.retain_age, "--retain-age"),
                         parse_size(arguments.retain_size, "--retain-size")};
    request.log_options.segment_bytes = parse_size(arguments.segment_size, "--segment-size");
    if (request.log_options.segment_bytes < smallest_segment) {
        throw Error{ErrorKind::usage, "--segment-size is too small",
                    fmt::format("Give at least {}.", human_size(smallest_segment))};
    }
    // Retention frees whole segments, so a short one needs young segments.
    request.log_options.segment_age = std::clamp<std::chrono::seconds>(request.retention.age / 4, 1s, 1h);
    return request;
}

}  // namespace tailrace::cli
