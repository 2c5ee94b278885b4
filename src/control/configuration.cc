#include "control/configuration.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/error_code.h"
#include "base/text.h"
#include "control/catalog.h"
#include "control/connectors.h"
#include "control/dedupe_settings.h"
#include "control/endpoint_roles.h"
#include "control/shape_settings.h"
#include "control/source_readers.h"
#include "control/split_sink.h"
#include "control/view_settings.h"
#include "control/view_source.h"

namespace tailrace {
namespace {

using Kind = YamlNode::Kind;
using Part = Configuration::Part;
using Keys = FileReader::Keys;

// Keys that are part of the plan. Passing over one could send out what it was meant to hold back.
const Keys planned_at_top{"pipelines", "database", "envs", "orgs"};

template <typename Options>
Keys keys_under(std::span<const Setting<Options>> known, std::string_view prefix) {
    Keys keys;
    for (const Setting<Options>& setting : known) {
        if (!setting.key.starts_with(prefix)) continue;
        const std::string_view rest = setting.key.substr(prefix.size());
        std::string key{rest.substr(0, rest.find('.'))};
        if (!std::ranges::contains(keys, key)) keys.push_back(std::move(key));
    }
    return keys;
}

// These depend on each other, so each was not checked alone.
void check_event_settings(const Settings& settings) {
    Settings for_events;
    for (const auto& [key, value] : settings) {
        if (key.starts_with("debezium.") || is_for_events(key)) for_events[key] = value;
    }
    to_sink_options(with_references_blanked(for_events));
}

class PartsReader : FileReader {
public:
    PartsReader(const std::filesystem::path& path, ResolveAddress resolve, Configuration& into)
        : FileReader(path, into.errors), resolve_(resolve), into_(into) {}

    void read(std::vector<ConnectorFile>& connectors) {
        if (read_connector_file(path(), connectors)) return;
        for (const YamlNode::Ptr& document : read_yaml(path())) {
            if (read_connector_document(*this, *document, connectors)) continue;
            for (const Entry& entry : entries(*document, "the file")) {
                if (entry.key == "sources" || entry.key == "sinks") {
                    for (const Entry& part : entries(*entry.value, entry.key)) read_part(part, entry.key == "sources");
                } else if (entry.key == "views") {
                    for (const Entry& view : entries(*entry.value, entry.key)) read_view(*this, view, into_);
                } else if (!entry.key.starts_with("x-")) {
                    refuse_key(entry, "at the top of a file", {"sources", "views", "sinks"}, planned_at_top);
                }
            }
        }
    }

private:
    // False if the key is not among `known`.
    template <typename Options>
    bool read_setting(std::span<const Setting<Options>> known, const Entry& entry, Settings& settings) {
        if (const Keys inner = keys_under(known, entry.key + "."); !inner.empty()) {
            if (entry.key == "publication" && entry.value->kind == Kind::scalar) {
                return read_setting(known, {"publication.name", entry.line, entry.value}, settings);
            }
            for (const Entry& each : entries(*entry.value, fmt::format("{} ({})", entry.key, join(inner)))) {
                if (!read_setting(known, {entry.key + "." + each.key, each.line, each.value}, settings)) {
                    refuse_key(each, "in " + entry.key, inner, {});
                }
            }
            return true;
        }
        const auto setting = std::ranges::find(known, entry.key, &Setting<Options>::key);
        if (setting == known.end()) return false;
        if (settings.contains(entry.key)) fail(entry.line, entry.key + " is given twice", "Keep one.");
        Keys items;
        for (const Entry& item : texts(entry, setting->is_list())) {
            items.push_back(item.key);
            Options scratch;
            if (!has_references(item.key)) attempt(item.line, [&] { setting->apply(scratch, {item.key, entry.key}); });
        }
        if (!items.empty()) settings[entry.key] = join(items, ",");
        return true;
    }

