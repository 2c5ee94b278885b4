#include "base/file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <system_error>
#include <tuple>

#include "base/process.h"
#include "base/random.h"

namespace tailrace {
namespace {

using Path = std::filesystem::path;

constexpr mode_t private_file_mode = 0600;
constexpr mode_t private_directory_mode = 0700;

// Repeats a system call that a signal interrupted.
template <typename Call>
auto uninterrupted(Call call) {
    while (true) {
        const auto result = call();
        if (result >= 0 || errno != EINTR) return result;
    }
}

class Descriptor {
public:
    explicit Descriptor(int number) : number_(number) {}
    Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    Descriptor& operator=(Descriptor&&) = delete;
    ~Descriptor() {
        if (is_open()) ::close(number_);
    }

    [[nodiscard]] bool is_open() const { return number_ >= 0; }
    [[nodiscard]] int number() const { return number_; }
    void release() { number_ = -1; }

private:
    int number_;
};

Descriptor open_descriptor(const Path& path, int flags) {
    return Descriptor{uninterrupted([&] { return ::open(path.c_str(), flags | O_CLOEXEC, private_file_mode); })};
}

// Not open if there is no such file.
Descriptor open_if_present(const Path& path) {
    Descriptor descriptor = open_descriptor(path, O_RDONLY);
    if (!descriptor.is_open() && errno != ENOENT) throw file_error("open", path, errno);
    return descriptor;
}

// Used with the F_OFD_ commands: a classic POSIX lock would be dropped when the process closed any copy of the file.
struct flock whole_file_lock() {
    struct flock request{};
    request.l_type = F_WRLCK;
    request.l_whence = SEEK_SET;
    return request;
}

iovec as_iovec(std::string_view bytes) {
    return {.iov_base = const_cast<char*>(bytes.data()), .iov_len = bytes.size()};
}

class RealFile final : public File {
public:
    RealFile(Descriptor descriptor, Path path) : descriptor_(std::move(descriptor)), path_(std::move(path)) {}
    RealFile(const RealFile&) = delete;
    RealFile& operator=(const RealFile&) = delete;
    RealFile(RealFile&&) = delete;
    RealFile& operator=(RealFile&&) = delete;

    // Closing is not enough if a child was forked just as the file was opened.
    ~RealFile() override {
        if (!used_as_lock_) return;
        struct flock request = whole_file_lock();
        request.l_type = F_UNLCK;
        ::fcntl(descriptor_.number(), F_OFD_SETLK, &request);
    }

    [[nodiscard]] std::size_t read_at(std::uint64_t position, std::span<char> into) const override {
        std::size_t filled = 0;
        while (filled < into.size()) {
            const std::span<char> rest = into.subspan(filled);
            const auto start = static_cast<off_t>(position + filled);
            const ssize_t count =
                call("read", [&](int file) { return ::pread(file, rest.data(), rest.size(), start); });
            if (count == 0) break;
            filled += static_cast<std::size_t>(count);
        }
        return filled;
    }

    [[nodiscard]] std::uint64_t size() const override {
        struct stat status{};
        call("examine", [&](int file) { return ::fstat(file, &status); });
        return static_cast<std::uint64_t>(status.st_size);
    }

    void write_at(std::uint64_t position, std::string_view head, std::string_view body) override {
        while (!head.empty() || !body.empty()) {
            const std::array pieces{as_iovec(head), as_iovec(body)};
            const auto count = static_cast<std::size_t>(call("write", [&](int file) {
                return ::pwritev(file, pieces.data(), pieces.size(), static_cast<off_t>(position));
            }));
            const std::size_t from_head = std::min(count, head.size());
            head.remove_prefix(from_head);
            body.remove_prefix(count - from_head);
            position += count;
        }
    }

    void truncate(std::uint64_t size) override {
        call("truncate", [&](int file) { return ::ftruncate(file, static_cast<off_t>(size)); });
    }

    void sync() override { call("sync", ::fdatasync); }

    void start_write_back(std::uint64_t position, std::uint64_t length) override {
        // With no WAIT flag this consumes no write error, so sync() still reports it.
        std::ignore = ::sync_file_range(descriptor_.number(), static_cast<off_t>(position), static_cast<off_t>(length),
                                        SYNC_FILE_RANGE_WRITE);
    }

    void lock() override {
        while (!lock_unless_signalled()) {
        }
    }

    bool try_lock() override { return take_lock(F_OFD_SETLK); }
    bool lock_unless_signalled() override { return take_lock(F_OFD_SETLKW); }

private:
    bool take_lock(int command) {
        if (!used_as_lock_) used_as_lock_.emplace(descriptor_.number(), NotInherited::Closer::owner);
        struct flock request = whole_file_lock();
        if (::fcntl(descriptor_.number(), command, &request) == 0) return true;
        if (errno == EINTR || (command == F_OFD_SETLK && (errno == EAGAIN || errno == EACCES))) return false;
        throw file_error("lock", path_, errno);
    }

