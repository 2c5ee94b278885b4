#include "control/source_readers.h"

#include <fmt/format.h>

#include <algorithm>

#include "control/catalog.h"

namespace tailrace {
namespace {

// In a reader's definition: its source's name. No file can give it.
constexpr const char* reads_for_key = "reads_for";
constexpr std::string_view reader_label = "reader of ";

ReaderLink link_between(const DataDirectory& directory, const std::string& source, const std::string& reader) {
    return {reader, directory.source(source) / ("orders-for-" + reader), directory.log(reader)};
}

Definition definition_of_reader(const SyncRequest& source) {
    Definition reader = source.definition;
    std::erase_if(reader.settings, [](const auto& each) {
        return each.first != "exclude_columns" && each.first != "keys_only" && !each.first.starts_with("mask");
    });
    reader.settings[reads_for_key] = source.name();
    // Several times what a reader may be ahead of its source.
    reader.settings["retention.size"] = "256MiB";
    reader.settings["retention.age"] = "10m";
    reader.settings["segment_size"] = "16MiB";
    return reader;
}

}  // namespace

bool is_reader(std::string_view label) { return label.starts_with(reader_label); }

void link_readers(SyncRequest& request) {
    SourceOptions& options = request.settings.source;
    const Settings& settings = request.definition.settings;
    if (const auto source = settings.find(reads_for_key); source != settings.end()) {
        options.as_reader = link_between(request.directory, source->second, request.name());
        request.endpoint.label = std::string(reader_label) + source->second;
        request.settings.capture.row_store.clear();
    }
    if (!options.readers.empty() && !request.endpoint.label.starts_with("dynamodb:")) {
        throw Error{ErrorKind::usage,
                    fmt::format("{} cannot be split: only DynamoDB's shards are shared out among readers",
                                request.endpoint.label),
                    "Leave split out. To spread the work, give its tables to several sources."};
    }
    for (int number = 0; ReaderLink& reader : options.readers)
        reader = link_between(request.directory, request.name(), fmt::format("{}_{}", request.name(), ++number));
}

std::vector<SyncRequest> request_readers(const SyncRequest& source, const Configuration& configuration) {
    std::vector<SyncRequest> readers;
    readers.reserve(source.settings.source.readers.size());
    for (const ReaderLink& reader : source.settings.source.readers) {
        if (!is_valid_name(reader.name)) {
            throw Error{ErrorKind::usage, "its name leaves no room for the numbers of its readers",
                        fmt::format("Give a source that is split a name of up to {} letters.", longest_name - 3)};
        }
        if (std::ranges::contains(configuration.sources, reader.name, &Configuration::Part::name) ||
            std::ranges::contains(configuration.sinks, reader.name, &Configuration::Part::name) ||
            std::ranges::contains(configuration.stored_views, reader.name) || configuration.has_view(reader.name)) {
            throw Error{ErrorKind::usage, fmt::format("one of its readers needs the name {}", reader.name),
                        "Give the source, sink or view of that name another."};
        }
        readers.push_back(request_source(source.directory, reader.name, definition_of_reader(source), source.resolve));
    }
    return readers;
}

std::vector<std::string> readers_of(const DataDirectory& directory, const std::string& source) {
    std::vector<std::string> names;
    for (const SourceRecord& each : Catalog{directory.catalog(), Catalog::Access::read}.sources()) {
        if (each.label == std::string(reader_label) + source) names.push_back(each.name);
    }
    return names;
}

}  // namespace tailrace
