#pragma once

#include <filesystem>
#include <stop_token>
#include <string_view>

#include "change/cursor.h"
#include "connectors/postgres/connection.h"

// A worker that hangs, or is cut off, leaves its backends with a slot, a snapshot or locks. So in a cluster each
// connection of one piece of work has a badge, and its next owner ends all others that have it.
namespace tailrace {
class Recorder;
}

namespace tailrace::postgres {

// With the badge of `work` on `log` if `folder` is a cluster's, and otherwise as it is.
Address badged(Address address, const std::filesystem::path& folder, const LogId& log, std::string_view work);

// Returns once no other backend of the database has the badge of `address`, which made the connection.
void evict_others(Connection& connection, const Address& address, const std::stop_token& stop);

// The same, unless the log has a newer writer. If it gets one later, that one will find this connection.
void evict_former_owners(Connection& control, const Address& address, Recorder& recorder, const std::stop_token& stop);

}  // namespace tailrace::postgres
