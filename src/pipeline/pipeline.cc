#include "pipeline/pipeline.h"

#include <atomic>
#include <thread>

#include "base/error_code.h"
#include "pipeline/capture_desk.h"

namespace tailrace {
namespace {

using namespace std::chrono_literals;

constexpr auto tick_period = 250ms;

Activity activity(SharedProgress* progress) {
    return progress->with([](const Progress& shown) { return shown.activity; });
}

void show_starting(SharedProgress* progress) {
    progress->with([](Progress& shown) {
        shown.activity = Activity::starting;
        shown.error.reset();
    });
}

}  // namespace

bool is_detached(const Progress& progress) {
    return progress.activity == Activity::detached ||
           (progress.activity == Activity::failed && progress.error && progress.error->code() == error_code::detached);
}

void Bell::ring() {
    const std::scoped_lock lock{mutex_};
    rung_ = true;
    changed_.notify_all();
}

void Bell::wait() { wait_at_most(tick_period); }

void Bell::wait_at_most(Clock::duration length) {
    std::unique_lock lock{mutex_};
    changed_.wait_for(lock, length, [&] { return rung_; });
    rung_ = false;
}

class PipelineLoops::Loop {
public:
    explicit Loop(Bell& bell) : bell_(bell) {}

    // `work` returns true if it reached its end.
    void start(std::function<bool(const std::stop_token&)> work) {
        halt();
        finished_ = false;
        running_ = true;
        thread_ = std::jthread{[this, work = std::move(work)](const std::stop_token& stop) {
            finished_ = work(stop);
            running_ = false;
            bell_.ring();
        }};
    }

    void request_stop() { thread_.request_stop(); }
    void halt() { thread_ = {}; }
    [[nodiscard]] bool running() const { return running_; }
    [[nodiscard]] bool finished() const { return finished_; }

private:
    Bell& bell_;
    std::atomic<bool> running_ = false;
    std::atomic<bool> finished_ = false;
    std::jthread thread_;
};

PipelineLoops::PipelineLoops(const Pipeline& pipeline, Bell& bell)
    : pipeline_(pipeline), bell_(bell), capture_(std::make_unique<Loop>(bell)) {
    while (deliveries_.size() < pipeline.sinks.size()) add_sink();
}

void PipelineLoops::add_sink() { deliveries_.push_back(std::make_unique<Loop>(bell_)); }

PipelineLoops::~PipelineLoops() { halt(); }

void PipelineLoops::start() {
    check(!is_capturing(), "capture was started twice");
    // Deliveries that have been told of the log's end must be told otherwise.
    if (log_complete_.stop_requested()) {
        for (const auto& delivery : deliveries_) delivery->halt();
        log_complete_ = {};
    }
    CaptureDesk* const desk = pipeline_.options.desk;
    if (desk != nullptr && pipeline_.held) desk->close();
    if (desk != nullptr && !pipeline_.held) desk->open();
    for (std::size_t i = 0; i < deliveries_.size(); ++i) {
        const PipelineSink& sink = pipeline_.sinks[i];
        const Activity before = activity(sink.progress);
        const bool given_up = sink.sink == nullptr || before == Activity::failed || before == Activity::detached;
        if (!sink.held && !given_up && !is_delivering(i)) start_sink(i);
    }
    if (pipeline_.held) {
        if (pipeline_.options.once) log_complete_.request_stop();
        return;
    }
    show_starting(pipeline_.progress);
    capture_->start([source = pipeline_.source, log = pipeline_.log, options = pipeline_.options,
                     progress = pipeline_.progress, complete = log_complete_](const std::stop_token& stop) mutable {
        const bool done = capture(*source, *log, options, *progress, stop);
        if (options.desk != nullptr) options.desk->close();
        if (!stop.stop_requested()) complete.request_stop();
        return done;
    });
}

void PipelineLoops::start_sink(std::size_t index) {
    if (halted_) throw Stopped{};
    const PipelineSink& sink = pipeline_.sinks[index];
    halt_sink(index);
    show_starting(sink.progress);
    if (sink.options.desk != nullptr) sink.options.desk->expect_sink(sink.options.name);
    deliveries_[index]->start(
        [sink, log = pipeline_.log, complete = log_complete_.get_token()](const std::stop_token& stop) {
            const bool done = sink.elsewhere ? sink.elsewhere(sink.options, *sink.progress, stop)
                                             : deliver(*log, *sink.sink, sink.options, *sink.progress, complete, stop);
            if (sink.options.desk != nullptr) sink.options.desk->sink_arrived(sink.options.name);
            return done;
        });
}

void PipelineLoops::halt_capture() { capture_->halt(); }
void PipelineLoops::halt_sink(std::size_t index) { deliveries_[index]->halt(); }

void PipelineLoops::halt() {
    halted_ = true;
    capture_->request_stop();
    for (const auto& delivery : deliveries_) delivery->request_stop();
    capture_->halt();
    for (const auto& delivery : deliveries_) delivery->halt();
}

bool PipelineLoops::is_capturing() const { return capture_->running(); }
bool PipelineLoops::is_delivering(std::size_t index) const { return deliveries_[index]->running(); }

std::optional<PipelineOutcome> PipelineLoops::outcome() const {
    const bool capturing = is_capturing();
    std::size_t working = 0;
    std::size_t retrying = 0;
    std::size_t waiting = 0;
    std::size_t failed = 0;
    bool finished = capture_->finished() || (pipeline_.held && pipeline_.options.once);
    for (std::size_t i = 0; i < deliveries_.size(); ++i) {
        const PipelineSink& sink = pipeline_.sinks[i];
        const bool delivering = is_delivering(i);
        const bool detached = sink.progress->with(is_detached);
        if (delivering) {
            ++(activity(sink.progress) == Activity::retrying ? retrying : working);
        } else if (sink.held || (detached && pipeline_.awaits_rejoins)) {
            ++waiting;
        } else if (detached || activity(sink.progress) == Activity::failed) {
            ++failed;
        } else if (sink.sink != nullptr && !deliveries_[i]->finished()) {
            finished = false;
        }
    }
    if (failed > 0 && working + retrying + waiting == 0) return PipelineOutcome::failed;
    if (capturing || working > 0) return std::nullopt;
    // With the source failed, the process must end and say so, not wait for a target that is away.
    if (!pipeline_.held && activity(pipeline_.progress) == Activity::failed) return PipelineOutcome::failed;
    if (retrying > 0 || (pipeline_.held && !pipeline_.options.once && !halted_)) return std::nullopt;
    if (failed > 0) return PipelineOutcome::failed;
    return finished ? PipelineOutcome::finished : PipelineOutcome::stopped;
}

}  // namespace tailrace
