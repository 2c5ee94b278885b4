// What orders and a server's changes do to a source that is running: pause, revive, replace, edit and drop.
#include <algorithm>

#include "control/log_edits.h"
#include "control/removal.h"
#include "control/source_run.h"

namespace tailrace {

void SourceRun::edit_log(const Order& order, const std::stop_token& stop) {
    const auto while_still = [&](const std::function<void()>& work) {
        const std::scoped_lock lock{mutex_};
        if (halted_) throw Stopped{};
        const bool was_capturing = loops_->is_capturing();
        loops_->halt_capture();
        try {
            work();
        } catch (...) {
            if (was_capturing) loops_->start();
            throw;
        }
        if (was_capturing) loops_->start();
    };
    const auto sinks = [&] {
        tick(true);
        const std::scoped_lock lock{mutex_};
        std::vector<SinkRecord> records;
        for (const SinkRun& run : sinks_) {
            if (run.counts()) records.push_back(run.record);
        }
        return records;
    };
    upkeep_.use(
        [&](Curator& curator) {
            tailrace::edit_log(request_.directory, order, {*log_, curator, while_still, sinks, true}, stop);
        },
        stop);
}

void SourceRun::check_pause(const Order& order, const std::stop_token& stop) const {
    const Definition definition = view(order.sink).record.definition;
    try {
        request_target(order.sink, definition, request_.resolve)
            .make_sink()
            ->check_pause({log_->id()}, order.tables, stop);
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::passing) throw;  // A target that is away objects when it is back.
    }
}

void SourceRun::set_paused(const Order& order) {
    const std::scoped_lock lock{mutex_};
    if (retired_) throw Stopped{};
    if (dropped_) throw unknown_part(name(), order.sink);
    if (order.sink.empty()) {
        catalog_.put(with_pause(record_, order));
        record_ = with_pause(record_, order);
        if (!record_.paused) return;
        pipeline_.held = true;
        loops_->halt_capture();
        if (request_.once && !halted_) loops_->start();
        return;
    }
    const std::size_t index = index_of(order.sink);
    save(index, with_pause(sinks_[index].record, order));
    hold_if_paused(index);
}

void SourceRun::revive_source() {
    const std::scoped_lock lock{mutex_};
    if (halted_) throw Stopped{};
    const bool has_failed = progress().activity == Activity::failed;
    if (record_.paused || (!pipeline_.held && !has_failed)) return;
    loops_->halt_capture();
    SyncRequest afresh = request_source(request_.directory, name(), request_.definition, request_.resolve);
    afresh.settings.source.desk_of = request_.settings.source.desk_of;
    source_ = afresh.make_source();
    pipeline_.source = source_.get();
    pipeline_.held = false;
    loops_->start();
}

void SourceRun::revive_sink(const std::string& sink, const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    const std::size_t index = index_of(sink);
    SinkRun& run = sinks_[index];
    const auto is_due = [&] {
        const Activity activity = run.progress.copy().activity;
        const bool has_ended = activity == Activity::failed || activity == Activity::detached;
        return run.sink && !run.record.paused && (pipeline_.sinks[index].held || has_ended);
    };
    if (!is_due()) return;
    std::optional<Error> refusal;
    SyncRequest alone = request_;
    try {
        alone.targets = {request_target(sink, run.record.definition, request_.resolve)};
        if (!run.is_checked) {
            lock.unlock();
            const Preflight preflight = run_preflight(alone, Depth::during_sync, stop);
            refusal = preflight.refusal(alone.targets[0].endpoint.label);
        }
    } catch (const Error& error) {
        refusal = error;
    }
    if (!lock.owns_lock()) lock.lock();
    if (halted_) throw Stopped{};
    if (!is_due()) return;
    pipeline_.sinks[index].held = false;
    if (refusal) {
        fail_sink(index, *refusal);
        throw Error{*refusal};
    }
    loops_->halt_sink(index);
    run.is_checked = true;
    run.sink = alone.targets[0].make_sink();
    pipeline_.sinks[index].sink = run.sink.get();
    pipeline_.sinks[index].options.shapes = {alone.targets[0].options.shapes, name()};
    loops_->start_sink(index);
}

