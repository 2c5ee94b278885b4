// A stream drops a repeated id only for a while. So a session keeps receipts, and notes each window of messages before
// it sends them. The next session asks for each noted subject's last message, which tells how far the window got. That
// needs a subject to have no holes: each message of a window names the one that its stream must have stored last.
// Where another writer gets in between, they go one by one.
#include "connectors/nats/sink.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "events/local_ledger.h"
#include "events/receipts.h"
#include "records/binary_text.h"

namespace tailrace::nats {
namespace {

using events::Event;
using events::EventId;
using Json = nlohmann::json;

constexpr std::size_t window_messages = 1024;
constexpr std::size_t window_bytes = std::size_t{4} << 20U;
constexpr std::size_t room_for_headers = 200;
// A server hangs up on a client that ignores its pings, as one that is not reading does.
constexpr std::chrono::seconds longest_idleness{20};
constexpr int wrong_last_id = 10070;
constexpr int no_message_found = 10037;

int error_code_of(const Json& answer) {
    const Json::json_pointer code{"/error/err_code"};
    if (!answer.contains("error")) return 0;
    return answer.contains(code) && answer[code].is_number_integer() ? answer[code].get<int>() : -1;
}

std::string text_at(const Json& answer, const char* path) {
    const Json::json_pointer at{path};
    return answer.contains(at) && answer[at].is_string() ? answer[at].get<std::string>() : "";
}

Error refusal(const std::string& what, const Json& answer) {
    const Json::json_pointer status{"/error/code"};
    const bool may_pass = !answer.contains(status) || answer[status] == 503;
    return {may_pass ? ErrorKind::passing : ErrorKind::needs_person,
            fmt::format("JetStream refused {}: {:.300}", what, text_at(answer, "/error/description")),
            "Check the stream's subjects and limits. Nothing has been skipped."};
}

Json answer_in(const Connection::Reply& reply) {
    Json answer = Json::parse(reply.body, nullptr, false);
    if (reply.has_responder && answer.is_object()) return answer;
    return {{"error", {{"description", "no stream answered; the server needs JetStream (-js)"}}}};
}

Json request(Connection& connection, std::string_view subject, const Json& body) {
    connection.ask(subject, {}, body.dump());
    return answer_in(connection.next_reply());
}

// Dots stay, since they part a topic's name as they do a subject.
std::string subject_for(std::string_view topic) {
    std::string subject;
    for (const char each : topic) {
        const bool is_empty_part = each == '.' && (subject.empty() || subject.ends_with('.'));
        subject += is_empty_part || static_cast<unsigned char>(each) <= ' ' || each == '*' || each == '>' || each == '$'
                       ? '_'
                       : each;
    }
    return subject.empty() || subject.ends_with('.') ? subject + "_" : subject;
}

std::string header_line(std::string_view name, std::string_view value) {
    std::string line = fmt::format("{}: {}", name, value);
    std::ranges::replace_if(line, [](char each) { return each == '\r' || each == '\n'; }, ' ');
    return line + "\r\n";
}

class Publisher final : public events::Outlet {
public:
    Publisher(const Address& address, const std::filesystem::path& file, const std::stop_token& stop)
        : address_(address),
          stop_(stop),
          ledger_(file),
          receipts_(events::receipts_file(file)),
          window_file_(events::unanswered_file(file)),
          connection_(std::make_unique<Connection>(address, stop)) {
        settle_last_window();
    }

    events::Ledger ledger() override { return ledger_.all(); }

    void send(const Event& event) override {
        if (!event.value || receipts_.redeem(event.id)) return;
        const Route& route = route_for(event.topic);
        Message message{
            &route, event.id.text(), {}, std::string(*event.value), events::describe(route.subject, event.key)};
        message.headers =
            header_line("Nats-Msg-Id", message.id) + (event.key ? header_line("Tailrace-Key", *event.key) : "");
        for (const auto& [name, value] : event.headers) message.headers += header_line(name, value.value_or(""));
        const std::size_t bytes = message.headers.size() + message.body.size() + room_for_headers;
        if (bytes > connection_->largest_message()) {
            throw Error{ErrorKind::needs_person,
                        fmt::format("{}: the message has {} bytes, and the server takes {}", message.what, bytes,
                                    connection_->largest_message()),
                        "Raise the server's max_payload, or leave the large column out. Nothing has been skipped."};
        }
        window_.push_back(std::move(message));
        window_ids_.push_back(event.id);
        bytes_ += bytes;
        if (window_.size() >= window_messages || bytes_ >= window_bytes) flush();
    }

    void commit(const events::LedgerEdits& edits) override {
        flush();
        ledger_.edit(edits);
        receipts_.forget_settled();
    }

private:
    struct Route {
        std::string subject;
        std::string stream;
    };
    struct Message {
        const Route* route;
        std::string id;
        std::string headers;
        std::string body;
        std::string what;
    };

    // Call only while no reply is due.
    Connection& connection() {
        if (Clock::now() - last_use_ > longest_idleness) connection_ = std::make_unique<Connection>(address_, stop_);
        last_use_ = Clock::now();
        return *connection_;
    }

