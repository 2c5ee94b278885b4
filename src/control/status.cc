#include "control/status.h"

#include <algorithm>
#include <tuple>

#include "control/claims.h"
#include "control/held_history.h"
#include "control/records.h"
#include "control/request.h"
#include "control/saved_status.h"
#include "control/view_source.h"
#include "log/common_files.h"

namespace tailrace {
namespace {

// A process that was killed did not get to say so.
void settle(Progress& progress) {
    if (progress.activity != Activity::failed && progress.activity != Activity::detached)
        progress.activity = Activity::stopped;
}

void read_log(const DataDirectory& directory, SourceStatus& status) {
    // Opening every log of a cluster would be slow, and the saved status is seconds old at most.
    if (common_place(directory.root()) || !local_log_exists(directory.log(status.name))) return;
    const std::unique_ptr<Log> log = open_local_log(directory.log(status.name));
    status.log_end = log->end();
    status.disk_bytes = log->stored_bytes();
}

void read_views(const DataDirectory& directory, SourceStatus& status) {
    using views::ViewState;
    const Activity activity = status.progress.activity;
    const bool is_going = activity != Activity::stopped && activity != Activity::failed && activity != Activity::paused;
    status.views = views::read_status(directory.source(status.name));
    for (views::ViewStatus& view : status.views) {
        if (!is_going && view.state == ViewState::streaming) view.state = ViewState::idle;
    }
}

// The catalog has a sink that a migration declares only once that has been run.
void add_declared_sinks(const DataDirectory& directory, ResolveAddress resolve, SourceStatus& status) {
    views::Definitions definitions;
    try {
        definitions = views::DefinitionFile{directory.root()}.read();
    } catch (const Error& error) {
        status.progress.warnings.push_back({"which sinks are declared is unknown: " + error.message()});
    }
    for (const views::DeclaredSink& declared : definitions.sinks) {
        if (std::ranges::contains(status.sinks, declared.name, &SinkStatus::name)) continue;
        SinkStatus sink{.name = declared.name, .progress = {.activity = Activity::stopped}};
        try {
            sink.label = request_declared(declared, resolve).endpoint.label;
        } catch (const Error& error) {
            sink.progress.warnings.push_back(Problem::warning(error.message(), error.remedy()));
        }
        status.sinks.push_back(std::move(sink));
    }
}

void ask_for_health(const DataDirectory& directory, const SourceRecord& source, ResolveAddress resolve,
                    Progress& progress) {
    progress.held_bytes.reset();
    progress.room_bytes.reset();
    try {
        const SourceHealth health =
            request_source(directory, source.name, source.definition, resolve).make_source()->health();
        progress.held_bytes = health.held_bytes;
        progress.room_bytes = health.room_bytes;
        // What was said of the slot when the source last ran is out of date.
        progress.warnings = health.warnings;
        if (!health.held_bytes && !progress.position.encoded.empty() && held_history(source) == HeldHistory::wal) {
            progress.warnings.push_back({"its slot is missing at the source; `tailrace check` says what to do"});
        }
    } catch (const Error& error) {
        progress.warnings.push_back({"what the source holds is unknown: " + error.message()});
    }
}

bool shows_the_same(const Progress& one, const Progress& other) {
    const auto shown = [](const Progress& its) {
        return std::tuple_cat(std::tie(its.activity, its.position, its.lag_seconds, its.held_bytes, its.room_bytes,
                                       its.warnings, its.offset, its.parked_changes),
                              std::tuple{its.error ? std::string_view{its.error->message()} : std::string_view{}});
    };
    const auto of_table = [](const auto& each) {
        const TableProgress& its = each.second;
        return std::tie(each.first, its.name, its.phase, its.rows, its.expected_rows, its.copies_queued);
    };
    return shown(one) == shown(other) && std::ranges::equal(one.tables, other.tables, {}, of_table, of_table);
}

}  // namespace

bool looks_the_same(const SourceStatus& one, const SourceStatus& other) {
    const auto is_same_sink = [](const SinkStatus& its, const SinkStatus& others) {
        return its.name == others.name && its.label == others.label && shows_the_same(its.progress, others.progress);
    };
    return one.name == other.name && one.log_end == other.log_end && one.disk_bytes == other.disk_bytes &&
           one.views == other.views && shows_the_same(one.progress, other.progress) &&
           std::ranges::equal(one.sinks, other.sinks, is_same_sink);
}

std::uint64_t total_rows(const Progress& progress) {
    std::uint64_t rows = 0;
    for (const auto& [id, table] : progress.tables) rows += table.rows;
    return rows;
}

void save_status(const DataDirectory& directory, const SourceStatus& status) {
    const CommonPlace place = common_place(directory.root());
    if (place && read_claim(*place.commons, status.name).value_or(Claim{own_worker_id()}).worker_id != own_worker_id())
        return;
    common::post_notice(directory.status(status.name), to_json({status}));
}

void name_workers(const DataDirectory& directory, SourceStatus& status) {
    const CommonPlace place = common_place(directory.root());
    if (!place) return;
    const auto worker_of = [&](const std::string& task) {
        return live_claim(*place.commons, task).value_or(Claim{}).worker_name;
    };
    status.worker = worker_of(status.name);
    for (SinkStatus& sink : status.sinks) sink.worker = worker_of(task_of(status.name, sink.name));
}

SourceStatus read_saved_status(const DataDirectory& directory, const Catalog& catalog, const SourceRecord& source) {
    const bool running = is_being_run(directory, source.name);
    SourceStatus status = load_status(directory, source.name);
    status.name = source.name;
    status.label = source.label;
    status.running = running;
    read_log(directory, status);

    const std::vector<SinkStatus> saved = std::exchange(status.sinks, {});
    for (const SinkRecord& sink : catalog.sinks_of(source.name)) {
        Progress progress{.activity = Activity::stopped, .offset = sink.durable_offset};
        if (const auto found = std::ranges::find(saved, sink.name, &SinkStatus::name); found != saved.end())
            progress = found->progress;
        if (!running || progress.activity == Activity::paused) settle(progress);
        status.sinks.push_back({sink.name, sink.label, shown_as(sink, std::move(progress))});
    }
    if (!running || status.progress.activity == Activity::paused) settle(status.progress);
    status.progress = shown_as(source, std::move(status.progress));
    if (is_views(source.label)) read_views(directory, status);
    name_workers(directory, status);
    return status;
}

SourceStatus read_source_status(const DataDirectory& directory, const Catalog& catalog, const SourceRecord& source,
                                ResolveAddress resolve) {
    SourceStatus status = read_saved_status(directory, catalog, source);
    if (!status.running || source.paused || status.progress.activity == Activity::failed) {
        ask_for_health(directory, source, resolve, status.progress);
    }
    return status;
}

std::vector<SourceStatus> read_refusals(const DataDirectory& directory, const Catalog& catalog) {
    std::vector<SourceStatus> all;
    const CommonPlace place = common_place(directory.root());
    for (const std::string& key : place ? place.commons->keys(claim_key({})) : std::vector<std::string>{}) {
        const std::string name = key.substr(claim_key({}).size());
        if (!is_valid_name(name) || catalog.source(name)) continue;
        SourceStatus status = load_status(directory, name);
        status.name = name;
        name_workers(directory, status);
        if (status.progress.error && !status.worker.empty()) all.push_back(std::move(status));
    }
    return all;
}

std::vector<SourceStatus> read_status(const DataDirectory& directory, ResolveAddress resolve) {
    const Catalog catalog{directory.catalog(), Catalog::Access::read};
    std::vector<SourceStatus> all;
    for (const SourceRecord& source : catalog.sources()) {
        all.push_back(read_source_status(directory, catalog, source, resolve));
        if (is_views(source.label)) add_declared_sinks(directory, resolve, all.back());
    }
    all.append_range(read_refusals(directory, catalog));
    return all;
}

}  // namespace tailrace
