// A group's file has two slots, written in turn, so that a commit is one write and one sync, and a torn one leaves the
// commit before it. The file gets its name only once its first slot is durable, so one with no good slot is damaged.
// In a cluster it is a record of one slot, and an edit of that stands in for the lock.

#include "topics/group.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <array>

#include "base/encoding.h"
#include "base/error_code.h"
#include "base/random.h"
#include "log/common_files.h"
#include "state/seen_keys.h"
#include "topics/names.h"

namespace tailrace {
namespace {

using Path = std::filesystem::path;

constexpr std::uint64_t format_version = 1;
constexpr std::size_t slot_bytes = 512;
constexpr std::size_t covered_bytes = slot_bytes - sizeof(XXH64_hash_t);

struct Slot {
    std::uint64_t serial = 0;
    std::uint64_t holder = 0;
    Cursor cursor;
    std::string table;  // Padding reads as empty, so a slot without it has the same format.
};

Path lock_path(const Path& directory, const std::string& name) { return directory / ("." + name + ".lock"); }

std::string bytes_of(const Slot& slot) {
    Buffer bytes;
    Encoder encoder{bytes};
    encoder.number(format_version);
    encoder.number(slot.serial);
    encoder.number(slot.holder);
    encoder.string(slot.cursor.log.hex);
    encoder.number(slot.cursor.epoch);
    encoder.number(slot.cursor.offset);
    encoder.string(slot.table);
    bytes.append_zeros(covered_bytes - bytes.size());
    bytes.put(XXH3_64bits(bytes.data(), covered_bytes));
    return std::string{bytes.view()};
}

void write_slot(File& file, const Slot& slot) {
    file.write_at(slot.serial % 2 * slot_bytes, bytes_of(slot));
    file.sync();
}

Slot latest_in(std::string_view bytes, const Path& path) {
    std::optional<Slot> latest;
    for (; bytes.size() >= slot_bytes; bytes.remove_prefix(slot_bytes)) {
        const std::string_view covered = bytes.substr(0, covered_bytes);
        if (load<XXH64_hash_t>(covered.end()) != XXH3_64bits(covered.data(), covered.size())) continue;
        Decoder decoder{covered};
        decoder.expect_version(format_version, path.string());
        Slot slot{decoder.number(),
                  decoder.number(),
                  {LogId{decoder.string()}, decoder.number<Epoch>(), decoder.number<Offset>()},
                  decoder.string()};
        if (!latest || slot.serial > latest->serial) latest = std::move(slot);
    }
    if (latest) return *std::move(latest);
    throw Error{ErrorKind::needs_person, fmt::format("{} is damaged", path.string()),
                "Drop the group, and subscribe again with from_offset."};
}

// Nothing if there is no such group.
std::optional<Slot> read_latest(FileSystem& files, const Path& path) {
    if (common::is_shared(path))
        return common::read(path).transform([&](const std::string& bytes) { return latest_in(bytes, path); });
    const std::unique_ptr<File> file = files.open_to_read(path);
    if (!file) return std::nullopt;
    std::array<char, 2 * slot_bytes> bytes{};
    return latest_in({bytes.data(), file->read_at(0, bytes)}, path);
}

// Not one step: an interruption leaves the group under both names, and a commit that comes between is given again.
void fetch_in_cluster(const Path& directory, const std::string& name, const std::string& table) {
    common::catch_up(directory);
    if (common::read(directory / name)) return;
    for (const std::string& folder : common::list(directory.parent_path())) {
        const Path other = directory.parent_path() / folder / name;
        const common::Contents found = common::read(other);
        if (!found || folder == directory.filename() || latest_in(*found, other).table != table) continue;
        common::edit(directory / name, {}, [&](common::Contents& stored) {
            if (!stored) stored = found;
        });
        common::write(other, std::nullopt);
        return;
    }
}

}  // namespace

Group::Group(const Path& directory, std::string name, const Start& start, const Interrupt& interrupt, FileSystem& files,
             std::string table)
    : files_(files), name_(std::move(name)), path_(directory / name_), holder_(random_u64()), table_(std::move(table)) {
    if (common::is_shared(path_)) {
        take_over_in_cluster(start);
        return;
    }
    const std::unique_ptr<File> lock = wait_for_lock(lock_path(directory, name_), interrupt, files_);
    if (const std::optional<Slot> latest = read_latest(files_, path_)) {
        cursor_ = start(latest->cursor);
        write_slot(*files_.open_to_write(path_), {latest->serial + 1, holder_, cursor_, table_});
    } else {
        cursor_ = start(std::nullopt);
        const Path unnamed = directory / ("." + name_ + ".tmp");
        write_slot(*files_.open_to_write(unnamed), {0, holder_, cursor_, table_});
        files_.rename(unnamed, path_);
    }
    // Even if it was there: its maker may have died before this.
    files_.sync_directory(directory);
}

// `start` may be slow, so within the edit it could lose to the last holder's commits for ever. It is asked before, and
// again if the cursor has moved meanwhile.
void Group::take_over_in_cluster(const Start& start) {
    common::catch_up(path_);
    const std::optional<Cursor> before =
        read_latest(files_, path_).transform([](const Slot& its) { return its.cursor; });
    const Cursor first = start(before);
    std::optional<Cursor> found;
    common::edit(path_, {}, [&](common::Contents& stored) {
        found = stored.transform([&](const std::string& bytes) { return latest_in(bytes, path_).cursor; });
        stored = bytes_of({0, holder_, found.value_or(first), table_});
    });
    cursor_ = found.value_or(first);
    commit(found == before ? first : start(found), {});
}

void Group::commit(const Cursor& cursor, const Interrupt& interrupt) {
    if (cursor == cursor_) return;
    if (common::is_shared(path_)) {
        common::edit(path_, {}, [&](common::Contents& stored) {
            if (!stored || latest_in(*stored, path_).holder != holder_) throw lost();
            stored = bytes_of({0, holder_, cursor, table_});
        });
        cursor_ = cursor;
        return;
    }
    const std::unique_ptr<File> lock = wait_for_lock(lock_path(path_.parent_path(), name_), interrupt, files_);
    const std::optional<Slot> latest = read_latest(files_, path_);
    if (!latest || latest->holder != holder_) throw lost();
    write_slot(*files_.open_to_write(path_), {latest->serial + 1, holder_, cursor, table_});
    cursor_ = cursor;
}

void Group::check_held() const {
    const std::optional<Slot> latest = read_latest(files_, path_);
    if (!latest || latest->holder != holder_) throw lost();
}

Error Group::lost() const {
    return {ErrorKind::needs_person, fmt::format("group '{}' was taken over by a newer subscriber, or dropped", name_),
            "Give each subscriber a group of its own.", error_code::group_taken_over};
}

std::vector<GroupPlace> list_groups(const Path& directory) {
    std::vector<GroupPlace> groups;
    for (const std::string& name : common::list(directory)) {
        if (!is_plain_name(name)) continue;
        if (const auto latest = read_latest(real_file_system(), directory / name)) {
            groups.push_back({name, latest->cursor.offset});
        }
    }
    std::ranges::sort(groups, {}, &GroupPlace::name);
    return groups;
}

std::string table_of_group(const Path& directory, const std::string& name) {
    return read_latest(real_file_system(), directory / name).value_or(Slot{}).table;
}

void fetch_group(const Path& directory, const std::string& name, const std::string& table, const Interrupt& interrupt) {
    if (common::is_shared(directory)) {
        fetch_in_cluster(directory, name, table);
        return;
    }
    FileSystem& files = real_file_system();
    if (files.size_of(directory / name)) return;
    for (const std::string& folder : files.list(directory.parent_path())) {
        const Path other = directory.parent_path() / folder;
        if (other == directory || !std::filesystem::is_directory(other) || table_of_group(other, name) != table)
            continue;
        const auto first = wait_for_lock(lock_path(std::min(directory, other), name), interrupt);
        const auto second = wait_for_lock(lock_path(std::max(directory, other), name), interrupt);
        if (files.size_of(directory / name) || table_of_group(other, name) != table) continue;
        if (files.size_of(keys_of_group(other, name))) {
            SeenKeys::remove(keys_of_group(directory, name));
            files.rename(keys_of_group(other, name), keys_of_group(directory, name));
        }
        files.rename(other / name, directory / name);
        files.sync_directory(directory);
        files.sync_directory(other);
        return;
    }
}

Path keys_of_group(const Path& directory, const std::string& name) { return directory / ("." + name + ".keys"); }

bool drop_group(const Path& directory, const std::string& name, const Interrupt& interrupt) {
    if (!is_plain_name(name)) return false;
    if (common::is_shared(directory)) {
        common::catch_up(directory);
        if (!common::read(directory / name)) return false;
        common::write(directory / name, std::nullopt);
        return true;
    }
    FileSystem& files = real_file_system();
    if (!files.size_of(directory / name)) return false;
    // The lock's file stays, since another subscriber may be waiting on it.
    const std::unique_ptr<File> lock = wait_for_lock(lock_path(directory, name), interrupt);
    SeenKeys::remove(keys_of_group(directory, name));
    files.remove(directory / name);
    files.sync_directory(directory);
    return true;
}

}  // namespace tailrace