    std::string stream_for(const std::string& subject) {
        const Json found = request(connection(), "$JS.API.STREAM.NAMES", {{"subject", subject}});
        if (error_code_of(found) != 0) throw refusal("to list its streams", found);
        if (std::string name = text_at(found, "/streams/0"); !name.empty()) return name;
        const std::string first = subject.substr(0, subject.find('.'));
        const std::string name = records::valid_topic_name(first);
        const Json made =
            request(connection(), "$JS.API.STREAM.CREATE." + name,
                    {{"name", name}, {"subjects", Json::array({first, first + ".>"})}, {"storage", "file"}});
        if (error_code_of(made) != 0) throw refusal("to create a stream for subject " + subject, made);
        return name;
    }

    const Route& route_for(std::string_view topic) {
        if (const auto known = routes_.find(topic); known != routes_.end()) return known->second;
        const std::string subject = subject_for(topic);
        return routes_.emplace(topic, Route{subject, stream_for(subject)}).first->second;
    }

    std::optional<EventId> last_id_of(const std::string& subject) {
        const std::string stream = stream_for(subject);
        const Json last = request(connection(), "$JS.API.STREAM.MSG.GET." + stream, {{"last_by_subj", subject}});
        if (const int code = error_code_of(last); code != 0 && code != no_message_found)
            throw refusal("to give the last message of " + subject, last);
        constexpr std::string_view mark = "Nats-Msg-Id: ";
        for (const std::string& line :
             records::split_on(records::from_base64(text_at(last, "/message/hdrs")).value_or(""), '\n')) {
            if (line.starts_with(mark)) return EventId::parse(line.substr(mark.size()));
        }
        return std::nullopt;
    }

    // file := (subject ' ' id '\n')*
    void note_window() const {
        std::string text;
        for (const Message& message : window_) text += fmt::format("{} {}\n", message.route->subject, message.id);
        replace_file(window_file_, text);
    }

    void settle_last_window() {
        std::map<std::string, std::vector<EventId>> sent;
        for (const std::string& line : records::split_on(read_whole_file(window_file_).value_or(""), '\n')) {
            const std::size_t space = line.find(' ');
            if (const auto id = EventId::parse(line.substr(space + 1))) sent[line.substr(0, space)].push_back(*id);
        }
        for (const auto& [subject, ids] : sent) {
            const std::optional<EventId> stored = last_id_of(subject);
            const auto last = stored ? std::ranges::find(ids, *stored) : ids.end();
            if (last != ids.end()) receipts_.add_earlier({ids.begin(), last + 1});
        }
        real_file_system().remove(window_file_);
    }

    void flush() {
        if (window_.empty()) return;
        ledger_.check_held();
        Connection& server = connection();
        note_window();
        std::map<std::string_view, std::string_view> last_ids;
        std::uint64_t end = 0;
        for (const Message& message : window_) {
            const std::string_view before = std::exchange(last_ids[message.route->stream], message.id);
            end = 1 +
                  server.ask(message.route->subject,
                             message.headers + (before.empty() ? "" : header_line("Nats-Expected-Last-Msg-Id", before)),
                             message.body);
        }
        std::vector<Json> answers(window_.size());
        for (std::size_t left = window_.size(); left > 0; --left) {
            const Connection::Reply reply = server.next_reply();
            answers.at(window_.size() - (end - reply.request)) = answer_in(reply);
        }
        for (std::size_t index = 0; index < window_.size(); ++index) {
            if (error_code_of(answers[index]) == wrong_last_id) {
                server.ask(window_[index].route->subject, window_[index].headers, window_[index].body);
                answers[index] = answer_in(server.next_reply());
            }
            if (!answers[index].contains("seq") || error_code_of(answers[index]) != 0)
                throw refusal(window_[index].what, answers[index]);
        }
        receipts_.add(window_ids_);
        real_file_system().remove(window_file_);
        window_.clear();
        window_ids_.clear();
        bytes_ = 0;
    }

    const Address& address_;
    const std::stop_token stop_;
    events::LocalLedger ledger_;
    events::Receipts receipts_;
    const std::filesystem::path window_file_;
    std::unique_ptr<Connection> connection_;
    Clock::time_point last_use_ = Clock::now();
    std::map<std::string, Route, std::less<>> routes_;
    std::vector<Message> window_;
    std::vector<EventId> window_ids_;
    std::size_t bytes_ = 0;
};

class JetStream final : public events::TargetWithLocalLedger {
public:
    explicit JetStream(Address address) : TargetWithLocalLedger(address.label), address_(std::move(address)) {}

    Problems survey(const events::Options& options, const std::stop_token& stop) override {
        Problems problems = events::refuse_other_formats(options, "the NATS sink");
        if (!options.signing_keys.empty()) problems.push_back({"secret is for a webhook", "Leave it out."});
        try {
            Connection connection{address_, stop};
            if (const Json info = request(connection, "$JS.API.INFO", Json::object()); error_code_of(info) != 0)
                throw refusal("to describe itself", info);
        } catch (const Error& error) {
            problems.push_back(Problem::from(error));
        }
        return problems;
    }

    std::unique_ptr<events::Outlet> open(const Feed& feed, const events::Options& /*options*/,
                                         const std::stop_token& stop) override {
        return std::make_unique<Publisher>(address_, ledger_file(feed), stop);
    }

private:
    const Address address_;
};

}  // namespace

std::unique_ptr<Sink> make_sink(const Address& address, const SinkOptions& options) {
    return events::make_event_sink(std::make_unique<JetStream>(address), options);
}

}  // namespace tailrace::nats
