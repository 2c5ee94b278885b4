#include "connectors/mysql/connection.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <mysql.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/text.h"
#include "base/time.h"
#include "connectors/mysql/handover.h"

namespace tailrace::mysql {
namespace {

constexpr unsigned connect_seconds = 10;
constexpr std::size_t largest_packet = std::size_t{1} << 30U;
// Others would send the password in the clear to a server that asks, or prompt for it.
constexpr const char* login_methods = "mysql_native_password,caching_sha2_password,sha256_password,client_ed25519";

constexpr const char* session_settings =
    "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = '', autocommit = 1, sql_select_limit = 18446744073709551615, "
    "sql_auto_is_null = 0, sql_safe_updates = 0, sql_big_selects = 1, wait_timeout = 2147483, "
    "net_write_timeout = 86400, {} = 0";

// A server that is going away or is full, a lock that was not granted, a lost link, or a table that has just changed.
constexpr std::array passing_numbers{1040U, 1053U, 1152U, 1158U, 1159U, 1160U, 1161U, 1203U, 1205U, 1213U, 1226U,
                                     1317U, 1412U, 1927U, 2002U, 2003U, 2005U, 2006U, 2013U, 2055U, 3024U, 4031U};
constexpr unsigned tls_failure = 2026;

// As during a failover. 1290 stands for any option that forbids a statement, and its text names the option.
bool has_turned_read_only(unsigned number, std::string_view said) {
    return number == 1836 || (number == 1290 && said.contains("read-only"));
}

// The library's callback has no argument of ours.
const std::stop_token*& stop_of_connecting() {
    thread_local const std::stop_token* stop = nullptr;
    return stop;
}

int wait_unless_stopped(my_socket socket, my_bool is_read, int timeout_ms) {
    const std::stop_token* stop = stop_of_connecting();
    const auto deadline =
        timeout_ms > 0 ? Clock::now() + std::chrono::milliseconds{timeout_ms} : Clock::time_point::max();
    pollfd watched{socket, static_cast<short>(is_read != 0 ? POLLIN : POLLOUT), 0};
    while (Clock::now() < deadline && (stop == nullptr || !stop->stop_requested())) {
        const int ready = poll(&watched, 1, stop != nullptr ? static_cast<int>(interrupt_period.count()) : 1000);
        if (ready > 0 || (ready < 0 && errno != EINTR)) return ready;
    }
    errno = ETIMEDOUT;
    return 0;
}

// Login plug-ins lie beside the library, wherever that has been installed.
const std::string& start_library() {
    static const std::string plugins = [] {
        check(mysql_server_init(0, nullptr, nullptr) == 0, "the MySQL client library did not start");
        Dl_info library{};
        check(dladdr(mysql_get_client_info(), &library) != 0, "the MySQL client library has no file");
        return (std::filesystem::path{library.dli_fname}.parent_path() / "plugin").string();
    }();
    return plugins;
}

std::string remedy_for(unsigned number) {
    switch (number) {
        case 1044:
            return "Grant the user SELECT on a source's database, or SELECT, INSERT, UPDATE, DELETE and CREATE on a "
                   "target's. `tailrace check` then lists the rest.";
        case 1142:
        case 1143:
        case 1227: return "Grant the privilege. `tailrace check` lists all that are missing.";
        case 1045:
        case 1130:
        case 1698: return "Check the user and the password in the address, and the hosts that the user may come from.";
        case 1049: return "Create the database, or correct its name in the address.";
        case 2002:
        case 2003:
        case 2005: return "Check the host and the port, and that the server is running.";
        case tls_failure: return "Check ssl-mode and ssl-ca in the address against the server's certificate.";
        default: return "Mend that at the server, and run the same command again.";
    }
}

using Result = std::unique_ptr<MYSQL_RES, void (*)(MYSQL_RES*)>;

}  // namespace

Connection::Connection(const Address& address, std::stop_token stop, Options options)
    : address_(address), stop_(std::move(stop)), handle_(nullptr, &mysql_close) {
    const auto host =
        std::ranges::find_if(address.hosts, [&](const Address::Host& each) { return connect(each, options); });
    if (host == address.hosts.end()) fail();
    address_.hosts = {*host};
    if (address_.tls >= TlsMode::required && mysql_get_ssl_cipher(raw()) == nullptr) {
        throw Error{ErrorKind::needs_person, address_.label + " does not offer TLS",
                    "Give the server a certificate, or put ssl-mode=preferred in the address."};
    }
    is_mariadb_ = mariadb_connection(raw()) != 0;
    version_ = static_cast<unsigned>(mysql_get_server_version(raw()));
    not_inherited_.emplace(mysql_get_socket(raw()), NotInherited::Closer::library);
    socket_ = fcntl(mysql_get_socket(raw()), F_DUPFD_CLOEXEC, 0);
    if (socket_ < 0) throw Error{ErrorKind::passing, "too many files are open", "Raise the limit with ulimit -n."};
    duplicate_not_inherited_.emplace(socket_, NotInherited::Closer::library);
    on_stop_.emplace(stop_, [this] { hang_up(); });
    try {
        execute(fmt::format(session_settings, is_mariadb_ ? "max_statement_time" : "max_execution_time"));
        put_on_badge(*this);
        if (!address_.pinned_server.empty() && server_of(*this) != address_.pinned_server)
            throw Error{ErrorKind::passing, address_.label + " now leads to another server",
                        "Give an address that leads to one server at a time."};
    } catch (...) {
        on_stop_.reset();
        close(socket_);
        throw;
    }
}

Connection::~Connection() {
    on_stop_.reset();
    handle_.reset();
    close(socket_);
}

bool Connection::connect(const Address::Host& host, const Options& options) {
    const std::string& plugins = start_library();
    handle_.reset(mysql_init(nullptr));
    if (!handle_) throw std::bad_alloc{};
    const auto set = [&](mysql_option option, const void* value) { mysql_options(raw(), option, value); };
    const auto set_file = [&](mysql_option option, const std::string& path) {
        if (!path.empty()) set(option, path.c_str());
    };
    const unsigned no = 0;
    const unsigned protocol = address_.socket.empty() ? MYSQL_PROTOCOL_TCP : MYSQL_PROTOCOL_SOCKET;
    const auto silence = static_cast<unsigned>(options.longest_silence.count());
    const my_bool encrypts = address_.tls != TlsMode::disabled ? 1 : 0;
    const my_bool verifies = address_.tls == TlsMode::verify_identity ? 1 : 0;
    set(MYSQL_PLUGIN_DIR, plugins.c_str());
    set(MARIADB_OPT_RESTRICTED_AUTH, login_methods);
    set(MYSQL_OPT_LOCAL_INFILE, &no);
    set(MYSQL_OPT_PROTOCOL, &protocol);
    set(MYSQL_SET_CHARSET_NAME, "utf8mb4");
    set(MYSQL_OPT_MAX_ALLOWED_PACKET, &largest_packet);
    set(MYSQL_OPT_CONNECT_TIMEOUT, &connect_seconds);
    if (silence > 0) set(MYSQL_OPT_READ_TIMEOUT, &silence);
    if (silence > 0) set(MYSQL_OPT_WRITE_TIMEOUT, &silence);
    set(MYSQL_OPT_SSL_ENFORCE, &encrypts);
    set(MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &verifies);
    if (verifies != 0) set_file(MYSQL_OPT_SSL_CA, address_.ca_file);
    if (encrypts != 0) set_file(MYSQL_OPT_SSL_CERT, address_.certificate_file);
    if (encrypts != 0) set_file(MYSQL_OPT_SSL_KEY, address_.key_file);
    mysql_optionsv(raw(), MARIADB_OPT_IO_WAIT, &wait_unless_stopped);
    mysql_optionsv(raw(), MYSQL_OPT_CONNECT_ATTR_ADD, "program_name", "tailrace");

    const unsigned long flags =
        CLIENT_FOUND_ROWS | CLIENT_REMEMBER_OPTIONS | (options.several_statements ? CLIENT_MULTI_STATEMENTS : 0);
    stop_of_connecting() = &stop_;
    const MYSQL* connected = mysql_real_connect(raw(), address_.socket.empty() ? host.name.c_str() : "localhost",
                                                address_.user.c_str(), address_.password.c_str(),
                                                address_.database.c_str(), host.port, address_.socket.c_str(), flags);
    stop_of_connecting() = nullptr;
    return connected != nullptr;
}

std::uint64_t Connection::id() const { return mysql_thread_id(raw()); }

void Connection::send(std::string_view sql) {
    if (mysql_real_query(raw(), sql.data(), sql.size()) != 0) fail();
}

std::uint64_t Connection::execute(std::string_view sql) {
    std::vector<std::uint64_t> counts;
    execute_each(sql, counts);
    return counts.back();
}

void Connection::execute_each(std::string_view sql, std::vector<std::uint64_t>& counts) {
    send(sql);
    while (true) {
        const Result ignored{mysql_store_result(raw()), &mysql_free_result};
        if (mysql_errno(raw()) != 0) fail();
        counts.push_back(mysql_affected_rows(raw()));
        if (mysql_more_results(raw()) == 0) return;
        if (mysql_next_result(raw()) > 0) fail();
    }
}

Rows Connection::query(std::string_view sql) {
    Rows rows;
    stream(sql, [&](std::span<const Field> fields) {
        std::vector<std::string>& row = rows.emplace_back();
        for (const Field& field : fields) row.emplace_back(field.value_or(""));
    });
    return rows;
}

std::string Connection::value(std::string_view sql) {
    Rows rows = query(sql);
    return rows.empty() ? std::string{} : std::move(rows.front().front());
}

void Connection::stream(std::string_view sql, const std::function<void(std::span<const Field>)>& receive) {
    send(sql);
    const Result result{mysql_use_result(raw()), &mysql_free_result};
    std::vector<Field> fields(result ? mysql_num_fields(result.get()) : 0);
    while (const char* const* cells = result ? mysql_fetch_row(result.get()) : nullptr) {
        const unsigned long* lengths = mysql_fetch_lengths(result.get());
        for (std::size_t at = 0; at < fields.size(); ++at)
            fields[at] = cells[at] != nullptr ? Field{std::in_place, cells[at], lengths[at]} : std::nullopt;
        try {
            receive(fields);
        } catch (...) {
            hang_up();  // Or freeing the result would read all the rest.
            throw;
        }
    }
    if (mysql_errno(raw()) != 0) fail();
}

void Connection::send_command(std::uint8_t command, std::string_view arguments) {
    if (raw()->methods->db_command(raw(), static_cast<enum_server_command>(command), arguments.data(), arguments.size(),
                                   1, nullptr) != 0) {
        fail();
    }
}

std::string_view Connection::read_packet() {
    const unsigned long size = mysql_net_read_packet(raw());
    if (size == packet_error || size == 0) fail();
    return {reinterpret_cast<const char*>(raw()->net.read_pos), size};
}

void Connection::hang_up() const { shutdown(socket_, SHUT_RDWR); }

void Connection::fail() const {
    if (stop_.stop_requested()) throw Stopped{};
    const unsigned number = mysql_errno(raw());
    const std::string_view said = mysql_error(raw());
    // The library blames TLS for a link that is cut.
    const bool link_was_cut = number == tls_failure && (socket_ >= 0 || !lower_case(said).contains("certificate"));
    if (link_was_cut && socket_ >= 0) {
        throw Error{ErrorKind::passing, fmt::format("lost the connection to {}: {}", address_.label, said),
                    "Check the network, and that the server is running.", std::to_string(number)};
    }
    if (has_turned_read_only(number, said)) {
        throw Error{ErrorKind::passing, fmt::format("{} is read-only", address_.label),
                    "Turn read_only off there, or give the address of the primary.", std::to_string(number)};
    }
    const bool passes = number == 0 || link_was_cut || std::ranges::contains(passing_numbers, number);
    throw Error{passes ? ErrorKind::passing : ErrorKind::needs_person,
                socket_ < 0 ? fmt::format("cannot connect to {}: {}", address_.label, said) : std::string(said),
                remedy_for(number), std::to_string(number)};
}

std::string server_of(Connection& connection) {
    return connection.value(connection.is_mariadb() ? "SELECT concat('mariadb-', @@global.server_id)"
                                                    : "SELECT @@server_uuid");
}

std::string instance_of(Connection& connection) {
    return connection.value(connection.is_mariadb()
                                ? "SELECT concat_ws(' ', @@hostname, @@port, @@datadir, @@server_id, database())"
                                : "SELECT concat_ws(' ', @@hostname, @@port, @@server_uuid, database())");
}

}  // namespace tailrace::mysql
