#pragma once

#include <deque>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <unordered_map>

#include "base/buffer.h"
#include "base/process.h"
#include "base/time.h"
#include "connectors/postgres/address.h"
#include "connectors/postgres/result.h"

namespace tailrace::postgres {

// A parameter in binary format, or NULL.
using Parameter = std::optional<Buffer>;

// What a statement that is sent ahead must do, and how to speak of it if it does not.
struct Expectation {
    std::optional<std::uint64_t> rows;
    std::string subject;
};

// A libpq connection on which every wait can be stopped, and on which the text of values does not depend on the
// server's or the role's settings. Driven by one thread.
class Connection {
public:
    enum class Mode : std::uint8_t { sql, replication };

    Connection(const Address& address, std::stop_token stop, Mode mode = Mode::sql);
    Connection(const Connection&) = delete;
    Connection& operator=(const Connection&) = delete;

    // 13, 14, ..
    [[nodiscard]] int version() const { return PQserverVersion(raw()) / 10000; }
    [[nodiscard]] int pid() const { return PQbackendPID(raw()); }
    [[nodiscard]] PGconn* raw() const { return connection_.get(); }
    [[nodiscard]] Host host() const;
    // `address`, which made this connection, narrowed to the very server that it reached.
    [[nodiscard]] Address pinned(const Address& address) const { return address.pinned_to(host(), server_started_); }

    // One or more statements without parameters. Returns the last result, or that which starts a COPY.
    Result execute(const std::string& sql);
    // One statement with text parameters, prepared once.
    Result query(const std::string& sql, std::initializer_list<std::string> parameters = {});
    // The same with binary parameters.
    Result fetch(const std::string& sql, std::span<const Parameter> parameters);

    // Sends a statement ahead, prepared once, without waiting for it. Any other call may throw its error.
    void send(const std::string& sql, std::span<const Parameter> parameters = {}, Expectation expectation = {});
    // True if something sent ahead has a count of rows that only settle() will check.
    [[nodiscard]] bool has_unchecked_counts() const;
    // Waits for all that was sent ahead, and throws the first error.
    void settle();
    // Frees the server's prepared statements, if there are that many.
    void forget_statements_past(std::size_t most);

    // After execute("COPY .. FROM STDIN"). Nothing else may be called until end_copy().
    void copy_in(std::string_view bytes);
    void end_copy(std::uint64_t rows_sent);
    // After execute("COPY .. TO STDOUT"): hands over each row, which the receiver may overwrite.
    void copy_out(const std::function<void(std::span<char>)>& receive);

    // Throws the error that ended the current command, if one did, after reading all its results.
    Result finish_command();
    [[noreturn]] void throw_lost() const;

    // Called about ten times a second while a command waits for the server.
    std::function<void()> while_waiting;
    std::function<void(const PGresult*)> on_notice;
    // A command that hears nothing from the server for this long fails with a passing Error.
    std::optional<Clock::duration> longest_silence;

private:
    struct Pending {
        Expectation expectation;
        const std::string* prepares = nullptr;  // The key in `prepared_`, if this is a statement's preparation.
    };

    void connect(const Address& address, Mode mode);
    bool connect_in_time(const Address& address, Mode mode);
    void pin_settings();
    void send_prepared(const std::string& sql, int count, const char* const* values, const int* lengths,
                       const int* formats, Expectation expectation);
    Result collect();
    Result next_result();
    void flush();
    void await(short events);
    void cancel() const;

    std::stop_token stop_;
    std::unique_ptr<PGconn, void (*)(PGconn*)> connection_{nullptr, &PQfinish};
    std::unique_ptr<NotInherited> socket_;
    std::string server_started_;
    Clock::duration silence_{};
    std::unordered_map<std::string, std::string> prepared_;  // Text to name.
    std::uint64_t statements_named_ = 0;
    std::deque<Pending> pending_;
};

// False on the timeout.
bool wait_for_socket(int socket, short events, Clock::duration timeout);

// Equal for two connections only if they are to the same database of the same running server.
std::string instance_of(Connection& connection);

}  // namespace tailrace::postgres
