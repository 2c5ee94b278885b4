#include "connectors/dynamodb/report_inbox.h"

#include "change/frame.h"
#include "log/common_files.h"

namespace tailrace::dynamodb {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_bytes_waiting = std::size_t{4} << 20U;
constexpr auto pause_without_log = 250ms;
// A reader that runs reports each second. One that seems not to may have a new log.
constexpr auto longest_silence = 3s;

}  // namespace

ReportInbox::ReportInbox(std::filesystem::path log, Arrivals& arrivals)
    : log_(std::move(log)),
      arrivals_(arrivals),
      received_(most_bytes_waiting),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void ReportInbox::run(const std::stop_token& stop) {
    for (Clock::duration pause{}; !stop.stop_requested(); pause = pause_without_log) {
        try {
            sleep_for(pause, stop);
            follow_log(stop);
        } catch (const Stopped&) {
            return;
        } catch (const std::exception&) {
            trouble_.with([](std::optional<Error>& trouble) { trouble = current_error(); });
        }
    }
}

// Returns once that log is no longer the reader's.
void ReportInbox::follow_log(const std::stop_token& stop) {
    const std::unique_ptr<Log> log = common::find_log(log_, {}, stop);
    if (!log) return;
    const std::unique_ptr<LogReader> reader = log->read_from(log->end());
    while (!stop.stop_requested()) {
        const std::optional<StoredFrame> frame = reader->next();
        if (!frame) {
            if (reader->wait(longest_silence, stop) || stop.stop_requested()) continue;
            const std::unique_ptr<Log> present = common::find_log(log_, {}, stop);
            if (!present || present->id() != log->id()) return;
            continue;
        }
        for (const Mark& mark : FrameDecoder::decode_without_changes(frame->payload()).marks) {
            const auto* message = std::get_if<mark::Message>(&mark);
            if (message == nullptr) continue;
            const std::size_t bytes = sizeof(Received) + message->content.size();
            if (!received_.push({decode_report(message->content), bytes}, bytes)) return;
            trouble_.with([](std::optional<Error>& trouble) { trouble.reset(); });
            std::ignore = arrivals_.push(true, 0);
        }
    }
}

}  // namespace tailrace::dynamodb
