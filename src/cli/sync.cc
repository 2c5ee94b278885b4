#include "control/sync.h"

#include <fmt/format.h>

#include "base/report.h"
#include "base/text.h"
#include "cli/progress_view.h"
#include "cli/request.h"
#include "cli/signals.h"

namespace tailrace::cli {
namespace {

// Says once when a source or sink has all its tables, which is all that a log file needs of the progress.
class Milestones {
public:
    void note(const SourceStatus& status) {
        const bool source_streams = note(status.name, status.progress, "following the changes of");
        for (const SinkStatus& sink : status.sinks) {
            if (source_streams && sink.progress.tables.size() == status.progress.tables.size())
                note(sink.name, sink.progress, "applying changes to");
        }
    }

private:
    bool note(const std::string& name, const Progress& progress, std::string_view doing) {
        const bool streams = progress.activity == Activity::streaming;
        if (!std::exchange(streaming_[name], streams) && streams) {
            report::info(fmt::format("{}: {} {}", name, doing, counted(progress.tables.size(), "table")));
        }
        return streams;
    }

    std::map<std::string, bool> streaming_;
};

}  // namespace

Exit sync_command(const Arguments& arguments) {
    const SyncRequest request = to_request(arguments);
    const Exit when_stopped = request.once ? Exit::failed : Exit::done;
    const std::stop_token stop = stop_on_signal(when_stopped);
    const bool on_terminal = report::on_terminal();
    ProgressView view;
    Milestones milestones;
    std::string position;
    PipelineOutcome outcome = PipelineOutcome::stopped;
    try {
        outcome = run_sync(request, stop, [&](const SourceStatus& status) {
            milestones.note(status);
            if (on_terminal) report::show_panel(view.lines(status, Clock::now()));
            position = status.progress.position.display();
        });
    } catch (const Stopped&) {
        outcome = PipelineOutcome::stopped;
    }
    report::show_panel({});
    if (outcome == PipelineOutcome::failed) return Exit::failed;
    const std::string& name = request.settings.source.name;
    if (outcome == PipelineOutcome::finished) report::info(fmt::format("{}: caught up, at {}", name, position));
    if (outcome == PipelineOutcome::stopped) report::info(fmt::format("{}: stopped", name));
    report::info(
        fmt::format("The source keeps its WAL until the next sync. If there will be none, run `tailrace drop {}{}`.",
                    name, arguments.data == Arguments{}.data ? "" : " --data " + arguments.data));
    return outcome == PipelineOutcome::finished ? Exit::done : when_stopped;
}

}  // namespace tailrace::cli
