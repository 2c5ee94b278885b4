#include "connectors/postgres/address.h"

#include <fmt/format.h>
#include <libpq-fe.h>

#include <cstdlib>
#include <map>
#include <memory>

#include "base/error.h"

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
    std::erase_if(options, [](const auto& option) { return option.second.empty(); });

    if (options.contains("service")) {
        database_ = options.contains("dbname") ? options["dbname"] : options["service"];
        label_ = fmt::format("postgres:///{}?service={}", options["dbname"], options["service"]);
        return;
    }
    options.merge(to_options(PQconndefaults()));
    database_ = options.contains("dbname") ? options["dbname"] : options["user"];
    const std::string host = options.contains("host") ? options["host"] : options["hostaddr"];
    label_ = fmt::format("postgres://{}:{}/{}", host, options["port"], database_);
}

}  // namespace tailrace::postgres
