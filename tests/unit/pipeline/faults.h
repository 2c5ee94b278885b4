#pragma once

#include <map>
#include <mutex>
#include <string>

#include "base/error.h"

namespace tailrace {

// Says which calls of the fakes fail. Calls are counted by name, so that a plan means the same however threads run.
class Faults {
public:
    // `call` counts from 1.
    void plan(const std::string& site, std::uint64_t call, ErrorKind kind = ErrorKind::passing) {
        const std::scoped_lock lock{mutex_};
        planned_[{site, calls_[site] + call}] = kind;
    }

    void at(const std::string& site) {
        const std::scoped_lock lock{mutex_};
        const auto found = planned_.find({site, ++calls_[site]});
        if (found == planned_.end()) return;
        ++fired_;
        throw Error{found->second, "fault at " + site, "Try again."};
    }

    [[nodiscard]] int fired() const {
        const std::scoped_lock lock{mutex_};
        return fired_;
    }

private:
    mutable std::mutex mutex_;  // Guards every member below.
    std::map<std::pair<std::string, std::uint64_t>, ErrorKind> planned_;
    std::map<std::string, std::uint64_t> calls_;
    int fired_ = 0;
};

}  // namespace tailrace
