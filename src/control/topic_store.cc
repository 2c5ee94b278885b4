#include "control/topic_store.h"

#include <arrow/type.h>
#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <ranges>

#include "base/error_code.h"
#include "base/text.h"
#include "change/row_gatherer.h"
#include "topics/captured_topic.h"
#include "topics/names.h"

namespace tailrace {
namespace {

constexpr std::size_t names_shown_max = 10;

// <source>.<schema>.<table> has three.
std::vector<std::string> endings_of(const std::string& name) {
    std::vector<std::string> endings{name};
    for (std::size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
        endings.push_back(name.substr(dot + 1));
    }
    return endings;
}

// By name and not by log, so that a group notices a source that was dropped and synced again.
std::string groups_folder(const std::string& topic) {
    const XXH128_hash_t hash = XXH3_128bits(topic.data(), topic.size());
    return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

class StoreCatalog final : public SqlCatalog {
public:
    explicit StoreCatalog(TopicStore& store) : store_(store) {}

    Relation rows(const std::string& name) override { return find(name)->rows(); }
    Relation changes(const std::string& name) override { return find(name)->changes(); }

private:
    // SQL does not mind case, where that leaves no doubt.
    std::shared_ptr<Topic> find(const std::string& name) {
        try {
            return store_.find(name).topic;
        } catch (const Error& error) {
            if (error.code() != error_code::not_found) throw;
            std::vector<std::string> names = store_.names();
            std::erase_if(names, [&](const std::string& other) {
                return !std::ranges::contains(endings_of(lower_case(other)), lower_case(name));
            });
            if (names.size() != 1) throw;
            std::shared_ptr<Topic> topic = store_.find(names.front()).topic;
            if (topic->kind() == TopicKind::registered && topic->name().size() != name.size()) throw;
            return topic;
        }
    }

    TopicStore& store_;
};

}  // namespace

TopicStore::TopicStore(DataDirectory directory) : directory_(std::move(directory)), registry_(directory_.topics()) {}

std::vector<std::string> TopicStore::names() const {
    std::vector<std::string> names = registry_.names();
    for (const Found& table : captured()) names.push_back(table.handle.topic->name());
    std::ranges::sort(names);
    return names;
}

TopicHandle TopicStore::find(const std::string& name) { return look_up(name).handle; }

std::shared_ptr<RegisteredTopic> TopicStore::find_registered(const std::string& name) {
    if (std::shared_ptr<RegisteredTopic> topic = registry_.find(name)) return topic;
    const std::optional<Found> table = find_captured(name);
    if (!table) return nullptr;
    throw Error{ErrorKind::usage,
                fmt::format("'{}' names the captured table {}, which only its source can change", name,
                            table->handle.topic->name()),
                "Use another name."};
}

TopicSummary TopicStore::describe(const std::string& name) { return summary_of(look_up(name)); }

std::vector<TopicSummary> TopicStore::describe_all() {
    std::vector<TopicSummary> summaries;
    for (const std::string& name : registry_.names()) {
        if (const auto topic = registry_.find(name)) summaries.push_back(summary_of(found(topic)));
    }
    for (const Found& table : captured()) summaries.push_back(summary_of(table));
    std::ranges::sort(summaries, {}, &TopicSummary::name);
    return summaries;
}

std::string TopicStore::define(const std::string& name, const RowSchema& schema, const TopicRetention& retention,
                               const Interrupt& interrupt) {
    check_plain_name(name, "topic");
    find_registered(name);
    try {
        return registry_.define(name, schema, retention, interrupt);
    } catch (const Error& error) {
        throw error.within(fmt::format("cannot register '{}'", name));
    }
}

void TopicStore::add_columns(const std::string& name, const arrow::Schema& columns, const Interrupt& interrupt) {
    const RowSchema present = find(name).topic->columns();
    arrow::FieldVector fields = present->fields();
    for (const auto& field : columns.fields()) {
        if (!present->GetFieldByName(field->name())) fields.push_back(field->WithNullable(true));
    }
    define(name, arrow::schema(std::move(fields)), {}, interrupt);
}

Offset TopicStore::publish(const std::string& name, RowStream& rows, const PublishOptions& options) {
    const std::shared_ptr<RegisteredTopic> topic = find_registered(name);
    if (!topic) throw unknown_topic(name);
    return topic->publish(rows, options);
}

void TopicStore::drop(const std::string& name, bool if_exists, const Interrupt& interrupt) {
    if (!registry_.drop(name, interrupt) && !find_registered(name) && !if_exists) throw unknown_topic(name);
}

void TopicStore::drop_group(const std::string& topic, const std::string& group, bool if_exists,
                            const Interrupt& interrupt) {
    const TopicHandle handle = find(topic);
    if (tailrace::drop_group(handle.groups_directory, group, interrupt) || if_exists) return;
    throw Error{ErrorKind::usage, fmt::format("'{}' has no group '{}'", handle.topic->name(), printable(group)),
                "`tailrace topics` lists its groups.", error_code::not_found};
}

CollectedRows TopicStore::collect(const std::string& name, SubscribeOptions options,
                                  std::optional<std::uint64_t> max_entries, Timeout timeout,
                                  const Interrupt& interrupt) {
    Subscription subscription{find(name), options, interrupt};
    const RowSchema schema = subscription.schema();
    RowGatherer gatherer;
    for (std::uint64_t count = 0; !max_entries || count < *max_entries; ++count) {
        const std::deque<Rows>& entry = subscription.next_entry(timeout, interrupt);
        if (entry.empty()) break;
        if (subscription.schema() != schema) {
            // A column has been added. Only the topic knows what it holds in the earlier rows.
            options.from = subscription.start();
            return collect(name, std::move(options), max_entries, timeout, interrupt);
        }
        for (const Rows& rows : entry) gatherer.add(rows);
    }
    return {schema, gatherer.take_all()};
}

std::unique_ptr<RowStream> TopicStore::sql(std::string_view query, const std::stop_token& stop) {
    StoreCatalog catalog{*this};
    return run_sql(query, catalog, directory_.scratch(), stop);
}

std::vector<TopicStore::Found> TopicStore::captured() const {
    std::vector<Found> tables;
    for (const std::string& source : real_file_system().list(directory_.sources())) {
        if (!is_valid_name(source)) continue;
        const std::shared_ptr<const Log> log = find_local_log(directory_.log(source));
        if (!log) continue;
        for (CapturedTopic& table : captured_topics(source, log)) {
            const std::filesystem::path groups = directory_.groups() / groups_folder(table.topic->name());
            tables.push_back({{std::move(table.topic), directory_.log(source), groups}, std::move(table.key)});
        }
    }
    return tables;
}

std::optional<TopicStore::Found> TopicStore::find_captured(const std::string& name) const {
    std::vector<Found> tables = captured();
    const auto name_of = [](const Found& table) -> const std::string& { return table.handle.topic->name(); };
    const bool is_whole = std::ranges::contains(tables, name, name_of);
    std::erase_if(tables, [&](const Found& table) {
        return is_whole ? name_of(table) != name : !name_of(table).ends_with("." + name);
    });
    if (tables.size() < 2) return tables.empty() ? std::nullopt : std::optional{tables.front()};
    std::vector<std::string> names(std::from_range, std::views::transform(tables, name_of));
    std::ranges::sort(names);
    throw Error{ErrorKind::usage, fmt::format("'{}' could be any of {}", name, join(names)), "Give more of the name."};
}

TopicStore::Found TopicStore::look_up(const std::string& name) {
    if (const std::shared_ptr<RegisteredTopic> topic = registry_.find(name)) return found(topic);
    if (std::optional<Found> table = find_captured(name)) return *std::move(table);
    throw unknown_topic(name);
}

Error TopicStore::unknown_topic(const std::string& name) const {
    const std::vector<std::string> known = names();
    std::vector<std::string> candidates = registry_.names();
    for (const Found& table : captured()) candidates.append_range(endings_of(table.handle.topic->name()));
    std::string remedy = "Run `tailrace topics` to list them.";
    if (const std::optional<std::string> meant = nearest(name, candidates)) {
        remedy = fmt::format("Did you mean '{}'?", *meant);
    } else if (known.empty()) {
        remedy = fmt::format("{} has no topics: check the data directory, or make the topic first.",
                             directory_.root().string());
    } else if (known.size() <= names_shown_max) {
        remedy = fmt::format("Give one of: {}.", join(known));
    }
    // What is not a name may be an address, with its password.
    return {ErrorKind::usage, fmt::format("topic '{}' not found", is_plain_name(name) ? name : unless_address(name)),
            std::move(remedy), error_code::not_found};
}

TopicStore::Found TopicStore::found(const std::shared_ptr<RegisteredTopic>& topic) {
    return {{topic, topic->directory(), topic->directory() / "groups"}};
}

TopicSummary TopicStore::summary_of(const Found& found) {
    const Topic& topic = *found.handle.topic;
    return {topic.name(),      topic.kind(),    topic.id(), topic.log().begin(),
            topic.log().end(), topic.columns(), found.key,  list_groups(found.handle.groups_directory)};
}

}  // namespace tailrace
