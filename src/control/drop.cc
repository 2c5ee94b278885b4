#include "control/drop.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/report.h"
#include "base/text.h"
#include "control/catalog.h"
#include "log/local_log.h"
#include "topics/registry.h"

namespace tailrace {
namespace {

[[noreturn]] void unknown_name(const DataDirectory& directory, const std::string& name, const Catalog& catalog) {
    std::vector<std::string> names;
    for (const SourceRecord& source : catalog.sources()) names.push_back(source.name);
    for (const SinkRecord& sink : catalog.sinks()) names.push_back(sink.name);
    names.append_range(TopicRegistry{directory.topics()}.names());
    // What is not a name may be an address, with its password.
    throw Error{ErrorKind::usage,
                fmt::format("{} has no source or sink {}, and no such registered topic", directory.root().string(),
                            is_valid_name(name) ? "named " + name : "of that name"),
                names.empty() ? "Check --data." : "Give one of: " + join(names) + "."};
}

// A target that is gone for good must not keep its sink from being dropped.
void remove_checkpoint(const SinkRecord& sink, const Feed& feed, ResolveAddress resolve) {
    try {
        resolve(sink.secret_address).make_sink({})->remove(feed);
    } catch (const Error& error) {
        report::warning(fmt::format("the checkpoint of sink {} stays at its target: {}", sink.name, error.message()),
                        "Before syncing to it again, drop the tables that this sink wrote there.");
    }
}

std::optional<CaptureState> state_of(const DataDirectory& directory, const std::string& source) {
    try {
        if (!local_log_exists(directory.log(source))) return std::nullopt;
        const std::unique_ptr<Log> log = open_local_log(directory.log(source));
        log->open_writer();  // Recovers what a crash left past the durable mark.
        return CaptureState::read(*log);
    } catch (const Error&) {
        return std::nullopt;  // Dropping is the way out of a damaged log.
    }
}

// The rename makes the log go at once, however far the deletion gets.
void remove_files(const std::filesystem::path& folder) {
    std::filesystem::path doomed = folder;
    doomed += ".dropped";
    std::error_code failure;
    std::filesystem::remove_all(doomed, failure);
    if (std::filesystem::exists(folder, failure)) std::filesystem::rename(folder, doomed, failure);
    if (!failure) std::filesystem::remove_all(doomed, failure);
    if (failure) throw file_error("remove", folder, failure.value());
}

// A source or a sink has the first claim to a name.
bool names_topic(const DataDirectory& directory, const std::string& name) {
    if (!std::ranges::contains(TopicRegistry{directory.topics()}.names(), name)) return false;
    const Catalog catalog{directory.catalog(), Catalog::Access::read};
    return !std::ranges::contains(catalog.sources(), name, &SourceRecord::name) &&
           !std::ranges::contains(catalog.sinks(), name, &SinkRecord::name);
}

}  // namespace

bool drop(const DataDirectory& directory, const std::string& name, ResolveAddress resolve,
          const std::function<bool(const std::vector<std::string>&)>& confirm) {
    if (names_topic(directory, name)) {
        if (!confirm({fmt::format("topic {}, with all its rows and its groups' cursors", name)})) return false;
        TopicRegistry{directory.topics()}.drop(name, {});
        return true;
    }
    std::optional<FileLock> lock;
    if (directory.exists()) lock = directory.lock();
    const Catalog before{directory.catalog(), Catalog::Access::read};
    std::vector<SinkRecord> sinks = before.sinks();
    std::erase_if(sinks, [&](const SinkRecord& sink) { return sink.name != name && sink.source != name; });
    const std::vector<SourceRecord> sources = before.sources();
    const auto source = std::ranges::find(sources, sinks.empty() ? name : sinks[0].source, &SourceRecord::name);
    if (source == sources.end()) unknown_name(directory, name, before);

    std::unique_ptr<Source> dropped_source;
    std::vector<std::string> losses;
    if (source->name == name) {
        dropped_source = resolve(source->secret_address).make_source({.name = name});
        losses.push_back(dropped_source->footprint());
        losses.push_back(
            fmt::format("the log in {}, with any changes that no target has yet", directory.log(name).string()));
    }
    for (const SinkRecord& sink : sinks) {
        losses.push_back(fmt::format(
            "sink {} and its checkpoint at {}: its tables stay, but only a new copy can follow the source again",
            sink.name, sink.label));
    }
    if (!confirm(losses)) return false;

    // The slot goes first: as long as it may exist, the catalog must know of it.
    if (dropped_source) {
        try {
            for (const Problem& left : dropped_source->remove(source->feed.source_identity, state_of(directory, name)))
                report::warning(left.message, left.fix());
        } catch (const Error& error) {
            throw Error{error.kind(), "nothing local was dropped: " + error.message(),
                        error.remedy() + " If the source is gone for good, delete the data directory instead."};
        }
    }
    for (const SinkRecord& sink : sinks) remove_checkpoint(sink, source->feed, resolve);
    if (dropped_source) remove_files(directory.source(name));
    Catalog{directory.catalog(), Catalog::Access::write}.remove(name);
    return true;
}

}  // namespace tailrace
