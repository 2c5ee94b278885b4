#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tailrace::mysql {

enum class TlsMode : std::uint8_t { disabled, preferred, required, verify_identity };

// mysql://user:password@host[:port][,host[:port]..]/database[?name=value&...], or the same with mariadb://
struct Address {
    struct Host {
        std::string name;
        std::uint16_t port = 3306;
    };

    static bool recognises(std::string_view text);
    // Throws a usage Error, which never repeats a value.
    explicit Address(std::string text);

    // Those that its options name.
    [[nodiscard]] std::vector<std::string> files() const;

    std::string secret_text;
    std::string label;  // Where it leads, without user or password.
    std::string user;
    std::string password;
    std::vector<Host> hosts;    // The first that answers is used.
    std::string pinned_server;  // If it is set, a host that turns out to be another server is a passing Error.
    std::string badge;          // If it is set, the next owner of a connection's work finds the connection by it.
    std::string database;
    std::string socket;
    TlsMode tls = TlsMode::preferred;
    std::string ca_file;
    std::string certificate_file;
    std::string key_file;

    // For a source.
    std::optional<std::uint32_t> server_id;
    bool nulls_impossible_dates = false;
    bool may_lock = false;             // Tables without a key, for the moment in which a copy begins.
    bool warns_of_statements = false;  // Of those that name no captured table, where it would otherwise stop.
};

}  // namespace tailrace::mysql
