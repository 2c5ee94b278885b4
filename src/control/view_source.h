#pragma once

#include <string>
#include <vector>

#include "control/request.h"
#include "views/definition.h"
#include "views/site.h"

// The views of a data directory, as one of its sources.
namespace tailrace {

// In the record of a sink of that source: the views that it takes. Without it, it takes all.
inline constexpr const char* views_key = "views";

// By its label, since a source from before there were views may have the name.
inline bool is_views(std::string_view label) { return label == views::source_address; }

views::Site view_site(const DataDirectory& directory);
Endpoint views_endpoint(const DataDirectory& directory);
SyncRequest request_views(const DataDirectory& directory, ResolveAddress resolve);

// The sink as the views' source has it.
TargetRequest request_view_target(const std::string& name, Definition definition, const std::vector<std::string>& views,
                                  ResolveAddress resolve);
TargetRequest request_declared(const views::DeclaredSink& sink, ResolveAddress resolve);
// The sinks that were last run with that view among theirs.
std::vector<std::string> sinks_taking(const DataDirectory& directory, const std::string& view);
// An entry for each of the views, and for no other.
void narrow_to_views(TargetRequest& target, std::string_view views);
// For another source of the same sink, so that it does not miss these among its tables.
void leave_to_views(TargetRequest& target, const std::vector<std::string>& views);

}  // namespace tailrace
