#include "deploy/hazards.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "control/file_reader.h"
#include "deploy/wanted.h"
#include "records/pattern.h"

namespace tailrace::deploy {
namespace {

// What comes of ignoring those that do no harm. Nothing, if it is empty.
const std::map<std::string, std::string>& ignorable_keys() {
    static const std::map<std::string, std::string> keys{
        {owner_key, ""},
        {generator_key, ""},
        {"tailrace.name", ""},
        {"tailrace.on_schema_change", ""},
        {"tailrace.schema", ""},
        {"tailrace.columns",
         "The target must have the table, with all of the source's columns. Without --offline, the columns are "
         "listed."},
        {"tailrace.on_error", "A row that the target refuses stops the sink."}};
    return keys;
}

bool is_among(const std::string& key, std::initializer_list<std::string_view> keys) {
    return std::ranges::contains(keys, key);
}

// What a reference stands for is not known here, and a default may just have been spelt out.
bool surely_differs(const KeyChange& change) {
    const std::string usual = change.key == "slot.name" ? "debezium" : "";
    const std::string before = change.before.value_or(usual);
    const std::string after = change.after.value_or(usual);
    return before != after && !before.empty() && !after.empty() && !before.contains("${") && !after.contains("${");
}

bool adds_tables(const KeyChange& change) {
    const std::set<std::string> before{std::from_range, records::Pattern::split_list(change.before.value_or(""))};
    return !before.empty() && std::ranges::any_of(records::Pattern::split_list(change.after.value_or(".*")),
                                                  [&](const std::string& table) { return !before.contains(table); });
}

void check_source_change(const ConnectorConfig& config, const KeyChange& change, bool is_tailrace, Findings& findings) {
    const std::string place = place_of_key(config, change.key);
    const std::string what = fmt::format("{} of source {} changes", change.key, config.name);
    const bool is_identity = is_among(change.key, {"slot.name", "slot", "database.dbname", "tailrace.name"});
    if (is_identity && surely_differs(change) && (is_tailrace || change.key != "tailrace.name")) {
        findings.fail(place, what + ", which would lose its position, and in Postgres leave a slot holding WAL",
                      "Give the new source another name. Or delete this one, and any slot, by hand, and apply again.");
    } else if (is_identity || is_among(change.key, {"database.hostname", "database.port", "url"})) {
        // The same masked text is the same address with another password.
        if (change.before != change.after)
            findings.warn(place, what, "It can go on from its position only if it still reaches the same database.");
    } else if (!is_tailrace && is_among(change.key, {"topic.prefix", "database.server.name"})) {
        findings.warn(place, what, "Debezium keeps its position under that name, so it will start afresh.");
    } else if (!is_tailrace && change.key == "table.include.list" && adds_tables(change)) {
        findings.warn(place,
                      fmt::format("source {} gets a table, of which Debezium sends only new changes", config.name),
                      "For the rows that it has now, signal an incremental snapshot.");
    }
}

}  // namespace

void check_fit_for_kafka_connect(std::span<const ConnectorConfig> wanted, Findings& findings) {
    std::set<std::string> warned_of;
    for (const ConnectorConfig& config : wanted) {
        if (config.is_own())
            findings.fail(place_of_key(config), "this is tailrace's own YAML, and the server is Kafka Connect",
                          "Apply it to a tailrace, or write it as a definition or a connector file.");
        for (const auto& [key, value] : config.keys) {
            if (!key.starts_with("tailrace.")) continue;
            const auto harmless = ignorable_keys().find(key);
            if (harmless == ignorable_keys().end()) {
                findings.fail(
                    place_of_key(config, key),
                    fmt::format("only tailrace follows {}, and Kafka Connect would ignore it", shown_key(key)),
                    "Remove it, or apply these files to a tailrace.");
            } else if (!harmless->second.empty() && warned_of.insert(key).second) {
                findings.warn(place_of_key(config, key),
                              fmt::format("Kafka Connect ignores {}, here and wherever else it is", key),
                              harmless->second);
            }
        }
    }
}

void check_update(const Step& step, const LiveConnector& live, bool is_tailrace, Findings& findings) {
    if ((live.type == "source" || live.type == "sink") && live.type != step.type) {
        findings.fail(place_of_key(step.config),
                      fmt::format("{} is a {} at the server, and would be replaced by a {}", step.config.name,
                                  live.type, step.type),
                      "Give it another name.");
    } else if (live.type == "source") {
        for (const KeyChange& change : step.changes) check_source_change(step.config, change, is_tailrace, findings);
    }
}

}  // namespace tailrace::deploy
