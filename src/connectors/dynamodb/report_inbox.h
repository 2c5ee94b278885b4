#pragma once

#include <filesystem>
#include <optional>
#include <thread>

#include "base/guarded.h"
#include "connectors/dynamodb/loan_format.h"
#include "connectors/dynamodb/request.h"

namespace tailrace::dynamodb {

// Follows a reader's log from its end, on a thread of its own, whether or not there is one yet. It may miss reports.
class ReportInbox {
public:
    struct Received {
        Report report;
        std::size_t bytes = 0;
    };

    ReportInbox(std::filesystem::path log, Arrivals& arrivals);
    ReportInbox(const ReportInbox&) = delete;
    ReportInbox& operator=(const ReportInbox&) = delete;
    ~ReportInbox() { received_.close(); }

    // Never waits.
    std::optional<Received> take() { return received_.empty() ? std::nullopt : received_.pop(); }
    // Why the log could not be read, if no report has come since.
    [[nodiscard]] std::optional<Error> trouble() const { return trouble_.copy(); }

private:
    void run(const std::stop_token& stop);
    void follow_log(const std::stop_token& stop);

    const std::filesystem::path log_;
    Arrivals& arrivals_;
    BoundedQueue<Received> received_;
    Guarded<std::optional<Error>> trouble_;
    std::jthread thread_;
};

}  // namespace tailrace::dynamodb
