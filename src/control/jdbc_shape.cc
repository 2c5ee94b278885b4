#include "control/jdbc_shape.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <ranges>
#include <set>

#include "base/guarded.h"
#include "base/text.h"
#include "control/connector_mysql.h"
#include "control/jdbc_transforms.h"
#include "events/options.h"
#include "query/formula.h"

namespace tailrace {
namespace {

using records::Properties;
using records::replace_all;

std::string jdbc_prefix(std::size_t number) { return fmt::format("connector.{:06}.", number); }
bool is_debeziums(const Properties& sink) { return sink.text("connector.class").starts_with("io.debezium."); }

RowPassage leaving_source(const JdbcRoute& route, const TableName& table, bool is_trial) {
    RowPassage passage{table, table.table, is_trial};
    if (!route.source) return passage;
    passage.topic = events::Options{*route.source}.topic_of({}, table);
    passage.database = is_mysql_connector(route.source->text("connector.class"))
                           ? table.schema
                           : route.source->text("database.dbname");
    passage.has_tombstones = route.source->flag("tombstones.on.delete", true);
    route.source->expect_default("column.include.list", {});
    route.source->expect_default("message.key.columns", {});
    const std::vector<std::string> skipped = route.source->list("skipped.operations");
    if (std::ranges::contains(skipped, "c") || std::ranges::contains(skipped, "u"))
        route.source->refuse("skipped.operations", "is not supported on the way to a JDBC sink", "Skip only d and t.");
    if (std::ranges::contains(skipped, "d")) passage.has_deletes = passage.has_tombstones = false;
    passage.pass(*route.source);
    return passage;
}

bool wants_topic(const Properties& sink, const std::string& topic) {
    if (sink.find("topics.regex") && sink.find("topics"))
        sink.refuse("topics.regex", "is given together with topics", "Keep one of the two.");
    if (sink.find("topics.regex")) return records::Pattern::at(sink, "topics.regex").matches(topic);
    return std::ranges::contains(records::split_on(sink.required("topics"), ','), topic);
}

// Debezium's has underscores for a topic's dots, and leaves names unquoted. Confluent's takes dots to part a name.
TableName name_at_target(const Properties& sink, const RowPassage& passage) {
    std::string name = sink.text(jdbc_key(sink, "table.name.format", "collection.name.format"), "${topic}");
    name = replace_all(name, "${topic}", is_debeziums(sink) ? replace_all(passage.topic, ".", "_") : passage.topic);
    for (const auto& [word, part] :
         {std::pair{"table", passage.table.table}, {"schema", passage.table.schema}, {"db", passage.database}}) {
        if (!passage.database.empty()) name = replace_all(name, fmt::format("${{source.{}}}", word), part);
    }
    const bool is_quoted = is_debeziums(sink) ? sink.flag("quote.identifiers", false)
                                              : !sink.choice<bool>("quote.sql.identifiers", {"always", "never"});
    const std::vector<std::string> parts =
        records::split_on(replace_all(is_quoted ? name : lower_case(name), "\"", ""), '.');
    if (name.contains("${") || parts.empty())
        sink.refuse("table.name.format", "has a placeholder that is not known here", "Use ${topic}.");
    return {parts.size() > 1 ? parts[parts.size() - 2] : lower_case(sink.text("tailrace.current_schema", usual_schema)),
            parts.back()};
}

// "topic:field" is for that topic alone.
std::vector<std::string> fields_for(const std::string& list, const std::string& topic) {
    std::vector<std::string> fields;
    for (const std::string& each : records::split_on(list, ',')) {
        if (!each.contains(':') || each.starts_with(topic + ":")) fields.push_back(each.substr(each.find(':') + 1));
    }
    // A list that is all for other topics leaves none, where no list leaves all.
    if (fields.empty() && !list.empty()) fields.emplace_back(" ");
    return fields;
}

bool takes_common_columns(const Properties& sink) { return sink.choice<bool>("tailrace.columns", {"all", "common"}); }

// What no key of Kafka Connect's can say.
void add_own_shaping(const Properties& sink, TableShape& shape) {
    shape.common_columns = takes_common_columns(sink);
    if (const auto where = sink.find("tailrace.where"))
        shape.where = shape.where.empty() ? *where : fmt::format("{} AND ({}\n)", shape.where, *where);
    if (!sink.choice<bool>("tailrace.deletes", {"apply", "soft"})) return;
    if (shape.deletes == TableShape::Deletes::ignore)
        sink.refuse("tailrace.deletes", "is soft, but no delete gets through", "Set delete.enabled to true.");
    shape.deletes = TableShape::Deletes::soft;
}

TableShape arriving(const Properties& sink, RowPassage passage) {
    passage.pass(sink);
    const std::string_view mode_key = jdbc_key(sink, "pk.mode", "primary.key.mode");
    const int mode = sink.choice<int>(mode_key, {"none", "record_key", "record_value"});
    if (mode == 0)
        sink.refuse(mode_key, "must be record_key or record_value",
                    "To append every change, write the sink in YAML with `mode: changelog`.");
    const std::string_view fields_key = jdbc_key(sink, "pk.fields", "primary.key.fields");
    const std::vector<std::string> key = sink.list(fields_key);
    if (mode == 2 && key.empty()) sink.refuse(fields_key, "is missing", "Name the key's columns.");
    if (mode == 1) passage.take_record_key(key);
    if (mode == 2) passage.shape.key = key;
    if (sink.find("tailrace.key")) passage.shape.key = sink.list("tailrace.key");
    passage.keep_only(fields_for(sink.text(jdbc_key(sink, "fields.whitelist", "field.include.list")), passage.topic));
    passage.leave_out(fields_for(sink.text("field.exclude.list"), passage.topic));
    TableShape shape = passage.shape;
    const bool sees_deletes =
        passage.has_tombstones || (passage.has_deletes && (passage.is_flat || is_debeziums(sink)));
    if (!sink.flag("delete.enabled", false) || !sees_deletes) shape.deletes = TableShape::Deletes::ignore;
    if (passage.marks_deletes && shape.deletes == TableShape::Deletes::ignore)
        sink.refuse("delete.enabled", "must be true, and tombstones kept, where deletes are rewritten with __deleted",
                    "To keep deleted rows and mark them, write the sink in YAML with `deletes: soft`.");
    add_own_shaping(sink, shape);
    shape.tables = TablePattern::parse_list(passage.table.display()).front();
    shape.as = TablePattern::parse_list(name_at_target(sink, passage).display()).front();
    return shape;
}

// Null if a table's is not known. That is reported where the table is shaped.
std::optional<std::set<std::string>> topics_leaving(const JdbcRoute& route, const std::vector<SchemaPtr>& tables) {
    std::set<std::string> topics;
    try {
        for (const SchemaPtr& table : tables) topics.insert(leaving_source(route, table->name, false).topic);
    } catch (const Error&) {
        return std::nullopt;
    }
    return topics;
}

}  // namespace

std::vector<JdbcRoute> jdbc_routes(const Settings& settings) {
    std::vector<JdbcRoute> routes;
    const Properties all{settings};
    for (std::size_t number = 0; settings.contains(jdbc_prefix(number) + "sink.connector.class"); ++number) {
        records::PropertyMap source = all.under(jdbc_prefix(number) + "source.").take_all();
        routes.emplace_back(Properties{all.under(jdbc_prefix(number) + "sink.").take_all()},
                            source.empty() ? std::nullopt : std::optional{Properties{std::move(source)}});
    }
    return routes;
}

Problems idle_jdbc_topics(const Definition& sink, const std::vector<SchemaPtr>& tables) {
    if (tables.empty() || !has_jdbc_sinks(sink.settings)) return {};
    Problems warnings;
    const std::vector<JdbcRoute> routes = jdbc_routes(sink.resolved().settings);
    // They all have one source.
    const auto topics = routes.front().source ? topics_leaving(routes.front(), tables) : std::nullopt;
    if (!topics) return {};
    const auto warn = [&](const std::string& wanted) {
        warnings.push_back(Problem::warning(
            "no table of the source has the topic " + wanted,
            fmt::format("Check the JDBC sink's file. One of the topics is {}.",
                        nearest(wanted, std::ranges::to<std::vector>(*topics)).value_or(*topics->begin()))));
    };
    for (const JdbcRoute& route : routes) {
        for (const std::string& wanted : route.sink.list("topics")) {
            if (!topics->contains(wanted)) warn(wanted);
        }
        if (route.sink.find("topics.regex") && std::ranges::none_of(*topics, std::bind_front(&wants_topic, route.sink)))
            warn(route.sink.text("topics.regex"));
    }
    return warnings;
}

std::string_view jdbc_key(const Properties& sink, std::string_view confluents, std::string_view debeziums) {
    const auto [own, other] = is_debeziums(sink) ? std::pair{debeziums, confluents} : std::pair{confluents, debeziums};
    return !sink.find(own) && sink.find(other) ? other : own;
}

std::optional<std::string> JdbcRoute::topic_taken(const TableName& table) const {
    const RowPassage passage = leaving_source(*this, table, false);
    if (passage.is_dropped || !wants_topic(sink, passage.topic)) return std::nullopt;
    return passage.topic;
}

ShapePtr JdbcRoute::shape_of(const TableName& table) const {
    if (!topic_taken(table)) return nullptr;
    RowPassage passage = leaving_source(*this, table, false);
    RowPassage trial = passage;
    trial.pass(sink);
    return trial.is_dropped ? nullptr : std::make_shared<const TableShape>(arriving(sink, std::move(passage)));
}

void JdbcRoute::check_source() const { leaving_source(*this, {"schema", "table"}, true); }

void JdbcRoute::check_sink() const {
    wants_topic(sink, {});
    if (const auto where = sink.find("tailrace.where"))
        sink.blaming("tailrace.where", [&] { Formula::check_syntax(*where); });
    RowPassage passage = leaving_source(*this, {"schema", "table"}, true);
    // What wrote the topics may have unwrapped them.
    passage.is_flat |= !source;
    arriving(sink, passage);
}

void add_jdbc_sink(Settings& settings, const Settings& sink, const Settings& source) {
    std::size_t number = 0;
    while (settings.contains(jdbc_prefix(number) + "sink.connector.class")) ++number;
    for (const auto& [key, value] : sink) settings[jdbc_prefix(number) + "sink." + key] = value;
    for (const auto& [key, value] : source) settings[jdbc_prefix(number) + "source." + key] = value;
}

bool has_jdbc_sinks(const Settings& settings) { return settings.contains(jdbc_prefix(0) + "sink.connector.class"); }

std::vector<ShapePtr> to_jdbc_shapes(const Settings& settings) {
    struct State {
        std::vector<JdbcRoute> routes;
        std::map<TableName, ShapePtr> known;
    };
    const auto state = std::make_shared<Guarded<State>>();
    std::vector<JdbcRoute> routes = jdbc_routes(settings);
    const bool follows_target = std::ranges::any_of(routes, &takes_common_columns, &JdbcRoute::sink);
    state->with([&](State& its) { its.routes = std::move(routes); });
    const auto derive = [](State& its, const TableName& table) {
        if (its.known.contains(table)) return its.known.at(table);
        ShapePtr& found = its.known[table];
        try {
            for (const JdbcRoute& route : its.routes) {
                ShapePtr shape = route.shape_of(table);
                if (shape && found) throw Error{ErrorKind::usage, "two JDBC sinks bring it to one database"};
                if (shape) found = std::move(shape);
            }
        } catch (const Error& error) {
            found = std::make_shared<const TableShape>(
                TableShape{.tables = TablePattern::parse_list(table.display()).front(), .fault = error.message()});
        }
        return found;
    };
    return {std::make_shared<const TableShape>(
        TableShape{.common_columns = follows_target, .derive = [state, derive](const TableName& table) {
                       return state->with([&](State& its) { return derive(its, table); });
                   }})};
}

}  // namespace tailrace
