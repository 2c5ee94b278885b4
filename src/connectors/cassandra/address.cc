#include "connectors/cassandra/address.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/text.h"
#include "storage/login.h"
#include "storage/url.h"

namespace tailrace::cassandra {
namespace {

constexpr std::size_t most_agents = 1000;
constexpr std::string_view folders_option = "cdc_dir=";

[[noreturn]] void refuse(std::string_view fault,
                         std::string remedy = "Write it as cassandra://host:9042/keyspace?cdc_dir=/path/to/cdc_raw.") {
    throw Error{ErrorKind::usage, fmt::format("a Cassandra address {}", fault), std::move(remedy)};
}

std::string with_port(std::string_view host) {
    if (host.empty() || host.starts_with(':') || host.find_first_of("@# \\") != std::string_view::npos)
        refuse("has no host that can be read");
    const std::size_t colon = host.rfind(':');
    if (colon == std::string_view::npos || host.ends_with(']')) return fmt::format("{}:9042", host);
    if (parse_number<std::uint16_t>(host.substr(colon + 1)).value_or(0) == 0)
        refuse("has a port that is not a number from 1 to 65535");
    return std::string{host};
}

Consistency consistency_named(const std::string& name) {
    if (name == "quorum") return Consistency::quorum;
    if (name == "local_quorum") return Consistency::local_quorum;
    if (name == "all") return Consistency::all;
    if (name == "one") return Consistency::one;
    refuse("has an unknown consistency", "Give one of: quorum, local_quorum, all, one.");
}

std::vector<std::filesystem::path> folders_in(std::string_view list, const std::filesystem::path& base) {
    std::vector<std::filesystem::path> folders;
    for (const auto part : std::views::split(list, ',')) {
        if (part.empty()) refuse("has an empty path in cdc_dir");
        const auto folder =
            std::filesystem::absolute(base / std::string_view{part} / "").lexically_normal().parent_path();
        if (std::ranges::contains(folders, folder)) refuse("has a path twice in cdc_dir", "Give each node's once.");
        folders.push_back(folder);
    }
    return folders;
}

}  // namespace

Address::Address(std::string text) : secret_text(text) {
    if (const auto login = storage::cut_login(text)) std::tie(user, password) = std::tie(login->user, login->password);
    std::string_view rest = std::string_view{text}.substr(text.find("://") + 3);
    storage::Parameters parameters = storage::Parameters::cut_from(rest);
    const std::size_t slash = rest.find('/');
    if (slash == std::string_view::npos || slash + 1 == rest.size()) refuse("names no keyspace");
    keyspace = storage::percent_decoded(rest.substr(slash + 1));
    if (!std::ranges::all_of(keyspace, [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; }))
        refuse("has more than letters, digits and _ in its keyspace");
    for (const auto host : std::views::split(rest.substr(0, slash), ','))
        hosts.push_back(with_port(std::string_view{host}));
    if (hosts.empty()) refuse("has no host");
    label = fmt::format("cassandra://{}/{}", join(hosts, ","), keyspace);

    folders = folders_in(parameters.take("cdc_dir").value_or(""), {});
    agents = parse_number<std::size_t>(parameters.take("agents").value_or("0")).value_or(most_agents + 1);
    if (agents > most_agents) refuse("has agents that is not a number up to 1000", "Give how many nodes run one.");
    consistency = consistency_named(lower_case(parameters.take("consistency").value_or("quorum")));
    ca_file = parameters.take("ssl-ca").value_or("");
    certificate_file = parameters.take("ssl-cert").value_or("");
    key_file = parameters.take("ssl-key").value_or("");
    const bool names_files = !ca_file.empty() || !certificate_file.empty() || !key_file.empty();
    const std::string tls = lower_case(parameters.take("ssl").value_or(names_files ? "true" : "false"));
    if (tls != "true" && tls != "false") refuse("has ssl that is neither true nor false", "Give one of those.");
    uses_tls = tls == "true";
    if (names_files && !uses_tls) refuse("has ssl=false, and yet files for TLS", "Leave out one or the other.");
    parameters.expect_no_more();
    if (folders.empty() && agents == 0) {
        refuse(
            "does not say where the commit log is",
            "Add ?cdc_dir=/path/to/cdc_raw, with a path for each node, or ?agents=N if N nodes run `tailrace agent`.");
    }
}

std::string Address::anchored_at(const std::filesystem::path& folder) const {
    const std::size_t option = secret_text.find(folders_option, secret_text.find('?'));
    if (option == std::string::npos) return secret_text;
    const std::size_t start = option + folders_option.size();
    const std::size_t length = std::min(secret_text.find('&', start), secret_text.size()) - start;
    std::vector<std::string> whole;
    for (const std::filesystem::path& each :
         folders_in(storage::percent_decoded(secret_text.substr(start, length)), folder))
        whole.push_back(storage::percent_encoded(each.string(), "/"));
    return std::string{secret_text}.replace(start, length, join(whole, ","));
}

std::vector<std::filesystem::path> Address::files() const {
    std::vector<std::filesystem::path> named = folders;
    for (const std::string& file : {ca_file, certificate_file, key_file}) {
        if (!file.empty()) named.emplace_back(file);
    }
    return named;
}

}  // namespace tailrace::cassandra
