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

}  // namespace tailrace::fleet
