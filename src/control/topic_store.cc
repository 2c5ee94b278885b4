#include "control/topic_store.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error_code.h"
#include "base/report.h"
#include "base/text.h"
#include "change/row_gatherer.h"
#include "control/captured_tables.h"
#include "log/common_files.h"
#include "topics/cut.h"
#include "topics/names.h"
#include "topics/row_fitter.h"
#include "views/definition.h"

namespace tailrace {
namespace {

constexpr std::size_t names_shown_max = 10;

TopicHandle handle_of(const std::shared_ptr<RegisteredTopic>& topic) {
    return {topic, topic->directory(), topic->directory() / "groups"};
}

// One that is kept open trails what other workers of a cluster have published.
std::shared_ptr<RegisteredTopic> find_to_read(TopicRegistry& registry, const std::string& name) {
    std::shared_ptr<RegisteredTopic> topic = registry.find(name);
    if (topic && common::is_shared(topic->directory())) topic->catch_up();
    return topic;
}

TopicSummary summary_of(const TopicHandle& handle) {
    const Topic& topic = *handle.topic;
    return {topic.name(),      topic.kind(),    topic.id(), topic.log().begin(),
            topic.log().end(), topic.columns(), handle.key, list_groups(handle.groups_directory)};
}

// The log cannot tell a quiet source from one that it has not kept up with.
std::vector<std::string> warnings_of_lag(const Topic& topic, std::optional<Timestamp> time) {
    const Log& log = topic.log();
    if (!time || topic.kind() != TopicKind::captured || log.offset_for_time(*time) < log.end()) return {};
    return {fmt::format("the log of {} has nothing as late as {}, so if it is behind its source, so is this answer",
                        topic.name(), captured::show_time(*time))};
}

}  // namespace

// However often a query names a topic, it sees it as of one moment.
class TopicStore::QueryCatalog final : public SqlCatalog {
public:
    QueryCatalog(TopicStore& store, std::stop_token stop, const std::optional<std::string>& as_of = {},
                 std::vector<std::string>* notes = nullptr)
        : store_(store),
          stop_(std::move(stop)),
          notes_(notes),
          as_of_(as_of.transform([&](const std::string& text) { return time_of(text, "--as-of"); })) {
        common::catch_up(store_.directory_.root());
    }

    Relation rows(const std::string& name) override { return as_of_ ? rows_at(name, *as_of_) : find(name)->rows(); }
    Relation changes(const std::string& name) override { return find(name)->changes(); }
    Relation changes_within(const std::string& name, const ChangeBounds& bounds) override {
        return find(name)->changes_within(bounds);
    }
    Relation rows_as_of(const std::string& name, const std::string& time) override {
        return rows_at(name, time_of(time, "the time of as_of()"));
    }

    std::shared_ptr<Topic> find(const std::string& name) {
        if (std::shared_ptr<Topic> topic = find_exactly(name)) return topic;
        // SQL does not mind case, where that leaves no doubt.
        std::set<std::string> spellings{std::from_range, store_.registry_.names()};
        spellings.insert_range(captured().endings());
        std::erase_if(spellings, [&](const std::string& other) { return lower_case(other) != lower_case(name); });
        if (std::shared_ptr<Topic> topic = spellings.size() == 1 ? find_exactly(*spellings.begin()) : nullptr) {
            return topic;
        }
        throw store_.unknown_topic(name);
    }

private:
    Relation rows_at(const std::string& name, Timestamp time) {
        for (const std::string& warning : warnings_of_lag(*find(name), time))
            notes_ != nullptr ? notes_->push_back(warning) : report::warning(warning);
        return find(name)->rows_as_of(time);
    }

    [[nodiscard]] Timestamp time_of(const std::string& text, std::string_view option) const {
        std::vector<std::string> notes;
        const Timestamp time = read_time(text, option, notes, now_);
        for (const std::string& note : notes) notes_ != nullptr ? notes_->push_back(note) : report::info(note);
        return time;
    }

    std::shared_ptr<Topic> find_exactly(const std::string& name) {
        std::shared_ptr<Topic>& topic = found_[name];
        if (topic) return topic;
        if (const auto registered = find_to_read(store_.registry_, name)) return topic = registered->as_of_now();
        return topic = captured().find(name).value_or(TopicHandle{}).topic;
    }

    const CapturedTables& captured() {
        return captured_ ? *captured_ : captured_.emplace(CapturedTables::for_query(store_.directory_, stop_));
    }

