// A topic exists while its definition does. Its log lies in a folder named by its id, so a process that still holds a
// dropped topic can never write to a later one of the same name.

#include "topics/registry.h"

#include <arrow/type.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "base/random.h"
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

}  // namespace

std::vector<std::string> TopicRegistry::names() const {
    std::vector<std::string> names = real_file_system().list(directory_);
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
    std::unique_ptr<File> file = real_file_system().open_to_read(path);
    const std::optional<std::string> stored = read_whole_file(path);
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
    } catch (const Error&) {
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

    const std::unique_ptr<File> held = lock(interrupt);
    const std::filesystem::path path = definition_path(name);
    const std::optional<std::string> stored = read_whole_file(path);
    if (stored) {
        definition = decode_definition(*stored, path);
        definition.schema = widened_schema(definition, *schema);
        check_schema(*definition.schema);
        if (retention.age) definition.retention.age = retention.age;
        if (retention.bytes) definition.retention.bytes = retention.bytes;
        bytes = encode_definition(definition);
    } else {
        open_local_log(directory_ / name / definition.id);
    }
    if (bytes != stored) replace_file_durably(path, bytes);
    return definition.id;
}

bool TopicRegistry::drop(const std::string& name, const Interrupt& interrupt) {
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
