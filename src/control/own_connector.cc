#include "control/own_connector.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "control/endpoint_roles.h"
#include "control/shape_settings.h"
#include "records/properties.h"

namespace tailrace {
namespace {

constexpr std::array<std::string_view, 5> bookkeeping_keys{"name", "connector.class", "tasks.max", owner_key,
                                                           generator_key};

template <typename Options>
void check_own_setting(std::span<const Setting<Options>> known, const std::string& key, const std::string& value) {
    const auto setting = std::ranges::find(known, key, &Setting<Options>::key);
    if (setting != known.end()) {
        Options scratch;
        if (!has_references(value)) setting->apply(scratch, {value, key});
        return;
    }
    if (key == "tables" || key.starts_with("tables.") || key.starts_with("mask.")) {
        throw Error{ErrorKind::usage, shown_key(key) + " cannot be given like that",
                    "Write the connector in YAML, and send it with `tailrace apply`."};
    }
    std::vector<std::string> keys{"url", "from"};
    for (const Setting<Options>& each : known) keys.emplace_back(each.key);
    const std::optional<std::string> near = nearest(key, keys);
    throw Error{ErrorKind::usage, shown_key(key) + " is not a key of this class",
                near ? fmt::format("Did you mean '{}'?", *near) : "See docs/configuration.md."};
}

}  // namespace

void add_own_connector(const ConnectorFile& file, ResolveAddress resolve, Configuration& into) {
    const records::Properties given{file.settings};
    const bool is_source = given.text("connector.class") == own_source_class;
    const std::string name = given.text("name", file.path.stem().native());
    Configuration::Part part{.name = name,
                             .place = file.place_of("connector.class"),
                             .definition = {given.text("url"), {}, Definition::Origin::file},
                             .connectors = {name}};
    const auto attempt = [&](const std::string& key, const auto& work) {
        try {
            work();
        } catch (const Error& error) {
            into.fail(part, {ErrorKind::usage, error.message(), error.remedy(), key});
        }
    };
    attempt("name", [&] {
        if (!is_valid_name(name))
            throw Error{ErrorKind::usage, "a connector of this class cannot have that name",
                        fmt::format("Use up to {} lower-case letters, digits and underscores.", longest_name)};
    });
    attempt("url", [&] {
        if (!has_references(given.required("url")))
            (is_source ? require_source : require_target)(resolve(given.text("url")));
    });
    const std::set<std::string> numbered = is_source ? mask_keys_in(file.settings) : shape_keys_in(file.settings);
    for (const auto& each : file.settings) {
        const std::string& key = each.first;
        const std::string& value = each.second;
        if (key == "url" || std::ranges::contains(bookkeeping_keys, key)) continue;
        if (key == "from" && !is_source) {
            part.from = records::split_on(value, ',');
            continue;
        }
        part.definition.settings[key] = value;
        if (numbered.contains(key) || (!is_source && key.starts_with("debezium."))) continue;
        attempt(key, [&] {
            if (is_source) check_own_setting(source_settings(), key, value);
            if (!is_source) check_own_setting(sink_settings(), key, value);
        });
    }
    (is_source ? into.sources : into.sinks).push_back(std::move(part));
}

}  // namespace tailrace
