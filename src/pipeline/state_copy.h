#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include "log/log.h"

// Copies of a row store or of the views' state, in the place that the record `state-copy` names. Each `store` here is
// the folder of one, as sources/shop/rows. A copy only saves work, so nothing here fails for want of one: it warns.
namespace tailrace {

// Throws unless it is a folder or a place on S3 that can be reached, with perhaps `endpoint`, `region` and `interval`.
void check_state_copy_address(const std::string& address);

// True in a cluster, or with a place for copies. A store that is lost is then brought back as it was, if it can be.
bool is_state_restored(const std::filesystem::path& store);

// What a store stands for.
struct StateStamp {
    Cursor cursor;                        // In its source's log.
    std::string era;                      // A copy of another era is of no use, so one of this is made at once.
    std::map<std::string, Offset> needs;  // By their ids, the logs that bring it up to date, and from where.
};

// Driven by one thread, and uploads on another.
class StateCopier {
public:
    explicit StateCopier(std::filesystem::path store) : store_(std::move(store)) {}

    [[nodiscard]] std::optional<StateStamp> newest() const;
    // Downloads that one into a folder beside the store, which is then the caller's.
    [[nodiscard]] std::optional<std::filesystem::path> fetch(const std::stop_token& stop) const;

    // Cheap unless a copy is due. Then `make` must make a folder of files that stay as they are.
    void offer(const StateStamp& stamp, const std::function<void(const std::filesystem::path&)>& make);
    // There is no store as of `offset`, so an earlier copy goes.
    void withdraw(Offset offset);

private:
    [[nodiscard]] bool is_time_to_look();
    void in_background(std::function<void(const std::stop_token&)> work);

    const std::filesystem::path store_;
    Clock::time_point next_look_;
    std::atomic<bool> is_busy_ = false;
    std::map<std::string, std::string> known_hashes_;  // The other thread's, as is the next.
    std::string last_warning_;
    std::jthread thread_;
};

// Where the store's copy needs `log` from, or the log's end.
Offset floor_for_copy(const Log& log, const std::filesystem::path& store);

// For a source that is being dropped.
void remove_state_copy(const std::filesystem::path& store);

}  // namespace tailrace
