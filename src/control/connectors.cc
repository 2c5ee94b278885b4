#include "control/connectors.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <deque>
#include <ranges>
#include <set>

#include "base/text.h"
#include "control/connector_source.h"
#include "control/endpoint_roles.h"
#include "control/jdbc_shape.h"
#include "control/own_connector.h"
#include "records/pattern.h"

namespace tailrace {
namespace {

using records::Properties;
using records::split_on;

// A connector that names no converter has the worker's, with all of the worker's settings for it.
ConnectorFile with_converters_of(const ConnectorFile& worker, ConnectorFile connector) {
    for (const std::string side : {"key.converter", "value.converter", "header.converter"}) {
        if (connector.settings.contains(side)) continue;
        for (const auto& [key, value] : worker.settings) {
            if (key.starts_with(side)) connector.settings.try_emplace(key, value);
        }
    }
    return connector;
}

// Offline, a source's tables are known only by the names in the files.
std::set<TableName> likely_tables(const Properties& source, const Properties& sink) {
    const std::string listed = source.find_any({"table.include.list", "table.whitelist"}).value_or("");
    std::set<std::string> schemas{std::from_range, source.list("schema.include.list")};
    for (const char* key : {"schema.whitelist", "database.include.list", "database.whitelist"})
        schemas.insert_range(source.list(key));
    schemas.emplace(usual_schema);
    std::set<TableName> likely;
    for (std::string names : {listed, sink.text("topics"), sink.text("topics.regex")}) {
        std::erase(names, '\\');
        std::ranges::replace_if(names, [](char each) { return std::string_view{"()[]|*+?^$"}.contains(each); }, '.');
        for (const std::string& name : split_on(names, ',')) {
            const std::vector<std::string> words = split_on(name, '.');
            for (std::size_t at = 0; at < words.size(); ++at) {
                for (const std::string& schema : schemas) likely.emplace(schema, words[at]);
                likely.emplace(words[at], "table");
                if (at > 0) likely.emplace(words[at - 1], words[at]);
            }
        }
    }
    for (const std::string& schema : schemas) likely.emplace(schema, "table");
    // A list of plain names leaves no doubt.
    if (!listed.empty() && records::replace_all(listed, "\\.", ".").find_first_of("\\([{|*+?^$") == std::string::npos) {
        std::set<std::string> names{std::from_range, split_on(lower_case(records::replace_all(listed, "\\", "")), ',')};
        std::erase_if(
            likely, [&](const TableName& each) { return !names.contains(lower_case(each.schema + "." + each.table)); });
    }
    return likely;
}

// Spares trying every table of every source on every sink.
bool could_have_topics_of(const Properties& source, const Properties& sink) {
    const std::optional<std::string> prefix = source.find_any({"topic.prefix", "database.server.name"});
    if (!prefix || source.find("transforms") || !sink.find("topics")) return true;
    const bool is_plain = prefix->find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-.") == std::string::npos;
    return !is_plain || sink.text("topics").contains(*prefix);
}

bool holds_secrets_for(const ConnectorFile& file, const std::vector<ConnectorFile>& others) {
    const std::string ending = "/" + file.path.filename().string() + "}";
    return std::ranges::any_of(others, [&](const ConnectorFile& other) {
        return std::ranges::any_of(other.settings, [&](const auto& each) { return each.second.contains(ending); });
    });
}

// Without the .properties files that are neither a connector's nor a worker's.
std::vector<ConnectorFile> without_secrets(const std::vector<ConnectorFile>& files, Problems& warnings) {
    std::vector<ConnectorFile> kept;
    for (const ConnectorFile& file : files) {
        const auto has = [&](const char* key) { return file.settings.contains(key); };
        const bool is_unclassed =
            !has("connector.class") && lower_case(file.path.extension().native()) == ".properties";
        if (is_unclassed && holds_secrets_for(file, files)) continue;
        if (!is_unclassed || file.is_worker() || has("database.hostname") || has("topics") || has("topics.regex")) {
            kept.push_back(file);
            continue;
        }
        warnings.push_back(
            Problem::warning(file.path.string() + " has no connector.class or bootstrap.servers, and is passed over",
                             "Add one if it is a connector's file or a worker's."));
    }
    return kept;
}

class Translator {
public:
    Translator(std::string kafka, Unfed unfed, ResolveAddress resolve, Configuration& into)
        : kafka_(std::move(kafka)), unfed_(unfed), resolve_(resolve), into_(into) {}

