#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/time.h"

// Files behind an interface, so that a test can fill the disk or cut the power. Every failure is an Error that names
// the path. What is created is private to the user.

namespace tailrace {

// An open file. Its const members may be called from several threads at once.
class File {
public:
    virtual ~File() = default;

    // Fills `into`, falling short only at the end of the file. Returns the bytes read.
    [[nodiscard]] virtual std::size_t read_at(std::uint64_t position, std::span<char> into) const = 0;
    [[nodiscard]] virtual std::uint64_t size() const = 0;

    // Writes `head`, then `body` right after it. After a throw, any part of them may have been written.
    virtual void write_at(std::uint64_t position, std::string_view head, std::string_view body) = 0;
    void write_at(std::uint64_t position, std::string_view bytes) { write_at(position, bytes, {}); }
    virtual void truncate(std::uint64_t size) = 0;
    // Makes the contents and the size durable, but not the name. After a throw, what was written since the last sync
    // may still read back and yet never reach the disk, whatever later syncs say.
    virtual void sync() = 0;
    // Starts sending a range to the disk, to shorten the next sync(). Promises nothing.
    virtual void start_write_back(std::uint64_t position, std::uint64_t length) = 0;

    // An exclusive lock, held until this object is destroyed. It also excludes other Files of the same process.
    virtual void lock() = 0;
    [[nodiscard]] virtual bool try_lock() = 0;
    // As lock(), but gives up, with false, if a signal's handler runs on this thread.
    [[nodiscard]] virtual bool lock_unless_signalled() {
        lock();
        return true;
    }
};

// Notices writes to one file by any process. Driven by one thread.
class FileWatch {
public:
    virtual ~FileWatch() = default;
    // Returns once the file has been written since the last call, on the timeout or a stop, or for no reason.
    virtual void wait(Clock::duration timeout, const std::stop_token& stop) = 0;
};

// Safe to call from any thread. A name that is made, changed or removed is durable only after sync_directory().
class FileSystem {
public:
    virtual ~FileSystem() = default;

    // Null if there is no such file.
    virtual std::unique_ptr<File> open_to_read(const std::filesystem::path& path) = 0;
    // Creates the file if there is none, and otherwise keeps its contents.
    virtual std::unique_ptr<File> open_to_write(const std::filesystem::path& path) = 0;
    // Nothing if there is no such file or directory.
    virtual std::optional<std::uint64_t> size_of(const std::filesystem::path& path) = 0;
    // Names, in no order. None if there is no such directory.
    virtual std::vector<std::string> list(const std::filesystem::path& directory) = 0;
    virtual std::unique_ptr<FileWatch> watch(const std::filesystem::path& path) = 0;

    // Atomic, and replaces `to`.
    virtual void rename(const std::filesystem::path& from, const std::filesystem::path& to) = 0;
    // Neither of these minds if its work is already done.
    virtual void remove(const std::filesystem::path& path) = 0;
    virtual void make_directory(const std::filesystem::path& directory) = 0;
    virtual void sync_directory(const std::filesystem::path& directory) = 0;
};

FileSystem& real_file_system();

// "cannot <action> <path>: <cause>", with the remedy for that errno.
Error file_error(std::string_view action, const std::filesystem::path& path, int error_number);

// Makes the directory and its missing parents, durably, with mode 0700. Those that exist keep their mode.
void make_private_directories(const std::filesystem::path& directory, FileSystem& files = real_file_system());

// Nothing if there is no such file.
std::optional<std::string> read_whole_file(const std::filesystem::path& path);

// Readers see the old contents or the new. Not synced: a power cut may leave either, or an empty file.
void replace_file(const std::filesystem::path& path, std::string_view contents);

// As replace_file(), but durable on return. The caller keeps other writers out.
void replace_file_durably(const std::filesystem::path& path, std::string_view contents);

// Opens the file, making it if need be, and waits for its lock. `interrupt` is called after each signal.
std::unique_ptr<File> wait_for_lock(const std::filesystem::path& path, const Interrupt& interrupt,
                                    FileSystem& files = real_file_system());

// An exclusive lock that ends with this object or its process, however that ends.
class FileLock {
public:
    // Creates the file if need be. Nothing if the lock is held, in this process or another.
    static std::optional<FileLock> try_lock(const std::filesystem::path& path);
    // Takes no lock and creates nothing.
    static bool is_held(const std::filesystem::path& path);

private:
    explicit FileLock(std::unique_ptr<File> file) : file_(std::move(file)) {}

    std::unique_ptr<File> file_;
};

}  // namespace tailrace
