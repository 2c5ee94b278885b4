#include "control/removal.h"

#include <fmt/format.h>

#include "control/records.h"
#include "control/request.h"
#include "log/common_files.h"
#include "pipeline/sink_deduper.h"
#include "pipeline/state_copy.h"

namespace tailrace {
namespace {

std::optional<CaptureState> state_of(const DataDirectory& directory, const std::string& source) {
    try {
        if (!common::log_exists(directory.log(source))) return std::nullopt;
        const std::unique_ptr<Log> log = common::open_log(directory.log(source));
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

}  // namespace

void remove_checkpoint(const SinkRecord& sink, const Feed& feed, ResolveAddress resolve) {
    try {
        request_target(sink.name, sink.definition, resolve).make_sink()->remove(feed);
    } catch (const Error& error) {
        report::warning(fmt::format("the checkpoint of sink {} stays at its target: {}", sink.name, error.message()),
                        "Before syncing to it again, drop the tables that this sink wrote there.");
    }
    if (!feed.folder.empty()) SeenKeys::remove(dedupe_folder(feed, sink.name));
}

void remove_source(const DataDirectory& directory, const std::string& name, ResolveAddress resolve,
                   const std::function<void()>& before_files) {
    Catalog catalog{directory.catalog(), Catalog::Access::write};
    const std::optional<SourceRecord> record = catalog.source(name);
    if (!record) throw unknown_part(name, {});
    // The slot goes first: as long as it may exist, the catalog must know of it.
    try {
        const std::unique_ptr<Source> source =
            request_source(directory, name, record->definition, resolve).make_source();
        for (const Problem& left : source->remove(record->feed.source_identity, state_of(directory, name)))
            report::warning(left.message, left.fix());
    } catch (const Error& error) {
        throw Error{error.kind(), "nothing local was dropped: " + error.message(),
                    error.remedy() + " If the source is gone for good, delete the data directory instead."};
    }
    for (const SinkRecord& sink : catalog.sinks_of(name)) remove_checkpoint(sink, record->feed, resolve);
    for (const char* store : {"rows", "state"}) remove_state_copy(directory.source(name) / store);
    if (before_files) before_files();
    common::forget(directory.source(name));
    remove_files(directory.source(name));
    catalog.remove(name);
}

}  // namespace tailrace