    void add_all(const std::vector<ConnectorFile>& files) {
        const auto worker = std::ranges::find_if(files, &ConnectorFile::is_worker);
        if (worker != files.end()) {
            ConnectorKeys keys{*worker, into_};
            if (kafka_.empty()) kafka_ = kafka_address(keys, "", {});
            kafka_ = kafka_address(keys, "producer.", kafka_);
            if (std::ranges::count_if(files, &ConnectorFile::is_worker) > 1)
                keys.attempt([&] {
                    keys.known().refuse("bootstrap.servers", "is also in another worker's file", "Keep one of them.");
                });
        }
        std::deque<ConnectorKeys> sinks;
        for (const ConnectorFile& file : files) {
            if (file.is_worker()) continue;
            ConnectorKeys keys{worker != files.end() ? with_converters_of(*worker, file) : file, into_};
            if (!keys.refuse_references({"connector.class"})) continue;
            const std::string kind = keys.known().class_name("connector.class");
            if (is_own_class(keys.known().text("connector.class"))) {
                add_own_connector(file, resolve_, into_);
            } else if (is_source_connector(kind)) {
                add_source(keys);
            } else if (kind == "JdbcSinkConnector") {
                sinks.push_back(keys);
            } else if (kind.ends_with('"') || kind.ends_with('\'')) {
                keys.attempt([&] {
                    keys.known().refuse("connector.class", "is in quotes", "Write a property's value without any.");
                });
            } else {
                keys.attempt([&] {
                    keys.known().refuse(
                        "connector.class",
                        fmt::format("is {:.200}, which is not supported", keys.known().required("connector.class")),
                        "tailrace runs Debezium's Postgres, MySQL and MariaDB connectors, and JDBC sinks. It can read "
                        "another connector's topics as a kafka:// source.");
                });
            }
        }
        for (ConnectorKeys& keys : sinks) add_jdbc(keys);
        for (Source& source : sources_) {
            const auto is_its = [&](const Configuration::Part& sink) {
                return sink.from.empty() || std::ranges::contains(sink.from, source.name);
            };
            if (std::ranges::none_of(into_.sinks, is_its))
                source.keys.warn("connector.class",
                                 "has no brokers to send to, so its changes are only kept in the log",
                                 "Give --kafka kafka://broker:9092, or put the worker's .properties file beside it.");
        }
    }

private:
    struct Source {
        std::string name;
        ConnectorKeys keys;
        Settings for_jdbc;
    };

    void check_address(ConnectorKeys& keys, const char* key, const std::string& address) const {
        if (!has_references(address))
            keys.attempt([&] { keys.known().blaming(key, [&] { require_target(resolve_(address)); }); });
    }

    // Debezium Server names its sink in the same file.
    std::string event_address(ConnectorKeys& keys) const {
        const int type = keys.known().choice<int>("debezium.sink.type", {"kafka", "nats-jetstream", "http"});
        std::string own = keys.written({"tailrace.url"});
        if (!own.empty()) return own;
        if (type == 0) return kafka_address(keys, "producer.override.", kafka_);
        return keys.written({type == 1 ? "debezium.sink.nats-jetstream.url" : "debezium.sink.http.url"});
    }

    void add_source(ConnectorKeys& keys) {
        const Configuration::Part source = translate_source(keys);
        Configuration::Part sink = keys.part("_kafka");
        sink.definition.settings = translate_events(keys);
        sink.from = {source.name};
        keys.attempt([&] { sink.definition.secret_address = event_address(keys); });
        into_.sources.push_back(source);
        if (!sink.definition.secret_address.empty()) {
            check_address(keys, "bootstrap.servers", sink.definition.secret_address);
            into_.sinks.push_back(sink);
        }
        keys.finish();
        Settings for_jdbc{{"database.dbname", keys.written({"database.dbname"})}};
        for (const auto& [key, value] : sink.definition.settings) {
            if (key.starts_with("debezium.") && !key.contains(".converter"))
                for_jdbc[key.substr(key.find('.') + 1)] = value;
        }
        sources_.emplace_back(source.name, keys, for_jdbc);
    }

