// A receiver tells a retry by its id, so a batch must be the same batch after a crash. Each is saved before it is sent,
// and a session starts by sending the one that had no answer. Events that were accepted since the checkpoint are passed
// over by their receipts.
#include "connectors/webhook/sink.h"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <array>

#include "base/file.h"
#include "base/json_text.h"
#include "base/report.h"
#include "base/text.h"
#include "events/local_ledger.h"
#include "events/receipts.h"
#include "records/binary_text.h"
#include "storage/http.h"
#include "storage/login.h"
#include "storage/url.h"

namespace tailrace::webhook {
namespace {

using namespace std::chrono_literals;
using events::Event;
using events::EventId;

constexpr std::size_t batch_bytes = std::size_t{1} << 20U;
constexpr std::size_t most_batch_events = 100'000;
constexpr std::chrono::seconds longest_retry_after = 1h;
constexpr long status_gone = 410;
constexpr long status_too_large = 413;

struct Batch {
    std::string ids;  // Of its events, each with a space after it.
    std::string description;
    std::string body;

    // The same only for the same events.
    [[nodiscard]] std::string id() const {
        return fmt::format("msg_{}_{}", ids.substr(0, ids.find(' ')), events::short_name(ids));
    }
    [[nodiscard]] std::vector<EventId> events() const {
        std::vector<EventId> all;
        for (const std::string& text : records::split_on(ids, ' ')) {
            if (const auto each = EventId::parse(text)) all.push_back(*each);
        }
        return all;
    }
};

class Caller final : public events::Outlet {
public:
    Caller(const Address& address, const std::filesystem::path& file, const events::Options& options,
           const std::stop_token& stop)
        : address_(address),
          options_(options),
          stop_(stop),
          ledger_(file),
          receipts_(events::receipts_file(file)),
          batch_file_(events::unanswered_file(file)),
          http_(stop) {
        events::Ledger saved = events::read_ledger_file(batch_file_);
        if (saved.empty()) return;
        const Batch batch{saved["ids"], saved["description"], saved["body"]};
        post(batch);
        receipts_.add_earlier(batch.events());
        real_file_system().remove(batch_file_);
    }

    events::Ledger ledger() override { return ledger_.all(); }

    void send(const Event& event) override {
        if (!event.value || receipts_.redeem(event.id)) return;
        const std::string id = event.id.text();
        ids_ += id + ' ';
        if (count_++ == 0) subject_ = events::describe(event.topic, event.key);
        body_.append(fmt::format(R"({}{{"id":"{}","topic":)", count_ == 1 ? R"({"type":"changes","data":[)" : ",", id));
        put_json_text(body_, event.topic);
        body_.append(fmt::format(R"(,"key":{},"value":{})", event.key.value_or("null"), *event.value));
        for (const auto& header : event.headers) {
            body_.append(&header == event.headers.data() ? R"(,"headers":{)" : ",");
            put_json_text(body_, header.first);
            body_.put(':');
            if (header.second) put_json_text(body_, *header.second);
            if (!header.second) body_.append("null");
        }
        body_.append(event.headers.empty() ? "}" : "}}");
        if (count_ >= address_.batch_events || body_.size() >= batch_bytes) flush();
    }

    void commit(const events::LedgerEdits& edits) override {
        flush();
        ledger_.edit(edits);
        receipts_.forget_settled();
    }

private:
    void flush() {
        if (count_ == 0) return;
        body_.append("]}");
        const Batch batch{std::exchange(ids_, {}),
                          fmt::format("a batch of {} that starts with {}", counted(count_, "event"), subject_),
                          std::string(body_.view())};
        count_ = 0;
        body_.clear();
        events::write_ledger_file(batch_file_,
                                  {{"ids", batch.ids}, {"description", batch.description}, {"body", batch.body}});
        post(batch);
        receipts_.add(batch.events());
        real_file_system().remove(batch_file_);
    }

    void post(const Batch& batch) {
        ledger_.check_held();
        const std::string id = batch.id();
        const std::int64_t seconds = wall_time().time_since_epoch() / 1s;
        storage::HttpRequest request{.method = "POST",
                                     .url = address_.url,
                                     .headers = {"Content-Type: application/json", "webhook-id: " + id,
                                                 fmt::format("webhook-timestamp: {}", seconds)},
                                     .body = batch.body,
                                     .timeout = address_.timeout,
                                     .most_body_bytes = 0};
        if (!options_.signing_keys.empty())
            request.headers.push_back("webhook-signature: " +
                                      signature(options_.signing_keys, id, seconds, batch.body));
        if (!address_.authorization.empty()) request.headers.push_back(address_.authorization);
        const storage::HttpResponse response = http_.send(request);
        if (response.is_success()) return;
        // It did not act on this one, and other settings may make a batch that it takes.
        if (!response.is_passing()) real_file_system().remove(batch_file_);
        fail(response, batch);
    }

