#include "connectors/postgres/address.h"

#include <fmt/format.h>
#include <libpq-fe.h>

#include <array>
#include <map>
#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace tailrace::postgres {
namespace {

using Options = std::map<std::string, std::string, std::less<>>;

// libpq's own message is not passed on, because it quotes the text that it stumbled over.
[[noreturn]] void malformed(std::string_view why) {
    throw Error{ErrorKind::usage, fmt::format("a Postgres address cannot be read: {}", why),
                "Write it as postgres://user:password@host:5432/database?option=value. In a password, write @ as %40, "
                "/ as %2F, % as %25, ? as %3F, & as %26 and a space as %20, or keep it in ~/.pgpass or PGPASSWORD."};
}

Options to_options(PQconninfoOption* list) {
    const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> owned{list, &PQconninfoFree};
    Options options;
    for (const PQconninfoOption* option = list; option != nullptr && option->keyword != nullptr; ++option) {
        if (option->val != nullptr && *option->val != '\0') options[option->keyword] = option->val;
    }
    return options;
}

// Only starting a connection reads the service file and the environment. An impossible sslmode ends it just after that.
Options with_defaults(const std::string& text) {
    const std::array<const char*, 3> keys{"dbname", "sslmode", nullptr};
    const std::array<const char*, 3> values{text.c_str(), "none of them", nullptr};
    const std::unique_ptr<PGconn, decltype(&PQfinish)> unconnected{PQconnectStartParams(keys.data(), values.data(), 1),
                                                                   &PQfinish};
    return to_options(PQconninfo(unconnected.get()));
}

// A password with a bare @ or / still parses, with its end taken for the host or database, which messages do name.
void refuse_split_password(std::string_view text) {
    const std::size_t scheme = text.find("://");
    if (scheme == std::string_view::npos) return;
    std::string_view rest = text.substr(scheme + 3);
    if (const std::size_t end = rest.find_first_of("@/"); end != std::string_view::npos && rest[end] == '@') {
        rest.remove_prefix(end + 1);
    }
    if (rest.substr(0, rest.find('?')).contains('@')) malformed("it has an @ after the host");
}

}  // namespace

bool Address::recognises(std::string_view text) {
    if (text.starts_with("postgres://") || text.starts_with("postgresql://")) return true;
    const std::size_t equals = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_ ");
    return equals != std::string_view::npos && equals > 0 && text[equals] == '=';
}

Address::Address(std::string text) : text_(std::move(text)) {
    refuse_split_password(text_);
    PQconninfoOption* parsed = PQconninfoParse(text_.c_str(), nullptr);
    if (parsed == nullptr) malformed("it has bad syntax or an unknown option");
    Options options = to_options(parsed);
    if (options["port"].find_first_not_of("0123456789,") != std::string::npos) malformed("its port is not a number");
    for (const char* shown : {"host", "hostaddr", "user", "dbname", "service"}) {
        if (lower_case(options[shown]).contains("password=")) malformed("its password is not set off from the rest");
    }
    options = with_defaults(text_);
    database_ = options.contains("dbname") ? options["dbname"] : options["user"];
    const std::string host = options.contains("host") ? options["host"] : options["hostaddr"];
    label_ = fmt::format("postgres://{}:{}/{}", host, options["port"], database_);
}

}  // namespace tailrace::postgres