    TopicStore& store_;
    const std::stop_token stop_;
    std::vector<std::string>* const notes_;
    const Timestamp now_ = wall_time();
    const std::optional<Timestamp> as_of_;
    std::optional<CapturedTables> captured_;
    std::map<std::string, std::shared_ptr<Topic>> found_;
};

TopicStore::TopicStore(DataDirectory directory) : directory_(std::move(directory)), registry_(directory_.topics()) {}

std::vector<std::string> TopicStore::names() const {
    common::catch_up(directory_.root());
    std::vector<std::string> names = registry_.names();
    const CapturedTables captured{directory_};
    for (const TopicHandle& table : captured.all()) names.push_back(table.topic->name());
    std::ranges::sort(names);
    return names;
}

TopicHandle TopicStore::find(const std::string& name) {
    common::catch_up(directory_.root());
    if (const std::shared_ptr<RegisteredTopic> topic = find_to_read(registry_, name)) return handle_of(topic);
    if (std::optional<TopicHandle> table = CapturedTables{directory_}.find(name)) return *std::move(table);
    throw unknown_topic(name);
}

std::shared_ptr<RegisteredTopic> TopicStore::find_registered(const std::string& name) {
    common::catch_up(directory_.root());
    if (std::shared_ptr<RegisteredTopic> topic = registry_.find(name)) return topic;
    const std::optional<TopicHandle> table = CapturedTables{directory_}.find(name);
    if (!table) return nullptr;
    throw Error{
        ErrorKind::usage,
        fmt::format("'{}' names the captured table {}, which only its source can change", name, table->topic->name()),
        "Use another name."};
}

TopicSummary TopicStore::describe(const std::string& name) { return summary_of(find(name)); }

void TopicStore::for_each(const std::function<void(const TopicHandle&)>& visit) {
    common::catch_up(directory_.root());
    for (const std::string& name : registry_.names()) {
        if (const auto topic = find_to_read(registry_, name)) visit(handle_of(topic));
    }
    const CapturedTables captured{directory_};
    std::ranges::for_each(captured.all(), visit);
}

std::vector<TopicSummary> TopicStore::describe_all() {
    std::vector<TopicSummary> summaries;
    for_each([&](const TopicHandle& topic) { summaries.push_back(summary_of(topic)); });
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

void TopicStore::add_columns(const std::string& name, RowStream& rows, const Interrupt& interrupt) {
    const std::shared_ptr<RegisteredTopic> topic = find_registered(name);
    if (!topic) throw unknown_topic(name);
    const RowSchema present = topic->columns();
    const RowSchema given = rows.schema();
    arrow::FieldVector fields = present->fields();
    for (const auto& field : given->fields()) {
        if (!present->GetFieldByName(field->name())) fields.push_back(field->WithNullable(true));
    }
    if (fields.size() == present->fields().size()) return;
    TopicDefinition wider = topic->definition();
    wider.schema = arrow::schema(std::move(fields));
    const RowFitter fitter{wider, *given};
    while (const Rows batch = rows.next()) std::ignore = fitter.fit(*batch);
    define(name, wider.schema, {}, interrupt);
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

std::unique_ptr<RowStream> TopicStore::sql(std::string_view query, const std::stop_token& stop,
                                           const std::optional<std::string>& as_of, const SqlOptions& options) {
    QueryCatalog catalog{*this, stop, as_of, options.notes};
    return run_sql(query, catalog, options.scratch.empty() ? directory_.scratch() : options.scratch, stop,
                   options.memory_bytes);
}

ChangeAnswer TopicStore::changes(const std::string& name, const ChangeRequest& request, const std::stop_token& stop) {
    std::vector<std::string> notes;
    ChangeQuery query = to_query(request, notes);
    query.scratch = directory_.scratch();
    const std::shared_ptr<Topic> topic = QueryCatalog{*this, stop}.find(name);
    ChangeAnswer answer = topic->latest_changes(query);
    answer.warnings.append_range(warnings_of_lag(*topic, query.until));
    answer.notes = std::move(notes);
    return answer;
}

ChangeAnswer TopicStore::history(const std::string& name, const std::vector<std::string>& key,
                                 const ChangeRequest& request, const std::stop_token& stop) {
    std::vector<std::string> notes;
    const ChangeQuery query = to_query(request, notes);
    const std::shared_ptr<Topic> topic = QueryCatalog{*this, stop}.find(name);
    ChangeAnswer answer = topic->history(query, key);
    answer.warnings.append_range(warnings_of_lag(*topic, query.until));
    answer.notes = std::move(notes);
    return answer;
}

Error TopicStore::unknown_topic(const std::string& name) const {
    if (views::DefinitionFile{directory_.root()}.read().find(name) != nullptr) {
        return {ErrorKind::usage, fmt::format("topic '{}' not found: that view has not been filled", name),
                "`tailrace status` shows what it waits for, or why it has stopped.", error_code::not_found};
    }
    const std::vector<std::string> known = names();
    std::vector<std::string> candidates = registry_.names();
    candidates.append_range(CapturedTables{directory_}.endings());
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

}  // namespace tailrace
