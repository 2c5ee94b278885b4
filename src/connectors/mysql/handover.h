#pragma once

#include <filesystem>
#include <stop_token>
#include <string_view>

#include "change/cursor.h"
#include "connectors/mysql/connection.h"

// A worker that hangs, or is cut off, leaves its sessions with their transactions and locks. So in a cluster each
// connection of one piece of work has a badge, and its next owner ends all others that have it.
namespace tailrace::mysql {

// With the badge of `work` on `log` if `folder` is a cluster's, and otherwise as it is.
Address badged(Address address, const std::filesystem::path& folder, const LogId& log, std::string_view work);

// Takes a named lock, of the badge and the connection's id.
void put_on_badge(Connection& connection);

// Returns once no other session of the server has this one's badge.
void evict_others(Connection& connection, const std::stop_token& stop);

}  // namespace tailrace::mysql
