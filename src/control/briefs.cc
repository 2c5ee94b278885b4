#include "control/briefs.h"

#include <algorithm>

#include "base/random.h"
#include "base/report.h"
#include "control/claims.h"
#include "control/cluster_encoding.h"
#include "pipeline/capture_desk.h"

namespace tailrace {
namespace {

using namespace std::chrono_literals;

constexpr auto briefing_period = 1s;
// After that, the sink's worker is dead or cut off. Should it still commit, the checkpoint's compare-and-set notices.
constexpr auto patience_with_halt = 2s;

class Dispatch {
public:
    Dispatch(const Definition& definition, const DeliveryOptions& options, SharedProgress& progress)
        : commons_(*common_place(options.feed.folder).commons),
          options_(options),
          progress_(progress),
          task_(task_of(options.feed.source_name, options.name)),
          watch_(commons_.watch({report_key(task_)})),
          brief_{own_worker_id(), random_hex(16), false, definition, options.feed} {
        brief_.retries_done = options.wishes->copy().retries_done;
        brief_.progress = progress.copy();
    }

    void run(const std::stop_token& stop) {
        while (!stop.stop_requested() && !hear()) {
            const DeliveryWishes wishes = options_.wishes->copy();
            brief_.paused_tables = wishes.paused_tables;
            brief_.retries_wanted = wishes.retries_wanted;
            brief_.feed.lineage = options_.feed.lineage_now();
            tell();
            const std::stop_source woken;
            const auto wake = [&] { woken.request_stop(); };
            const std::stop_callback when_stopped{stop, wake};
            const std::stop_callback when_wished{wishes.changed.get_token(), wake};
            watch_->wait(briefing_period, woken.get_token());
        }
        brief_.is_halted = true;
        tell();
        for (const auto deadline = Clock::now() + patience_with_halt;
             !hear() && is_ours() && live_claim(commons_, task_) && Clock::now() < deadline;)
            watch_->wait(100ms, {});
        options_.desk->report(options_.name, std::nullopt);
        progress_.with([](Progress& shown) {
            if (shown.activity != Activity::failed && shown.activity != Activity::detached)
                shown.activity = Activity::stopped;
        });
    }

private:
    [[nodiscard]] bool is_ours() const { return is_claimed_by(commons_, options_.feed.source_name, own_worker_id()); }

    void tell() {
        const std::string text = encode_brief(brief_);
        const auto is_lost = [&] { return commons_.notice(brief_key(task_)).value_or(Commons::Notice{}).text != text; };
        if (!is_ours() || (text == told_ && !(telling_again_.due() && is_lost()))) return;
        commons_.post(brief_key(task_), told_ = text);
    }

    // True once the sink has ended.
    bool hear() {
        const std::optional<Commons::Notice> notice = commons_.notice(report_key(task_));
        if (has_ended_ || !notice || notice->serial == heard_) return has_ended_;
        Report report = decode_report(notice->text);
        if (report.run != brief_.run || !is_claimed_by(commons_, task_, report.worker_id)) return false;
        heard_ = notice->serial;
        CaptureDesk& desk = *options_.desk;
        const Activity activity = report.progress.activity;
        const bool is_going = activity == Activity::copying || activity == Activity::streaming;
        if (is_going) desk.report(options_.name, report.progress.offset);
        if (is_going && report.has_arrived) {
            desk.want_whole_rows(options_.name, std::move(report.wanted_whole));
            desk.sink_arrived(options_.name);
        }
        progress_.with([&](Progress& shown) { shown = std::move(report.progress); });
        options_.wishes->with(
            [&](DeliveryWishes& wishes) { wishes.retries_done = std::max(wishes.retries_done, report.retries_done); });
        has_ended_ = report.has_ended;
        return has_ended_;
    }

    Commons& commons_;
    const DeliveryOptions& options_;
    SharedProgress& progress_;
    const std::string task_;
    const std::unique_ptr<Commons::Watch> watch_;
    Brief brief_;
    std::string told_;
    Interval telling_again_{briefing_period};
    std::int64_t heard_ = -1;
    bool has_ended_ = false;
};

}  // namespace

std::string brief_key(const std::string& task) { return briefs_prefix + task; }

std::string report_key(const std::string& task) { return "reports/" + task; }

std::string encode_brief(const Brief& brief) {
    return wire::message([&](Encoder& out) {
        out.string(brief.worker_id);
        out.string(brief.run);
        out.number(brief.is_halted);
        wire::put(out, brief.definition);
        out.string(brief.feed.log.hex);
        out.string(brief.feed.source_identity);
        wire::put(out, brief.feed.lineage);
        out.string(brief.feed.source_name);
        out.string(brief.feed.database);
        wire::put(out, brief.paused_tables);
        out.number(brief.retries_wanted);
        out.number(brief.retries_done);
        wire::put(out, brief.progress);
    });
}

Brief decode_brief(std::string_view bytes) {
    Decoder in = wire::open(bytes);
    return {in.string(),
            in.string(),
            in.choice(true),
            wire::take_definition(in),
            {.log = {in.string()},
             .source_identity = in.string(),
             .lineage = wire::take_lineage(in),
             .source_name = in.string(),
             .database = in.string()},
            wire::take_tables(in),
            in.number(),
            in.number(),
            wire::take_progress(in)};
}

std::string encode_report(const Report& report) {
    return wire::message([&](Encoder& out) {
        out.string(report.worker_id);
        out.string(report.run);
        out.number(report.has_ended);
        out.number(report.has_arrived);
        wire::put(out, report.wanted_whole);
        out.number(report.retries_done);
        wire::put(out, report.progress);
    });
}

Report decode_report(std::string_view bytes) {
    Decoder in = wire::open(bytes);
    return {in.string(),           in.string(), in.choice(true),        in.choice(true),
            wire::take_tables(in), in.number(), wire::take_progress(in)};
}

bool deliver_elsewhere(const Definition& definition, const DeliveryOptions& options, SharedProgress& progress,
                       const std::stop_token& stop) {
    try {
        Dispatch{definition, options, progress}.run(stop);
    } catch (const std::exception&) {
        const Error error = current_error().within(options.name);
        report::error(error);
        progress.with([&](Progress& shown) {
            shown.activity = Activity::failed;
            shown.error = error;
        });
    }
    return false;
}

}  // namespace tailrace