    template <typename Call>
    std::invoke_result_t<Call, int> call(std::string_view action, Call system_call) const {
        const auto result = uninterrupted([&] { return system_call(descriptor_.number()); });
        if (result < 0) throw file_error(action, path_, errno);
        return result;
    }

    Descriptor descriptor_;
    Path path_;
    std::optional<NotInherited> used_as_lock_;
};

// Closing an inotify instance waits in the kernel for many milliseconds, so one is kept for the next watch.
class SpareInotify {
public:
    static Descriptor take() {
        const Spare spare = slot().exchange({});
        // A forked child leaves its parent's alone.
        return Descriptor{spare.owner == process_id() ? spare.number : ::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
    }

    static void keep(Descriptor instance) {
        Spare none;
        if (slot().compare_exchange_strong(none, {process_id(), instance.number()})) instance.release();
    }

private:
    struct alignas(8) Spare {
        pid_t owner = 0;
        int number = 0;
    };

    static std::atomic<Spare>& slot() {
        static std::atomic<Spare> only;
        return only;
    }
};

class RealFileWatch final : public FileWatch {
public:
    explicit RealFileWatch(const Path& path)
        : watch_(stopped_.is_open() ? ::inotify_add_watch(events_.number(), path.c_str(), IN_MODIFY) : -1) {}
    RealFileWatch(const RealFileWatch&) = delete;
    RealFileWatch& operator=(const RealFileWatch&) = delete;
    RealFileWatch(RealFileWatch&&) = delete;
    RealFileWatch& operator=(RealFileWatch&&) = delete;

    ~RealFileWatch() override {
        if (watch_ < 0 || owner_ != process_id()) return;
        ::inotify_rm_watch(events_.number(), watch_);
        SpareInotify::keep(std::move(events_));
    }

    void wait(Clock::duration timeout, const std::stop_token& stop) override {
        // A user may run out of inotify instances, and a network file system is silent about other machines' writes.
        using std::chrono::milliseconds;
        const milliseconds longest{watch_ >= 0 ? 500 : 5};
        const milliseconds length = std::clamp(std::chrono::ceil<milliseconds>(timeout), milliseconds{0}, longest);

        const std::stop_callback on_stop{stop, [this] { std::ignore = ::eventfd_write(stopped_.number(), 1); }};
        std::array sources{pollfd{.fd = events_.number(), .events = POLLIN, .revents = 0},
                           pollfd{.fd = stopped_.number(), .events = POLLIN, .revents = 0}};
        if (::poll(sources.data(), sources.size(), static_cast<int>(length.count())) <= 0) return;
        for (const pollfd& source : sources) {
            std::array<char, 256> discarded{};
            if (source.revents != 0) std::ignore = ::read(source.fd, discarded.data(), discarded.size());
        }
    }

private:
    pid_t owner_ = process_id();
    Descriptor events_ = SpareInotify::take();
    Descriptor stopped_{::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
    int watch_;
};

class RealFileSystem final : public FileSystem {
public:
    std::unique_ptr<File> open_to_read(const Path& path) override {
        Descriptor descriptor = open_if_present(path);
        if (!descriptor.is_open()) return nullptr;
        return std::make_unique<RealFile>(std::move(descriptor), path);
    }

    std::unique_ptr<File> open_to_write(const Path& path) override {
        Descriptor descriptor = open_descriptor(path, O_RDWR | O_CREAT);
        if (!descriptor.is_open()) throw file_error("write", path, errno);
        return std::make_unique<RealFile>(std::move(descriptor), path);
    }

    std::optional<std::uint64_t> size_of(const Path& path) override {
        struct stat status{};
        if (::stat(path.c_str(), &status) == 0) return static_cast<std::uint64_t>(status.st_size);
        if (errno == ENOENT) return std::nullopt;
        throw file_error("examine", path, errno);
    }

    std::vector<std::string> list(const Path& directory) override {
        std::vector<std::string> names;
        std::error_code failure;
        std::filesystem::directory_iterator entry{directory, failure};
        for (; !failure && entry != std::default_sentinel; entry.increment(failure)) {
            names.push_back(entry->path().filename());
        }
        if (failure && failure.value() != ENOENT) throw file_error("list", directory, failure.value());
        return names;
    }

    std::unique_ptr<FileWatch> watch(const Path& path) override { return std::make_unique<RealFileWatch>(path); }

    void rename(const Path& from, const Path& to) override {
        if (::rename(from.c_str(), to.c_str()) != 0) throw file_error("write", to, errno);
    }

    void remove(const Path& path) override {
        if (::unlink(path.c_str()) != 0 && errno != ENOENT) throw file_error("remove", path, errno);
    }

    void make_directory(const Path& directory) override {
        if (::mkdir(directory.c_str(), private_directory_mode) != 0 && errno != EEXIST) {
            throw file_error("make the directory", directory, errno);
        }
    }

