#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/process.h"
#include "connectors/mysql/address.h"

struct st_mysql;  // NOLINT(readability-identifier-naming): the library's name.

namespace tailrace::mysql {

// Error::code() is the server's or the library's number.
namespace error_number {
inline constexpr const char* unknown_column = "1054";
inline constexpr const char* table_denied = "1142";
inline constexpr const char* column_denied = "1143";
inline constexpr const char* no_such_table = "1146";
inline constexpr const char* lock_timeout = "1205";
inline constexpr const char* privilege_denied = "1227";
inline constexpr const char* cannot_read_binlog = "1236";
inline constexpr const char* table_changed = "1412";
}  // namespace error_number

// One cell of a result, as text in UTF-8 or as the bytes of a binary column. Nothing is NULL.
using Field = std::optional<std::string_view>;
// A small result, with NULL as empty text.
using Rows = std::vector<std::vector<std::string>>;

// Every wait on it can be stopped. Its session is in UTC and UTF-8, with an empty sql_mode. Driven by one thread.
class Connection {
public:
    struct Options {
        // A command that hears nothing from the server for this long fails with a passing Error. Zero: never.
        std::chrono::seconds longest_silence{};
        bool several_statements = false;
    };

    Connection(const Address& address, std::stop_token stop, Options options);
    Connection(const Address& address, std::stop_token stop) : Connection(address, std::move(stop), Options{}) {}
    Connection(const Connection&) = delete;
    Connection& operator=(const Connection&) = delete;
    ~Connection();

    [[nodiscard]] bool is_mariadb() const { return is_mariadb_; }
    // As 80402 for 8.4.2.
    [[nodiscard]] unsigned version() const { return version_; }
    [[nodiscard]] std::uint64_t id() const;
    // The address that made this connection, narrowed to the host that answered.
    [[nodiscard]] const Address& reached() const { return address_; }
    [[nodiscard]] st_mysql* raw() const { return handle_.get(); }

    // Returns the rows that the last statement matched.
    std::uint64_t execute(std::string_view sql);
    // Appends the rows that each statement matched or gave, up to the one that fails.
    void execute_each(std::string_view sql, std::vector<std::uint64_t>& counts);
    Rows query(std::string_view sql);
    // The first cell, or empty text.
    std::string value(std::string_view sql);
    // Hands over each row as it arrives. If `receive` throws, the connection is lost.
    void stream(std::string_view sql, const std::function<void(std::span<const Field>)>& receive);

    // For commands that the library does not know. A packet lasts until the next call.
    void send_command(std::uint8_t command, std::string_view arguments);
    std::string_view read_packet();

    // From any thread: ends the current wait, and the connection.
    void hang_up() const;
    // Throws what the library's last call failed with, or Stopped.
    [[noreturn]] void fail() const;

private:
    bool connect(const Address::Host& host, const Options& options);
    void send(std::string_view sql);

    Address address_;
    std::stop_token stop_;
    std::unique_ptr<st_mysql, void (*)(st_mysql*)> handle_;
    int socket_ = -1;  // A duplicate, since the library closes its own when it fails.
    std::optional<NotInherited> not_inherited_;
    std::optional<NotInherited> duplicate_not_inherited_;
    std::optional<std::stop_callback<std::function<void()>>> on_stop_;
    bool is_mariadb_ = false;
    unsigned version_ = 0;
};

// Stands for the server, and so for its files.
std::string server_of(Connection& connection);
// Equal for two connections only if they are to the same database of the same server.
std::string instance_of(Connection& connection);

}  // namespace tailrace::mysql
