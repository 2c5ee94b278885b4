#include "cluster/allotment.h"

#include <algorithm>
#include <future>
#include <ranges>

#include "base/report.h"
#include "control/claims.h"
#include "control/cluster_encoding.h"

namespace tailrace::cluster {
namespace {

using namespace std::chrono_literals;

constexpr auto membership_poll = 250ms;
// A worker that was taken for dead may stake a claim before it hears of that, but does hear within this time.
constexpr auto dispute_settled_after = 2s;

// By slot. One that is free has no name.
using Slots = std::vector<std::string>;

Slots decode_slots(const Commons::Value& bytes) {
    Slots slots;
    if (!bytes) return slots;
    Decoder in = wire::open(*bytes);
    for (auto left = in.count(); left > 0; --left) slots.push_back(in.string());
    return slots;
}

std::string encode_slots(const Slots& slots) {
    return wire::message([&](Encoder& out) {
        out.number(slots.size());
        for (const std::string& task : slots) out.string(task);
    });
}

Slots rearranged(Slots slots, std::set<std::string> wanted, const std::set<std::string>& unwanted) {
    for (std::string& task : slots) {
        wanted.erase(task);
        if (unwanted.contains(task)) task.clear();
    }
    for (std::string& task : slots) {
        if (task.empty() && !wanted.empty()) task = std::move(wanted.extract(wanted.begin()).value());
    }
    slots.append_range(wanted);
    return slots;
}

}  // namespace

Allotment::Allotment(Commons& commons, const std::string& kind, std::string worker_name, Listener listener)
    : commons_(commons),
      key_("slots/" + kind),
      worker_name_(std::move(worker_name)),
      listener_(std::move(listener)),
      membership_(commons.join(kind, worker_name_)),
      keeping_up_([this](const std::stop_token& stop) { keep_up(stop); }) {}

bool Allotment::has(const std::string& task) const {
    const std::scoped_lock lock{mutex_};
    return held_.contains(task);
}

std::set<std::string> Allotment::tasks() const {
    const std::scoped_lock lock{mutex_};
    return {std::from_range, std::views::keys(held_)};
}

void Allotment::want(const std::set<std::string>& tasks) {
    std::set<std::string> unwanted = this->tasks();
    std::erase_if(unwanted, [&](const std::string& task) { return tasks.contains(task); });
    if (const Slots known = decode_slots(commons_.read(key_)); rearranged(known, tasks, unwanted) == known) return;
    commons_.edit(
        key_, [&](Commons::Value& bytes) { bytes = encode_slots(rearranged(decode_slots(bytes), tasks, unwanted)); });
    for (const std::string& task : unwanted)
        commons_.edit(claim_key(task), [](Commons::Value& claim) { claim.reset(); });
}

void Allotment::keep_up(const std::stop_token& stop) {
    std::string last_trouble;
    while (!stop.stop_requested()) {
        try {
            membership_->poll(membership_poll, [this](const std::set<int>& slots) { lose(slots); });
            follow_slots();
        } catch (const std::exception&) {
            const Error error = current_error();
            if (std::exchange(last_trouble, error.message()) != error.message())
                report::warning(error.message() + " (trying again)", error.remedy());
        }
    }
}

void Allotment::follow_slots() {
    const Slots slots = decode_slots(commons_.read(key_));
    const auto task_at = [&](int slot) {
        return slot < std::ssize(slots) ? slots[static_cast<std::size_t>(slot)] : "";
    };
    std::set<int> emptied;
    for (const auto& [task, slot] : held_) {
        if (task_at(slot) != task) emptied.insert(slot);
    }
    lose(emptied);
    for (const int slot : membership_->slots()) {
        const std::string task = task_at(slot);
        const bool is_held = held_.contains(task);
        if (task.empty() || (is_held && is_claimed_by(commons_, task, own_worker_id()))) {
            disputed_since_.erase(task);
            continue;
        }
        if (is_held &&
            Clock::now() - disputed_since_.try_emplace(task, Clock::now()).first->second < dispute_settled_after)
            continue;
        disputed_since_.erase(task);
        stake_claim(commons_, task, worker_name_);
        {
            const std::scoped_lock lock{mutex_};
            held_[task] = slot;
        }
        listener_.gained();
    }
    membership_->expect_slots(static_cast<int>(slots.size()));
}

void Allotment::lose(const std::set<int>& slots) {
    std::vector<std::string> lost;
    {
        const std::scoped_lock lock{mutex_};
        for (const auto& [task, slot] : held_) {
            if (slots.contains(slot)) lost.push_back(task);
        }
        for (const std::string& task : lost) held_.erase(task);
    }
    std::vector<std::future<void>> stopping;
    stopping.reserve(lost.size());
    for (const std::string& task : lost) {
        disputed_since_.erase(task);
        stopping.push_back(std::async(std::launch::async, listener_.lost, task));
    }
}

}  // namespace tailrace::cluster
