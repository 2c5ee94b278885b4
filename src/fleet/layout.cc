#include "fleet/layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "control/catalog.h"
#include "control/connector_source.h"
#include "control/connectors.h"
#include "control/split_sink.h"
#include "records/properties.h"

namespace tailrace::fleet {
namespace {

using Part = Configuration::Part;

// Kafka Connect's names can be long, and differ only at their ends. Room is left for "_topics".
std::string short_name(const std::string& name) {
    constexpr std::size_t longest = longest_name - 7;
    constexpr std::size_t digits = 8;
    if (name.size() <= longest) return name;
    return name.substr(0, longest - digits - 1) + "_" + digest_of({{}, {{"name", name}}}).substr(0, digits);
}

class Translation {
public:
    Translation(const std::vector<const ConnectorConfig*>& configs, const Surroundings& surroundings)
        : in_(surroundings) {
        std::vector<ConnectorFile> files;
        for (const ConnectorConfig& filed : in_.in_files) {
            if (ConnectorFile file = to_connector_file(filed); file.is_worker()) files.push_back(std::move(file));
        }
        for (const ConnectorConfig* config : configs) {
            try {
                files.push_back(checked_file(*config));
            } catch (const Error& error) {
                all.faults.emplace(config->name, error);
            }
        }
        add_connectors_with(Unfed::waits, files, in_.kafka, in_.resolve, all);
        for (const std::vector<Part>* parts : {&all.sources, &all.sinks, &all.unfed_sinks}) {
            for (const Part& part : *parts) check_paths(part);
        }
    }

    // Only if there is no fault so far.
    std::vector<SyncRequest> link() {
        all.stored_views = views::DefinitionFile{in_.directory.root()}.read().names();
        link_parts(all);
        if (!all.faults.empty()) return {};
        continue_connectors(all, in_.directory, in_.takes_over);
        std::vector<SyncRequest> requests = to_requests(all, in_.directory, in_.resolve);
        for (SyncRequest& request : requests) keep_known_names(request);
        return requests;
    }

    Configuration all;

private:
    ConnectorFile checked_file(const ConnectorConfig& config) {
        ConnectorFile file = to_connector_file(config);
        if (!config.file.empty()) return file;
        in_.allowance.check_references(file);
        requested_.insert(config.name);
        if (!config.is_own() && !std::ranges::contains(in_.in_files, config.name, &ConnectorConfig::name))
            file.settings.try_emplace("tailrace.name", short_name(config.name));
        return file;
    }

    void check_paths(const Part& part) {
        const auto is_requested = [&](const std::string& name) { return requested_.contains(name); };
        const auto is_faulty = [&](const std::string& name) { return all.faults.contains(name); };
        if (std::ranges::none_of(part.connectors, is_requested) || std::ranges::all_of(part.connectors, is_faulty))
            return;
        try {
            in_.allowance.check_paths(part, in_.resolve);
        } catch (const Error& error) {
            all.fail(part, error);
        }
    }

    // A sink that stands for several connectors is named after the first, which may have gone since.
    void keep_known_names(SyncRequest& request) {
        for (const SinkRecord& known :
             Catalog{in_.directory.catalog(), Catalog::Access::read}.sinks_of(request.name())) {
            if (std::ranges::contains(all.sinks, known.name, &Part::name)) continue;
            for (TargetRequest& target : request.targets) {
                Part& part = *std::ranges::find(all.sinks, whole_name(target.name, target.definition), &Part::name);
                if (part.is_from_connector && target.endpoint.label == known.label)
                    part.name = target.name = known.name;
            }
        }
    }

    const Surroundings& in_;
    std::set<std::string> requested_;
};

class Settler {
public:
    Settler(const Connectors& connectors, Faults refused) : connectors_(connectors), faults_(std::move(refused)) {}

    [[nodiscard]] std::vector<const ConnectorConfig*> versions() const {
        std::vector<const ConnectorConfig*> all;
        for (const auto& [name, connector] : connectors_) {
            if (connector.is_held_back() || left_out_.contains(name)) continue;
            if (!faults_.contains(name)) all.push_back(&connector.wanted);
            if (faults_.contains(name) && connector.in_effect) all.push_back(&*connector.in_effect);
        }
        return all;
    }

    // False if there is nothing more to give up.
    bool give_way(const Configuration& tried) {
        bool any = false;
        for (const auto& [name, error] : tried.faults) {
            if (connectors_.contains(name) && connectors_.at(name).is_changed())
                any |= faults_.emplace(name, error).second;
        }
        if (any) return true;
        for (const auto& [name, error] : tried.faults) {
            any |= leave_out(name, error);
            // A sink that went on without one of its connectors would give that one's tables up for good.
            for (const Part& sink : tried.sinks) {
                if (!std::ranges::contains(sink.connectors, name)) continue;
                for (const std::string& member : sink.connectors) leave_out(member, error);
            }
        }
        return any;
    }

