#include "migrations/sink_connector.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "control/connectors.h"
#include "control/view_source.h"
#include "migrations/topic_collection.h"
#include "records/properties.h"

namespace tailrace::migrations {
namespace {

class SinkDeclaration {
public:
    SinkDeclaration(const std::string& name, const PropertyList& properties, const std::filesystem::path& file,
                    Draft& draft)
        : config_{.name = name, .file = file}, draft_(draft) {
        for (const auto& [key, property] : properties) {
            config_.keys[key] = property.value;
            config_.lines[key] = property.line;
        }
        config_.keys["name"] = name;
    }

    views::DeclaredSink declare() {
        if (!config_.is_own() && !config_.value("connector.class").ends_with("JdbcSinkConnector"))
            refuse("connector.class", "is not supported",
                   "Use a JDBC sink, or tailrace.Sink with a `url` for any other target.");
        if (config_.value("connector.class") == own_source_class)
            refuse("connector.class", "is a source's", "Use tailrace.Sink.");
        for (const char* key : {"topics.regex", "transforms"}) {
            if (!config_.value(key).empty())
                refuse(key, "is not supported in a migration", "List the topics, and do the rest in their SELECT.");
        }
        const std::string list = config_.is_own() && config_.keys.contains("from") ? "from" : "topics";
        std::vector<std::string> taken;
        std::vector<ConnectorConfig> configs;
        for (const std::string& topic : records::split_on(config_.value(list), ',')) {
            const std::string view = view_of_topic(topic, draft_);
            if (view.empty()) {
                refuse(list, fmt::format("has {}, which no SELECT writes", unless_address(topic)),
                       "A migration's sink takes views. Make one with CREATE TABLE .. AS SELECT * FROM it.");
            }
            if (std::ranges::contains(taken, view)) continue;
            taken.push_back(view);
            if (!config_.is_own()) configs.push_back(jdbc_for(view, topic));
        }
        if (taken.empty()) refuse(list, "is missing", "List the streams and tables that it takes.");
        if (config_.is_own()) configs.push_back(own_for(taken, list));

        Definition definition = translate(configs);
        views::DeclaredSink sink{config_.name, std::move(definition.secret_address), std::move(definition.settings),
                                 taken};
        const auto refers = [](const auto& setting) { return has_references(setting.second); };
        if (!has_references(sink.secret_address) && std::ranges::none_of(sink.settings, refers))
            request_declared(sink, draft_.resolve);
        return sink;
    }

private:
    [[noreturn]] void refuse(const std::string& key, std::string_view what, std::string remedy) const {
        const auto line = config_.lines.find(key);
        if (line == config_.lines.end()) throw Error{ErrorKind::usage, key + " is missing", std::move(remedy)};
        throw Refusal{line->second, fmt::format("{} {}", key, what), std::move(remedy)};
    }

    Definition translate(const std::vector<ConnectorConfig>& configs) {
        Configuration parts;
        try {
            std::vector<ConnectorFile> files;
            files.reserve(configs.size());
            for (const ConnectorConfig& config : configs) files.push_back(to_connector_file(config));
            // They are taken for readers of Kafka, which name each table after its topic. That source is not used.
            add_connectors(files, "kafka://unused", draft_.resolve, parts);
        } catch (const Error& error) {
            throw PlacedError{error};
        }
        if (!parts.errors.empty()) throw PlacedError{parts.errors.front()};
        for (const Problem& warning : parts.warnings) {
            if (!std::ranges::contains(draft_.warnings, warning.message, &Problem::message))
                draft_.warnings.push_back(warning);
        }
        return parts.sinks.at(0).definition;
    }

