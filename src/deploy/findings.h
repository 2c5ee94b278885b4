#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "pipeline/problem.h"

namespace tailrace::deploy {

inline std::string place_in(const std::filesystem::path& file, int line) {
    return file.string() + ":" + std::to_string(line);
}

// What is wrong with some files, collected so that it can all be said at once. A line that stands for many connectors
// may be here many times.
struct Findings {
    std::vector<Error> errors;
    Problems warnings;

    void fail(const std::string& place, const std::string& problem, std::string remedy) {
        errors.emplace_back(ErrorKind::usage, place + ": " + problem, std::move(remedy));
    }
    void warn(const std::string& place, const std::string& problem, std::string remedy) {
        warnings.push_back(Problem::warning(place + ": " + problem, std::move(remedy)));
    }
    template <typename Work>
    void attempt(const std::string& place, Work work) {
        try {
            work();
        } catch (const Error& error) {
            errors.push_back(error.within(place));
        }
    }
};

}  // namespace tailrace::deploy
