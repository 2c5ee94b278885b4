// The supervisor's part in views: it runs their source whenever the directory has any, whatever else it was asked to
// run.
#include <fmt/format.h>

#include <algorithm>

#include "control/claims.h"
#include "control/cluster_calls.h"
#include "control/supervisor.h"
#include "control/view_source.h"

namespace tailrace {
namespace {

void add_declared(SyncRequest& request, TargetRequest sink) {
    for (const TargetRequest& other : request.targets) {
        if (other.name != sink.name && other.endpoint.label != sink.endpoint.label) continue;
        throw Error{ErrorKind::usage,
                    fmt::format("it is not run, since sink {} has its name or its target", other.name),
                    "Send all the views for one target through one sink."};
    }
    request.targets.push_back(std::move(sink));
}

}  // namespace

struct Supervisor::RemoteSource {
    RemoteSource(Commons& commons, const std::string& name) : desk(commons, name) {}

    RemoteDesk desk;
    bool is_capturing = false;
    Clock::time_point looked_at;
};

void Supervisor::keep_views(const std::stop_token& stop) {
    const std::scoped_lock lock{views_mutex_};
    if (!is_ours(views::source_name)) return;
    if (is_ours_ && views_retry_.due()) {
        const std::optional<Error> refused = refusal(views::source_name);
        have_view_sinks_changed_ |= refused && refused->kind() == ErrorKind::passing;
    }
    if (!view_file_.has_changed() && !std::exchange(have_view_sinks_changed_, false)) return;
    const std::optional<SourceRecord> known =
        Catalog{directory_.catalog(), Catalog::Access::read}.source(views::source_name);
    if (known && !is_views(known->label)) return;
    SyncRequest request = request_views(directory_, resolve_);
    request.once = once_;
    request.targets = view_sinks_;
    request.settings.source.desk_of = std::bind_front(&Supervisor::desk_of, this);
    try {
        const views::Definitions definitions = view_file_.read();
        if (definitions.views.empty() && !known) return;
        is_view_sink_left_out_ = false;
        for (const views::DeclaredSink& sink : definitions.sinks) {
            try {
                add_declared(request, request_declared(sink, resolve_));
            } catch (const Error& error) {
                report::error(error.within(sink.name));
                is_view_sink_left_out_ = true;
            }
        }
    } catch (const Error&) {
        // Its survey says what is wrong with the file.
    }
    const auto is_same = [](const TargetRequest& one, const TargetRequest& other) {
        return one.name == other.name && one.definition == other.definition;
    };
    if (running(views::source_name) &&
        std::ranges::equal(request.targets, member_named(request.name()).request.targets, is_same))
        return;
    replace_run(request, nullptr, stop);
}

void Supervisor::set_view_sinks(std::vector<TargetRequest> sinks, const std::stop_token& stop) {
    {
        const std::scoped_lock lock{views_mutex_};
        view_sinks_ = std::move(sinks);
        have_view_sinks_changed_ = true;
    }
    keep_views(stop);
}

// A source that is away holds the views up only in a run that is to end with all of it.
std::shared_ptr<CaptureDesk> Supervisor::desk_of(const std::string& source) const {
    if (!is_ours(source)) {
        return remote_sources_.with([&](auto& all) -> std::shared_ptr<CaptureDesk> {
            Commons& commons = *common_place(directory_.root()).commons;
            std::shared_ptr<RemoteSource>& remote = all[source];
            if (!remote) remote = std::make_shared<RemoteSource>(commons, source);
            if (Clock::now() - remote->looked_at > std::chrono::milliseconds{250}) {
                const Activity activity = load_status(directory_, source).progress.activity;
                remote->is_capturing = live_claim(commons, source) && activity <= Activity::streaming;
                remote->looked_at = Clock::now();
            }
            return remote->is_capturing ? std::shared_ptr<CaptureDesk>{remote, &remote->desk.desk()} : nullptr;
        });
    }
    const std::shared_ptr<SourceRun> run = running(source);
    if (!run || !run->is_capturing() || (!once_ && run->progress().activity == Activity::retrying)) return nullptr;
    return {run, &run->desk()};
}

std::optional<PipelineOutcome> Supervisor::outcome_of_views(SourceRun& run) {
    // Until then, the sources stay for the copies that the views may ask for.
    if (!run.is_capturing()) release_from_views();
    const std::optional<PipelineOutcome> outcome = run.outcome();
    if (outcome != PipelineOutcome::finished) return outcome;
    bool any_behind = is_view_sink_left_out_;
    for (const views::ViewStatus& view : views::read_status(directory_.source(views::source_name))) {
        if (view.state == views::ViewState::streaming) continue;
        any_behind = true;
        if (!views_reported_.insert(view.name).second) continue;
        if (view.state == views::ViewState::waiting)
            report::error(Error{ErrorKind::needs_person, view.message, view.remedy}.within("view " + view.name));
        if (view.state == views::ViewState::paused)
            report::error({ErrorKind::needs_person, "view " + view.name + " is paused",
                           fmt::format("Run `tailrace resume {}`.", view.name)});
    }
    return any_behind ? PipelineOutcome::failed : PipelineOutcome::finished;
}

void Supervisor::release_from_views() {
    for (const std::shared_ptr<SourceRun>& run : runs()) run->desk().sink_arrived(views::audience_name);
}

}  // namespace tailrace