    [[nodiscard]] const std::set<std::string>& left_out() const { return left_out_; }
    Faults take_faults() { return std::move(faults_); }

private:
    bool leave_out(const std::string& name, const Error& error) {
        faults_.emplace(name, error);
        return left_out_.insert(name).second;
    }

    const Connectors& connectors_;
    Faults faults_;
    std::set<std::string> left_out_;
};

std::vector<std::string> running_for(const Part& sink, const Layout& layout) {
    std::set<std::string> names;
    for (const SyncRequest& request : layout.requests) {
        for (const TargetRequest& target : request.targets) {
            if (whole_name(target.name, target.definition) == sink.name) names.insert(target.name);
        }
    }
    return names.empty() ? std::vector{sink.name} : std::vector<std::string>{std::from_range, names};
}

void place(const Configuration& all, const Connectors& connectors, Layout& layout) {
    for (const Part& source : all.sources) layout.placements[source.connectors.at(0)].sources = {source.name};
    for (const Part& sink : all.sinks) {
        const std::vector<std::string> parts = running_for(sink, layout);
        for (const std::string& name : sink.from.empty() ? std::vector<std::string>{} : sink.connectors)
            layout.placements[name] = {sink.from, sink.name, false, sink.connectors, parts};
    }
    for (auto& [name, placement] : layout.placements)
        placement.is_source = is_source_class(connectors.at(name).wanted.value("connector.class"));
    for (const auto& [name, connector] : connectors) {
        if (layout.placements.contains(name) || layout.faults.contains(name) || connector.is_held_back()) continue;
        layout.faults.emplace(name,
                              Error{ErrorKind::needs_person, name + ": no source that is running has its topics",
                                    "Add the source's connector, or this table to it, and check its "
                                    "topic.prefix. To read the topics from Kafka, start the server with --kafka."});
    }
}

}  // namespace

bool Layout::has_sink(const std::string& source, const std::string& sink) const {
    const auto request = std::ranges::find(requests, source, &SyncRequest::name);
    return request != requests.end() && std::ranges::contains(request->targets, sink, &TargetRequest::name);
}

bool is_source_class(const std::string& name) { return name == own_source_class || is_source_connector(name); }

std::vector<Error> check_alone(const ConnectorConfig& config, const Surroundings& surroundings) {
    if (config.value("connector.class") == own_sink_class && config.value("from").empty())
        return {
            {ErrorKind::usage, config.name + ": from is missing", "Name its source: a server may get others.", "from"}};
    // Only a source can fill these in.
    ConnectorConfig sourceless = config;
    for (auto& [key, value] : sourceless.keys) {
        for (const char* placeholder : {"${source.table}", "${source.schema}", "${source.db}"}) {
            if (key.ends_with(".name.format")) value = records::replace_all(value, placeholder, "name");
        }
    }
    Translation alone{{&sourceless}, surroundings};
    Configuration& all = alone.all;
    const auto attempt = [&](const Part& part, const auto& work) {
        try {
            if (all.faults.empty()) work();
        } catch (const Error& error) {
            all.fail(part, error);
        }
    };
    for (const Part& source : all.sources)
        attempt(source,
                [&] { request_source(surroundings.directory, source.name, source.definition, surroundings.resolve); });
    for (const std::vector<Part>* sinks : {&all.sinks, &all.unfed_sinks}) {
        for (const Part& sink : *sinks)
            attempt(sink, [&] { request_target(sink.name, sink.definition, surroundings.resolve); });
    }
    std::vector<Error> errors;
    for (const auto& [name, error] : all.faults) {
        if (!std::ranges::contains(errors, error.message(), &Error::message)) errors.push_back(error);
    }
    return errors;
}

Layout lay_out(const Connectors& connectors, Faults refused, const Surroundings& surroundings) {
    Settler settler{connectors, std::move(refused)};
    while (true) {
        Translation tried{settler.versions(), surroundings};
        Layout layout;
        if (tried.all.faults.empty()) layout.requests = tried.link();
        if (settler.give_way(tried.all)) continue;
        if (!tried.all.faults.empty()) throw Error{tried.all.faults.begin()->second};
        layout.faults = settler.take_faults();
        layout.lapsed = settler.left_out();
        layout.warnings = tried.all.warnings;
        place(tried.all, connectors, layout);
        return layout;
    }
}

}  // namespace tailrace::fleet
