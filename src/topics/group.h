#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "change/cursor.h"

namespace tailrace {

// One subscriber's hold on a named, durable cursor. The newest subscriber takes a group over, so that one that hangs
// cannot keep its replacement out. Driven by one thread at a time.
class Group {
public:
    // Given the stored cursor if there is one, says where to start. It may throw, and then nothing is changed.
    using Start = std::function<Cursor(const std::optional<Cursor>&)>;

    // `directory` holds the groups of one topic, and exists if it is on a disk. `name` is plain (topics/names.h).
    // `table` is the id of a captured topic, whose name may pass to another.
    Group(const std::filesystem::path& directory, std::string name, const Start& start, const Interrupt& interrupt,
          FileSystem& files = real_file_system(), std::string table = {});

    [[nodiscard]] const Cursor& cursor() const { return cursor_; }
    // Durable on return. Each throws if the group has been taken over or dropped.
    void commit(const Cursor& cursor, const Interrupt& interrupt);
    void check_held() const;

private:
    void take_over_in_cluster(const Start& start);
    [[nodiscard]] Error lost() const;

    FileSystem& files_;
    const std::string name_;
    const std::filesystem::path path_;
    const std::uint64_t holder_;
    const std::string table_;
    Cursor cursor_;
};

struct GroupPlace {
    std::string name;
    Offset offset{};  // Of the next entry that it will be given.
};

// In order of name.
std::vector<GroupPlace> list_groups(const std::filesystem::path& directory);
// The `table` of its last subscriber. Empty if there is no such group, or it does not say.
std::string table_of_group(const std::filesystem::path& directory, const std::string& name);
// If `directory` lacks the group, moves it there from a sibling that has it for `table`, which was renamed since.
void fetch_group(const std::filesystem::path& directory, const std::string& name, const std::string& table,
                 const Interrupt& interrupt);
// The folder for what its `dedupe` has seen. It is moved and dropped with the group.
std::filesystem::path keys_of_group(const std::filesystem::path& directory, const std::string& name);
// False if there is none.
bool drop_group(const std::filesystem::path& directory, const std::string& name, const Interrupt& interrupt);

}  // namespace tailrace