    void read_address(const Entry& entry, Part& part, bool is_source) {
        for (const Entry& address : texts(entry, false)) {
            part.definition.secret_address = address.key;
            if (has_references(address.key)) continue;
            attempt(address.line, [&] {
                const Endpoint endpoint = resolve_(address.key);
                (is_source ? require_source : require_target)(endpoint);
                if (endpoint.anchored_at) part.definition.secret_address = endpoint.anchored_at(path().parent_path());
            });
        }
    }

    void read_source_key(const Entry& entry, Part& part) {
        if (entry.key == "mask" && entry.value->kind == Kind::mapping) {
            read_masks(*this, entry, part.definition.settings);
        } else if (!read_setting(source_settings(), entry, part.definition.settings)) {
            Keys known{"url"};
            known.append_range(keys_under(source_settings(), ""));
            refuse_key(entry, "of a source", known, {});
        }
    }

    void read_sink_key(const Entry& entry, Part& part) {
        if (entry.key == "from") {
            for (const Entry& source : texts(entry, true)) part.from.push_back(source.key);
        } else if (entry.key == "tables") {
            read_shapes(*this, entry, part.definition.settings);
        } else if (entry.key == "dedupe") {
            read_dedupe(*this, entry, "", part.definition.settings);
        } else if (entry.key == "debezium") {
            for (const Entry& each : entries(*entry.value, entry.key)) {
                if (each.value->kind != Kind::scalar)
                    fail(each.line, shown_key(each.key) + " must be one value", "Write a list as a,b.");
                attempt(each.line, [&] {
                    part.definition.settings["debezium." + each.key] =
                        from_connect_references(each.value->text, path().parent_path());
                });
            }
        } else if (!read_setting(sink_settings(), entry, part.definition.settings)) {
            Keys known{"url", "from", "tables", "debezium"};
            known.append_range(keys_under(sink_settings(), ""));
            refuse_key(entry, "of a sink", known);
        }
    }

    void read_part(const Entry& named, bool is_source) {
        const std::string what = fmt::format("{} {}", is_source ? "source" : "sink", shown_key(named.key));
        if (!is_valid_name(named.key)) {
            fail(named.line, what + " cannot have that name",
                 fmt::format("Use up to {} lower-case letters, digits and underscores.", longest_name));
        }
        Part part{named.key, place(named.line), {.origin = Definition::Origin::file}};
        bool has_address = false;
        for (const Entry& entry : entries(*named.value, what)) {
            if (entry.key == "url") {
                has_address = true;
                read_address(entry, part, is_source);
            } else if (is_source) {
                read_source_key(entry, part);
            } else {
                read_sink_key(entry, part);
            }
        }
        if (!has_address && (named.value->kind == Kind::mapping || named.value->kind == Kind::null)) {
            fail(named.line, what + " has no url", "Add one, such as `url: postgres://user@host:5432/database`.");
        }
        if (!is_source) attempt(named.line, [&] { check_event_settings(part.definition.settings); });
        if (is_valid_name(named.key)) (is_source ? into_.sources : into_.sinks).push_back(std::move(part));
    }

