#include "views/definition.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/file.h"
#include "base/random.h"
#include "base/text.h"
#include "log/common_files.h"

namespace tailrace::views {
namespace {

using Stored = nlohmann::ordered_json;

constexpr int definitions_format = 1;
constexpr std::size_t longest_view_name = 40;
constexpr std::chrono::seconds longest_grace = std::chrono::days{36'500};
constexpr std::array<std::string_view, 3> origin_names{"statement", "file", "migration"};

bool is_one_of(std::string_view option, std::string_view value, std::string_view yes, std::string_view no) {
    const std::string given = lower_case(value);
    if (given == yes || given == no) return given == yes;
    throw Error{ErrorKind::usage, fmt::format("{} has an unknown value", option),
                fmt::format("Give {} or {}.", no, yes)};
}

std::vector<std::string> listed_names(std::string_view list) {
    std::vector<std::string> names;
    for (const auto part : std::views::split(list, ',')) {
        std::string_view name{part};
        name.remove_prefix(std::min(name.size(), name.find_first_not_of(' ')));
        name = name.substr(0, name.find_last_not_of(' ') + 1);
        if (!name.empty()) names.emplace_back(name);
    }
    return names;
}

ViewDefinition view_from(const Stored& stored) {
    const auto* origin = std::ranges::find(origin_names, stored.at("origin").get<std::string>());
    return {stored.at("name"),
            stored.at("sql"),
            stored.at("key"),
            std::chrono::seconds{stored.at("grace_seconds").get<std::int64_t>()},
            stored.at("lookups"),
            stored.at("parks"),
            static_cast<ViewDefinition::Origin>(origin != origin_names.end() ? origin - origin_names.begin() : 0),
            stored.at("id"),
            stored.at("paused"),
            stored.at("attempt")};
}

Collection collection_from(const Stored& stored) {
    return {stored.at("name"),    stored.at("statement"),    stored.at("topic"), stored.at("sql"),
            stored.at("columns"), stored.at("nested_types"), stored.at("key"),   stored.at("reads"),
            stored.at("stream"),  stored.at("view"),         stored.at("timed")};
}

Stored stored_collection(const Collection& collection) {
    return {
        {"name", collection.name},    {"statement", collection.statement}, {"topic", collection.topic},
        {"sql", collection.sql},      {"columns", collection.columns},     {"nested_types", collection.nested_types},
        {"key", collection.key},      {"reads", collection.reads},         {"stream", collection.is_stream},
        {"view", collection.is_view}, {"timed", collection.has_time}};
}

}  // namespace

bool ViewDefinition::computes_as(const ViewDefinition& other) const {
    return std::tie(name, sql, key, grace, lookups, id) ==
           std::tie(other.name, other.sql, other.key, other.grace, other.lookups, other.id);
}

void ViewDefinition::set_option(std::string_view option, std::string_view value) {
    if (option == "key") {
        key = listed_names(value);
    } else if (option == "on_error") {
        parks = is_one_of(option, value, "park", "stop");
    } else if (option == "lookups") {
        lookups = is_one_of(option, value, "true", "false");
    } else if (option == "grace") {
        grace = value == "0" || value == "0s" ? std::chrono::seconds{} : parse_duration(value, option);
        if (grace > longest_grace) throw Error{ErrorKind::usage, "grace is over 100 years", "Give a shorter one."};
    } else {
        const std::vector<std::string> known{"key", "on_error", "grace", "lookups"};
        const std::optional<std::string> near = nearest(option, known);
        throw Error{ErrorKind::usage, fmt::format("{} is not an option of a view", unless_address(option)),
                    near ? fmt::format("Did you mean '{}'?", *near) : "Give any of: " + join(known) + "."};
    }
}

const ViewDefinition* Definitions::find(std::string_view name) const {
    const auto found = std::ranges::find(views, name, &ViewDefinition::name);
    return found != views.end() ? &*found : nullptr;
}

ViewDefinition* Definitions::find(std::string_view name) {
    const auto found = std::ranges::find(views, name, &ViewDefinition::name);
    return found != views.end() ? &*found : nullptr;
}

std::vector<std::string> Definitions::names() const {
    return {std::from_range, std::views::transform(views, &ViewDefinition::name)};
}

void Definitions::put(ViewDefinition view) {
    if (view.name.empty() || view.name.size() > longest_view_name || view.name == source_name ||
        view.name.find_first_of("0123456789") == 0 ||
        view.name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos) {
        throw Error{
            ErrorKind::usage, fmt::format("a view cannot be named '{}'", unless_address(view.name)),
            fmt::format("Use up to {} lower-case letters, digits and underscores, with no digit first, and not '{}'.",
                        longest_view_name, source_name)};
    }
    if (ViewDefinition* known = find(view.name)) {
        std::tie(view.id, view.is_paused, view.attempt) = std::tie(known->id, known->is_paused, known->attempt);
        *known = std::move(view);
        return;
    }
    if (views.size() >= most_views) {
        throw Error{ErrorKind::usage, fmt::format("a data directory has at most {} views", most_views),
                    "Drop some, or use another directory."};
    }
    view.id = random_hex(16);
    views.push_back(std::move(view));
}

std::string encode_definitions(const Definitions& definitions) {
    Stored all{{"format", definitions_format},
               {"id", definitions.id},
               {"views", Stored::array()},
               {"sinks", Stored::array()},
               {"migrations", Stored::array()}};
    for (const ViewDefinition& view : definitions.views) {
        all["views"].push_back({{"name", view.name},
                                {"sql", view.sql},
                                {"key", view.key},
                                {"grace_seconds", view.grace.count()},
                                {"lookups", view.lookups},
                                {"parks", view.parks},
                                {"origin", origin_names[std::to_underlying(view.origin)]},
                                {"id", view.id},
                                {"paused", view.is_paused},
                                {"attempt", view.attempt}});
    }
    for (const DeclaredSink& sink : definitions.sinks) {
        all["sinks"].push_back(
            {{"name", sink.name}, {"url", sink.secret_address}, {"settings", sink.settings}, {"views", sink.views}});
    }
    for (const AppliedMigration& migration : definitions.migrations) {
        all["migrations"].push_back({{"version", migration.version},
                                     {"name", migration.name},
                                     {"checksum", migration.checksum},
                                     {"applied_at", migration.applied_at}});
    }
    for (const Collection& each : definitions.collections) all["collections"].push_back(stored_collection(each));
    return all.dump(2, ' ', false, Stored::error_handler_t::replace) + "\n";
}

Definitions decode_definitions(std::string_view text) {
    try {
        const Stored all = Stored::parse(text);
        if (all.at("format") != definitions_format)
            throw Error{ErrorKind::needs_person, "it was written by a newer tailrace", "Upgrade tailrace."};
        Definitions definitions{.id = all.at("id")};
        for (const Stored& view : all.at("views")) definitions.views.push_back(view_from(view));
        for (const Stored& sink : all.at("sinks")) {
            DeclaredSink& declared = definitions.sinks.emplace_back(sink.at("name"), sink.at("url"));
            for (const auto& setting : sink.at("settings").items()) declared.settings[setting.key()] = setting.value();
            sink.at("views").get_to(declared.views);
        }
        for (const Stored& each : all.at("migrations"))
            definitions.migrations.emplace_back(each.at("version"), each.at("name"), each.at("checksum"),
                                                each.at("applied_at"));
        for (const Stored& each : all.value("collections", Stored::array()))
            definitions.collections.push_back(collection_from(each));
        return definitions;
    } catch (const Stored::exception&) {
        throw Error{ErrorKind::needs_person, "it is damaged",
                    "Restore it from a backup, or delete it and make the views again."};
    }
}

bool DefinitionFile::exists() const { return !common::stamp(path_).empty(); }

Definitions DefinitionFile::read() const { return decode(common::read(path_)); }

Definitions DefinitionFile::decode(const std::optional<std::string>& text) const {
    try {
        return text ? decode_definitions(*text) : Definitions{};
    } catch (const Error& error) {
        throw error.within(path_.string());
    }
}

void DefinitionFile::edit(const std::function<void(Definitions&)>& change) const {
    common::edit(path_, path_.parent_path() / "views.lock", [&](common::Contents& text) {
        const Definitions before = decode(text);
        Definitions after = before;
        change(after);
        if (after == before) return;
        if (after.id.empty()) after.id = random_hex(16);
        text = encode_definitions(after);
    });
}

bool DefinitionFile::has_changed() {
    const std::string stamp = common::stamp(path_);
    return std::exchange(stamp_, stamp) != stamp;
}

}  // namespace tailrace::views
