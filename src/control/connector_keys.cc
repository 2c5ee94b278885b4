#include "control/connector_keys.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "records/pattern.h"

namespace tailrace {

ConnectorKeys::ConnectorKeys(ConnectorFile file, Configuration& into)
    : file_(std::move(file)), into_(into), known_(with_references_blanked(file_.settings)) {}

std::string ConnectorKeys::written(std::initializer_list<std::string_view> keys) const {
    static_cast<void>(known_.find_any(keys));
    for (const std::string_view key : keys) {
        const auto found = file_.settings.find(key);
        if (found != file_.settings.end() && !records::trimmed(found->second).empty())
            return std::string(records::trimmed(found->second));
    }
    return {};
}

Configuration::Part ConnectorKeys::part(std::string_view ending) const {
    const std::string name = name_from(known_.text("tailrace.name", connector()));
    return {.name = name.substr(0, longest_name - ending.size()).append(ending),
            .place = file_.place_of("connector.class"),
            .definition = {.origin = Definition::Origin::file},
            .is_from_connector = true,
            .connectors = {connector()}};
}

std::string ConnectorKeys::connector() const { return known_.text("name", file_.path.stem().native()); }

// A source's keys are read again for each sink that it feeds.
void ConnectorKeys::fail(const Error& error) {
    const Error placed = error.within(file_.place_of(error.code()));
    if (!std::ranges::contains(into_.errors, placed.message(), &Error::message)) into_.errors.push_back(placed);
    into_.faults.emplace(connector(), placed);
    has_failed_ = true;
}

void ConnectorKeys::warn(const std::string& key, std::string_view what, std::string remedy) {
    into_.warnings.push_back(
        Problem::warning(fmt::format("{}: {} {}", file_.place_of(key), shown_key(key), what), std::move(remedy)));
}

void ConnectorKeys::refuse_others(std::initializer_list<std::pair<std::string_view, std::string_view>> keys) {
    for (const auto& [key, value] : file_.settings) {
        for (const auto& refused : keys) {
            if (refused.first != key && (!refused.first.ends_with('.') || !key.starts_with(refused.first))) continue;
            const std::string whole = key;
            attempt([&] {
                if (has_references(written({whole}))) known_.refuse(whole, "is not supported", "Remove it.");
                known_.expect_default(whole, refused.second);
            });
        }
    }
}

bool ConnectorKeys::refuse_references(std::initializer_list<std::string_view> keys) {
    bool has_none = true;
    for (const std::string_view key : keys) {
        const auto found = file_.settings.find(key);
        if (found != file_.settings.end() && has_references(found->second))
            has_none =
                attempt([&] { known_.refuse(key, "cannot come from a reference", "Write its value in the file."); });
    }
    return has_none;
}

// After an error, keys that do matter may not have been reached.
void ConnectorKeys::finish() {
    if (has_failed_) return;
    static_cast<void>(known_.find_any({"tasks.max", "name", owner_key, generator_key}));
    for (const std::string& key : file_.strays)
        warn(key, "has no effect outside \"config\"", "Move it in, or remove it.");
    static const records::Pattern placeholder{R"((?s).*\$\{[A-Z][A-Z0-9_]*\}.*)"};
    for (const auto& [key, value] : file_.settings) {
        if (placeholder.matches(value))
            warn(key, "holds a ${NAME}, which is taken as text", "For an environment variable, write ${env:NAME}.");
    }
    const std::vector<std::string> meant = known_.asked_for();
    for (const std::string& key : known_.unused()) {
        const std::optional<std::string> near = nearest(key, meant);
        const std::string remedy = near ? fmt::format("Did you mean '{}'?", *near) : "It can be removed.";
        if (key.starts_with("tailrace.")) {
            attempt([&] { known_.refuse(key, "is not one of tailrace's keys", remedy); });
        } else {
            warn(key, "has no effect", remedy);
        }
    }
}

}  // namespace tailrace
