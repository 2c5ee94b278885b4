// A topic exists while its definition does. Its log lies in a folder named by its id, so a process that still holds a
// dropped topic can never write to a later one of the same name.

#include "topics/registry.h"

#include <arrow/type.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "base/random.h"
#include "log/common_files.h"
#include "log/commons.h"
#include "topics/names.h"

namespace tailrace {
namespace {

constexpr std::size_t id_digits = 32;
// Each holds a few file descriptors.
constexpr std::size_t open_topics_max = 64;

void remove_tree(const std::filesystem::path& folder) {
    std::error_code failure;
    std::filesystem::remove_all(folder, failure);
    if (failure) throw file_error("remove", folder, failure.value());
}

TopicDefinition merged(TopicDefinition stored, const TopicDefinition& wanted) {
    stored.schema = widened_schema(stored, *wanted.schema);
    check_schema(*stored.schema);
    if (wanted.retention.age) stored.retention.age = wanted.retention.age;
    if (wanted.retention.bytes) stored.retention.bytes = wanted.retention.bytes;
    return stored;
}

void remove_from_cluster(const std::filesystem::path& log) {
    const CommonPlace place = common_place(log);
    if (place.commons->has_log(place.key)) place.commons->remove_log(place.key);
    common::forget(log);
}

}  // namespace

std::vector<std::string> TopicRegistry::names() const {
    std::vector<std::string> names = common::list(directory_);
    std::erase_if(names, [&](const std::string& name) { return !stamp_of(name); });
    std::ranges::sort(names);
    return names;
}

std::shared_ptr<RegisteredTopic> TopicRegistry::find(const std::string& name) {
    const std::optional<Stamp> stamp = stamp_of(name);
    {
        const std::scoped_lock lock{mutex_};
        const auto found = open_.find(name);
        if (found != open_.end() && found->second.stamp == stamp) return found->second.topic;
        if (found != open_.end()) open_.erase(found);
    }
    if (!stamp) return nullptr;
    const std::filesystem::path path = definition_path(name);
    std::unique_ptr<File> file = common::is_shared(path) ? nullptr : real_file_system().open_to_read(path);
    const std::optional<std::string> stored = common::read(path);
    if (!stored || stamp_of(name) != stamp) return find(name);
    const TopicDefinition definition = decode_definition(*stored, path);
    const std::filesystem::path log = directory_ / name / definition.id;
    try {
        std::shared_ptr<RegisteredTopic> topic = RegisteredTopic::open(name, definition, log);
        if (!topic) {
            throw Error{ErrorKind::needs_person, fmt::format("the log of '{}' is gone from {}", name, log.string()),
                        "Restore it from a backup, or drop the topic."};
        }
        keep_open(name, {*stamp, std::move(file), topic});
        return topic;
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::passing) common::catch_up(directory_);
        if (stamp_of(name) == stamp) throw;
        return find(name);  // It was dropped meanwhile.
    }
}

std::string TopicRegistry::define(const std::string& name, const RowSchema& schema, const TopicRetention& retention,
                                  const Interrupt& interrupt) {
    check_plain_name(name, "topic");
    check_schema(*schema);
    TopicDefinition definition{random_hex(id_digits), schema, schema->num_fields(), retention};
    std::string bytes = encode_definition(definition);
    if (common::is_shared(directory_)) return define_in_cluster(name, definition);

    const std::unique_ptr<File> held = lock(interrupt);
    const std::filesystem::path path = definition_path(name);
    const std::optional<std::string> stored = read_whole_file(path);
    if (stored) {
        definition = merged(decode_definition(*stored, path), definition);
        bytes = encode_definition(definition);
    } else {
        open_local_log(directory_ / name / definition.id);
    }
    if (bytes != stored) replace_file_durably(path, bytes);
    return definition.id;
}

