#pragma once

#include <memory>
#include <stop_token>

#include "control/operator.h"
#include "log/log.h"
#include "pipeline/verify.h"

namespace tailrace::cli {

// A saved sink with its source and its log, opened for a comparison.
class SinkAtHand {
public:
    SinkAtHand(Operator& control, const DataDirectory& directory, const SavedSink& sink, const std::stop_token& stop);

    [[nodiscard]] const VerifiedSink& verified() const { return verified_; }

private:
    std::unique_ptr<Log> log_;
    std::unique_ptr<VerifySource> source_;
    std::unique_ptr<VerifyTarget> target_;
    VerifiedSink verified_;
};

}  // namespace tailrace::cli
