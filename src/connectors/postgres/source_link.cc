#include "connectors/postgres/source_link.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>

#include "connectors/postgres/errors.h"
#include "connectors/postgres/sql.h"
#include "connectors/postgres/value_output.h"

namespace tailrace::postgres {
namespace {

using namespace std::chrono_literals;

constexpr auto goodbye_poll = 100ms;
constexpr auto status_period = 1s;
constexpr auto longest_start = 60s;
constexpr auto longest_goodbye = 500ms;

// The server sends each message on its own, and on loopback it pays for delivering the packet too. A small window shuts
// soon after we begin a nap, and its sends then only add to a buffer. Under a few packets of 64 KiB, the link stalls.
constexpr int loopback_window = 256 << 10;

// With a publication missing, Postgres 18 only warns, and goes on without its changes.
// That it waits for a standby has the same code, and messages may be translated.
bool is_skipped_publication(const PGresult* notice, const Error& error) {
    const char* file = PQresultErrorField(notice, PG_DIAG_SOURCE_FILE);
    return error.code() == "55000" && (file == nullptr || std::string_view{file} != "slot.c");
}

std::string start_command(const StreamStart& start, int server_version) {
    std::string publications;
    for (const std::string& name : start.publications) append_item(publications, quote(name), ",");
    return fmt::format("START_REPLICATION SLOT {} LOGICAL {} (proto_version '1', publication_names {}{})",
                       quote(start.slot), to_text(start.from), literal(publications),
                       server_version >= 14 ? ", messages 'true'" : "");
}

}  // namespace

ReplicationLink::ReplicationLink(const Address& address, const std::stop_token& stop, const StreamStart& start)
    : confirmed_(start.slot_confirmed),
      connection_(address, stop, Connection::Mode::replication),
      socket_(PQsocket(connection_.raw())) {
    connection_.on_notice = [this](const PGresult* notice) {
        if (const Error error = server_error(notice); is_skipped_publication(notice, error)) {
            fatal_notice_ = Error{ErrorKind::needs_person, error.message(), {}, error.code()};
        }
    };
    connection_.longest_silence = longest_start;
    const std::string_view host = PQhostaddr(connection_.raw());
    loopback_ = host.starts_with("127.") || host == "::1";
    if (loopback_) setsockopt(socket_, SOL_SOCKET, SO_RCVBUF, &loopback_window, sizeof loopback_window);
    // libpq reads no more at a time than its buffer holds, and keeps the buffer as large as the largest row so far.
    connection_.execute("SET wal_sender_timeout = '60s'; SELECT repeat(' ', 250000)");
    if (connection_.execute(start_command(start, connection_.version())).status() != PGRES_COPY_BOTH)
        connection_.throw_lost();
    pid_ = connection_.pid();
    heartbeat_ = std::jthread{[this](const std::stop_token& ended) { keep_alive(ended); }};
}

std::optional<std::string_view> ReplicationLink::receive() {
    const std::scoped_lock lock{mutex_};
    char* bytes = nullptr;
    int size = PQgetCopyData(connection_.raw(), &bytes, 1);
    if (size == 0) {
        if (PQconsumeInput(connection_.raw()) == 0) connection_.throw_lost();
        size = PQgetCopyData(connection_.raw(), &bytes, 1);
    }
    message_.reset(bytes);
    if (fatal_notice_) throw Error{*fatal_notice_};
    if (size == 0) return std::nullopt;
    if (size > 0) return std::string_view{bytes, static_cast<std::size_t>(size)};
    connection_.finish_command();
    throw Error{ErrorKind::passing, "the source ended the stream"};
}

void ReplicationLink::wait(Clock::duration timeout) const { wait_for_socket(socket_, POLLIN, timeout); }

// A server that is shutting down waits until all that it sent is flushed, or is written if no flush is reported. So it
// can be let go without moving the slot past what we have been given to confirm.
void ReplicationLink::answer(Lsn received) {
    send_status();
    if (received > confirmed_.load()) send(received, Lsn{}, false);
}

// A failure here is left for the reader to find.
void ReplicationLink::send(Lsn written, Lsn flushed, bool ask_for_reply) {
    Buffer status;
    status.put('r');
    const std::scoped_lock lock{mutex_};
    const Lsn applied = flushed;
    for (const Lsn lsn : {written, flushed, applied}) status.put_big_endian(std::to_underlying(lsn));
    status.put_big_endian(wall_time().time_since_epoch().count() - epoch_shift_micros);
    status.put(ask_for_reply);
    if (PQputCopyData(connection_.raw(), status.data(), static_cast<int>(status.size())) == 1)
        PQflush(connection_.raw());
}

void ReplicationLink::confirm(Lsn lsn) {
    if (lsn <= confirmed_.load()) return;
    const std::scoped_lock lock{mutex_};
    confirmed_ = lsn;
    confirmed_more_.notify_one();
}

void ReplicationLink::keep_alive(const std::stop_token& stop) {
    for (Lsn sent = confirmed_; true; send_status()) {
        std::unique_lock lock{mutex_};
        confirmed_more_.wait_for(lock, stop, status_period, [&] { return confirmed_.load() != sent; });
        if (stop.stop_requested()) return;
        sent = confirmed_;
    }
}

void ReplicationLink::close() {
    heartbeat_ = {};
    send_status();
    PGconn* connection = connection_.raw();
    if (PQputCopyEnd(connection, nullptr) != 1 || PQflush(connection) != 0) return;
    bool copying = true;
    for (const auto deadline = Clock::now() + longest_goodbye; Clock::now() < deadline;) {
        char* bytes = nullptr;
        const int size = copying ? PQgetCopyData(connection, &bytes, 1) : 0;
        message_.reset(bytes);
        copying = copying && size >= 0;
        if (size > 0) continue;
        if (!copying && PQisBusy(connection) == 0) return;
        wait(goodbye_poll);
        if (PQconsumeInput(connection) == 0) return;
    }
}

}  // namespace tailrace::postgres
