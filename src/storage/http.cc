#include "storage/http.h"

#include <curl/curl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"

namespace tailrace::storage {
namespace {

constexpr long connect_seconds = 10;
constexpr long stall_seconds = 60;

struct Collected {
    std::string& body;
    std::size_t most_bytes;
};

std::size_t collect(char* bytes, std::size_t size, std::size_t count, void* into) {
    const Collected& collected = *static_cast<Collected*>(into);
    collected.body.append(bytes, std::min(size * count, collected.most_bytes - collected.body.size()));
    return size * count;
}

int heed_stop(void* stop, curl_off_t /*to_get*/, curl_off_t /*got*/, curl_off_t /*to_send*/, curl_off_t /*sent*/) {
    return static_cast<const std::stop_token*>(stop)->stop_requested() ? 1 : 0;
}

Error unanswered(const std::string& url, CURLcode code) {
    const std::string message = fmt::format("no answer from {}: {}", url.substr(0, url.find('/', url.find("//") + 2)),
                                            curl_easy_strerror(code));
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        return {ErrorKind::needs_person, message,
                "Use the name that its certificate was issued for, and set SSL_CERT_FILE to a file with the "
                "certificate of its authority."};
    if (code == CURLE_URL_MALFORMAT) return {ErrorKind::needs_person, message, "Check the address."};
    return {ErrorKind::passing, message,
            "Check the address, whether it is http or https, and that the server is running."};
}

}  // namespace

std::string environment_variable(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

// The library's own default is a path in the environment that it was built in.
std::string trusted_certificates() {
    for (const char* name : {"AWS_CA_BUNDLE", "SSL_CERT_FILE"}) {
        if (std::string file = environment_variable(name); !file.empty()) return file;
    }
    for (const char* file : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/cert.pem", "/etc/ssl/ca-bundle.pem"}) {
        if (access(file, R_OK) == 0) return file;
    }
    return {};
}

HttpClient::HttpClient(std::stop_token stop) : stop_(std::move(stop)) {
    static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
    handle_ = {curl_easy_init(), &curl_easy_cleanup};
    check(started == CURLE_OK && handle_ != nullptr, "libcurl did not start");
}

HttpResponse HttpClient::send(const HttpRequest& request) {
    if (stop_.stop_requested()) throw Stopped{};
    CURL* curl = handle_.get();
    curl_easy_reset(curl);
    const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(curl, option, value); };

    const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers{curl_slist_append(nullptr, "Expect:"),
                                                                     &curl_slist_free_all};
    for (const std::string& header : request.headers) {
        if (header.find_first_of("\r\n") != std::string::npos)
            throw Error{ErrorKind::needs_person, "a token has a line break in it", "Remove that."};
        curl_slist_append(headers.get(), header.c_str());
    }
    set(CURLOPT_HTTPHEADER, headers.get());
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    if (request.signed_for.empty()) set(CURLOPT_PATH_AS_IS, 1L);  // libcurl will not sign such a request.
    set(CURLOPT_USERAGENT, "tailrace");
    set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
    if (request.method == "HEAD") set(CURLOPT_NOBODY, 1L);
    if (request.method == "POST" || request.method == "PUT") {
        set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
        set(CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
    }
    if (!request.signed_for.empty()) {
        set(CURLOPT_AWS_SIGV4, request.signed_for.c_str());
        set(CURLOPT_USERNAME, request.access_key.c_str());
        set(CURLOPT_PASSWORD, request.secret_key.c_str());
    }
    // AWS_CA_BUNDLE goes first only for AWS.
    std::string authorities = request.signed_for.empty() ? environment_variable("SSL_CERT_FILE") : "";
    if (authorities.empty()) authorities = trusted_certificates();
    if (!authorities.empty()) set(CURLOPT_CAINFO, authorities.c_str());
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, connect_seconds);
    set(CURLOPT_TIMEOUT_MS, static_cast<long>(request.timeout.count()));
    if (request.timeout.count() == 0) set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, stall_seconds);
    set(CURLOPT_NOPROGRESS, 0L);
    set(CURLOPT_XFERINFOFUNCTION, &heed_stop);
    set(CURLOPT_XFERINFODATA, &stop_);

    HttpResponse response;
    set(CURLOPT_WRITEFUNCTION, &collect);
    Collected collected{response.body, request.most_body_bytes};
    set(CURLOPT_WRITEDATA, &collected);
    const CURLcode code = curl_easy_perform(curl);
    if (code == CURLE_ABORTED_BY_CALLBACK) throw Stopped{};
    if (code != CURLE_OK) throw unanswered(request.url, code);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
    curl_off_t retry_after = 0;
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after);
    response.retry_after = std::chrono::seconds{retry_after};
    if (curl_header* date = nullptr; curl_easy_header(curl, "Date", 0, CURLH_HEADER, -1, &date) == CURLHE_OK)
        response.date += std::chrono::seconds{std::max<time_t>(curl_getdate(date->value, nullptr), 0)};
    return response;
}

}  // namespace tailrace::storage
