#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "log/local_log.h"

namespace tailrace {

// One worker's share of some numbered slots. It is a member for as long as this lives.
class Membership {
public:
    virtual ~Membership() = default;
    // Call often, from one thread. `release` is given the slots that this worker is losing, and others get them when it
    // returns, or have them already if this worker was taken for dead.
    virtual void poll(Clock::duration timeout, const std::function<void(const std::set<int>&)>& release) = 0;
    [[nodiscard]] virtual const std::set<int>& slots() const = 0;
    // Slots never become fewer.
    virtual void expect_slots(int count) = 0;
};

// What the workers of a cluster hold in common, in place of one data directory. Safe to call from any thread. A call
// that needs the cluster throws a passing Error if that is out of reach for some seconds.
class Commons {
public:
    using Value = std::optional<std::string>;

    struct Notice {
        std::string text;
        std::int64_t serial = 0;  // Later notices have higher ones, whatever their keys.
        Timestamp posted;         // By its writer's clock.
    };

    // Driven by one thread.
    class Watch {
    public:
        virtual ~Watch() = default;
        // True once there is news since it was last true. False on the timeout or a stop.
        virtual bool wait(Clock::duration timeout, const std::stop_token& stop) = 0;
    };

    virtual ~Commons() = default;

    // Safe to show.
    [[nodiscard]] virtual std::string label() const = 0;
    // Reads are answered from memory, and trail other workers' writes by moments. After this they trail none that had
    // returned.
    virtual void refresh(Clock::duration patience) = 0;
    // Of the records and notices whose keys start with any of these.
    virtual std::unique_ptr<Watch> watch(std::vector<std::string> prefixes) = 0;

    // Records are durable.
    [[nodiscard]] virtual Value read(const std::string& key) const = 0;
    [[nodiscard]] virtual std::vector<std::string> keys(const std::string& prefix) const = 0;
    // Counts the changes to it, its removal too.
    [[nodiscard]] virtual std::uint64_t version(const std::string& key) const = 0;
    // Atomic across workers: `change` is called again if another came first. Nothing is stored if it throws.
    virtual void edit(const std::string& key, const std::function<void(Value&)>& change) = 0;

    // Notices may be lost, and the last one stands. Posting neither waits nor fails.
    virtual void post(const std::string& key, const Value& text) = 0;
    [[nodiscard]] virtual std::optional<Notice> notice(const std::string& key) const = 0;
    [[nodiscard]] virtual std::vector<std::string> notice_keys(const std::string& prefix) const = 0;

    // Null if there is none. Its waits throw Stopped once `stop` has fired.
    virtual std::unique_ptr<SharedLog> find_log(const std::string& key, const LocalLogOptions& options,
                                                const std::stop_token& stop) = 0;
    [[nodiscard]] virtual bool has_log(const std::string& key) const = 0;
    // Unless there is one.
    virtual void make_log(const std::string& key) = 0;
    // Makes one with the id of `from`, and its entries from the restart point at or before `first`, under the same
    // cursors. Nothing may be writing to either. It appears whole or not at all, and replaces an earlier such copy.
    virtual void copy_log(const std::string& key, const Log& from, Offset first, const std::stop_token& stop) = 0;
    virtual void remove_log(const std::string& key) = 0;
    // `guard` is called with a log's key before Log::open_writer() fences its last writer, and may throw.
    virtual void guard_writers(std::function<void(const std::string&)> guard) = 0;

    // The slots of each `kind` are spread evenly by themselves.
    virtual std::unique_ptr<Membership> join(const std::string& kind, const std::string& worker) = 0;
};

// From now on, in this process, the logs and common files under `root` are those of the cluster.
void mount_commons(const std::filesystem::path& root, std::shared_ptr<Commons> commons);
// The file that makes a data directory a worker's. It holds the cluster's address.
std::filesystem::path cluster_link(const std::filesystem::path& root);

// A path under a mounted directory. Its key is the rest of the path, as in "sources/shop/log".
struct CommonPlace {
    Commons* commons = nullptr;
    std::string key;

    explicit operator bool() const { return commons != nullptr; }
};
CommonPlace common_place(const std::filesystem::path& path);

}  // namespace tailrace
