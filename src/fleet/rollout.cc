#include "fleet/rollout.h"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <ranges>

#include "control/held_history.h"
#include "control/view_source.h"

namespace tailrace::fleet {
namespace {

bool may_pass(const std::optional<Error>& error) { return error && error->kind() == ErrorKind::passing; }

// A sink that has started retries by itself. One that was refused does not.
bool awaits_its_target(const SourceRun& run, const std::string& sink) {
    const Progress progress = run.view(sink).progress;
    return progress.activity == Activity::failed && may_pass(progress.error);
}

template <typename Steps, typename Work>
void side_by_side(Steps& steps, Work work) {
    std::vector<std::future<void>> all;
    all.reserve(steps.size());
    for (auto& step : steps) all.push_back(std::async(std::launch::async, [&] { work(step); }));
    for (const std::future<void>& each : all) each.wait();
    for (std::future<void>& each : all) each.get();
}

}  // namespace

Layout Rollout::run(const Roster& roster, const std::set<std::string>& restarts, Faults held_back,
                    const std::stop_token& stop) {
    while (true) {
        Layout layout = lay_out(roster.connectors, held_back, in_);
        freeze_lapsed(roster, layout);
        forget_left_sinks(roster, layout);
        std::vector<Step> steps;
        for (const SyncRequest& request : layout.requests) {
            if (!is_ours(request)) continue;
            Step step = step_for(request, layout, restarts);
            if (step.starts_source || !step.sinks.empty()) steps.push_back(std::move(step));
        }
        side_by_side(steps, [&](Step& step) {
            if (!step.is_running) return;
            SyncRequest asked = *step.request;
            std::erase_if(asked.targets, [&](const TargetRequest& target) {
                return !step.starts_source && !std::ranges::contains(step.sinks, target.name);
            });
            step.trial = run_preflight_with(Patience::brief, asked, Depth::during_sync, stop);
        });
        bool any_held_back = false;
        for (const Step& step : steps) any_held_back |= hold_back(step, roster, layout, held_back);
        if (any_held_back) continue;
        halt_unwanted(layout);
        // Views come after the sources that they read.
        for (const bool of_views : {false, true}) {
            side_by_side(steps, [&](const Step& step) {
                if (is_views(step.request->endpoint.label) == of_views) take(step, stop);
            });
        }
        for (const SyncRequest& request : layout.requests) {
            if (is_ours(request)) given_.insert_or_assign(request.name(), request);
        }
        placed_ = layout.placements;
        return layout;
    }
}

// The supervisor keeps the views' sinks at hand, since it starts the views by itself.
bool Rollout::is_ours(const SyncRequest& request) const {
    return supervisor_.is_ours(request.name()) || is_views(request.endpoint.label);
}

bool Rollout::has_hope() const {
    return any_frozen_ || std::ranges::any_of(given_, [&](const auto& each) {
               const std::shared_ptr<SourceRun> run = supervisor_.running(each.first);
               if (!run) return may_pass(supervisor_.refusal(each.first));
               return std::ranges::any_of(run->sink_names(),
                                          [&](const std::string& sink) { return awaits_its_target(*run, sink); });
           });
}

// What runs has read its secrets already. So its source stays just as it is, until they can be read again.
void Rollout::freeze_lapsed(const Roster& roster, Layout& layout) {
    std::map<std::string, Error> frozen;
    for (const auto& [name, placement] : placed_) {
        if (!placement.is_source || !roster.connectors.contains(name) || !supervisor_.running(placement.sources.at(0)))
            continue;
        for (const std::string& lapsed : layout.lapsed) {
            if (placed_.contains(lapsed) && std::ranges::contains(placed_.at(lapsed).sources, placement.sources[0]))
                frozen.emplace(placement.sources[0], layout.faults.at(lapsed));
        }
    }
    any_frozen_ = !frozen.empty();
    for (const auto& each : frozen) {
        const std::string& source = each.first;
        const Error& why = each.second;
        std::erase_if(layout.requests, [&](const SyncRequest& request) { return request.name() == source; });
        layout.requests.push_back(given_.at(source));
        layout.warnings.push_back(Problem::from(why.within(source + " goes on as it is, and takes no change")));
        for (const Connector& connector : std::views::values(roster.connectors)) {
            const std::string& name = connector.wanted.name;
            const auto is_there = [&](const std::map<std::string, Placement>& all) {
                return all.contains(name) && std::ranges::contains(all.at(name).sources, source);
            };
            if (!is_there(placed_) && !is_there(layout.placements)) continue;
            layout.placements.erase(name);
            layout.faults.erase(name);
            if (connector.is_changed()) layout.faults.emplace(name, why);
            if (placed_.contains(name)) layout.placements[name] = placed_.at(name);
        }
    }
}

void Rollout::forget_left_sinks(const Roster& roster, const Layout& layout) {
    if (roster.left_sinks.empty()) return;
    for (const SinkRecord& sink : Catalog{in_.directory.catalog(), Catalog::Access::read}.sinks()) {
        if (!roster.left_sinks.contains(sink.name) || layout.has_sink(sink.source, sink.name) ||
            !supervisor_.is_ours(sink.source))
            continue;
        supervisor_.forget(sink);
        report::info(fmt::format("{}: no connector is left of it. Its tables stay as they are.", sink.name));
        if (const auto given = given_.find(sink.source); given != given_.end())
            std::erase_if(given->second.targets, [&](const TargetRequest& target) { return target.name == sink.name; });
    }
}

Rollout::Step Rollout::step_for(const SyncRequest& request, const Layout& layout,
                                const std::set<std::string>& restarts) const {
    const std::shared_ptr<SourceRun> run = supervisor_.running(request.name());
    Step step{&request, run != nullptr, true};
    const auto given = given_.find(request.name());
    if (given == given_.end()) return step;
    const std::vector<std::string> present = run ? run->sink_names() : std::vector<std::string>{};
    const auto is_restarted = [&](bool is_source, const std::string& sink) {
        return std::ranges::any_of(restarts, [&](const std::string& name) {
            const auto found = layout.placements.find(name);
            return found != layout.placements.end() && std::ranges::contains(found->second.sources, request.name()) &&
                   (is_source ? found->second.is_source : found->second.has_part(sink));
        });
    };
    const auto is_kept = [&](const TargetRequest& old) { return layout.has_sink(request.name(), old.name); };
    step.starts_source = given->second.definition != request.definition || is_restarted(true, {}) ||
                         !std::ranges::all_of(given->second.targets, is_kept);
    for (const TargetRequest& target : request.targets) {
        const auto old = std::ranges::find(given->second.targets, target.name, &TargetRequest::name);
        const bool is_changed = old == given->second.targets.end() || old->definition != target.definition ||
                                (run && !std::ranges::contains(present, target.name));
        if (is_changed || is_restarted(false, target.name) || (run && awaits_its_target(*run, target.name)))
            step.sinks.push_back(target.name);
        // Capture is told at its start which rows it must keep whole for events.
        step.starts_source |= is_changed && target.endpoint.sends_events;
    }
    if (!run) {
        const std::optional<Error> refusal = supervisor_.refusal(request.name());
        step.starts_source |= !step.sinks.empty() || !refusal || may_pass(refusal);
    }
    return step;
}

// True if it has added to `held_back`.
bool Rollout::hold_back(const Step& step, const Roster& roster, const Layout& layout, Faults& held_back) const {
    const std::shared_ptr<SourceRun> run = supervisor_.running(step.request->name());
    if (!run || !step.trial || run->progress().activity == Activity::failed) return false;
    const auto blame = [&](const Error& error, const auto& is_to_blame) {
        bool any = false;
        for (const auto& [name, placement] : layout.placements) {
            if (std::ranges::contains(placement.sources, run->name()) && is_to_blame(placement) &&
                roster.connectors.at(name).is_changed() && !layout.faults.contains(name))
                any |= held_back.emplace(name, error).second;
        }
        return any;
    };
    const auto is_source = [](const Placement& placement) { return placement.is_source; };
    if (const std::optional<Error> refusal = step.trial->refusal(); refusal && step.starts_source)
        return blame(*refusal, is_source);
    bool any = false;
    const std::vector<std::string> present = run->sink_names();
    for (const TargetRequest& target : step.request->targets) {
        const std::optional<Error> refusal = step.trial->refusal(target.endpoint.label);
        if (!refusal || !std::ranges::contains(present, target.name)) continue;
        if (run->view(target.name).progress.activity == Activity::failed) continue;
        any |= blame(*refusal, [&](const Placement& placement) { return placement.has_part(target.name); }) ||
               blame(refusal->within("sink " + target.name), is_source);
    }
    return any;
}

void Rollout::take(const Step& step, const std::stop_token& stop) {
    if (step.starts_source) {
        supervisor_.start(*step.request, step.trial ? &*step.trial : nullptr, stop);
    } else if (step.trial) {
        supervisor_.put_sinks(*step.request, step.sinks, *step.trial);
    }
}

void Rollout::halt_unwanted(const Layout& layout) {
    std::erase_if(given_, [&](const auto& each) {
        const std::string& name = each.first;
        if (!is_ours(each.second)) {
            supervisor_.release(name);
            return true;
        }
        if (std::ranges::contains(layout.requests, name, &SyncRequest::name)) return false;
        supervisor_.halt(name);
        if (!is_views(each.second.endpoint.label) &&
            Catalog{in_.directory.catalog(), Catalog::Access::read}.source(name)) {
            const std::string_view cost = while_unread(held_history(in_.directory, name), {});
            report::warning(
                fmt::format("source {} has no connector that can run{}{}", name, cost.empty() ? "" : ", and ", cost),
                fmt::format("If it is gone for good, run `tailrace drop {}`.", name));
        }
        return true;
    });
}

}  // namespace tailrace::fleet
