#include "control/steering.h"

#include <fmt/format.h>

#include <algorithm>

#include "control/names.h"
#include "control/place_name.h"
#include "control/source_readers.h"
#include "control/split_sink.h"
#include "log/common_files.h"
#include "views/report.h"

namespace tailrace {
namespace {

std::vector<std::string> sources_meant(const DataDirectory& directory, const std::string& named,
                                       const std::string& sink) {
    std::vector<std::string> sources;
    for (const SourceRecord& source : sources_named(directory, named)) {
        if (!named.empty() || !is_reader(source.label)) sources.push_back(source.name);
    }
    if (!sink.empty()) {
        const std::vector<SinkRecord> sinks = sinks_named(directory, sink);
        std::erase_if(sources, [&](const std::string& source) {
            return !std::ranges::contains(sinks, source, &SinkRecord::source);
        });
        if (sources.empty()) {
            throw Error{ErrorKind::usage, fmt::format("sink {} is not from source {}", sink, named),
                        "Leave --source out."};
        }
    }
    if (sources.empty()) {
        throw Error{ErrorKind::usage, fmt::format("nothing is synced in {}", place_name(directory)),
                    "Check --data. If the data directory was lost, start `tailrace sync` or `tailrace run` first."};
    }
    return sources;
}

// A stream is copied from the views' own log, so every sink would lose the events that this has freed.
void refuse_to_cut_streams_short(const DataDirectory& directory, const std::vector<TableId>& tables) {
    const std::unique_ptr<Log> log = common::find_log(directory.log(views::source_name));
    if (!log || log->whole_from() == Offset{}) return;
    for (const views::ViewStatus& view : views::read_status(directory.source(views::source_name))) {
        if (!view.is_stream || (!tables.empty() && !std::ranges::contains(tables, views::table_id_of(view.name))))
            continue;
        throw Error{
            ErrorKind::needs_person,
            fmt::format("a copy of stream {} would leave its sinks only the events that retention has kept", view.name),
            fmt::format("Read those with changes('{}'), or copy them to one sink with --sink.", view.name)};
    }
}

}  // namespace

std::vector<Order> orders_to(Order::Kind kind, const DataDirectory& directory, const std::string& name,
                             const std::vector<std::string>& tables) {
    std::vector<std::string> names;
    std::vector<std::string> sources;
    for (const SourceRecord& source : sources_named(directory, {})) names.push_back(source.name);
    const bool is_source = std::ranges::contains(names, name);
    std::vector<SinkRecord> sinks;
    for (const SinkRecord& sink : sinks_named(directory, {})) {
        names.push_back(sink.name);
        if (!answers_to(sink, name)) continue;
        sinks.push_back(sink);
        if (!std::ranges::contains(sources, sink.source)) sources.push_back(sink.source);
    }
    if (is_source && !tables.empty()) {
        throw Error{ErrorKind::usage, fmt::format("{} is a source, and --table is for a sink", name),
                    "Name the sink that has the table."};
    }
    if (is_source) return {{kind, name}};
    // A source that was refused at its first start is known only to the running process.
    if (sources.empty() && kind == Order::Kind::resume && is_valid_name(name) && tables.empty() && directory.in_use()) {
        return {{kind, name}};
    }
    if (sources.empty()) throw unknown_name(directory, "source or sink", name, names);
    std::vector<Order> orders;
    std::map<std::string, std::vector<TableId>> named;
    if (!tables.empty()) named = tables_named(directory, sources, tables);
    for (const SinkRecord& sink : sinks) {
        if (tables.empty() || !named[sink.source].empty())
            orders.push_back({kind, sink.source, sink.name, named[sink.source]});
    }
    return orders;
}

std::map<std::string, std::vector<TableId>> tables_to_copy(const DataDirectory& directory, const std::string& source,
                                                           const std::string& sink,
                                                           const std::vector<std::string>& tables) {
    const std::vector<std::string> sources = sources_meant(directory, source, sink);
    std::map<std::string, std::vector<TableId>> all;
    if (!tables.empty()) all = tables_named(directory, sources, tables);
    for (const std::string& each : tables.empty() ? sources : std::vector<std::string>{}) all[each];
    // Views follow the copies of their tables by themselves.
    if (source.empty() && sink.empty() && tables.empty() && all.size() > 1 &&
        views::DefinitionFile{directory.root()}.exists())
        all.erase(views::source_name);
    if (sink.empty() && all.contains(views::source_name))
        refuse_to_cut_streams_short(directory, all.at(views::source_name));
    return all;
}

}  // namespace tailrace