    // ksqlDB's names are in upper case, and a view's columns are not.
    [[nodiscard]] std::string as_columns(const std::string& key, const views::Compiled& view) const {
        const std::vector<std::string> columns = column_names(view);
        std::vector<std::string> fields = records::split_on(config_.value(key), ',');
        for (std::string& field : fields) {
            const std::string* column = find_name(columns, field);
            if (column == nullptr && key.ends_with(".fields"))
                refuse(key,
                       fmt::format("has {}, which is no column of {}", unless_address(field), view.definition().name),
                       "Give any of: " + join(columns) + ".");
            if (column != nullptr) field = *column;
        }
        return join(fields, ",");
    }

    [[nodiscard]] ConnectorConfig jdbc_for(const std::string& view, const std::string& topic) const {
        ConnectorConfig config = config_;
        const bool is_debeziums = config.value("connector.class").starts_with("io.debezium.");
        const auto spelling = [&](const char* confluents, const char* debeziums) -> std::string {
            return config.keys.contains(confluents) || (!is_debeziums && !config.keys.contains(debeziums)) ? confluents
                                                                                                           : debeziums;
        };
        config.keys["topics"] = view;
        std::string& table =
            config.keys.try_emplace(spelling("table.name.format", "collection.name.format"), "${topic}").first->second;
        table = records::replace_all(table, "${topic}", is_debeziums ? records::replace_all(topic, ".", "_") : topic);

        const views::CompiledPtr compiled = draft_.compile(*draft_.definitions.find(view));
        const std::string fields = spelling("pk.fields", "primary.key.fields");
        for (const std::string& key :
             std::vector<std::string>{fields, "fields.whitelist", "field.include.list", "field.exclude.list"}) {
            if (config.keys.contains(key)) config.keys[key] = as_columns(key, *compiled);
        }
        const views::Collection* collection = draft_.find(view);
        const std::string mode_key = spelling("pk.mode", "primary.key.mode");
        const std::string mode = lower_case(config.value(mode_key));
        const bool is_windowed =
            collection != nullptr && !collection->key.empty() && collection->key.back().ends_with("window_end");
        if (mode == "record_key" && (is_windowed || (!compiled->has_key && config.value(fields).empty()))) {
            if (collection == nullptr || collection->key.empty())
                refuse(mode_key, fmt::format("is record_key, and {} has no key", view),
                       "Name its columns in " + fields + ".");
            config.keys[fields] = join(collection->key, ",");
        }
        if (compiled->is_stream && mode.starts_with("record_") && lower_case(config.value("insert.mode")) == "upsert") {
            draft_.warnings.push_back(Problem::warning(
                fmt::format("{} is a stream, whose events are inserted, so a key that comes twice stops its sink",
                            view),
                "To keep the last event of each key, send a table made with LATEST_BY_OFFSET."));
        }
        // Each event is appended. A stream has no deletes to ignore.
        if (compiled->is_stream && (mode.empty() || mode == "none")) {
            config.keys[mode_key] = "record_key";
            config.keys["insert.mode"] = "upsert";
            config.keys["delete.enabled"] = "true";
            config.keys.erase(fields);
        }
        return config;
    }

    [[nodiscard]] ConnectorConfig own_for(const std::vector<std::string>& taken, const std::string& list) const {
        ConnectorConfig config = config_;
        config.keys.erase(list);
        std::vector<std::string> keys;
        for (const std::string& view : taken) {
            const views::Collection* collection = draft_.find(view);
            if (collection != nullptr && collection->is_stream && !collection->key.empty())
                keys.push_back(fmt::format("{}.{}:{}", views::schema_name, view, join(collection->key, ",")));
        }
        if (!keys.empty() && config.value("url").starts_with("kafka"))
            config.keys.try_emplace("debezium.message.key.columns", join(keys, ";"));
        return config;
    }

    ConnectorConfig config_;
    Draft& draft_;
};

}  // namespace

views::DeclaredSink declare_sink(const std::string& name, const PropertyList& properties,
                                 const std::filesystem::path& file, Draft& draft) {
    return SinkDeclaration{name, properties, file, draft}.declare();
}

}  // namespace tailrace::migrations
