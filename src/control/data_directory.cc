#include "control/data_directory.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>

#include "base/text.h"

namespace tailrace {
namespace {

constexpr std::string_view name_letters = "abcdefghijklmnopqrstuvwxyz0123456789_";
constexpr std::uint64_t least_free_bytes = std::uint64_t{4} << 20U;

}  // namespace

bool DataDirectory::exists() const {
    std::error_code ignored;
    return std::filesystem::is_directory(root_, ignored);
}

Problem DataDirectory::in_use_problem() const {
    return {fmt::format("data directory {} is in use by another tailrace", root_.string()),
            "Stop that process, or give another --data. `tailrace status` shows what it is doing."};
}

FileLock DataDirectory::lock() const {
    make_private_directories(root_);
    if (auto lock = try_lock()) return *std::move(lock);
    throw in_use_problem().error();
}

Problems DataDirectory::check_writable() const {
    std::error_code failure;
    std::filesystem::path place = std::filesystem::absolute(root_);
    while (!std::filesystem::exists(place, failure) && place.has_relative_path()) place = place.parent_path();
    if (!std::filesystem::is_directory(place, failure)) {
        return {{fmt::format("{} is not a directory", place.string()), "Give another --data."}};
    }
    if (access(place.c_str(), W_OK | X_OK) != 0) return {Problem::from(file_error("write to", place, errno))};
    const std::uint64_t free_bytes = std::filesystem::space(place, failure).available;
    if (failure || free_bytes >= least_free_bytes) return {};
    return {{fmt::format("the disk of data directory {} is full ({} free)", root_.string(), human_size(free_bytes)),
             "Free some space, lower --retain-size, or give another --data. Nothing is lost meanwhile."}};
}

bool is_valid_name(std::string_view name) {
    return !name.empty() && name.size() <= longest_name &&
           name.find_first_not_of(name_letters) == std::string_view::npos;
}

std::string name_from(std::string_view database) {
    std::string name = lower_case(database.substr(0, longest_name));
    for (char& letter : name) {
        if (!name_letters.contains(letter)) letter = '_';
    }
    return name.empty() ? "db" : name;
}

}  // namespace tailrace