    // Takes currentSchema out of it, since that is a part of each table's name.
    static std::string jdbc_address(ConnectorKeys& keys, std::string& schema) {
        std::string url = keys.written({"connection.url"});
        constexpr std::array starts{"jdbc:postgresql://", "jdbc:mysql://", "jdbc:mariadb://", "${"};
        if (std::ranges::none_of(starts, [&](const char* start) { return url.starts_with(start); }))
            keys.known().refuse("connection.url", "is not the address of a Postgres, MySQL or MariaDB database",
                                "Write it as jdbc:postgresql://host:5432/database or jdbc:mysql://host:3306/database.");
        constexpr std::string_view mark = "currentSchema=";
        if (const std::size_t at = url.find(mark); at != std::string::npos) {
            const std::size_t size = std::min(url.find('&', at), url.size()) - at;
            schema = url.substr(at + mark.size(), std::min(size, url.find(',', at) - at) - mark.size());
            url.erase(at - (at + size == url.size() ? 1 : 0), size + 1);
        }
        for (const auto& [name, value] : {std::pair{"user", keys.written({"connection.user", "connection.username"})},
                                          {"password", keys.written({"connection.password"})}}) {
            if (!value.empty()) url += fmt::format("?{}={}", name, encoded_around_references(value));
        }
        return url;
    }

    static Settings jdbc_policies(ConnectorKeys& keys) {
        const Properties& known = keys.known();
        const auto allows = [&](std::string_view what) {
            const std::string_view key = jdbc_key(known, what, "schema.evolution");
            return key == what ? known.flag(key, false) : known.choice<bool>(key, {"none", "basic"});
        };
        Settings settings{{"schema", allows("auto.create") ? "keys" : "none"},
                          {"on_schema_change", allows("auto.evolve") ? "evolve" : "stop"}};
        if (known.find("truncate.enabled") &&
            known.flag("truncate.enabled", false) != known.flag("delete.enabled", false))
            keys.warn("truncate.enabled", "has no effect: truncates are applied where deletes are",
                      "Check that this suits the target.");
        if (!known.choice<bool>("insert.mode", {"insert", "upsert"}))
            keys.warn("insert.mode", "is taken to be upsert",
                      "A row that is there already is updated, where an insert would fail.");
        if (known.choice<bool>("errors.tolerance", {"none", "all"})) settings["on_error"] = "park";
        keys.take_own(sink_settings(), settings);
        return settings;
    }

    // Those of the sink's topics that are likely to be the source's.
    static std::set<std::string> topics_from(const Source& source, const ConnectorKeys& keys) {
        if (!could_have_topics_of(source.keys.known(), keys.known())) return {};
        const JdbcRoute route{keys.known(), Properties{with_references_blanked(source.for_jdbc)}};
        std::set<std::string> topics;
        try {
            for (const TableName& table : likely_tables(source.keys.known(), keys.known())) {
                if (const auto topic = route.topic_taken(table)) topics.insert(*topic);
            }
        } catch (const Error&) {
            return {};  // If it is the only source, it is checked later.
        }
        return topics;
    }

    Source* source_for(ConnectorKeys& keys) {
        std::vector<Source*> matching;
        for (Source& source : sources_) {
            const std::set<std::string> topics = topics_from(source, keys);
            if (topics.empty()) continue;
            matching.push_back(&source);
            for (const std::string& topic : keys.known().list("topics")) {
                if (!topics.contains(topic))
                    keys.warn("topics",
                              fmt::format("has {}, which is of no table of {}", shown_key(topic), source.name),
                              "If it is another connector's topic, give it a sink file of its own.");
            }
        }
        if (matching.size() > 1)
            keys.known().refuse(
                "topics", "could be those of several sources",
                "Give each source a topic.prefix that stays in its topics' names, and a sink of its own.");
        if (matching.empty() && kafka_.empty() && sources_.size() == 1 && unfed_ == Unfed::guesses) {
            keys.warn("topics", "matches no table that the files name",
                      "Check it against the source's topic.prefix and transforms.");
            return &sources_.front();
        }
        return matching.empty() ? nullptr : matching[0];
    }

    std::string add_kafka_source(ConnectorKeys& keys) {
        Configuration::Part source = keys.part("_topics");
        std::string& address = source.definition.secret_address = kafka_address(keys, "consumer.override.", kafka_);
        if (address.empty()) {
            keys.warn("topics", "are of no source among these files, and no brokers are known",
                      "Give the source's file too, or --kafka kafka://broker:9092.");
            address = "kafka://";
        }
        address += address.contains('?') ? "&names=topic" : "?names=topic";
        std::string registry = keys.written({"value.converter.schema.registry.url"});
        if (const std::string login = keys.written({"value.converter.basic.auth.user.info"});
            !login.empty() && registry.contains("://"))
            registry.insert(registry.find("://") + 3, login + "@");
        for (const auto& [name, value] : {std::pair{"topics", keys.written({"topics"})},
                                          {"topics.regex", keys.written({"topics.regex"})},
                                          {"registry", registry}}) {
            if (!value.empty()) address += fmt::format("&{}={}", name, encoded_around_references(value));
        }
        into_.sources.push_back(source);
        return source.name;
    }

