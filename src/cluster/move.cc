// A source must never be captured from two copies of its log, so the directory's link is the one moment of change.
//   before it: the cluster gets logs, places and the catalog, none of which makes a worker run anything. The directory
//              can still run alone, and another attempt replaces those copies.
//   after it:  the cluster gets the definitions, on which workers act. The directory can only be a worker's, and
//              another attempt gives what is missing.
#include "cluster/move.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "archive/link.h"
#include "base/report.h"
#include "base/text.h"
#include "control/cluster_fit.h"
#include "control/view_source.h"
#include "log/common_files.h"
#include "log/commons.h"
#include "topics/definition.h"

namespace tailrace::cluster {
namespace {

using Path = std::filesystem::path;

constexpr const char* another_cluster = "Move into another cluster, with ?cluster=NAME in the address.";

Problem taken(std::string_view what) {
    return {fmt::format("the cluster has {} already", what),
            fmt::format("Drop it there if it is not wanted. Otherwise: {}", another_cluster)};
}

// "sources/shop/log" is "source shop", and "topics/clicks/ID" is "topic clicks".
std::string owner_of(const Path& key) {
    return fmt::format("{} {}", *key.begin() == "topics" ? "topic" : "source", std::next(key.begin())->string());
}

Error connectors_are_damaged() {
    return {ErrorKind::needs_person, "connectors.json is damaged, or was written by another release of tailrace",
            "Run the release that the cluster runs on this directory once."};
}

// Each of these gives the cluster's definitions with the directory's added, and notes those that cannot be.
std::string with_connectors(const std::string& theirs, const std::string& ours, Problems& clashes) {
    try {
        nlohmann::json all = nlohmann::json::parse(theirs);
        const nlohmann::json added = nlohmann::json::parse(ours);
        if (all.at("format") != added.at("format")) throw connectors_are_damaged();
        for (const auto& each : added.at("connectors").items()) {
            const auto [kept, is_new] = all.at("connectors").emplace(each.key(), each.value());
            if (!is_new && *kept != each.value()) clashes.push_back(taken("another connector " + each.key()));
        }
        for (const auto& each : added.at("overridden").items()) all.at("overridden").emplace(each.key(), each.value());
        for (const nlohmann::json& sink : added.at("left_sinks")) all.at("left_sinks").push_back(sink);
        return all.dump();
    } catch (const nlohmann::json::exception&) {
        throw connectors_are_damaged();
    }
}

std::string with_definition(const Path& key, const common::Contents& theirs, const std::string& ours,
                            Problems& clashes) {
    if (!theirs || theirs == ours) return ours;
    if (key == "connectors.json") return with_connectors(*theirs, ours, clashes);
    if (key == "views.json") {
        if (views::decode_definitions(*theirs).id != views::decode_definitions(ours).id)
            clashes.push_back({"the cluster has views of its own, and two sets cannot be joined", another_cluster});
    } else if (decode_definition(*theirs, key).id != decode_definition(ours, key).id) {
        clashes.push_back(taken("another " + owner_of(key)));
    }
    return *theirs;
}

// Whether the copy has entries that the original lacks.
bool has_gone_on(const Log& copy, const Log& original) {
    return copy.end() >= original.begin() && copy.cursor_at(copy.end()) != original.cursor_at(copy.end());
}

bool has_dedupe(const SinkRecord& sink) {
    return std::ranges::any_of(sink.definition.settings,
                               [](const auto& each) { return each.first.ends_with("dedupe.within"); });
}

void set_aside(const DataDirectory& directory, const Path& key) {
    const Path from = directory.root() / key;
    const Path to = moved_folder(directory) / key;
    FileSystem& files = real_file_system();
    if (!files.size_of(from)) return;
    make_private_directories(to.parent_path());
    files.rename(from, to);
    files.sync_directory(to.parent_path());
    files.sync_directory(from.parent_path());
}

}  // namespace

Move::Move(DataDirectory directory) : directory_(std::move(directory)), belongings_(Belongings::of(directory_)) {
    const Catalog catalog{directory_.catalog(), Catalog::Access::read};
    sources_ = catalog.sources();
    sinks_ = catalog.sinks();
    const Path registry = directory_.root() / "registry.db";
    if (real_file_system().size_of(registry) && registry_.emplace(directory_.root()).is_empty()) registry_.reset();
    registry_bytes_ = read_whole_file(registry);
}

Problems Move::what_cannot_move(ResolveAddress resolve) const {
    Problems problems;
    if (sources_.empty() && belongings_.sources.empty() && belongings_.definitions.empty() && !registry_)
        problems.push_back({directory_.root().string() + " has nothing to move", "Check --data."});
    for (const std::string& name : belongings_.sources) {
        if (std::ranges::contains(sources_, name, &SourceRecord::name)) continue;
        problems.push_back({fmt::format("source {} has a log, but is not in the catalog", name),
                            "Run it once on this machine, and stop it."});
    }
    for (const SourceRecord& source : sources_) {
        try {
            judge_source(source, resolve, problems);
        } catch (const Error& error) {
            problems.push_back(Problem::from(error.within("source " + source.name)));
        }
    }
    for (const Path& group : belongings_.group_keys) {
        problems.push_back({fmt::format("group '{}' has dedupe, which a cluster's cannot", group.filename().string()),
                            "Subscribe to it once without dedupe, or drop it."});
    }
    return problems;
}

void Move::judge_source(const SourceRecord& source, ResolveAddress resolve, Problems& problems) const {
    const auto refuse_if = [&](bool holds, std::string_view what, const char* remedy) {
        if (holds) problems.push_back({fmt::format("source {} {}", source.name, what), remedy});
    };
    FileSystem& files = real_file_system();
    refuse_if(files.size_of(directory_.spool(source.name) / "extent").has_value(), "has changes in its spool",
              "Run it on this machine until its copy has ended and it has caught up.");
    refuse_if(std::ranges::any_of(files.list(directory_.source(source.name)),
                                  [](const std::string& name) { return name.starts_with("erasing-"); }),
              "has an erasure that has not finished", "Give the same `tailrace erase` again.");
    refuse_if(archive::read_link(directory_.log(source.name)).has_value(), "has its log in an archive",
              "Run it once on this machine with `archive: none`.");
    SyncRequest request = is_views(source.label) ? request_views(directory_, resolve)
                                                 : request_source(directory_, source.name, source.definition, resolve);
    request.targets.clear();
    for (const SinkRecord& sink : sinks_) {
        if (sink.source != source.name) continue;
        request.targets.push_back(request_target(sink.name, sink.definition, resolve));
        refuse_if(has_dedupe(sink), fmt::format("has a sink with dedupe, {}, which a cluster cannot run", sink.name),
                  "Run it once on this machine without that, or drop the sink.");
    }
    problems.append_range(unfit_for_cluster(request));
}

Problems Move::what_is_taken(const std::stop_token& stop) const {
    Problems problems;
    common::catch_up(directory_.root());
    for (const Path& key : belongings_.logs()) {
        const std::unique_ptr<Log> theirs = common::find_log(directory_.root() / key, {}, stop);
        if (!theirs) continue;
        const std::unique_ptr<Log> ours = open_local_log(directory_.root() / key);
        if (theirs->id() != ours->id()) {
            problems.push_back(taken("another " + owner_of(key)));
        } else if (has_gone_on(*theirs, *ours)) {
            problems.push_back({fmt::format("{} has gone on in the cluster, so this log is out of date", owner_of(key)),
                                "Go on with the cluster's, and give its workers other directories."});
        }
    }
    for (const auto& [key, ours] : belongings_.definitions)
        with_definition(key, common::read(directory_.root() / key), ours, problems);
    judge_catalog(problems);
    if (registry_ && !registry::Store{directory_.root()}.is_within(*registry_)) {
        problems.push_back({"the cluster's built-in registry has other schemas or levels, and ids cannot be changed",
                            another_cluster});
    }
    return problems;
}

// Sources and sinks share their names. A sink that has several sources has one address.
void Move::judge_catalog(Problems& problems) const {
    const Catalog catalog{directory_.catalog(), Catalog::Access::read};
    const auto note = [&](const Problem& problem) {
        if (!std::ranges::contains(problems, problem)) problems.push_back(problem);
    };
    for (const SourceRecord& theirs : catalog.sources()) {
        const auto ours = std::ranges::find(sources_, theirs.name, &SourceRecord::name);
        if ((ours != sources_.end() && ours->feed.log != theirs.feed.log) ||
            std::ranges::contains(sinks_, theirs.name, &SinkRecord::name))
            note(taken("another source " + theirs.name));
    }
    for (const SinkRecord& theirs : catalog.sinks()) {
        const auto ours = std::ranges::find(sinks_, theirs.name, &SinkRecord::name);
        if ((ours != sinks_.end() && ours->label != theirs.label) ||
            std::ranges::contains(sources_, theirs.name, &SourceRecord::name))
            note(taken("another sink " + theirs.name));
    }
}

void Move::copy_log(const Path& key, const std::stop_token& stop) const {
    const Path folder = directory_.root() / key;
    const std::unique_ptr<Log> log = open_local_log(folder);
    // After a crash, entries that the source was told of may lie past the mark.
    if (!belongings_.topic_logs.contains(key)) log->open_writer();
    if (const std::unique_ptr<Log> copy = common::find_log(folder, {}, stop); copy && copy->end() == log->end()) return;
    report::info(fmt::format("{}: copying its log, {}", owner_of(key), human_size(log->stored_bytes())));
    const CommonPlace place = common_place(folder);
    place.commons->copy_log(place.key, *log, log->begin(), stop);
}

void Move::copy(const std::stop_token& stop) {
    for (const Path& key : belongings_.logs()) copy_log(key, stop);
    for (const auto& [key, contents] : belongings_.places) common::write(directory_.root() / key, contents);
    Catalog catalog{directory_.catalog(), Catalog::Access::write};
    for (const SourceRecord& source : sources_) {
        catalog.put(source);
        // An earlier attempt may have given it a sink that has been dropped since.
        for (const SinkRecord& sink : catalog.sinks_of(source.name)) catalog.remove(sink);
        if (const auto status = read_whole_file(directory_.status(source.name)))
            common::post_notice(directory_.status(source.name), *status);
    }
    for (const SinkRecord& sink : sinks_) catalog.put(sink);
    if (registry_ && !registry::Store{directory_.root()}.replace_with(*registry_)) throw_first(what_is_taken(stop));
    // Publishers, subscribers and `tailrace registry` do not take the directory's lock.
    if (Belongings::of(directory_) != belongings_ ||
        read_whole_file(directory_.root() / "registry.db") != registry_bytes_) {
        throw Error{
            ErrorKind::needs_person,
            fmt::format("{} was changed during the move, and has not been moved", directory_.root().string()),
            "Stop whatever publishes, subscribes with a group or serves the registry there, and move it again."};
    }
}

void finish_move(const DataDirectory& directory) {
    const Belongings left = Belongings::of(directory);
    for (const auto& file : left.definitions) {
        common::edit(directory.root() / file.first, {}, [&](common::Contents& theirs) {
            Problems clashes;
            theirs = with_definition(file.first, theirs, file.second, clashes);
            throw_first(clashes);
        });
    }
    for (const char* key : {"connectors.json", "views.json", "topics"}) set_aside(directory, key);
    for (const auto& [key, contents] : left.places) {
        if (*key.begin() == "sources") set_aside(directory, key);
    }
    for (const std::string& source : left.sources) set_aside(directory, DataDirectory{{}}.log(source));
    for (const char* key : {"groups", "registry.db", "catalog.db"}) set_aside(directory, key);
}

}  // namespace tailrace::cluster
