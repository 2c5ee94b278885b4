#include "control/cluster_calls.h"

#include <fmt/format.h>

#include "base/random.h"
#include "control/claims.h"
#include "control/cluster_encoding.h"

namespace tailrace {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view calls_prefix = "calls/";
// A caller posts its call again and again. One that has died must not have its order carried out days later.
constexpr auto renewal_period = 1s;
constexpr auto caller_gone_after = 10s;
constexpr auto patience_with_no_worker = 30s;
constexpr auto forwarding_period = 100ms;

std::string source_of_call(const std::string& key) {
    return key.substr(calls_prefix.size(), key.rfind('/') - calls_prefix.size());
}

std::string reply_key(const std::string& call_key) { return "replies/" + call_key.substr(calls_prefix.size()); }

// Takes the call and its reply off the board, however the wait ends.
class Posting {
public:
    Posting(Commons& commons, std::string key) : commons_(commons), key_(std::move(key)) {}
    Posting(const Posting&) = delete;
    Posting& operator=(const Posting&) = delete;
    ~Posting() {
        try {
            commons_.post(key_, std::nullopt);
            commons_.post(reply_key(key_), std::nullopt);
        } catch (const std::exception&) {
            return;  // The worker clears away a call that is not renewed.
        }
    }

private:
    Commons& commons_;
    const std::string key_;
};

}  // namespace

Offset call_worker(Commons& commons, const Call& call, const std::stop_token& stop) {
    const std::string key = fmt::format("{}{}/{}", calls_prefix, call.order.source, random_hex(16));
    const std::string text = wire::message([&](Encoder& out) {
        out.string(encode_order(call.order));
        out.number(call.is_for_desk);
        wire::put(out, call.wanted_whole);
    });
    const std::unique_ptr<Commons::Watch> watch = commons.watch({reply_key(key)});
    const Posting posting{commons, key};
    for (auto last_seen = Clock::now(); !stop.stop_requested(); watch->wait(renewal_period, stop)) {
        if (const std::optional<Commons::Notice> reply = commons.notice(reply_key(key))) {
            Decoder in = wire::open(reply->text);
            if (const std::optional<Error> failure = wire::take_error(in)) throw Error{*failure};
            return in.number<Offset>();
        }
        commons.post(key, text);
        if (live_claim(commons, call.order.source)) last_seen = Clock::now();
        if (Clock::now() - last_seen < patience_with_no_worker) continue;
        throw Error{ErrorKind::passing,
                    fmt::format("no worker of {} has source {}", commons.label(), call.order.source),
                    "Check that the brokers are running, and start a worker with `tailrace run --cluster`."};
    }
    throw Stopped{};
}

CallServer::CallServer(Commons& commons, std::function<bool(const std::string&)> takes, Serve serve)
    : commons_(commons), takes_(std::move(takes)), serve_(std::move(serve)) {
    for (const std::string& key : commons_.notice_keys(std::string{calls_prefix})) {
        if (const auto call = commons_.notice(key)) calls_[key] = {call->serial, Clock::now()};
    }
    listening_ = std::jthread{[this](const std::stop_token& stop) {
        const std::unique_ptr<Commons::Watch> watch = commons_.watch({std::string{calls_prefix}});
        for (; !stop.stop_requested(); watch->wait(calls_.empty() ? renewal_period : forwarding_period, stop)) look();
    }};
}

void CallServer::look() {
    const auto now = Clock::now();
    for (const std::string& key : commons_.notice_keys(std::string{calls_prefix})) {
        const std::optional<Commons::Notice> call = commons_.notice(key);
        if (!call) continue;
        Served& served = calls_[key];
        if (std::exchange(served.serial, call->serial) != call->serial || served.renewed == Clock::time_point{}) {
            served.renewed = now;
            served.is_live = true;
        }
        if (!takes_(source_of_call(key))) {
            served.thread = {};
        } else if (now - served.renewed > caller_gone_after) {
            commons_.post(key, std::nullopt);
            commons_.post(reply_key(key), std::nullopt);
        } else if (served.is_live && !served.thread.joinable() && !commons_.notice(reply_key(key))) {
            served.thread =
                std::jthread{[this, key, text = call->text](const std::stop_token& stop) { answer(key, text, stop); }};
        }
    }
    std::erase_if(calls_, [&](const auto& each) { return !commons_.notice(each.first); });
}

void CallServer::answer(const std::string& key, const std::string& text, const std::stop_token& stop) const {
    std::optional<Error> failure;
    Offset offset{};
    try {
        // The caller may have changed a record just before, and that is in another topic.
        commons_.refresh(caller_gone_after);
        Decoder in = wire::open(text);
        offset = serve_({decode_order(in.view()), in.choice(true), wire::take_tables(in)}, stop);
    } catch (const Stopped&) {
        failure = Error{ErrorKind::passing, "its source was stopped meanwhile", "Give the command again."};
    } catch (const std::exception&) {
        failure = current_error();
    }
    // What failed because the source was leaving is for its next worker.
    if (failure && (stop.stop_requested() || !takes_(source_of_call(key)))) return;
    const std::string reply = wire::message([&](Encoder& out) {
        wire::put(out, failure);
        out.number(offset);
    });
    const std::unique_ptr<Commons::Watch> never = commons_.watch({});
    for (bool is_first = true; is_first || (!stop.stop_requested() && !commons_.notice(reply_key(key)));
         is_first = false) {
        commons_.post(reply_key(key), reply);
        never->wait(renewal_period, stop);
    }
}

RemoteDesk::RemoteDesk(Commons& commons, std::string source, std::string sink)
    : commons_(commons), source_(std::move(source)), sink_(std::move(sink)) {
    forwarding_ = std::jthread{[this](const std::stop_token& stop) {
        std::list<std::future<void>> calls;
        const std::unique_ptr<Commons::Watch> never = commons_.watch({});
        for (; !stop.stop_requested(); never->wait(forwarding_period, stop)) {
            calls.remove_if(
                [](const std::future<void>& call) { return call.wait_for(0s) == std::future_status::ready; });
            for (CaptureDesk::Errand& errand : desk_.take_errands()) {
                calls.push_back(std::async(std::launch::async,
                                           [this, stop, its = std::move(errand)]() mutable { forward(its, stop); }));
            }
        }
        desk_.close();
    }};
}

void RemoteDesk::forward(CaptureDesk::Errand& errand, const std::stop_token& stop) {
    Call call{{Order::Kind::catch_up, source_}, true, desk_.wanted_whole_by(sink_)};
    if (const std::optional<CopyRequest>& copy = errand.copy)
        call.order = {Order::Kind::copy, source_, copy->sink, copy->tables, copy->condition, copy->keys, copy->rejoin};
    try {
        const Offset offset = call_worker(commons_, call, stop);
        // Opening the log brings its end up to the answer, for all who have it open here.
        commons_.find_log("sources/" + source_ + "/log", {}, stop);
        errand.answer.set_value(offset);
    } catch (const Stopped&) {
        CaptureDesk::turn_down(errand);
    } catch (const std::exception&) {
        errand.answer.set_exception(std::current_exception());
    }
}

}  // namespace tailrace
