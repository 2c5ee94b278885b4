#include "fleet/roster.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/report.h"
#include "log/common_files.h"

namespace tailrace::fleet {
namespace {

using Stored = nlohmann::json;

constexpr int roster_format = 1;
constexpr std::array<std::string_view, 3> wish_names{"running", "paused", "stopped"};
constexpr const char* as_in_files = "files";
constexpr const char* as_wanted = "wanted";

Stored stored_config(const ConnectorConfig& config) {
    return config.file.empty() ? Stored(config.keys) : Stored(as_in_files);
}

Stored stored_connector(const Connector& connector) {
    Stored stored{{"wanted", stored_config(connector.wanted)},
                  {"in_effect", nullptr},
                  {"wish", wish_names.at(std::to_underlying(connector.wish))},
                  {"is_wish_done", connector.is_wish_done},
                  {"copies_again", connector.copies_again}};
    if (connector.in_effect)
        stored["in_effect"] = connector.is_changed() ? stored_config(*connector.in_effect) : Stored(as_wanted);
    if (!connector.wish_done_for.empty()) stored["wish_done_for"] = connector.wish_done_for;
    for (const auto& [source, fault] : connector.faults)
        stored["faults"][source] = Stored::array({fault.kind(), fault.message(), fault.remedy()});
    if (connector.restarts > 0) stored["restarts"] = connector.restarts;
    return stored;
}

// `filed` is what the files say of it now, if anything.
void take_stored(const std::string& name, const Stored& stored, const ConnectorConfig* filed, Roster& into) {
    const auto config_of = [&](const Stored& keys) -> std::optional<ConnectorConfig> {
        if (keys.is_object()) return ConnectorConfig{name, keys.get<Settings>()};
        return keys == as_in_files && filed != nullptr ? std::optional{*filed} : std::nullopt;
    };
    const std::optional<ConnectorConfig> wanted = config_of(stored.at("wanted"));
    if (!wanted) return;
    const auto* wish = std::ranges::find(wish_names, stored.at("wish").get<std::string>());
    into.connectors[name] = {*wanted, stored.at("in_effect") == as_wanted ? wanted : config_of(stored.at("in_effect")),
                             wish != wish_names.end() ? static_cast<Wish>(wish - wish_names.begin()) : Wish::paused,
                             stored.at("is_wish_done").get<bool>(), stored.at("copies_again").get<bool>()};
    Connector& connector = into.connectors[name];
    connector.wish_done_for = stored.value("wish_done_for", std::set<std::string>{});
    const Stored faults = stored.value("faults", Stored::object());
    for (const auto& each : faults.items()) {
        const Stored& fault = each.value();
        connector.faults.emplace(each.key(), Error{fault.at(0).get<ErrorKind>(), fault.at(1).get<std::string>(),
                                                   fault.at(2).get<std::string>()});
    }
    connector.restarts = stored.value("restarts", std::uint64_t{0});
}

Roster read_stored(const std::optional<std::string>& text, const std::filesystem::path& path,
                   const std::vector<ConnectorConfig>& in_files) {
    if (!text) return {};
    try {
        const Stored stored = Stored::parse(*text);
        if (stored.at("format") != roster_format) {
            throw Error{ErrorKind::needs_person, fmt::format("{} was written by a newer tailrace", path.string()),
                        "Run that version."};
        }
        Roster roster;
        stored.at("overridden").get_to(roster.overridden);
        stored.at("left_sinks").get_to(roster.left_sinks);
        for (const auto& each : stored.at("connectors").items()) {
            const auto filed = std::ranges::find(in_files, each.key(), &ConnectorConfig::name);
            take_stored(each.key(), each.value(), filed != in_files.end() ? &*filed : nullptr, roster);
        }
        return roster;
    } catch (const Stored::exception&) {
        throw Error{ErrorKind::needs_person, fmt::format("{} is damaged", path.string()),
                    "Delete it, start again, and apply your files. The logs and checkpoints stay as they are."};
    }
}

}  // namespace

std::string digest_of(const ConnectorConfig& config) {
    std::string text;
    for (const auto& [key, value] : config.keys)
        text += fmt::format("{}:{}{}:{}", key.size(), key, value.size(), value);
    return fmt::format("{:016x}", XXH3_64bits(text.data(), text.size()));
}

Roster load_roster(const std::filesystem::path& path, const std::vector<ConnectorConfig>& in_files) {
    Roster roster = decode_roster(common::read(path), path, in_files);
    for (const ConnectorConfig& filed : in_files) {
        if (!roster.overridden.contains(filed.name)) continue;
        report::warning(fmt::format("{}: a request has {} {}, and that holds", filed.file.string(),
                                    roster.connectors.contains(filed.name) ? "changed" : "deleted", filed.name),
                        "To go back to the file, edit it, or apply it.");
    }
    return roster;
}

Roster decode_roster(const std::optional<std::string>& text, const std::filesystem::path& path,
                     const std::vector<ConnectorConfig>& in_files) {
    Roster roster = read_stored(text, path, in_files);
    const std::map<std::string, std::string> overridden = std::exchange(roster.overridden, {});
    for (const ConnectorConfig& filed : in_files) {
        const auto then = overridden.find(filed.name);
        if (then != overridden.end() && then->second == digest_of(filed)) {
            roster.overridden.insert(*then);
            continue;
        }
        Connector& connector = roster.connectors[filed.name];
        connector.wanted = filed;
        connector.in_effect = filed;
    }
    return roster;
}

void save_roster(const std::filesystem::path& path, const Roster& roster) {
    common::write(path, encode_roster(roster));
}

std::string encode_roster(const Roster& roster) {
    Stored stored{{"format", roster_format},
                  {"connectors", Stored::object()},
                  {"overridden", roster.overridden},
                  {"left_sinks", roster.left_sinks}};
    for (const auto& [name, connector] : roster.connectors) stored["connectors"][name] = stored_connector(connector);
    return stored.dump(-1, ' ', false, Stored::error_handler_t::replace);
}

}  // namespace tailrace::fleet
