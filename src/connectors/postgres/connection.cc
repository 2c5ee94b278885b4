#include "connectors/postgres/connection.h"

#include <fmt/format.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <vector>

#include "connectors/postgres/errors.h"

namespace tailrace::postgres {
namespace {

using namespace std::chrono_literals;

constexpr auto stop_check_period = 100ms;
constexpr std::size_t most_pending = 512;
constexpr std::size_t most_prepared = 4096;

// Set by SQL, not as startup options, so that the user's own `options` survive. The first group fixes the text of
// values; the rest keep a role's limits from ending our work, and let the server notice when we are gone.
constexpr const char* pinned_settings =
    "SET search_path = pg_catalog; SET standard_conforming_strings = on; SET quote_all_identifiers = off;"
    "SET DateStyle = 'ISO, MDY'; SET IntervalStyle = postgres; SET TimeZone = 'UTC'; SET extra_float_digits = 3;"
    "SET bytea_output = hex; SET lc_monetary = 'C'; SET array_nulls = on; SET xmloption = content;"
    "SET row_security = off; SET client_min_messages = warning; SET jit = off;"
    "SET default_transaction_isolation = 'read committed'; SET default_transaction_read_only = off;"
    "SET statement_timeout = 0; SET lock_timeout = 0; SET idle_in_transaction_session_timeout = 0;"
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;";

Clock::duration connect_timeout(PGconn* connection) {
    const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options{PQconninfo(connection), &PQconninfoFree};
    for (const PQconninfoOption* option = options.get(); option != nullptr && option->keyword != nullptr; ++option) {
        if (option->val == nullptr || std::string_view{option->keyword} != "connect_timeout") continue;
        const int seconds = parse_number<int>(option->val).value_or(0);
        return seconds > 0 ? std::chrono::seconds{seconds} : 24h;
    }
    return 10s;
}

}  // namespace

Connection::Connection(const Address& address, std::stop_token stop, Mode mode) : stop_(std::move(stop)) {
    connect(address, mode);
    longest_silence = connect_timeout(raw());
    pin_settings();
    if (address.badge) execute(fmt::format("SELECT pg_advisory_lock_shared({})", *address.badge));
    longest_silence.reset();
    // A proxy, or a name that has moved, may lead elsewhere from one connection to the next.
    if (!address.server_started().empty() && address.server_started() != server_started_)
        throw Error{ErrorKind::passing,
                    fmt::format("{} has restarted, or now leads to another server", address.label())};
}

// libpq goes on to the next host when one refuses, but leaves it to us when one does not answer.
void Connection::connect(const Address& address, Mode mode) {
    for (std::optional left = address; !connect_in_time(*left, mode);) {
        left = left->without(host());
        if (!left) throw connect_error(address.label(), "no answer in time");
    }
    socket_ = std::make_unique<NotInherited>(PQsocket(raw()), NotInherited::Closer::library);
    if (PQsetnonblocking(raw(), 1) != 0) throw_lost();
    if (version() < 13) {
        throw Error{ErrorKind::needs_person, fmt::format("{} is Postgres {}", address.label(), version()),
                    "Upgrade it: tailrace works with Postgres 13 and later."};
    }
}

bool Connection::connect_in_time(const Address& address, Mode mode) {
    // The address overrides what stands before it, and is overridden by what follows. An empty value sets nothing.
    // Only a source's address is pinned: a target may rightly leave what we send unread for any length of time.
    const std::array keys{"fallback_application_name",
                          "keepalives_idle",
                          "keepalives_interval",
                          "keepalives_count",
                          "tcp_user_timeout",
                          "target_session_attrs",
                          "dbname",
                          "client_encoding",
                          "replication",
                          static_cast<const char*>(nullptr)};
    const std::array values{"tailrace",
                            "30",
                            "10",
                            "3",
                            address.server_started().empty() ? "" : "60000",
                            address.implies_primary() ? "primary" : "",
                            address.secret_text().c_str(),
                            "UTF8",
                            mode == Mode::replication ? "database" : "false",
                            static_cast<const char*>(nullptr)};
    connection_.reset(PQconnectStartParams(keys.data(), values.data(), 1));
    if (!connection_) throw std::bad_alloc{};
    PQsetErrorVerbosity(raw(), PQERRORS_VERBOSE);
    PQsetNoticeReceiver(
        raw(),
        [](void* self, const PGresult* notice) {
            if (const auto& receive = static_cast<Connection*>(self)->on_notice) receive(notice);
        },
        this);
    const auto deadline = Clock::now() + connect_timeout(raw());
    auto status = PQstatus(raw()) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
    while (status != PGRES_POLLING_OK) {
        if (status == PGRES_POLLING_FAILED) throw connect_error(address.label(), PQerrorMessage(raw()));
        if (stop_.stop_requested()) throw Stopped{};
        if (Clock::now() > deadline) return false;
        if (wait_for_socket(PQsocket(raw()), status == PGRES_POLLING_READING ? POLLIN : POLLOUT, stop_check_period)) {
            status = PQconnectPoll(raw());
        }
    }
    return true;
}

Host Connection::host() const { return {PQhost(raw()), PQhostaddr(raw()), PQport(raw())}; }

void Connection::pin_settings() {
    std::string sql = pinned_settings;
    if (version() >= 14) sql += "SET idle_session_timeout = 0;";
    if (version() >= 17) sql += "SET transaction_timeout = 0;";
    server_started_ = execute(sql + "SELECT pg_postmaster_start_time()").first().text();
}

Result Connection::execute(const std::string& sql) {
    settle();
    if (PQsendQuery(raw(), sql.c_str()) == 0) throw_lost();
    return finish_command();
}

Result Connection::finish_command() {
    flush();
    Result last;
    Result failure;
    while (Result result = next_result()) {
        const ExecStatusType status = result.status();
        if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH) return result;
        if (status != PGRES_FATAL_ERROR) {
            last = std::move(result);
        } else if (!failure) {
            failure = std::move(result);
        }
    }
    if (failure) throw server_error(failure.raw());
    return last;
}

