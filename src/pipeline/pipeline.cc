#include "pipeline/pipeline.h"

#include <algorithm>
#include <condition_variable>
#include <thread>

namespace tailrace {
namespace {

using namespace std::chrono_literals;

constexpr auto tick_period = 250ms;

Activity activity(SharedProgress* progress) {
    return progress->with([](const Progress& shown) { return shown.activity; });
}

}  // namespace

PipelineOutcome run_pipeline(const Pipeline& pipeline, const std::stop_token& stop, const std::function<void()>& tick) {
    std::stop_source halt;
    std::stop_source log_complete;
    const std::stop_callback forward{stop, [&] { halt.request_stop(); }};

    std::mutex mutex;  // Guards the two counts.
    std::condition_variable loop_ended;
    const std::size_t loops = pipeline.sinks.size() + 1;
    std::size_t ended = 0;
    std::size_t finished = 0;
    const auto end_loop = [&](bool reached_its_end) {
        const std::scoped_lock lock{mutex};
        ++ended;
        finished += reached_its_end ? 1 : 0;
        loop_ended.notify_all();
    };
    const auto count_sinks = [&](Activity wanted) {
        return static_cast<std::size_t>(std::ranges::count_if(
            pipeline.sinks, [&](const PipelineSink& each) { return activity(each.progress) == wanted; }));
    };

    std::vector<std::jthread> threads;
    try {
        threads.emplace_back([&] {
            const bool done =
                capture(*pipeline.source, *pipeline.log, pipeline.options, *pipeline.progress, halt.get_token());
            log_complete.request_stop();
            end_loop(done);
        });
        for (const PipelineSink& each : pipeline.sinks) {
            threads.emplace_back([&] {
                end_loop(deliver(*pipeline.log, *each.sink, each.options, *each.progress, log_complete.get_token(),
                                 halt.get_token()));
            });
        }
        for (std::size_t seen = 0; seen < loops;) {
            {
                std::unique_lock lock{mutex};
                loop_ended.wait_for(lock, tick_period, [&] { return ended > seen; });
                seen = ended;
            }
            const std::size_t failed = count_sinks(Activity::failed);
            const bool none_left = failed > 0 && failed == pipeline.sinks.size();
            // With the source failed, the process must end and say so, not wait for a target that is away.
            const bool only_stuck_left =
                activity(pipeline.progress) == Activity::failed && seen + count_sinks(Activity::retrying) >= loops;
            if (none_left || only_stuck_left) halt.request_stop();
            tick();
        }
    } catch (...) {
        halt.request_stop();
        throw;
    }
    if (finished == loops) return PipelineOutcome::finished;
    const bool failed = activity(pipeline.progress) == Activity::failed || count_sinks(Activity::failed) > 0;
    return failed ? PipelineOutcome::failed : PipelineOutcome::stopped;
}

}  // namespace tailrace
