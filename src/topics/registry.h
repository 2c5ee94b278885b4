#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "topics/registered_topic.h"

namespace tailrace {

// The registered topics in one directory, which other processes may change at any moment. Safe to call from any thread.
class TopicRegistry {
public:
    explicit TopicRegistry(std::filesystem::path directory) : directory_(std::move(directory)) {}

    // In order.
    [[nodiscard]] std::vector<std::string> names() const;
    // As it is defined now. Null if there is none.
    std::shared_ptr<RegisteredTopic> find(const std::string& name);

    // Makes the topic, or gives an existing one the new columns of `schema` and the limits that are set. Returns its
    // id.
    std::string define(const std::string& name, const RowSchema& schema, const TopicRetention& retention,
                       const Interrupt& interrupt);
    // Takes its rows and groups with it. False if there is none.
    bool drop(const std::string& name, const Interrupt& interrupt);

private:
    // Tells one definition file from the next: its inode, and the seconds and nanoseconds of its last change.
    // In a cluster, its version alone.
    using Stamp = std::tuple<std::uint64_t, std::int64_t, std::int64_t>;

    struct OpenTopic {
        Stamp stamp;
        std::unique_ptr<File> definition;  // Kept open, so that no later one can have its inode.
        std::shared_ptr<RegisteredTopic> topic;
    };

    [[nodiscard]] std::filesystem::path definition_path(const std::string& name) const;
    // Nothing if there is no such topic.
    [[nodiscard]] std::optional<Stamp> stamp_of(const std::string& name) const;
    [[nodiscard]] std::unique_ptr<File> lock(const Interrupt& interrupt) const;
    std::string define_in_cluster(const std::string& name, const TopicDefinition& wanted);
    bool drop_in_cluster(const std::string& name);
    void finish_drops() const;
    void keep_open(const std::string& name, OpenTopic topic);

    const std::filesystem::path directory_;
    std::mutex mutex_;  // Guards open_.
    std::map<std::string, OpenTopic> open_;
};

}  // namespace tailrace