Result Connection::query(const std::string& sql, std::initializer_list<std::string> parameters) {
    std::vector<const char*> values;
    for (const std::string& parameter : parameters) values.push_back(parameter.c_str());
    send_prepared(sql, static_cast<int>(values.size()), values.data(), nullptr, nullptr, {});
    return collect();
}

Result Connection::fetch(const std::string& sql, std::span<const Parameter> parameters) {
    settle();
    send(sql, parameters);
    return collect();
}

void Connection::send(const std::string& sql, std::span<const Parameter> parameters, Expectation expectation) {
    std::vector<const char*> values;
    std::vector<int> lengths;
    for (const Parameter& parameter : parameters) {
        const std::string_view bytes = parameter ? parameter->view() : std::string_view{};
        const char* start = bytes.empty() ? "" : bytes.begin();
        values.push_back(parameter ? start : nullptr);
        lengths.push_back(static_cast<int>(bytes.size()));
    }
    const std::vector<int> formats(values.size(), 1);
    send_prepared(sql, static_cast<int>(values.size()), values.data(), lengths.data(), formats.data(),
                  std::move(expectation));
    if (pending_.size() >= most_pending) settle();
}

void Connection::send_prepared(const std::string& sql, int count, const char* const* values, const int* lengths,
                               const int* formats, Expectation expectation) {
    forget_statements_past(most_prepared);
    if (pending_.empty() && PQenterPipelineMode(raw()) == 0) throw_lost();
    const auto [statement, is_new] = prepared_.try_emplace(sql);
    if (is_new) {
        statement->second = fmt::format("s{}", ++statements_named_);
        if (PQsendPrepare(raw(), statement->second.c_str(), sql.c_str(), 0, nullptr) == 0) throw_lost();
        pending_.push_back({{.subject = expectation.subject}, &statement->first});
    }
    if (PQsendQueryPrepared(raw(), statement->second.c_str(), count, values, lengths, formats, 0) == 0) throw_lost();
    pending_.push_back({std::move(expectation)});
}

void Connection::forget_statements_past(std::size_t most) {
    if (prepared_.size() < most) return;
    execute("DEALLOCATE ALL");
    prepared_.clear();
}

bool Connection::has_unchecked_counts() const {
    return std::ranges::any_of(pending_, [](const Pending& pending) { return pending.expectation.rows.has_value(); });
}

void Connection::settle() {
    if (!pending_.empty()) collect();
}

