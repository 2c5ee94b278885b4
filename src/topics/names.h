#pragma once

#include <string_view>

// The name of a registered topic or of a group is also that of its file.
namespace tailrace {

bool is_plain_name(std::string_view name);
// Throws a usage Error with the rule. `what` is "topic" or "group".
void check_plain_name(std::string_view name, std::string_view what);

}  // namespace tailrace
