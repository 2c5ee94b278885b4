#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <future>
#include <thread>

#include "base/text.h"
#include "cli/request.h"
#include "control/sync.h"
#include "log/commons.h"
#include "native/bindings.h"
#include "native/process_local.h"
#include "native/unlocked.h"

namespace tailrace::python {
namespace {

namespace nb = nanobind;

// Several problems as one Error, so that each is seen with its fix.
Error all_of(const std::vector<Error>& errors) {
    if (errors.size() == 1) return errors.front();
    std::string text = "the sync failed\n";
    for (const Error& error : errors) text += with_remedy("error", error.message(), error.remedy());
    text.pop_back();
    return {ErrorKind::needs_person, text};
}

// A sync on a thread that never needs the GIL. Destroying it stops the sync and waits for that.
class Run {
public:
    explicit Run(SyncRequest request) {
        std::packaged_task<bool(const std::stop_token&)> task{
            [this, request = std::move(request)](const std::stop_token& stop) { return sync(request, stop); }};
        finished_ = task.get_future();
        thread_ = std::jthread{std::move(task)};
    }

    void request_stop() { thread_.request_stop(); }
    [[nodiscard]] const std::shared_future<bool>& finished() const { return finished_; }
    [[nodiscard]] std::optional<SourceStatus> status() const { return status_.copy(); }

private:
    // False if it was stopped.
    bool sync(SyncRequest request, const std::stop_token& stop) {
        std::vector<Error> errors;
        request.on_refusal = [&](const Error& error) { errors.push_back(error); };
        const auto show = [&](const std::vector<SourceStatus>& now) {
            if (!now.empty()) status_.with([&](auto& shown) { shown = now.front(); });
        };
        PipelineOutcome outcome = PipelineOutcome::stopped;
        try {
            outcome = run_sync(request, stop, show);
        } catch (const Stopped&) {
            return false;
        }
        if (outcome != PipelineOutcome::failed) return outcome == PipelineOutcome::finished;
        const SourceStatus last = status().value_or(SourceStatus{});
        const auto note = [&](const Progress& progress) {
            const bool failed = progress.activity == Activity::failed || progress.activity == Activity::detached;
            if (failed && progress.error) errors.push_back(*progress.error);
        };
        note(last.progress);
        for (const SinkStatus& sink : last.sinks) note(sink.progress);
        throw all_of(errors);
    }

    Guarded<std::optional<SourceStatus>> status_;
    std::shared_future<bool> finished_;
    std::jthread thread_;
};

class Pipeline {
public:
    Pipeline(const nb::bytes& data, cli::Arguments arguments) {
        arguments.data.assign(data.c_str(), data.size());
        if (real_file_system().size_of(cluster_link(arguments.data))) {
            throw Error{ErrorKind::usage, arguments.data + " is the data directory of a cluster's worker",
                        "Give the source to a worker in a file, or sync in another directory."};
        }
        run_.reset(std::make_shared<Run>(cli::to_request(arguments)));
    }

    // Whether it has ended. Throws what it failed with.
    bool wait(std::optional<double> seconds) {
        const std::shared_ptr<Run> run = run_.get();
        if (!run) return true;
        const std::shared_future<bool> finished = run->finished();
        const std::optional<Clock::duration> timeout = to_timeout(seconds);
        const Clock::time_point deadline = timeout ? Clock::now() + *timeout : Clock::time_point::max();
        const std::atomic<bool> never_closed = false;
        Unlocked unlocked;
        while (finished.wait_until(std::min(deadline, Clock::now() + interrupt_period)) != std::future_status::ready) {
            if (Clock::now() >= deadline) return false;
            unlocked.check_signals(never_closed);
        }
        caught_up_ = finished.get();
        return true;
    }

    [[nodiscard]] bool caught_up() const { return caught_up_; }

    void request_stop() {
        if (const std::shared_ptr<Run> run = run_.get()) run->request_stop();
    }

    [[nodiscard]] std::optional<std::string> status_json() const {
        const std::shared_ptr<Run> run = run_.get();
        std::optional<SourceStatus> status = run ? run->status() : std::nullopt;
        if (!status) return std::nullopt;
        status->running = run->finished().wait_for(Clock::duration::zero()) != std::future_status::ready;
        return to_json({*status});
    }

private:
    ProcessLocal<Run> run_;
    std::atomic<bool> caught_up_ = false;
};

}  // namespace

void bind_pipeline(nb::module_& module) {
    using cli::Arguments;
    nb::class_<Arguments>(module, "SyncArguments")
        .def(nb::init<>())
        .def_rw("source", &Arguments::source)
        .def_rw("targets", &Arguments::targets)
        .def_rw("name", &Arguments::name)
        .def_rw("once", &Arguments::once)
        .def_rw("debezium", &Arguments::debezium)
        .def("set", [](Arguments& all, const std::string& key, const std::string& text) { all.settings[key] = text; });
    nb::class_<Pipeline>(module, "Pipeline")
        .def(nb::init<const nb::bytes&, Arguments>())
        .def("wait", &Pipeline::wait, nb::arg().none())
        .def("finished", &Pipeline::caught_up)
        .def("request_stop", &Pipeline::request_stop)
        .def("status_json", &Pipeline::status_json);
}

}  // namespace tailrace::python
