#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "log/local_log.h"

// The small files and the logs of a data directory: on its disk, or in a worker's, among the cluster's commons.
namespace tailrace::common {

using Contents = std::optional<std::string>;  // Nothing if there is no such file.

Contents read(const std::filesystem::path& path);
// Durable on return. On a disk, the caller keeps other writers out.
void write(const std::filesystem::path& path, const Contents& contents);
// Atomic and durable. On a disk it holds `lock`. In a cluster, `change` is called again if another worker came first.
void edit(const std::filesystem::path& path, const std::filesystem::path& lock,
          const std::function<void(Contents&)>& change);
// The names in a folder, in no order.
std::vector<std::string> list(const std::filesystem::path& folder);
// Differs once the file may have changed. Empty if there is none.
std::string stamp(const std::filesystem::path& path);
// In a cluster, removes the files, notices and logs under a folder. What is on the disk stays.
void forget(const std::filesystem::path& folder);

// True under a worker's directory.
bool is_shared(const std::filesystem::path& path);
// In a cluster, waits until reads show every write that has returned on any worker.
void catch_up(const std::filesystem::path& path);

// For what is only shown, and written anew within moments.
Contents read_notice(const std::filesystem::path& path);
void post_notice(const std::filesystem::path& path, std::string_view contents);

// As those of log/local_log.h.
std::unique_ptr<SharedLog> find_log(const std::filesystem::path& folder, const LocalLogOptions& options = {},
                                    const std::stop_token& stop = {});
std::unique_ptr<Log> open_log(const std::filesystem::path& folder, const LocalLogOptions& options = {},
                              const std::stop_token& stop = {});
bool log_exists(const std::filesystem::path& folder);

}  // namespace tailrace::common
