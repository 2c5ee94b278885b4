#pragma once

#include <string>
#include <vector>

#include "control/catalog.h"
#include "control/request.h"

// From a sink with `split` to its parts, NAME_1 to NAME_N. All that makes one a part is in its Definition.
namespace tailrace {

inline constexpr std::string_view split_by_setting = "split.by";
inline constexpr std::string_view split_parts_setting = "split.parts";
inline constexpr std::string_view split_part_setting = "split.part";  // Not for users.

// Throws a usage Error for a split that its target or its other settings rule out. Gives a part its share.
void take_share(TargetRequest& target);

// Its parts, or itself if it is not split.
std::vector<TargetRequest> parts_of(const TargetRequest& whole, ResolveAddress resolve);
// Throws a usage Error if one of `known`, the sinks of its source, has run under its name with another split.
void expect_same_split(const TargetRequest& whole, const std::vector<SinkRecord>& known);

// As the user has named it: a part's name without its number.
std::string whole_name(const std::string& name, const Definition& definition);
// True if `name` is the sink's own, or that of which it is a part.
inline bool answers_to(const SinkRecord& sink, const std::string& name) {
    return sink.name == name || whole_name(sink.name, sink.definition) == name;
}

}  // namespace tailrace
