// The fleet's own thread, which in rounds brings what runs to what the roster says, and notes how that went.
#include <algorithm>

#include "base/report.h"
#include "fleet/fleet.h"
#include "fleet/wishes.h"

namespace tailrace::fleet {
namespace {

using namespace std::chrono_literals;

// A job that applies many connectors should restart each source once, and a new source should start with its sinks.
constexpr auto quiet_period = 300ms;
constexpr auto longest_gathering = 15s;
constexpr auto retry_period = 5s;
constexpr auto retry_period_in_cluster = 2s;  // Where it may be all that a take-over waits for.

// Other workers may have the secret that this one lacks, and could not otherwise tell why its source stands still.
void show_lapse(const DataDirectory& directory, const std::string& source, const Layout& layout) {
    if (layout.lapsed.empty() || std::ranges::contains(layout.requests, source, &SyncRequest::name)) return;
    SourceStatus status = load_status(directory, source);
    status.name = source;
    status.progress.activity = Activity::failed;
    status.progress.error = layout.faults.at(layout.lapsed.contains(source) ? source : *layout.lapsed.begin());
    for (SinkStatus& sink : status.sinks) sink.progress.activity = Activity::stopped;
    save_status(directory, status);
}

}  // namespace

// False if nothing has changed for a while.
bool Fleet::wait_for_work(const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    if (!changed_.wait_for(lock, stop, worker_ ? retry_period_in_cluster : retry_period,
                           [&] { return revision_ > taken_up_.value_or(0); }))
        return false;
    const auto deadline = Clock::now() + longest_gathering;
    for (std::uint64_t seen = revision_; Clock::now() < deadline; seen = revision_) {
        if (!changed_.wait_for(lock, stop, quiet_period, [&] { return revision_ != seen; })) break;
    }
    return true;
}

void Fleet::keep_up(const std::stop_token& stop) {
    Surroundings surroundings{in_.directory};
    Rollout rollout{supervisor_, surroundings};
    const auto has_hope = [&] {
        if (rollout.has_hope()) return true;
        const std::scoped_lock lock{mutex_};
        return !taken_up_ || std::ranges::any_of(faults_, [](const auto& each) {
            return each.second.kind() == ErrorKind::passing;
        }) || std::ranges::any_of(placements_, [&](const auto& each) {
            return roster_.connectors.contains(each.first) && !roster_.connectors.at(each.first).is_wish_done;
        });
    };
    for (bool is_first = true; !stop.stop_requested(); is_first = false) {
        try {
            if (is_first || wait_for_work(stop) || (!stop.stop_requested() && has_hope()))
                take_up(rollout, surroundings, stop);
        } catch (const Stopped&) {
            continue;
        } catch (const std::exception&) {
            report::error(current_error().within("changes to connectors are waiting"));
            std::unique_lock lock{mutex_};
            changed_.wait_for(lock, stop, worker_ ? retry_period_in_cluster : retry_period, [] { return false; });
        }
    }
}

void Fleet::take_up(Rollout& rollout, Surroundings& surroundings, const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    const std::set<std::string> ours = worker_ ? worker_->sources() : std::set<std::string>{};
    surroundings = in_;
    const Roster roster = roster_;
    const std::set<std::string> restarts = std::exchange(restarts_, {});
    const std::uint64_t revision = revision_;
    const bool is_first = !taken_up_;
    lock.unlock();

    // What was held back before the last stop must again be tried against what works.
    Faults changed;
    for (const auto& [name, connector] : roster.connectors) {
        if (is_first && connector.is_changed())
            changed.emplace(name, Error{ErrorKind::passing, "it has yet to be tried"});
    }
    if (!changed.empty()) rollout.run({roster.connectors}, {}, changed, stop);
    Layout layout = rollout.run(roster, restarts, {}, stop);
    lock.lock();
    has_started_sources_ = true;
    changed_.notify_all();
    lock.unlock();

    for (const std::string& source : ours) {
        if (!supervisor_.running(source)) show_lapse(in_.directory, source, layout);
    }
    if (worker_) worker_->settle(layout.requests, ours);

    const WishesDone wishes_done = carry_out_wishes(roster, layout, stop);
    supervisor_.await_tick(stop);
    publish(roster, revision, layout, wishes_done);
}

Fleet::WishesDone Fleet::carry_out_wishes(const Roster& roster, Layout& layout, const std::stop_token& stop) {
    WishesDone done;
    for (auto [name, ours] : layout.placements) {
        const Connector& connector = roster.connectors.at(name);
        std::erase_if(ours.sources, [&](const std::string& source) {
            return !supervisor_.is_ours(source) || connector.wish_done_for.contains(source);
        });
        if (connector.is_wish_done || ours.sources.empty()) continue;
        try {
            if (carry_out_wish(name, roster.connectors, ours, supervisor_, in_.directory, stop))
                done[name].insert_range(ours.sources);
        } catch (const Error& error) {
            layout.warnings.push_back(Problem::from(error.within(name)));
            // One that fails as it is resumed says so by itself.
            if (connector.wish == Wish::running && !connector.copies_again) done[name].insert_range(ours.sources);
        }
    }
    return done;
}

void Fleet::note_outcome(Connector& connector, const Connector& taken, const Layout& layout,
                         const WishesDone& done) const {
    const std::string& name = connector.wanted.name;
    const auto placed = layout.placements.find(name);
    if (placed == layout.placements.end()) return;
    const auto fault = layout.faults.find(name);
    const std::vector<std::string>& sources = placed->second.sources;
    for (const std::string& source : sources) {
        if (!supervisor_.is_ours(source)) continue;
        connector.faults.erase(source);
        if (fault == layout.faults.end()) connector.in_effect = taken.wanted;
        if (fault != layout.faults.end() && worker_) connector.faults.emplace(source, fault->second);
    }
    if (!done.contains(name) || connector.wish != taken.wish || connector.is_changed()) return;
    connector.wish_done_for.insert_range(done.at(name));
    if (!std::ranges::all_of(sources, [&](const std::string& each) { return connector.wish_done_for.contains(each); }))
        return;
    connector.wish_done_for.clear();
    connector.is_wish_done = true;
    connector.copies_again &= connector.wish != Wish::running;
}

void Fleet::publish(const Roster& taken, std::uint64_t revision, const Layout& layout, const WishesDone& wishes_done) {
    const std::scoped_lock changing{change_mutex_};
    store([&](Roster& next) {
        for (auto& [name, connector] : next.connectors) {
            if (const auto then = taken.connectors.find(name); then != taken.connectors.end())
                note_outcome(connector, then->second, layout, wishes_done);
        }
        const std::vector<SinkRecord> sinks = Catalog{in_.directory.catalog(), Catalog::Access::read}.sinks();
        std::erase_if(next.left_sinks,
                      [&](const std::string& sink) { return !std::ranges::contains(sinks, sink, &SinkRecord::name); });
    });

    std::set<std::string> said;
    for (const Problem& warning : layout.warnings) {
        if (said.insert(warning.message).second && !said_.contains(warning.message))
            report::warning(warning.message, warning.remedy);
    }
    for (const auto& [name, fault] : layout.faults) {
        const Error error = fault.message().starts_with(name + ":") ? fault : fault.within(name);
        if (said.insert(error.message()).second && !said_.contains(error.message())) report::error(error);
    }
    const std::scoped_lock lock{mutex_};
    placements_ = layout.placements;
    requests_ = layout.requests;
    faults_ = layout.faults;
    said_ = std::move(said);
    taken_up_ = revision;
    std::erase_if(changed_at_, [&](const auto& each) { return each.second <= revision; });
}

}  // namespace tailrace::fleet
