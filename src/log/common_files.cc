#include "log/common_files.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <set>

#include "log/commons.h"

namespace tailrace::common {

Contents read(const std::filesystem::path& path) {
    const CommonPlace place = common_place(path);
    return place ? place.commons->read(place.key) : read_whole_file(path);
}

void write(const std::filesystem::path& path, const Contents& contents) {
    if (const CommonPlace place = common_place(path)) {
        place.commons->edit(place.key, [&](Contents& stored) { stored = contents; });
    } else if (contents) {
        replace_file_durably(path, *contents);
    } else {
        real_file_system().remove(path);
    }
}

void edit(const std::filesystem::path& path, const std::filesystem::path& lock,
          const std::function<void(Contents&)>& change) {
    if (const CommonPlace place = common_place(path)) {
        place.commons->edit(place.key, change);
        return;
    }
    make_private_directories(lock.parent_path());
    const std::unique_ptr<File> held = wait_for_lock(lock, {});
    const Contents before = read_whole_file(path);
    Contents after = before;
    change(after);
    if (after != before) write(path, after);
}

std::vector<std::string> list(const std::filesystem::path& folder) {
    const CommonPlace place = common_place(folder);
    if (!place) return real_file_system().list(folder);
    const std::string prefix = place.key + "/";
    std::set<std::string> names;
    for (const std::string& key : place.commons->keys(prefix))
        names.insert(key.substr(prefix.size(), key.find('/', prefix.size()) - prefix.size()));
    return {names.begin(), names.end()};
}

std::string stamp(const std::filesystem::path& path) {
    if (const CommonPlace place = common_place(path)) {
        const std::uint64_t version = place.commons->version(place.key);
        return place.commons->read(place.key) ? std::to_string(version) : "";
    }
    struct stat found{};
    if (stat(path.c_str(), &found) != 0) return {};
    return fmt::format("{} {} {} {}", found.st_ino, found.st_size, found.st_mtim.tv_sec, found.st_mtim.tv_nsec);
}

void forget(const std::filesystem::path& folder) {
    const CommonPlace place = common_place(folder);
    if (!place) return;
    const std::vector<std::string> keys = place.commons->keys(place.key + "/");
    // The logs first: while they take up room, something must name them.
    for (const std::string& key : keys) {
        if (place.commons->has_log(key)) place.commons->remove_log(key);
    }
    for (const std::string& key : keys) place.commons->edit(key, [](Contents& stored) { stored.reset(); });
    for (const std::string& key : place.commons->notice_keys(place.key + "/")) place.commons->post(key, {});
}

bool is_shared(const std::filesystem::path& path) { return !path.empty() && common_place(path); }

void catch_up(const std::filesystem::path& path) {
    if (const CommonPlace place = common_place(path)) place.commons->refresh(std::chrono::seconds{10});
}

Contents read_notice(const std::filesystem::path& path) {
    const CommonPlace place = common_place(path);
    if (!place) return read_whole_file(path);
    return place.commons->notice(place.key).transform([](Commons::Notice found) { return std::move(found.text); });
}

void post_notice(const std::filesystem::path& path, std::string_view contents) {
    const CommonPlace place = common_place(path);
    place ? place.commons->post(place.key, std::string{contents}) : replace_file(path, contents);
}

std::unique_ptr<SharedLog> find_log(const std::filesystem::path& folder, const LocalLogOptions& options,
                                    const std::stop_token& stop) {
    const CommonPlace place = common_place(folder);
    return place ? place.commons->find_log(place.key, options, stop) : find_local_log(folder, options);
}

std::unique_ptr<Log> open_log(const std::filesystem::path& folder, const LocalLogOptions& options,
                              const std::stop_token& stop) {
    const CommonPlace place = common_place(folder);
    if (!place) return open_local_log(folder, options);
    place.commons->make_log(place.key);
    if (std::unique_ptr<Log> log = place.commons->find_log(place.key, options, stop)) return log;
    throw Error{ErrorKind::passing, fmt::format("{} was removed as it was made", place.key)};
}

bool log_exists(const std::filesystem::path& folder) {
    const CommonPlace place = common_place(folder);
    return place ? place.commons->has_log(place.key) : local_log_exists(folder);
}

}  // namespace tailrace::common
