#include "connectors/postgres/handover.h"

#include <fmt/format.h>
#include <xxhash.h>

#include "connectors/postgres/errors.h"
#include "log/commons.h"
#include "pipeline/recorder.h"

namespace tailrace::postgres {
namespace {

using namespace std::chrono_literals;

constexpr auto patience_for_eviction = 10s;
constexpr auto eviction_poll = 50ms;

// pg_locks shows a key of 64 bits in two halves.
constexpr const char* eviction_query = R"(
SELECT pid, pg_terminate_backend(pid) FROM (
  SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1 AND pid <> pg_backend_pid()
    AND (classid::bigint << 32 | objid::bigint) = $1
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) OFFSET 0) others)";

Result signal_others(Connection& connection, std::int64_t badge) {
    try {
        return connection.query(eviction_query, {std::to_string(badge)});
    } catch (const Error& error) {
        if (error.code() != sqlstate::insufficient_privilege) throw;
        throw Error{ErrorKind::passing, "cannot end the connections of the last worker: " + error.message(),
                    "Let the role call pg_terminate_backend, and if that worker had another role, grant it "
                    "pg_signal_backend. Or stop that worker."};
    }
}

}  // namespace

Address badged(Address address, const std::filesystem::path& folder, const LogId& log, std::string_view work) {
    if (!common_place(folder)) return address;
    const std::string name = fmt::format("tailrace {} {}", log.hex, work);
    address.badge = static_cast<std::int64_t>(XXH3_64bits(name.data(), name.size()) >> 1U);
    return address;
}

// A backend whose socket is full blocks as it says goodbye, and takes a second signal.
void evict_others(Connection& connection, const Address& address, const std::stop_token& stop) {
    if (!address.badge) return;
    for (const auto deadline = Clock::now() + patience_for_eviction;; sleep_for(eviction_poll, stop)) {
        const Result others = signal_others(connection, *address.badge);
        if (others.empty()) return;
        if (Clock::now() < deadline) continue;
        throw Error{ErrorKind::passing, fmt::format("pid {} at {}, of the last worker, has not ended yet",
                                                    others.first().text(), address.label())};
    }
}

void evict_former_owners(Connection& control, const Address& address, Recorder& recorder, const std::stop_token& stop) {
    if (!address.badge) return;
    recorder.expect_unfenced();
    evict_others(control, address, stop);
}

}  // namespace tailrace::postgres
