#include "server/connect_status.h"

#include <algorithm>

namespace tailrace::server {
namespace {

// Of each loop that does the connector's work. Null for one that is not there yet.
std::vector<const Progress*> loops_of(const fleet::Placement& placement, const Reading& reading) {
    std::vector<const Progress*> loops;
    for (const std::string& name : placement.sources) {
        const auto source = std::ranges::find(reading.sources, name, &SourceStatus::name);
        if (source == reading.sources.end()) return {nullptr};
        if (placement.is_source || !source->running) loops.push_back(&source->progress);
        for (const std::string& part : placement.parts) {
            const auto sink = std::ranges::find(source->sinks, part, &SinkStatus::name);
            loops.push_back(sink != source->sinks.end() ? &sink->progress : nullptr);
        }
    }
    return loops;
}

bool has_paused_table(const Progress& progress) {
    return std::ranges::any_of(progress.tables,
                               [](const auto& each) { return each.second.phase == TablePhase::paused; });
}

// Such a source runs nothing, and its status does not say what is paused.
bool has_refused_source(const fleet::Placement& placement, const Reading& reading) {
    return std::ranges::any_of(reading.sources, [&](const SourceStatus& source) {
        return !source.running && source.progress.activity == Activity::failed &&
               std::ranges::contains(placement.sources, source.name);
    });
}

ConnectorState at_rest(fleet::Wish wish) {
    return wish == fleet::Wish::stopped ? ConnectorState{"STOPPED"} : ConnectorState{"PAUSED", "PAUSED"};
}

}  // namespace

ConnectorState state_of(const fleet::ConnectorView& view, const Reading& reading) {
    const fleet::Connector& connector = view.connector;
    const bool should_rest = connector.wish != fleet::Wish::running;
    if (connector.is_held_back()) return at_rest(connector.wish);
    if (view.is_pending)
        return connector.in_effect ? ConnectorState{"RESTARTING", "RESTARTING"} : ConnectorState{"UNASSIGNED"};
    if (view.fault && (view.placement || connector.is_changed())) {
        const char* meanwhile = view.placement ? ", and the connector goes on as it was" : "";
        return {"FAILED", "FAILED", view.fault->within(std::string(held_back_notice) + meanwhile)};
    }
    if (!view.placement) return should_rest ? at_rest(connector.wish) : ConnectorState{"FAILED", "FAILED", view.fault};
    if (should_rest && connector.is_wish_done && has_refused_source(*view.placement, reading))
        return at_rest(connector.wish);
    ConnectorState state{"RUNNING", "RUNNING"};
    for (const Progress* loop : loops_of(*view.placement, reading)) {
        if (loop == nullptr || loop->activity == Activity::starting) {
            state.task = "UNASSIGNED";
            continue;
        }
        // Its own tables are among those that are paused, unless a command has resumed them since.
        if (loop->activity == Activity::paused || (should_rest && connector.is_wish_done && has_paused_table(*loop)))
            return at_rest(connector.wish);
        if (loop->error) state.trouble = loop->error;
        if (loop->activity == Activity::failed || loop->activity == Activity::detached)
            return {"RUNNING", "FAILED", state.trouble};
    }
    return state;
}

std::map<std::string, std::size_t> count_states(const std::vector<fleet::ConnectorView>& views,
                                                const Reading& reading) {
    std::map<std::string, std::size_t> counts;
    for (const char* state : {"UNASSIGNED", "RUNNING", "PAUSED", "STOPPED", "RESTARTING", "FAILED"}) counts[state] = 0;
    for (const fleet::ConnectorView& view : views) {
        const ConnectorState state = state_of(view, reading);
        ++counts[state.task.empty() ? state.connector : state.task];
    }
    return counts;
}

}  // namespace tailrace::server
