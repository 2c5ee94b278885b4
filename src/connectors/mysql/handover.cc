#include "connectors/mysql/handover.h"

#include <fmt/format.h>
#include <xxhash.h>

#include "base/time.h"
#include "connectors/mysql/sql.h"
#include "log/commons.h"

namespace tailrace::mysql {
namespace {

using namespace std::chrono_literals;

constexpr auto patience_for_eviction = 10s;
constexpr auto eviction_poll = 50ms;
constexpr std::string_view no_such_thread = "1094";
constexpr std::string_view not_own_thread = "1095";
constexpr std::string_view not_supported = "1235";

// A user sees its own sessions, and may end them, with no privilege.
constexpr const char* others_query = R"(
SELECT id FROM information_schema.processlist WHERE id <> connection_id() AND is_used_lock(concat({}, id)) = id)";

// Some releases of Galera have no named locks. There the old sessions stay until the server finds them gone.
Rows with_named_locks(Connection& connection, const std::string& sql) {
    try {
        return connection.query(sql);
    } catch (const Error& error) {
        if (error.code() != not_supported) throw;
        return {};
    }
}

void end_session(Connection& connection, const std::string& id) {
    try {
        connection.execute("KILL " + id);
    } catch (const Error& error) {
        if (error.code() == no_such_thread) return;
        if (error.code() != not_own_thread) throw;
        throw Error{ErrorKind::passing, "cannot end the connections of the last worker: " + error.message(),
                    "Give every worker the same user, or stop that worker."};
    }
}

}  // namespace

Address badged(Address address, const std::filesystem::path& folder, const LogId& log, std::string_view work) {
    if (!common_place(folder)) return address;
    const std::string name = fmt::format("{} {} {}", log.hex, address.database, work);
    address.badge = fmt::format("tailrace {:016x} ", XXH3_64bits(name.data(), name.size()));
    return address;
}

void put_on_badge(Connection& connection) {
    const std::string& badge = connection.reached().badge;
    if (!badge.empty())
        with_named_locks(connection, fmt::format("SELECT get_lock(concat({}, connection_id()), 0)", literal(badge)));
}

void evict_others(Connection& connection, const std::stop_token& stop) {
    const Address& address = connection.reached();
    if (address.badge.empty()) return;
    for (const auto deadline = Clock::now() + patience_for_eviction;; sleep_for(eviction_poll, stop)) {
        const Rows others = with_named_locks(connection, fmt::format(others_query, literal(address.badge)));
        if (others.empty()) return;
        for (const std::vector<std::string>& other : others) end_session(connection, other[0]);
        if (Clock::now() < deadline) continue;
        throw Error{ErrorKind::passing, fmt::format("connection {} at {}, of the last worker, has not ended yet",
                                                    others[0][0], address.label)};
    }
}

}  // namespace tailrace::mysql
