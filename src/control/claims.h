#pragma once

#include <optional>
#include <string>

#include "control/data_directory.h"
#include "log/commons.h"

// Which worker of a cluster has taken up which task. The consumer group decides that. A claim tells everyone else, and
// lets a worker that was taken for dead find out before it gets in its successor's way.
namespace tailrace {

struct Claim {
    std::string worker_id;
    std::string worker_name;
};

// Drawn at random for each process.
const std::string& own_worker_id();

// A source's task is its name.
std::string task_of(const std::string& source, const std::string& sink);
std::string claim_key(const std::string& task);
std::optional<Claim> read_claim(const Commons& commons, const std::string& task);
void stake_claim(Commons& commons, const std::string& task, const std::string& worker_name);
bool is_claimed_by(const Commons& commons, const std::string& task, const std::string& worker_id);
// Passing, for a worker whose source has moved.
Error no_longer_ours(const std::string& source);

inline constexpr const char* heartbeat_prefix = "workers/";
// The claim, if its worker has been heard of lately.
std::optional<Claim> live_claim(const Commons& commons, const std::string& task);
// On one machine or in a cluster.
bool is_being_run(const DataDirectory& directory, const std::string& source);

}  // namespace tailrace