    [[noreturn]] void fail(const storage::HttpResponse& response, const Batch& batch) const {
        const std::string message =
            fmt::format("{} answered {} to {}", address_.label, response.status, batch.description);
        if (response.status == status_gone)
            throw Error{ErrorKind::needs_person, message,
                        "It wants no more. Drop the sink, or resume it once that has changed."};
        if (response.status == status_too_large)
            throw Error{ErrorKind::needs_person, message,
                        "Raise its limit, or end the address with #batch=N for fewer events at a time."};
        if (response.retry_after > 0s) {
            report::warning(fmt::format("{}, and asks for a pause of {} s", message, response.retry_after.count()));
            sleep_for(std::min(response.retry_after, longest_retry_after), stop_);
        }
        throw Error{ErrorKind::passing, message, "Only a status from 200 to 299 counts, and no redirect is followed."};
    }

    const Address& address_;
    const events::Options& options_;
    const std::stop_token stop_;
    events::LocalLedger ledger_;
    events::Receipts receipts_;
    const std::filesystem::path batch_file_;
    storage::HttpClient http_;
    std::string ids_;
    std::string subject_;
    std::size_t count_ = 0;
    Buffer body_;
};

class Receiver final : public events::TargetWithLocalLedger {
public:
    explicit Receiver(Address address) : TargetWithLocalLedger(address.label), address_(std::move(address)) {}

    // A request could have effects, so none is made.
    Problems survey(const events::Options& options, const std::stop_token& /*stop*/) override {
        Problems problems = events::refuse_other_formats(options, "a webhook");
        if (options.signing_keys.empty())
            problems.push_back(Problem::warning("requests to " + address_.label + " are not signed",
                                                "Give the sink a `secret` (--secret)."));
        return problems;
    }

    std::unique_ptr<events::Outlet> open(const Feed& feed, const events::Options& options,
                                         const std::stop_token& stop) override {
        return std::make_unique<Caller>(address_, ledger_file(feed), options, stop);
    }

private:
    const Address address_;
};

}  // namespace

Address::Address(std::string text) {
    if (const auto login = storage::cut_login(text))
        authorization = "Authorization: Basic " + records::to_base64(login->user + ":" + login->password);
    url = text.substr(0, text.find('#'));
    const std::string fragment = url.size() < text.size() ? "?" + text.substr(url.size() + 1) : "";
    std::string_view rest = fragment;
    storage::Parameters parameters = storage::Parameters::cut_from(rest);
    if (const auto given = parameters.take("timeout")) timeout = parse_duration(*given, "timeout");
    if (const auto given = parameters.take("batch")) batch_events = parse_number<std::size_t>(*given).value_or(0);
    parameters.expect_no_more();
    const std::size_t host = url.find("://") + 3;
    const std::size_t path = std::min(url.find_first_of("/?", host), url.size());
    if (path == host || timeout < 1s || timeout > 1h || batch_events == 0 || batch_events > most_batch_events) {
        throw Error{ErrorKind::usage, "a webhook's address has no host, or a timeout or batch out of range",
                    fmt::format("Write it as https://host/path#timeout=30s&batch=500, with up to 1h and {}.",
                                most_batch_events)};
    }
    // A message names what comes before the first slash.
    if (path < url.size() && url[path] == '?') url.insert(path, "/");
    label =
        url.substr(0, path) + (path + 1 < url.size() ? "/~" + events::short_name(url.substr(path)).substr(0, 6) : "");
}

std::string signature(const std::vector<std::string>& keys, std::string_view id, std::int64_t seconds,
                      std::string_view body) {
    const std::string content = fmt::format("{}.{}.{}", id, seconds, body);
    std::vector<std::string> all;
    for (const std::string& key : keys) {
        std::array<unsigned char, 32> digest{};
        check(HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
                   reinterpret_cast<const unsigned char*>(content.data()), content.size(), digest.data(),
                   nullptr) != nullptr,
              "HMAC failed");
        all.push_back("v1," + records::to_base64({reinterpret_cast<const char*>(digest.data()), digest.size()}));
    }
    return join(all, " ");
}

std::unique_ptr<Sink> make_sink(const Address& address, const SinkOptions& options) {
    return events::make_event_sink(std::make_unique<Receiver>(address), options);
}

}  // namespace tailrace::webhook