    const ResolveAddress resolve_;
    Configuration& into_;
};

// One that stands for several files is named after the first, which may be another by now, or have moved on with the
// name.
void keep_sinks_names(std::vector<Part>& sinks, const Catalog& catalog) {
    const std::vector<SinkRecord> known = catalog.sinks();
    std::set<std::string> kept;
    std::vector<Part*> others;
    for (Part& sink : sinks) {
        if (!sink.is_from_connector) continue;
        const auto same = std::ranges::find_if(known, [&](const SinkRecord& each) {
            return each.source == sink.from.at(0) && each.definition.secret_address == sink.definition.secret_address;
        });
        if (same != known.end()) kept.insert(sink.name = same->name);
        if (same == known.end()) others.push_back(&sink);
    }
    const auto is_taken = [&](const std::string& name) {
        return std::ranges::contains(sinks, name, &Part::name) || std::ranges::contains(known, name, &SinkRecord::name);
    };
    for (Part* sink : others) {
        if (!kept.contains(sink->name)) continue;
        std::string name = sink->name;
        for (int number = 2; is_taken(name); ++number)
            name = fmt::format("{}_{}", sink->name.substr(0, longest_name - 4), number);
        sink->name = name;
    }
}

// The slot or the managed publication that two sources of one database would both use, if there is one.
std::string shared_by(const Definition& one, const Definition& other) {
    if (one.secret_address != other.secret_address) return {};
    const auto manages = [](const Definition& source) {
        const auto given = source.settings.find("publication.manage");
        return given == source.settings.end() ||
               (!has_references(given->second) && to_source_settings({}, {*given}).source.manage_publication);
    };
    const auto is_shared = [&](const char* key) {
        return one.settings.contains(key) && other.settings.contains(key) &&
               one.settings.at(key) == other.settings.at(key);
    };
    if (is_shared("slot")) return "slot";
    return is_shared("publication.name") && (manages(one) || manages(other)) ? "managed publication" : "";
}

// The preflight says what is wrong with a catalog that cannot be read, and nothing runs then.
std::vector<SinkRecord> known_sinks(const SyncRequest& request) {
    try {
        return Catalog{request.directory.catalog(), Catalog::Access::read}.sinks_of(request.name());
    } catch (const Error& error) {
        if (error.kind() == ErrorKind::passing) throw;
        return {};
    }
}

void put_parts_for_sinks(SyncRequest& request, Configuration& all, ResolveAddress resolve) {
    const std::vector<SinkRecord> known = known_sinks(request);
    for (const TargetRequest& whole : std::exchange(request.targets, {})) {
        const Part& sink = *std::ranges::find(all.sinks, whole.name, &Part::name);
        try {
            if (sink.is_from_connector && whole.options.share != Share{})
                throw Error{ErrorKind::usage, "split is not for a JDBC connector's file", "Write this sink in YAML."};
            expect_same_split(whole, known);
            for (TargetRequest& part : parts_of(whole, resolve)) {
                const auto has_its_name = [&](const Part& other) { return other.name == part.name && &other != &sink; };
                if (std::ranges::any_of(all.sinks, has_its_name) || std::ranges::any_of(all.sources, has_its_name) ||
                    (part.name != whole.name && all.has_view(part.name)))
                    throw Error{ErrorKind::usage, fmt::format("the name {} is needed for one of its parts", part.name),
                                "Give the other one another name."};
                request.targets.push_back(std::move(part));
            }
        } catch (const Error& error) {
            all.fail(sink, error.within(sink.name));
        }
    }
}

}  // namespace

void Configuration::fail(const Part& part, const Error& error, const Part* other) {
    errors.push_back(error.within(part.place));
    for (const Part* each : {&part, other != nullptr ? other : &part}) {
        for (const std::string& connector : each->connectors) faults.emplace(connector, errors.back());
    }
}

bool Configuration::has_view(const std::string& name) const {
    return std::ranges::any_of(views, [&](const View& view) { return view.definition.name == name; });
}

void link_parts(Configuration& all) {
    const auto fail = [&](const Part& part, const std::string& problem, const std::string& remedy,
                          const Part* other = nullptr) { all.fail(part, {ErrorKind::usage, problem, remedy}, other); };
    std::map<std::string, const Part*> places;
    for (const std::vector<Part>* parts : {&all.sources, &all.sinks}) {
        for (const Part& part : *parts) {
            const auto [first, is_new] = places.try_emplace(part.name, &part);
            if (!is_new)
                fail(part, fmt::format("the name {} is also used at {}", part.name, first->second->place),
                     part.is_from_connector ? "Give each source and sink its own, as with tailrace.name."
                                            : "Give each source and sink its own.",
                     first->second);
        }
    }
    Keys sources;
    const bool has_good_values = all.errors.empty();
    for (const Part& source : all.sources) {
        for (const Part& earlier : std::span{all.sources}.first(has_good_values ? sources.size() : 0)) {
            const std::string shared = shared_by(earlier.definition, source.definition);
            if (!shared.empty())
                fail(source, fmt::format("source {} has the {} of source {}", source.name, shared, earlier.name),
                     "Give each its own.", &earlier);
        }
        sources.push_back(source.name);
    }
    for (Part& sink : all.sinks) {
        if (sink.from.empty() && sources.size() == 1) sink.from = sources;
    }
    link_views(all);
    if (!all.views.empty() || !all.stored_views.empty()) sources.emplace_back(views::source_name);
    for (const Configuration::View& view : all.views) sources.push_back(view.definition.name);
    sources.append_range(all.stored_views);
    for (Part& sink : all.sinks) {
        if (sink.from.empty() && !sources.empty()) {
            fail(sink, fmt::format("sink {} has no from", sink.name), "Name one or more of: " + join(sources) + ".");
        }
        if (sink.from.size() > 1) note_several_sources(sink.definition.settings);
        for (const std::string& source : has_good_values ? sources_in_shapes(sink.definition.settings) : Keys{}) {
            if (!std::ranges::contains(sink.from, source))
                fail(sink, fmt::format("sink {} has a table of {}, which it is not from", sink.name, shown_key(source)),
                     "Write a table as NAME, SCHEMA.NAME or SOURCE.SCHEMA.NAME.");
        }
        std::set<std::string> seen;
        for (const std::string& source : sink.from) {
            if (!seen.insert(source).second)
                fail(sink, fmt::format("sink {} is from {} twice", sink.name, shown_key(source)), "Keep one.");
            if (std::ranges::contains(sources, source)) continue;
            const std::optional<std::string> near = nearest(source, sources);
            fail(sink, fmt::format("sink {} is from {}, which is not a source", sink.name, shown_key(source)),
                 near ? fmt::format("Did you mean '{}'?", *near)
                      : "Name a source of these files. Write several as [a, b].");
        }
    }
}

std::vector<std::filesystem::path> configuration_files(const std::filesystem::path& path) {
    std::error_code ignored;
    if (!std::filesystem::exists(path, ignored)) {
        throw Error{ErrorKind::usage, fmt::format("there is no file or folder {}", unless_address(path.native())),
                    "Give a YAML file, or a folder of them. An address is written postgres://user@host:5432/database."};
    }
    if (!std::filesystem::is_directory(path, ignored)) return {path};
    constexpr std::array endings{".yaml", ".yml", ".json", ".jsonc", ".properties"};
    std::vector<std::filesystem::path> files;
    for (const std::string& name : real_file_system().list(path)) {
        const std::string ending = lower_case(std::filesystem::path{name}.extension().native());
        if (!name.starts_with('.') && std::ranges::contains(endings, ending)) files.push_back(path / name);
    }
    std::ranges::sort(files);
    if (!files.empty()) return files;
    // As `generate` leaves them.
    for (const std::string& name : std::set<std::string>{std::from_range, real_file_system().list(path)}) {
        if (!name.starts_with('.') &&
            std::filesystem::is_directory(std::filesystem::symlink_status(path / name, ignored)))
            files.append_range(configuration_files(path / name));
    }
    return files;
}

bool read_configuration_file(const std::filesystem::path& file, ResolveAddress resolve, Configuration& into,
                             std::vector<ConnectorFile>& connectors) {
    try {
        PartsReader{file, resolve, into}.read(connectors);
        return true;
    } catch (const Error& error) {
        into.errors.push_back(error);
        return false;
    }
}

Configuration read_configuration(const std::filesystem::path& path, ResolveAddress resolve, const std::string& kafka,
                                 std::vector<std::string> stored_views) {
    Configuration all{.stored_views = std::move(stored_views)};
    std::vector<ConnectorFile> connectors;
    bool read_all = true;
    for (const std::filesystem::path& file : configuration_files(path))
        read_all &= read_configuration_file(file, resolve, all, connectors);
    add_connectors(connectors, kafka, resolve, all);
    if (read_all) link_parts(all);
    if (all.sources.empty() && all.views.empty() && (all.sinks.empty() || all.stored_views.empty()) &&
        all.errors.empty()) {
        all.errors.emplace_back(
            ErrorKind::usage, fmt::format("{} has no source", path.string()),
            "List them under `sources:`, in a file whose name ends in .yaml or .yml, or give a connector's file.",
            error_code::not_found);
    }
    return all;
}

void continue_connectors(Configuration& configuration, const DataDirectory& directory, bool takes_over) {
    const Catalog catalog{directory.catalog(), Catalog::Access::read};
    const auto has_slot = [](const Part& source) { return !source.after_takeover.empty(); };
    if (takes_over && std::ranges::none_of(configuration.sources, has_slot)) {
        configuration.errors.emplace_back(
            ErrorKind::usage, "--take-over is for the files of Debezium's Postgres connector",
            "In YAML, give the source its `slot` and `snapshot: take-over`. For MySQL, stop the writers, let Debezium "
            "catch up, and start with snapshot.mode=no_data.");
    }
    for (Part& source : configuration.sources) {
        const std::optional<SourceRecord> known = catalog.source(source.name);
        const bool took_over =
            known && std::ranges::contains(known->definition.settings, Settings::value_type{"snapshot", "take-over"});
        if (!took_over && (!takes_over || known)) continue;
        for (const auto& [key, value] : source.after_takeover) source.definition.settings[key] = value;
    }
    keep_sinks_names(configuration.sinks, catalog);
}

std::vector<SyncRequest> to_requests(Configuration& configuration, const DataDirectory& directory,
                                     ResolveAddress resolve) {
    std::vector<SyncRequest> requests;
    const Part* rival = nullptr;
    const auto attempt = [&](const Part& part, const auto& work) {
        try {
            work();
        } catch (const Error& error) {
            configuration.fail(part, error.within(part.name), std::exchange(rival, nullptr));
        }
    };
    for (const Part& source : configuration.sources) {
        attempt(source, [&] {
            requests.push_back(request_source(directory, source.name, source.definition, resolve));
            requests.append_range(request_readers(requests.back(), configuration));
        });
    }
    const auto is_from_views = [](const Part& sink) { return std::ranges::contains(sink.from, views::source_name); };
    if (!std::ranges::contains(configuration.sources, views::source_name, &Part::name) &&
        (!configuration.views.empty() || std::ranges::any_of(configuration.sinks, is_from_views)))
        requests.push_back(request_views(directory, resolve));
    for (const Part& sink : configuration.sinks) {
        attempt(sink, [&] {
            TargetRequest target = request_target(sink.name, sink.definition, resolve);
            leave_to_views(target, sink.views);
            for (SyncRequest& request : requests) {
                if (!std::ranges::contains(sink.from, request.name())) continue;
                for (const TargetRequest& other : request.targets) {
                    if (other.endpoint.label != target.endpoint.label) continue;
                    rival = &*std::ranges::find(configuration.sinks, other.name, &Part::name);
                    throw Error{ErrorKind::usage,
                                fmt::format("sink {} brings source {} to {} already", other.name, request.name(),
                                            other.endpoint.label),
                                other.endpoint.label.starts_with("kafka:")
                                    ? "Give each its own ?transactional.id= in its address."
                                    : "Keep one of the two."};
                }
                request.targets.push_back(is_views(request.endpoint.label)
                                              ? request_view_target(sink.name, sink.definition, sink.views, resolve)
                                              : target);
            }
        });
    }
    for (SyncRequest& request : requests) put_parts_for_sinks(request, configuration, resolve);
    return requests;
}

}  // namespace tailrace
