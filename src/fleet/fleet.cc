#include "fleet/fleet.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <thread>

#include "base/error_code.h"
#include "base/time.h"
#include "fleet/cluster_files.h"
#include "fleet/wishes.h"
#include "log/common_files.h"

namespace tailrace::fleet {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_connectors = 2000;
// A job that applies many connectors should restart each source once, and a new source should start with its sinks.
constexpr auto quiet_period = 300ms;
constexpr auto longest_gathering = 15s;
constexpr auto retry_period = 5s;
constexpr auto retry_period_in_cluster = 2s;  // Where it may be all that a take-over waits for.
constexpr auto patience_with_first_start = 10s;
constexpr auto patience_with_take_up = 45s;

std::filesystem::path roster_path(const DataDirectory& directory) { return directory.root() / "connectors.json"; }

template <typename Map>
auto& connector_in(Map& connectors, const std::string& name) {
    const auto found = connectors.find(name);
    if (found != connectors.end()) return found->second;
    throw Error{ErrorKind::usage, fmt::format("Connector {} not found", name),
                "GET /connectors lists those that there are.", error_code::not_found};
}

std::vector<ConnectorConfig> connectors_among(std::vector<ConnectorConfig> configs) {
    std::erase_if(configs, [](const ConnectorConfig& config) { return !config.is_connector(); });
    return configs;
}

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

Fleet::Fleet(Surroundings surroundings)
    : in_(std::move(surroundings)),
      roster_(load_roster(roster_path(in_.directory), connectors_among(in_.in_files))),
      supervisor_(in_.directory, in_.resolve, [this](const Order& order) { follow_command(order); }) {
    if (!in_.worker.empty()) worker_.emplace(in_.directory, in_.resolve, in_.worker, supervisor_, [this] { wake(); });
}

void Fleet::wake() {
    const std::scoped_lock lock{mutex_};
    ++revision_;
    changed_.notify_all();
}

void Fleet::follow_cluster() {
    const std::scoped_lock changing{change_mutex_};
    if (!in_.worker.empty()) take_news();
}

void Fleet::take_news() {
    const std::filesystem::path path = roster_path(in_.directory);
    const std::string files_stamp = common::stamp(files_path(in_.directory)) + " ";
    const std::string stamps = files_stamp + common::stamp(path);
    if (stamps == stamps_) return;
    std::vector<ConnectorConfig> files = stored_files(in_.directory);
    Roster next = decode_roster(common::read(path), path, connectors_among(files));
    const std::scoped_lock lock{mutex_};
    bool has_work = !stamps_.starts_with(files_stamp) || next.connectors.size() != roster_.connectors.size();
    for (const auto& [name, connector] : next.connectors) {
        const auto before = roster_.connectors.find(name);
        const bool is_new = before == roster_.connectors.end();
        const bool is_restarted = !is_new && before->second.restarts != connector.restarts;
        if (is_restarted) restarts_.insert(name);
        const bool starts_anew = is_new || is_restarted || before->second.wanted.keys != connector.wanted.keys;
        if (starts_anew) changed_at_[name] = revision_ + 1;
        has_work |= starts_anew || before->second.wish != connector.wish ||
                    (before->second.is_wish_done && !connector.is_wish_done);
    }
    stamps_ = stamps;
    in_.in_files = std::move(files);
    roster_ = std::move(next);
    if (has_work) ++revision_;
    changed_.notify_all();
}

// The caller holds change_mutex_. In a cluster, `work` is done again if another worker has come first.
void Fleet::store(const std::function<void(Roster&)>& work) {
    const std::filesystem::path path = roster_path(in_.directory);
    if (!in_.worker.empty()) {
        common::edit(path, {}, [&](common::Contents& text) {
            take_news();
            Roster next = decode_roster(text, path, connectors_among(in_.in_files));
            work(next);
            text = encode_roster(next);
        });
        take_news();
        return;
    }
    Roster next = roster_;
    work(next);
    save_roster(path, next);
    const std::scoped_lock lock{mutex_};
    std::swap(roster_, next);
}

void Fleet::run(const std::stop_token& stop, const ShowStatus& show) {
    // Nothing may be started once the supervisor has begun to halt.
    const std::stop_source done;
    std::jthread keeping{[&](const std::stop_token& ended) {
        keep_up(ended);
        done.request_stop();
    }};
    const std::stop_callback pass_on{stop, [&] {
                                         if (worker_) worker_->take_no_orders();
                                         keeping.request_stop();
                                     }};
    const std::jthread following{[&](const std::stop_token& ended) {
        if (worker_) keep_following(ended);
    }};
    // The supervisor starts the views, which would fail for the tables of a source that it has yet to hear of.
    if (views::DefinitionFile{in_.directory.root()}.exists()) {
        std::unique_lock lock{mutex_};
        changed_.wait_for(lock, stop, patience_with_first_start, [&] { return has_started_sources_; });
    }
    supervisor_.run(done.get_token(), show);
}

void Fleet::keep_following(const std::stop_token& stop) {
    const CommonPlace roster = common_place(roster_path(in_.directory));
    const std::unique_ptr<Commons::Watch> watch =
        roster.commons->watch({roster.key, common_place(files_path(in_.directory)).key, "views.json"});
    for (views::DefinitionFile view_file{in_.directory.root()}; !stop.stop_requested(); watch->wait(1min, stop)) {
        try {
            follow_cluster();
            if (view_file.has_changed()) reconsider();
        } catch (const Error& error) {
            report::error(error.within("changes to connectors are waiting"));
        }
    }
}

bool Fleet::is_ready() const {
    const std::scoped_lock lock{mutex_};
    return taken_up_.has_value();
}

ConnectorView Fleet::view_of(const Connector& connector) const {
    const std::string& name = connector.wanted.name;
    ConnectorView view{connector};
    if (const auto found = placements_.find(name); found != placements_.end()) view.placement = found->second;
    if (const auto found = faults_.find(name); found != faults_.end()) view.fault = found->second;
    view.is_pending = !taken_up_ || (changed_at_.contains(name) && changed_at_.at(name) > *taken_up_);
    if (in_.worker.empty()) return view;
    if (!view.fault && connector.is_changed() && !connector.faults.empty())
        view.fault = connector.faults.begin()->second;
    view.is_pending |= connector.is_changed() && !view.fault && !connector.is_held_back();
    return view;
}

std::vector<ConnectorView> Fleet::list() const {
    const std::scoped_lock lock{mutex_};
    std::vector<ConnectorView> all;
    for (const auto& [name, connector] : roster_.connectors) all.push_back(view_of(connector));
    return all;
}

ConnectorView Fleet::find(const std::string& name) const {
    const std::scoped_lock lock{mutex_};
    return view_of(connector_in(roster_.connectors, name));
}

std::vector<std::string> Fleet::topics(const std::string& name, const std::string& of_source) const {
    const Placement placement = find(name).placement.value_or(Placement{});
    std::vector<std::string> all;
    for (const std::string& source : placement.sources) {
        if (of_source.empty() || source == of_source)
            all.append_range(std::views::values(topics_of(name, placement, source, in_.directory)));
    }
    return all;
}

std::vector<Error> Fleet::check(const ConnectorConfig& config) const {
    std::unique_lock lock{mutex_};
    const Surroundings surroundings = in_;
    lock.unlock();
    return check_alone(config, surroundings);
}

std::vector<SyncRequest> Fleet::await_sources(const std::stop_token& stop) const {
    std::unique_lock lock{mutex_};
    const std::uint64_t wanted = revision_;
    const auto deadline = Clock::now() + patience_with_take_up;
    while (taken_up_ < wanted && Clock::now() < deadline) {
        lock.unlock();
        sleep_for(20ms, stop);
        lock.lock();
    }
    return requests_;
}

// `work` changes a copy of the roster, and returns whether the connector is to be started anew.
template <typename Work>
void Fleet::change(const std::string& name, Work work) {
    const std::scoped_lock changing{change_mutex_};
    bool starts_anew = false;
    store([&](Roster& next) {
        starts_anew = work(next);
        if (const auto changed = next.connectors.find(name); changed != next.connectors.end()) {
            changed->second.wish_done_for.clear();
            if (starts_anew) changed->second.faults.clear();
        }
    });
    const std::scoped_lock lock{mutex_};
    ++revision_;
    if (starts_anew) changed_at_[name] = revision_;
    changed_.notify_all();
}

void Fleet::note_override(Roster& roster, const std::string& name) const {
    const auto filed = std::ranges::find(in_.in_files, name, &ConnectorConfig::name);
    if (filed != in_.in_files.end()) roster.overridden[name] = digest_of(*filed);
    const std::scoped_lock lock{mutex_};
    const auto placed = placements_.find(name);
    if (placed != placements_.end()) roster.left_sinks.insert_range(placed->second.parts);
}

bool Fleet::put(const std::string& name, Wish at_first, const std::function<Settings(const Settings*)>& make) {
    bool is_new = false;
    change(name, [&](Roster& roster) {
        is_new = !roster.connectors.contains(name);
        if (is_new && roster.connectors.size() >= most_connectors) {
            throw Error{ErrorKind::usage, fmt::format("a server has at most {} connectors", most_connectors),
                        "Give a sink several topics, or run another server."};
        }
        Connector& connector = roster.connectors[name];
        connector.wanted = {name, make(is_new ? nullptr : &connector.wanted.keys)};
        if (is_new) connector.wish = at_first;
        // It may have other tables now, or be the first to run in a sink that was paused as a whole.
        connector.is_wish_done &= !is_new && connector.wish == Wish::running;
        note_override(roster, name);
        return true;
    });
    return is_new;
}

void Fleet::remove(const std::string& name) {
    change(name, [&](Roster& roster) {
        const bool was_resting = connector_in(roster.connectors, name).wish != Wish::running;
        roster.connectors.erase(name);
        // Its tables must not stay paused for whoever takes them next.
        for (const std::string& member : find(name).placement.value_or(Placement{}).members) {
            if (was_resting && roster.connectors.contains(member)) roster.connectors.at(member).is_wish_done = false;
        }
        note_override(roster, name);
        return false;
    });
}

void Fleet::set_wish(const std::string& name, Wish wish) {
    change(name, [&](Roster& roster) {
        Connector& connector = connector_in(roster.connectors, name);
        const bool begins = connector.is_held_back() && wish == Wish::running;
        connector.wish = wish;
        connector.is_wish_done = false;
        return begins;
    });
}

void Fleet::reset(const std::string& name) {
    change(name, [&](Roster& roster) {
        Connector& connector = connector_in(roster.connectors, name);
        connector.copies_again = connector.in_effect.has_value();
        return false;
    });
}

void Fleet::restart(const std::string& name) {
    if (!in_.worker.empty()) {
        change(name, [&](Roster& roster) { return ++connector_in(roster.connectors, name).restarts > 0; });
        return;
    }
    const std::scoped_lock lock{mutex_};
    connector_in(roster_.connectors, name);
    restarts_.insert(name);
    changed_at_[name] = ++revision_;
    changed_.notify_all();
}

void Fleet::reconsider() {
    const std::scoped_lock lock{mutex_};
    if (faults_.empty()) return;
    ++revision_;
    changed_.notify_all();
}

// What a command has dropped, the next round would otherwise make again. If it is in the files, it is back at the next
// start, or in a cluster, once its file is edited. What a command has resumed is no longer paused or stopped.
void Fleet::follow_command(const Order& order) {
    const bool drops = order.kind == Order::Kind::drop;
    if (!drops && (order.kind != Order::Kind::resume || !order.tables.empty())) return;
    change({}, [&](Roster& roster) {
        const std::scoped_lock lock{mutex_};
        for (const auto& [name, placement] : placements_) {
            const bool is_meant = order.sink.empty()
                                      ? placement.sources == std::vector{order.source} && (drops || placement.is_source)
                                      : placement.has_part(order.sink) && !placement.is_source;
            const auto found = roster.connectors.find(name);
            if (!is_meant || found == roster.connectors.end()) continue;
            if (drops) {
                if (!in_.worker.empty() && !found->second.wanted.file.empty())
                    roster.overridden[name] = digest_of(found->second.wanted);
                roster.connectors.erase(found);
            } else if (Connector& connector = found->second; connector.is_wish_done) {
                connector.wish = Wish::running;
                connector.is_wish_done = !connector.copies_again;
            }
        }
        return false;
    });
}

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