// The log comes first, as on a disk. If another worker then turns out to have made the topic, it goes again.
std::string TopicRegistry::define_in_cluster(const std::string& name, const TopicDefinition& wanted) {
    const std::filesystem::path path = definition_path(name);
    const std::filesystem::path log = directory_ / name / wanted.id;
    common::catch_up(path);
    finish_drops();
    const bool is_new = !stamp_of(name);
    if (is_new) {
        const CommonPlace place = common_place(log);
        place.commons->make_log(place.key);
    }
    std::string id;
    try {
        common::edit(path, {}, [&](common::Contents& stored) {
            id.clear();
            if (!stored && !is_new) return;
            const TopicDefinition definition = stored ? merged(decode_definition(*stored, path), wanted) : wanted;
            id = definition.id;
            stored = encode_definition(definition);
        });
    } catch (const Error& error) {
        // After a passing one, the definition may have landed.
        if (error.kind() != ErrorKind::passing) remove_from_cluster(log);
        throw;
    }
    if (id.empty()) return define_in_cluster(name, wanted);  // It was dropped meanwhile.
    if (id != wanted.id) remove_from_cluster(log);
    return id;
}

// A note under .dropped lets the next definition or drop remove the log, if this one gets no further.
bool TopicRegistry::drop_in_cluster(const std::string& name) {
    common::catch_up(directory_);
    const std::filesystem::path path = definition_path(name);
    const common::Contents stored = is_plain_name(name) ? common::read(path) : std::nullopt;
    if (stored) {
        const std::string id = decode_definition(*stored, path).id;
        common::write(directory_ / ".dropped" / id, name);
        common::edit(path, {}, [&](common::Contents& now) {
            if (now && decode_definition(*now, path).id == id) now.reset();
        });
        const std::scoped_lock lock{mutex_};
        open_.erase(name);
    }
    finish_drops();
    return stored.has_value();
}

void TopicRegistry::finish_drops() const {
    for (const std::string& id : common::list(directory_ / ".dropped")) {
        const common::Contents name = common::read(directory_ / ".dropped" / id);
        if (!name) continue;
        const std::filesystem::path path = definition_path(*name);
        if (const common::Contents stored = common::read(path); stored && decode_definition(*stored, path).id == id)
            continue;
        remove_from_cluster(directory_ / *name / id);
        common::write(directory_ / ".dropped" / id, std::nullopt);
    }
}

bool TopicRegistry::drop(const std::string& name, const Interrupt& interrupt) {
    if (common::is_shared(directory_)) return drop_in_cluster(name);
    if (!stamp_of(name)) return false;
    const std::unique_ptr<File> held = lock(interrupt);
    if (!stamp_of(name)) return false;
    // The rename makes it go at once, however far the deletion gets.
    const std::filesystem::path doomed = directory_ / ".dropped";
    remove_tree(doomed);
    real_file_system().rename(directory_ / name, doomed);
    real_file_system().sync_directory(directory_);
    remove_tree(doomed);
    const std::scoped_lock lock{mutex_};
    open_.erase(name);
    return true;
}

std::filesystem::path TopicRegistry::definition_path(const std::string& name) const {
    return fmt::format("{}/{}/definition", directory_.native(), name);
}

std::optional<TopicRegistry::Stamp> TopicRegistry::stamp_of(const std::string& name) const {
    if (!is_plain_name(name)) return std::nullopt;
    const std::filesystem::path path = definition_path(name);
    if (const CommonPlace place = common_place(path)) {
        const Stamp stamp{place.commons->version(place.key), 0, 0};
        return place.commons->read(place.key) ? std::optional{stamp} : std::nullopt;
    }
    struct stat status{};
    if (::stat(path.c_str(), &status) == 0) return Stamp{status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
    if (errno == ENOENT || errno == ENOTDIR) return std::nullopt;
    throw file_error("examine", path, errno);
}

std::unique_ptr<File> TopicRegistry::lock(const Interrupt& interrupt) const {
    make_private_directories(directory_);
    return wait_for_lock(directory_ / ".lock", interrupt);
}

void TopicRegistry::keep_open(const std::string& name, OpenTopic topic) {
    const std::scoped_lock lock{mutex_};
    if (open_.size() >= open_topics_max) {
        // At random, so that going round a few more topics than fit does not miss every time.
        open_.erase(std::next(open_.begin(), static_cast<std::ptrdiff_t>(random_u64() % open_.size())));
    }
    open_.insert_or_assign(name, std::move(topic));
}

}  // namespace tailrace
