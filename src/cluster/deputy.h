#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "control/data_directory.h"
#include "control/endpoint.h"
#include "log/commons.h"

namespace tailrace::cluster {

// Runs the sinks that are this worker's, as their briefs say (control/briefs.h), for as long as it lives.
class Deputy {
public:
    Deputy(Commons& commons, DataDirectory directory, ResolveAddress resolve,
           std::function<std::set<std::string>()> tasks);
    Deputy(const Deputy&) = delete;
    Deputy& operator=(const Deputy&) = delete;
    ~Deputy();

    // From any thread, for what is no longer among the tasks. Each returns once that has stopped.
    void release(const std::string& task);
    void release_all();

private:
    class Run;

    // True if any is at work.
    bool look();
    void follow_brief(const std::string& task);

    Commons& commons_;
    const DataDirectory directory_;
    const ResolveAddress resolve_;
    const std::function<std::set<std::string>()> tasks_;
    std::mutex mutex_;  // Guards the member below.
    std::map<std::string, std::unique_ptr<Run>> runs_;
    std::jthread looking_;  // Last, so that it ends first.
};

}  // namespace tailrace::cluster