void SourceRun::put_sink(const TargetRequest& target, const Preflight& preflight) {
    const std::scoped_lock lock{mutex_};
    if (halted_) throw Stopped{};
    const auto known = std::ranges::find_if(
        sinks_, [&](const SinkRun& run) { return run.record.name == target.name && !run.is_dropped; });
    const auto index = static_cast<std::size_t>(known - sinks_.begin());
    if (known == sinks_.end()) {
        add_sink(*std::ranges::find(preflight.sinks, target.name, &SinkRecord::name), nullptr, {}, RunPurpose::server);
        loops_->add_sink();
    }
    loops_->halt_sink(index);
    SinkRun& run = sinks_[index];
    SinkRecord record = run.record;
    if (std::exchange(record.label, target.endpoint.label) != target.endpoint.label)
        run.progress.with([&](Progress& shown) { shown = {.durable_offset = record.durable_offset}; });
    record.definition = target.definition;
    record.absent = false;
    save(index, record);
    run.sink = target.make_sink();
    pipeline_.sinks[index].sink = run.sink.get();
    pipeline_.sinks[index].options.shapes = {target.options.shapes, name()};
    pipeline_.sinks[index].held = record.paused;
    const std::optional<Error> refusal = preflight.refusal(record.label);
    run.is_checked = !refusal;
    if (refusal) fail_sink(index, *refusal);
    if (!refusal && !record.paused) loops_->start_sink(index);
}

void SourceRun::set_pauses(const std::string& sink, bool whole, std::set<TableId> tables) {
    const std::scoped_lock lock{mutex_};
    const std::size_t index = index_of(sink);
    SinkRecord record = sinks_[index].record;
    record.paused = whole;
    record.paused_tables = std::move(tables);
    save(index, record);
    hold_if_paused(index);
}

void SourceRun::hold_if_paused(std::size_t index) {
    if (!sinks_[index].record.paused) return;
    pipeline_.sinks[index].held = sinks_[index].sink != nullptr;
    loops_->halt_sink(index);
}

void SourceRun::prepare_rejoin(const std::string& sink) {
    const std::scoped_lock lock{mutex_};
    const std::size_t index = index_of(sink);
    SinkRecord record = sinks_[index].record;
    // One that is not detached may be stopped before the log has its join, and then needs its old place.
    if (record.detached || sinks_[index].progress.with(is_detached)) record.durable_offset = log_->end();
    record.paused = record.detached = false;
    record.paused_tables.clear();
    save(index, record);
    pipeline_.sinks[index].held = true;
    loops_->halt_sink(index);
    sinks_[index].lag = {log_->end(), 0, Clock::now()};
    sinks_[index].progress.with([&](Progress& shown) { shown = {.durable_offset = record.durable_offset}; });
}

std::uint64_t SourceRun::ask_for_retry(const std::string& sink) {
    const std::scoped_lock lock{mutex_};
    return sinks_[index_of(sink)].wishes.with([](DeliveryWishes& wishes) {
        wishes.announce();
        return ++wishes.retries_wanted;
    });
}

void SourceRun::drop(const std::string& sink) {
    std::unique_lock lock{mutex_};
    if (sink.empty()) {
        drop_source();
        return;
    }
    const SinkRecord record = take_out(sink);
    const Feed feed = record_.feed;
    lock.unlock();
    remove_checkpoint(record, feed, request_.resolve);
}

void SourceRun::forget(const std::string& sink) {
    const std::scoped_lock lock{mutex_};
    take_out(sink);
}

SinkRecord SourceRun::take_out(const std::string& sink) {
    const std::size_t index = index_of(sink);
    SinkRun& run = sinks_[index];
    catalog_.remove(run.record);
    loops_->halt_sink(index);
    run.is_dropped = true;
    run.sink.reset();
    run.progress.with([](Progress& shown) { shown = {.activity = Activity::stopped}; });
    pipeline_.sinks[index].sink = nullptr;
    pipeline_.sinks[index].held = false;
    save_status(request_.directory, status());
    return run.record;
}

// If the slot cannot be removed, nothing is, and the loops go on.
void SourceRun::drop_source() {
    if (retired_) throw Stopped{};
    if (dropped_) throw unknown_part(name(), {});
    loops_->halt_capture();
    for (std::size_t i = 0; i < sinks_.size(); ++i) loops_->halt_sink(i);
    try {
        remove_source(request_.directory, name(), request_.resolve, [&] { upkeep_.halt(); });
    } catch (const Error&) {
        if (!halted_) loops_->start();
        throw;
    }
    dropped_ = halted_ = true;
}

}  // namespace tailrace
