#pragma once

#include <string_view>

#include "pipeline/recorder.h"

namespace tailrace {

// A row inserted into a signal table, in Debezium's form.
struct Signal {
    std::string_view id;
    std::string_view type;
    std::string_view data;  // JSON, or empty.
};

// Inside the signal's transaction, so that it takes effect exactly once. A bad signal is a warning.
void act_on(const Signal& signal, Recorder& recorder);

}  // namespace tailrace