    void sync_directory(const Path& directory) override {
        const Descriptor descriptor = open_descriptor(directory, O_RDONLY | O_DIRECTORY);
        if (descriptor.is_open() && uninterrupted([&] { return ::fsync(descriptor.number()); }) == 0) return;
        // As in Postgres: a parent may be unreadable, and some file systems cannot sync a directory.
        if (errno != EACCES && errno != EINVAL) throw file_error("sync the directory", directory, errno);
    }
};

}  // namespace

FileSystem& real_file_system() {
    static RealFileSystem files;
    return files;
}

Error file_error(std::string_view action, const Path& path, int error_number) {
    const std::string failed = "cannot " + std::string(action) + " " + path.string() + ": ";
    const std::string cause = std::generic_category().message(error_number);
    const auto disk_full = [&](const std::string& remedy) {
        return Error{ErrorKind::needs_person, failed + "the disk is full (" + cause + ")",
                     "Nothing is lost. " + remedy + ", then run the same command again."};
    };
    const auto other = [&](const char* remedy) { return Error{ErrorKind::needs_person, failed + cause, remedy}; };
    switch (error_number) {
        case ENOSPC: return disk_full("Free some space on that disk, or move the data directory to a larger one");
        case EDQUOT: return disk_full("Free some space or raise this user's disk quota");
        case EFBIG:
            return disk_full("Raise the limit on file size (ulimit -f), or move the data directory to another disk");
        case EACCES:
        case EPERM: return other("Run as the user who owns that path, or give this user access to it.");
        case EROFS: return other("Mount that file system for writing, or choose a directory on another.");
        case ENOENT:
        case ENOTDIR:
        case EISDIR:
        case ELOOP:
        case ENAMETOOLONG: return other("Check the path, and that nothing else stands in its place.");
        case EMFILE:
        case ENFILE: return other("Raise the limit on open files (ulimit -n).");
        default: return other("Check the disk and the kernel's log (dmesg), then run the same command again.");
    }
}

void make_private_directories(const Path& directory, FileSystem& files) {
    // With the trailing slash, a plain file of that name is an error.
    if (!files.size_of(directory / "")) {
        if (directory.empty()) throw file_error("make the directory", "''", ENOENT);
        make_private_directories(directory.has_parent_path() ? directory.parent_path() : ".", files);
        files.make_directory(directory);
    }
    // Even if it was there: an earlier attempt may have died between making it and this.
    files.sync_directory(directory / "..");
}

std::optional<std::string> read_whole_file(const Path& path) {
    const std::unique_ptr<File> file = real_file_system().open_to_read(path);
    if (!file) return std::nullopt;
    // Reads to the end, since the size may be out of date, and is zero under /proc.
    std::string contents(file->size() + 1, '\0');
    std::size_t filled = 0;
    while (true) {
        filled += file->read_at(filled, std::span{contents}.subspan(filled));
        if (filled < contents.size()) break;
        contents.resize(std::max<std::size_t>(2 * filled, 4096));
    }
    contents.resize(filled);
    return contents;
}

void replace_file(const Path& path, std::string_view contents) {
    FileSystem& files = real_file_system();
    const Path temporary = path.string() + "." + random_hex(8) + ".tmp";
    try {
        files.open_to_write(temporary)->write_at(0, contents);
        // Renaming over a file makes ext4 write the new one out, which the log's next sync would have to wait for.
        if (::renameat2(AT_FDCWD, temporary.c_str(), AT_FDCWD, path.c_str(), RENAME_EXCHANGE) == 0) {
            files.remove(temporary);
        } else {
            files.rename(temporary, path);
        }
    } catch (const Error&) {
        ::unlink(temporary.c_str());
        throw;
    }
}

void replace_file_durably(const Path& path, std::string_view contents) {
    FileSystem& files = real_file_system();
    const Path temporary = path.parent_path() / ("." + path.filename().string() + ".tmp");
    const std::unique_ptr<File> file = files.open_to_write(temporary);
    file->truncate(0);
    file->write_at(0, contents);
    file->sync();
    files.rename(temporary, path);
    files.sync_directory(path.parent_path());
}

std::unique_ptr<File> wait_for_lock(const Path& path, const Interrupt& interrupt, FileSystem& files) {
    std::unique_ptr<File> file = files.open_to_write(path);
    Interval long_wait{interrupt_period};
    while (!file->lock_unless_signalled()) {
        if (interrupt) interrupt();
    }
    if (interrupt && long_wait.due()) interrupt();
    return file;
}

std::optional<FileLock> FileLock::try_lock(const Path& path) {
    std::unique_ptr<File> file = real_file_system().open_to_write(path);
    if (!file->try_lock()) return std::nullopt;
    return FileLock{std::move(file)};
}

bool FileLock::is_held(const Path& path) {
    const Descriptor descriptor = open_if_present(path);
    if (!descriptor.is_open()) return false;
    struct flock request = whole_file_lock();
    if (::fcntl(descriptor.number(), F_OFD_GETLK, &request) != 0) throw file_error("test the lock on", path, errno);
    return request.l_type != F_UNLCK;
}

}  // namespace tailrace