Result Connection::collect() {
    if (PQpipelineSync(raw()) == 0) throw_lost();
    flush();
    Result last;
    std::optional<Error> failure;
    for (const Pending& pending : std::exchange(pending_, {})) {
        last = next_result();
        if (!last || next_result() || PQstatus(raw()) == CONNECTION_BAD) throw_lost();
        const bool failed = last.status() == PGRES_FATAL_ERROR || last.status() == PGRES_PIPELINE_ABORTED;
        if (failed && pending.prepares != nullptr) prepared_.erase(prepared_.find(*pending.prepares));
        if (failure) continue;
        const Expectation& expected = pending.expectation;
        if (failed) {
            failure = server_error(last.raw());
        } else if (expected.rows && *expected.rows != last.affected()) {
            failure = wrong_row_count(last.affected(), *expected.rows);
        }
        if (failure && !expected.subject.empty()) failure = failure->within(expected.subject);
    }
    if (next_result().status() != PGRES_PIPELINE_SYNC || PQexitPipelineMode(raw()) == 0) throw_lost();
    if (failure) throw Error{*failure};
    return last;
}

void Connection::copy_in(std::string_view bytes) {
    if (PQputCopyData(raw(), bytes.begin(), static_cast<int>(bytes.size())) != 1) throw_lost();
    flush();
}

void Connection::end_copy(std::uint64_t rows_sent) {
    if (PQputCopyEnd(raw(), nullptr) != 1) throw_lost();
    if (const std::uint64_t stored = finish_command().affected(); stored != rows_sent)
        throw wrong_row_count(stored, rows_sent);
}

void Connection::copy_out(const std::function<void(std::span<char>)>& receive) {
    while (true) {
        char* row = nullptr;
        const int size = PQgetCopyData(raw(), &row, 1);
        if (size < 0) break;
        if (size == 0) {
            await(POLLIN);
            continue;
        }
        const std::unique_ptr<char, void (*)(void*)> owned{row, &PQfreemem};
        receive({row, static_cast<std::size_t>(size)});
    }
    // Only the command's own completion shows that the rows were all of them.
    if (finish_command().status() != PGRES_COMMAND_OK) throw_lost();
}

Result Connection::next_result() {
    while (PQisBusy(raw()) != 0) await(POLLIN);
    return Result{PQgetResult(raw())};
}

void Connection::flush() {
    for (int left = PQflush(raw()); left != 0; left = PQflush(raw())) {
        if (left < 0) throw_lost();
        await(POLLIN | POLLOUT);
    }
}

// Returns after a while in any case: TLS may hold bytes that the socket no longer shows.
void Connection::await(short events) {
    if (stop_.stop_requested()) {
        cancel();
        throw Stopped{};
    }
    if (wait_for_socket(PQsocket(raw()), events, stop_check_period)) {
        silence_ = {};
    } else {
        silence_ += stop_check_period;
        if (longest_silence && silence_ > *longest_silence) throw lost_connection("the server has stopped answering");
        if (while_waiting) while_waiting();
    }
    if (PQconsumeInput(raw()) == 0) throw_lost();
}

// Hanging up is not enough: a backend that waits for a lock would not notice, and would keep its place in the queue.
void Connection::cancel() const {
    const std::unique_ptr<PGcancelConn, decltype(&PQcancelFinish)> request{PQcancelCreate(raw()), &PQcancelFinish};
    if (PQcancelStart(request.get()) == 0) return;
    for (auto status = PGRES_POLLING_WRITING; status == PGRES_POLLING_READING || status == PGRES_POLLING_WRITING;) {
        if (!wait_for_socket(PQcancelSocket(request.get()), status == PGRES_POLLING_READING ? POLLIN : POLLOUT, 1s))
            return;
        status = PQcancelPoll(request.get());
    }
}

void Connection::throw_lost() const { throw lost_connection(PQerrorMessage(raw())); }

bool wait_for_socket(int socket, short events, Clock::duration timeout) {
    pollfd watched{.fd = socket, .events = events};
    return poll(&watched, 1, static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(timeout).count())) > 0;
}

std::string instance_of(Connection& connection) {
    return connection
        .execute(
            "SELECT concat_ws(' ', pg_postmaster_start_time(), oid, datname, current_setting('port')) "
            "FROM pg_database WHERE datname = current_database()")
        .first()
        .text();
}

}  // namespace tailrace::postgres
