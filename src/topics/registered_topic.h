#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "topics/publisher.h"
#include "topics/topic.h"

namespace tailrace {

// A topic that applications publish to, under one definition.
class RegisteredTopic final : public Topic {
public:
    // Null if `directory` holds no log.
    static std::shared_ptr<RegisteredTopic> open(std::string name, const TopicDefinition& definition,
                                                 const std::filesystem::path& directory);

    RegisteredTopic(std::string name, TopicDefinition definition, std::filesystem::path directory,
                    std::shared_ptr<SharedLog> log);

    [[nodiscard]] const std::string& name() const override { return name_; }
    [[nodiscard]] TopicKind kind() const override { return TopicKind::registered; }
    [[nodiscard]] std::string id() const override { return definition_.id; }
    [[nodiscard]] RowSchema columns() const override { return definition_.schema; }
    [[nodiscard]] const Log& log() const override { return *log_; }
    [[nodiscard]] std::unique_ptr<TopicReader> read_from(Offset offset, WithOffsets with_offsets) const override;
    [[nodiscard]] Relation rows() const override { return relation(WithOffsets::no); }
    [[nodiscard]] Relation changes() const override { return relation(WithOffsets::yes); }
    [[nodiscard]] Relation rows_as_of(Timestamp time) const override;

    [[nodiscard]] const TopicDefinition& definition() const { return definition_; }
    // Its log's. It goes when the topic is dropped.
    [[nodiscard]] const std::filesystem::path& directory() const { return directory_; }
    // For one query: its relations all end where the log ends now.
    [[nodiscard]] std::shared_ptr<Topic> as_of_now() const;
    Offset publish(RowStream& rows, const PublishOptions& options);
    // In a cluster, makes the log end after every publish that has returned on any worker.
    void catch_up() { log_->recover_if_idle(); }
    Offset seal() { return publisher_.seal(); }

private:
    [[nodiscard]] Relation relation(WithOffsets with_offsets, std::optional<Offset> before = {}) const;

    const std::string name_;
    const TopicDefinition definition_;
    const std::filesystem::path directory_;
    const std::shared_ptr<SharedLog> log_;
    Publisher publisher_;
    std::optional<Offset> query_end_;
};

}  // namespace tailrace
