#include "control/status.h"

#include <algorithm>

#include "control/catalog.h"
#include "log/local_log.h"

namespace tailrace {
namespace {

// A process that was killed did not get to say so.
void settle(Progress& progress) {
    if (progress.activity != Activity::failed) progress.activity = Activity::stopped;
}

void read_log(const DataDirectory& directory, SourceStatus& status) {
    if (!local_log_exists(directory.log(status.name))) return;
    const std::unique_ptr<Log> log = open_local_log(directory.log(status.name));
    status.log_end = log->end();
    status.disk_bytes = log->stored_bytes();
}

}  // namespace

std::uint64_t total_rows(const Progress& progress) {
    std::uint64_t rows = 0;
    for (const auto& [id, table] : progress.tables) rows += table.rows;
    return rows;
}

void save_status(const DataDirectory& directory, const SourceStatus& status) {
    replace_file(directory.status(status.name), to_json({status}));
}

std::vector<SourceStatus> read_status(const DataDirectory& directory, ResolveAddress resolve) {
    const Catalog catalog{directory.catalog(), Catalog::Access::read};
    std::vector<SourceStatus> all;
    for (const SourceRecord& source : catalog.sources()) {
        const bool running = FileLock::is_held(directory.running(source.name));
        SourceStatus& status = all.emplace_back(load_status(directory, source.name));
        status.name = source.name;
        status.label = source.label;
        status.running = running;
        read_log(directory, status);

        const std::vector<SinkStatus> saved = std::exchange(status.sinks, {});
        for (const SinkRecord& sink : catalog.sinks()) {
            if (sink.source != source.name) continue;
            Progress progress{.activity = Activity::stopped, .offset = sink.durable_offset};
            if (const auto found = std::ranges::find(saved, sink.name, &SinkStatus::name); found != saved.end())
                progress = found->progress;
            if (!running) settle(progress);
            status.sinks.push_back({sink.name, sink.label, std::move(progress)});
        }
        if (running) continue;
        settle(status.progress);
        try {
            status.progress.held_bytes =
                resolve(source.secret_address).make_source({.name = source.name})->held_bytes();
            if (!status.progress.held_bytes && !status.progress.position.encoded.empty()) {
                status.progress.warnings.push_back(
                    {"its slot is missing at the source; `tailrace check` says what to do"});
            }
        } catch (const Error& error) {
            status.progress.held_bytes.reset();
            status.progress.warnings.push_back({"the WAL held is unknown: " + error.message()});
        }
    }
    return all;
}

}  // namespace tailrace
