#include "connectors/kafka/address.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "records/pattern.h"
#include "registry/registry.h"
#include "storage/login.h"
#include "storage/url.h"

namespace tailrace::kafka {
namespace {

// Others could break a promise, load a library or run a command.
constexpr std::array client_settings{"security.protocol",
                                     "sasl.mechanism",
                                     "sasl.username",
                                     "sasl.password",
                                     "sasl.oauthbearer.method",
                                     "sasl.oauthbearer.client.id",
                                     "sasl.oauthbearer.client.secret",
                                     "sasl.oauthbearer.scope",
                                     "sasl.oauthbearer.token.endpoint.url",
                                     "ssl.ca.location",
                                     "ssl.certificate.location",
                                     "ssl.key.location",
                                     "ssl.key.password",
                                     "ssl.endpoint.identification.algorithm",
                                     "client.id",
                                     "compression.type",
                                     "linger.ms",
                                     "batch.size",
                                     "message.max.bytes",
                                     "transaction.timeout.ms"};

constexpr std::size_t longest_cluster_name = 64;
// With no dot, so that no cluster's topics start as another's do.
constexpr std::string_view cluster_letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";

bool is_broker(const std::string& broker) {
    const std::size_t colon = broker.rfind(':');
    return !broker.contains('/') && (colon == std::string::npos || broker.ends_with(']') ||
                                     (colon > 0 && parse_number<std::uint16_t>(broker.substr(colon + 1))));
}

}  // namespace

Address::Address(std::string text) {
    if (const auto login = storage::cut_login(text))
        client = {{"security.protocol", "sasl_ssl"},
                  {"sasl.mechanism", "PLAIN"},
                  {"sasl.username", login->user},
                  {"sasl.password", login->password}};
    std::string_view rest = text;
    storage::Parameters parameters = storage::Parameters::cut_from(rest);
    label = rest.substr(0, rest.size() - (rest.ends_with('/') ? 1 : 0));
    const std::vector<std::string> brokers =
        records::split_on(label.substr(std::min(label.find("://") + 3, label.size())), ',');
    if (brokers.empty() || !std::ranges::all_of(brokers, is_broker))
        throw Error{ErrorKind::usage, "a Kafka address cannot be read",
                    "Write it as kafka://broker:9092, with commas between several."};
    client["bootstrap.servers"] = join(brokers, ",");
    for (const char* name : client_settings) {
        if (auto value = parameters.take(name)) client[name] = *std::move(value);
    }
    const auto is = [&](const std::string& name, const std::string& word) {
        const std::optional<std::string> value = parameters.take(name);
        if (value && value != word)
            throw Error{ErrorKind::usage, name + " in a Kafka address can only be " + word,
                        "Give that, or leave it out."};
        return value.has_value();
    };
    transactional_id = parameters.take("transactional.id").value_or("");
    topics = records::split_on(parameters.take("topics").value_or(""), ',');
    topics_regex = parameters.take("topics.regex").value_or("");
    registry = parameters.take("registry").value_or("");
    skipped_records = records::split_on(parameters.take("skip").value_or(""), ',');
    infers_schemas = is("schemas", "infer");
    skips_truncates = is("truncates", "skip");
    drops_nanoseconds = is("nanoseconds", "drop");
    names_by_topic = is("names", "topic");
    cluster = parameters.take("cluster").value_or(cluster);
    if (cluster.empty() || cluster.size() > longest_cluster_name ||
        cluster.find_first_not_of(cluster_letters) != std::string::npos)
        throw Error{ErrorKind::usage, "cluster in a Kafka address is not a name",
                    "Give up to 64 letters, digits, hyphens and underscores."};
    if (const std::optional<std::string> given = parameters.take("replicas")) {
        replicas = parse_number<std::int16_t>(*given).value_or(0);
        if (replicas < 1)
            throw Error{ErrorKind::usage, "replicas in a Kafka address is not a count", "Give 1 or more."};
    }
    parameters.expect_no_more();
    const records::Pattern checked{topics_regex};
    if (!registry.empty()) registry::check_address(registry);
    if (!transactional_id.empty()) label += "?transactional.id=" + transactional_id;
}

}  // namespace tailrace::kafka
