#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tailrace::postgres {

// One of an address's hosts. Each part is as libpq takes it, and may be empty.
struct Host {
    std::string name;
    std::string numeric;
    std::string port;
};

// A connection string that libpq has accepted.
class Address {
public:
    static bool recognises(std::string_view text);
    // Bad syntax is a usage Error, which never repeats the text.
    explicit Address(std::string text);

    // May hold a password: for libpq alone.
    [[nodiscard]] const std::string& secret_text() const { return text_; }
    // Where it leads, without user or password.
    [[nodiscard]] const std::string& label() const { return label_; }
    [[nodiscard]] const std::string& database() const { return database_; }

    // Those that its own options name. For a service, that is the user's file of them.
    [[nodiscard]] std::vector<std::string> files() const;

    // As the user gave it, even after pinned_to() or without().
    [[nodiscard]] bool names_several_hosts() const { return several_hosts_; }
    // True if it has several hosts and does not say what kind of server it wants.
    [[nodiscard]] bool implies_primary() const { return implies_primary_; }

    // Leads only to the server at `host` that started at `started`, whatever its role becomes.
    [[nodiscard]] Address pinned_to(const Host& host, std::string started) const;
    // Empty unless it is pinned.
    [[nodiscard]] const std::string& server_started() const { return server_started_; }
    // Nothing if that leaves no host, or if `host` is not among them.
    [[nodiscard]] std::optional<Address> without(const Host& host) const;

    // Each connection to it shares the advisory lock with this key, by which the next owner of its work finds it.
    std::optional<std::int64_t> badge;

private:
    [[nodiscard]] Address at(std::vector<Host> hosts) const;

    std::string text_;
    std::string label_;
    std::string database_;
    std::vector<Host> hosts_;
    bool several_hosts_ = false;
    bool implies_primary_ = false;
    std::string server_started_;
};

}  // namespace tailrace::postgres
