#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <optional>

#include "base/error.h"
#include "base/random.h"

namespace tailrace {

// Fixed, so that a failure can be repeated. Set GTEST_RANDOM_SEED for other cases.
inline std::uint64_t test_seed() { return static_cast<std::uint64_t>(GTEST_FLAG_GET(random_seed)); }

inline std::optional<Error> error_from(const std::function<void()>& work) {
    try {
        work();
    } catch (const Error& error) {
        return error;
    }
    return std::nullopt;
}

// Whether `work` throws an Error of this kind, with a remedy, and with `phrase` in its message.
inline testing::AssertionResult refuses(const std::function<void()>& work, ErrorKind kind, std::string_view phrase) {
    const std::optional<Error> error = error_from(work);
    if (!error) return testing::AssertionFailure() << "nothing was thrown";
    if (error->kind() == kind && !error->remedy().empty() && error->message().contains(phrase)) {
        return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "the wrong kind or words, or no remedy: " << error->message();
}

class ScratchDirectory {
public:
    ScratchDirectory() { std::filesystem::create_directory(path_); }
    ScratchDirectory(const ScratchDirectory&) = delete;
    ScratchDirectory& operator=(const ScratchDirectory&) = delete;
    ~ScratchDirectory() { std::filesystem::remove_all(path_); }

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }

private:
    std::filesystem::path path_ = std::filesystem::temp_directory_path() / ("tailrace-test-" + random_hex(16));
};

}  // namespace tailrace
