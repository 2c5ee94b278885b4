#include "cli/follow.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/report.h"
#include "base/text.h"
#include "cli/listen.h"
#include "cli/progress_view.h"
#include "cli/signals.h"
#include "control/source_readers.h"
#include "control/view_source.h"
#include "log/commons.h"

namespace tailrace::cli {
namespace {

// Says once when a source or sink has all its tables, which is all that a log file needs of the progress.
class Milestones {
public:
    void note(const SourceStatus& status) {
        if (is_views(status.label) || is_reader(status.label)) return;
        const bool source_streams = note(status.name, status.name, status.progress, "following the changes of");
        for (const SinkStatus& sink : status.sinks) {
            if (source_streams && sink.progress.tables.size() == status.progress.tables.size())
                note(status.name, sink.name, sink.progress, "applying changes to");
        }
    }

private:
    bool note(const std::string& source, const std::string& name, const Progress& progress, std::string_view doing) {
        const bool streams = progress.activity == Activity::streaming;
        if (!std::exchange(streaming_[{source, name}], streams) && streams) {
            report::info(fmt::format("{}: {} {}", name, doing, counted(progress.tables.size(), "table")));
        }
        return streams;
    }

    std::map<std::pair<std::string, std::string>, bool> streaming_;
};

// What is paused has not been delivered.
std::vector<std::string> paused_parts(const std::vector<SourceStatus>& sources) {
    const auto is_paused = [](const auto& table) { return table.second.phase == TablePhase::paused; };
    std::vector<std::string> names;
    for (const SourceStatus& source : sources) {
        if (source.progress.activity == Activity::paused) names.push_back(source.name);
        for (const SinkStatus& sink : source.sinks) {
            if (sink.progress.activity == Activity::paused || std::ranges::any_of(sink.progress.tables, is_paused))
                names.push_back(sink.name);
        }
    }
    return names;
}

Exit exit_when_stopped(const Arguments& arguments) { return arguments.once ? Exit::failed : Exit::done; }

void say_farewell(const Arguments& arguments, const std::vector<SourceStatus>& sources, PipelineOutcome outcome) {
    for (const SourceStatus& source : sources) {
        const bool caught_up = outcome == PipelineOutcome::finished;
        report::info(caught_up ? fmt::format("{}: caught up, at {}", source.name, source.progress.position.display())
                               : fmt::format("{}: stopped", source.name));
    }
    if (common_place(arguments.data)) return;  // Other workers go on with them.
    for (const SourceStatus& source : sources) {
        const std::string_view cost =
            while_unread(held_history(DataDirectory{arguments.data}, source.name), source.progress);
        if (cost.empty()) continue;
        report::info(fmt::format("{} {} until the next sync. If there will be none, run `tailrace drop {}{}`.",
                                 sources.size() == 1 ? "The source" : "Source " + source.name, cost, source.name,
                                 arguments.data == Arguments{}.data ? "" : " --data " + arguments.data));
    }
}

}  // namespace

Exit follow(const Arguments& arguments, const std::vector<std::string>& sources,
            const std::function<PipelineOutcome(const std::stop_token&, const ShowStatus&)>& run) {
    return follow_with(nullptr, stop_on_signal(exit_when_stopped(arguments)), arguments, sources, run);
}

Exit follow_with(fleet::Fleet* fleet, const std::stop_token& stop, const Arguments& arguments,
                 const std::vector<std::string>& sources,
                 const std::function<PipelineOutcome(const std::stop_token&, const ShowStatus&)>& run) {
    std::optional<Listener> listener;
    if (arguments.listen) listener.emplace(arguments, fleet, true);
    const bool on_terminal = report::on_terminal();
    std::map<std::string, ProgressView> views;
    Milestones milestones;
    std::vector<SourceStatus> last;
    last.reserve(sources.size());
    for (const std::string& name : sources) last.push_back({.name = name});
    PipelineOutcome outcome = PipelineOutcome::stopped;
    try {
        outcome = run(stop, [&](const std::vector<SourceStatus>& all) {
            std::vector<std::string> panel;
            for (const SourceStatus& status : all) {
                milestones.note(status);
                if (!on_terminal) continue;
                if (!views.contains(status.name))
                    views.emplace(status.name, ProgressView{held_history(DataDirectory{arguments.data}, status.name)});
                panel.append_range(views.at(status.name).lines(status, Clock::now()));
            }
            if (on_terminal) report::show_panel(std::move(panel));
            if (listener) listener->note(all);
            last = all;
        });
    } catch (const Stopped&) {
        outcome = PipelineOutcome::stopped;
    }
    report::show_panel({});
    if (outcome == PipelineOutcome::failed) return Exit::failed;
    if (const auto paused = paused_parts(last); outcome == PipelineOutcome::finished && !paused.empty()) {
        throw Error{ErrorKind::needs_person, "everything has been delivered but for what is paused: " + join(paused),
                    fmt::format("Run `tailrace resume {}`, and the same command again.", paused.front())};
    }
    say_farewell(arguments, last, outcome);
    return outcome == PipelineOutcome::finished ? Exit::done : exit_when_stopped(arguments);
}

}  // namespace tailrace::cli
