// claim := format, space, worker id, space, worker name
#include "control/claims.h"

#include <fmt/format.h>

#include "base/random.h"

namespace tailrace {
namespace {

constexpr std::string_view claim_opening = "1 ";
constexpr std::size_t worker_id_digits = 16;
// Allows for a few lost heartbeats, and for clocks that differ by seconds.
constexpr std::chrono::seconds silent_after{10};

}  // namespace

const std::string& own_worker_id() {
    static const std::string id = random_hex(worker_id_digits);
    return id;
}

std::string task_of(const std::string& source, const std::string& sink) { return source + "/" + sink; }

std::string claim_key(const std::string& task) { return "claims/" + task; }

std::optional<Claim> read_claim(const Commons& commons, const std::string& task) {
    const std::string text = commons.read(claim_key(task)).value_or("");
    const std::size_t name_start = claim_opening.size() + worker_id_digits + 1;
    if (!text.starts_with(claim_opening) || text.size() < name_start) return std::nullopt;
    return Claim{text.substr(claim_opening.size(), worker_id_digits), text.substr(name_start)};
}

void stake_claim(Commons& commons, const std::string& task, const std::string& worker_name) {
    commons.edit(claim_key(task), [&](Commons::Value& claim) {
        claim = fmt::format("{}{} {}", claim_opening, own_worker_id(), worker_name);
    });
}

bool is_claimed_by(const Commons& commons, const std::string& task, const std::string& worker_id) {
    return read_claim(commons, task).value_or(Claim{}).worker_id == worker_id;
}

Error no_longer_ours(const std::string& source) {
    return {ErrorKind::passing, fmt::format("source {} is not this worker's to run", source),
            "`tailrace status` shows which worker has it."};
}

std::optional<Claim> live_claim(const Commons& commons, const std::string& task) {
    std::optional<Claim> claim = read_claim(commons, task);
    const std::optional<Commons::Notice> beat =
        claim ? commons.notice(heartbeat_prefix + claim->worker_id) : std::nullopt;
    if (!beat || wall_time() - beat->posted > silent_after) claim.reset();
    return claim;
}

bool is_being_run(const DataDirectory& directory, const std::string& source) {
    const CommonPlace place = common_place(directory.root());
    return place ? live_claim(*place.commons, source).has_value() : FileLock::is_held(directory.running(source));
}

}  // namespace tailrace
