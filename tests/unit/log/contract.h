#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <memory>

#include "log/local_log.h"

namespace tailrace {

// Somewhere for one log.
class LogSite {
public:
    virtual ~LogSite() = default;
    // Makes it the first time. Each call stands for another process, as far as the kind of log allows.
    virtual std::unique_ptr<SharedLog> open(const LocalLogOptions& options) = 0;
};

struct LogKind {
    const char* name;
    std::function<std::unique_ptr<LogSite>()> make_site;
    std::uint64_t random_histories = 1;
};

inline std::ostream& operator<<(std::ostream& out, const LogKind& kind) { return out << kind.name; }

// What every Log must do. Each kind instantiates it.
class LogContract : public testing::TestWithParam<LogKind> {
protected:
    std::unique_ptr<SharedLog> open(const LocalLogOptions& options = {}) { return site->open(options); }
    // Entry N is at second N, alone between two restart points.
    void fill_stretches(int count);

    std::unique_ptr<LogSite> site = GetParam().make_site();
    std::unique_ptr<SharedLog> log = open({.segment_bytes = 500});
    std::unique_ptr<LogWriter> writer = log->open_writer();
};

}  // namespace tailrace
