#include "control/captured_tables.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>

#include "base/text.h"
#include "control/source_log.h"
#include "log/common_files.h"
#include "topics/captured_topic.h"
#include "views/definition.h"

namespace tailrace {
namespace {

// By name and not by log, so that a group notices a source that was dropped and synced again.
std::string groups_folder(const std::string& topic) {
    const XXH128_hash_t hash = XXH3_128bits(topic.data(), topic.size());
    return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace

CapturedTables::CapturedTables(const DataDirectory& directory, const std::optional<std::stop_token>& query_stop) {
    for (const std::string& source : common::list(directory.sources())) {
        if (!is_valid_name(source)) continue;
        const std::shared_ptr<const Log> log =
            find_source_log(directory, source, query_stop.value_or(std::stop_token{}));
        if (!log) continue;
        for (CapturedTopic& table :
             query_stop ? captured_topics_for_query(source, log, *query_stop) : captured_topics(source, log)) {
            const std::filesystem::path groups = directory.groups() / groups_folder(table.topic->name());
            tables_.push_back(
                {std::move(table.topic), directory.log(source), groups, std::move(table.key), table.schema});
        }
    }
}

std::optional<TopicHandle> CapturedTables::find(const std::string& name) const {
    // A view hides a table of its name.
    const std::string as_view = fmt::format("{}.{}.{}", views::source_name, views::schema_name, name);
    const auto whole = [&](const TopicHandle& table) {
        return table.topic->name() == name || table.topic->name() == as_view;
    };
    const bool is_whole = std::ranges::any_of(tables_, whole);
    std::optional<TopicHandle> found;
    std::vector<std::string> names;
    for (const TopicHandle& table : tables_) {
        if (is_whole ? !whole(table) : !table.topic->name().ends_with("." + name)) continue;
        found = table;
        names.push_back(table.topic->name());
    }
    if (names.size() < 2) return found;
    std::ranges::sort(names);
    throw Error{ErrorKind::usage, fmt::format("'{}' could be any of {}", name, join(names)), "Give more of the name."};
}

std::vector<std::string> CapturedTables::endings() const {
    std::vector<std::string> endings;
    for (const TopicHandle& table : tables_) {
        const std::string& name = table.topic->name();
        endings.push_back(name);
        for (std::size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
            endings.push_back(name.substr(dot + 1));
        }
    }
    return endings;
}

}  // namespace tailrace