    void add_jdbc(ConnectorKeys& keys) {
        Configuration::Part sink = keys.part();
        Source* source = nullptr;
        std::string schema;
        keys.refuse_others({{"table.types", "TABLE"},
                            {"db.timezone", "UTC"},
                            {"use.time.zone", "UTC"},
                            {"database.time_zone", "UTC"},
                            {"collection.table.format", "${table}"},
                            {"table.naming.strategy", ""},
                            {"collection.naming.strategy", ""},
                            {"column.naming.strategy", ""}});
        keys.refuse_references({"auto.create", "auto.evolve", "schema.evolution", "insert.mode", "errors.tolerance",
                                "transforms", "predicates"});
        if (!keys.refuse_references({"topics", "topics.regex", "pk.mode", "primary.key.mode"})) return;
        keys.attempt([&] {
            check_address(keys, "connection.url", sink.definition.secret_address = jdbc_address(keys, schema));
        });
        keys.attempt([&] { sink.definition.settings = jdbc_policies(keys); });
        if (!keys.attempt([&] { source = source_for(keys); })) return;
        // A reading of its own tells which keys make the shape.
        JdbcRoute route{Properties{with_references_blanked(keys.file().settings)}};
        if (source != nullptr) route.source.emplace(with_references_blanked(source->for_jdbc));
        if (source != nullptr && !source->keys.attempt([&] { route.check_source(); })) return;
        if (!keys.attempt([&] { route.check_sink(); })) return;
        Settings shaping{{"tailrace.current_schema", schema}};
        for (const std::string& key : route.sink.asked_for()) {
            static_cast<void>(keys.known().find(key));
            if (keys.file().settings.contains(key)) shaping[key] = keys.file().settings.at(key);
        }
        for (const char* side : {"key.converter", "value.converter"})
            static_cast<void>(keys.known().under(side).take_all());
        if (source == nullptr && unfed_ == Unfed::waits && kafka_address(keys, "consumer.override.", kafka_).empty()) {
            into_.unfed_sinks.push_back(sink);
            keys.finish();
            return;
        }
        sink.from = {source != nullptr ? source->name : add_kafka_source(keys)};
        keys.attempt([&] {
            add_jdbc_sink(merged(keys, sink).definition.settings, shaping,
                          source != nullptr ? source->for_jdbc : Settings{});
        });
        keys.finish();
    }

    // Without what only Java's driver reads.
    [[nodiscard]] std::string plain_address(const Configuration::Part& sink) const {
        const std::string& address = sink.definition.secret_address;
        return has_references(address) || !into_.errors.empty() ? address : resolve_(address).secret_address;
    }

    Configuration::Part& merged(const ConnectorKeys& keys, const Configuration::Part& sink) {
        for (Configuration::Part& other : into_.sinks) {
            if (!other.is_from_connector || other.from != sink.from || plain_address(other) != plain_address(sink))
                continue;
            Settings policies = other.definition.settings;
            std::erase_if(policies, [](const auto& each) { return each.first.starts_with("connector."); });
            if (policies == sink.definition.settings) {
                other.connectors.append_range(sink.connectors);
                return other;
            }
            keys.known().refuse(
                "auto.create",
                "or auto.evolve, errors.tolerance or a tailrace. key differs from that at " + other.place,
                "Connectors that bring one source to one database are one sink. Make them agree.");
        }
        return into_.sinks.emplace_back(sink);
    }

    std::string kafka_;
    Unfed unfed_;
    ResolveAddress resolve_;
    Configuration& into_;
    std::deque<Source> sources_;
};

}  // namespace

void add_connectors(const std::vector<ConnectorFile>& files, std::string kafka, ResolveAddress resolve,
                    Configuration& into) {
    add_connectors_with(Unfed::guesses, files, std::move(kafka), resolve, into);
}

void add_connectors_with(Unfed unfed, const std::vector<ConnectorFile>& files, std::string kafka,
                         ResolveAddress resolve, Configuration& into) {
    if (!kafka.empty() && !kafka.contains("://") && !kafka.starts_with("${")) kafka.insert(0, "kafka://");
    Translator{std::move(kafka), unfed, resolve, into}.add_all(without_secrets(files, into.warnings));
}

}  // namespace tailrace
