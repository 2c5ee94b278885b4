#pragma once

#include <algorithm>
#include <array>
#include <cerrno>
#include <functional>
#include <map>
#include <random>
#include <utility>

#include "base/file.h"

namespace tailrace {

// Files in memory, which keep only the promises of base/file.h. For one thread.
class FakeDisk final : public FileSystem {
public:
    using Path = std::filesystem::path;
    enum class Operation { write, truncate, sync, name, sync_directory };

    explicit FakeDisk(std::uint64_t seed = 0) : random_(seed) { durable_names_ = names_; }

    // Asked before each change. An errno other than 0 makes it fail; a write then stops part of the way.
    std::function<int(Operation, const Path&)> fault;
    // Makes sync() do nothing, to prove that a test would notice.
    bool ignores_syncs = false;
    std::uint64_t bytes_written = 0;
    mutable std::uint64_t reads = 0;

    // Of what was not synced, keeps nothing, everything, or some pieces and not others. Close all files first.
    void lose_power() {
        const std::uint64_t percent_kept = std::array{0U, 50U, 90U, 100U}[random_() % 4];
        const auto kept = [&] { return random_() % 100 < percent_kept; };
        for (const NameChange& change : unsynced_names_) {
            if (kept()) change.apply(durable_names_);
        }
        unsynced_names_.clear();
        names_.clear();
        for (const auto& [path, inode] : durable_names_) {
            if (path != "/" && !names_.contains(Path{path}.parent_path())) continue;
            names_[path] = inode;
            for (const Change& change : std::exchange(inode->unsynced, {})) tear(change, inode->durable, kept);
            inode->cached = inode->durable;
        }
        durable_names_ = names_;
    }

    // The file as readers see it, for a test to damage.
    std::string& contents(const Path& path) { return names_.at(key(path))->cached; }

    std::unique_ptr<File> open_to_read(const Path& path) override {
        const auto found = names_.find(key(path));
        return found == names_.end() ? nullptr : std::make_unique<OpenFile>(*this, found->second, path);
    }

    std::unique_ptr<File> open_to_write(const Path& path) override {
        if (!names_.contains(key(path))) change_name(path, {.added = key(path), .inode = std::make_shared<Inode>()});
        return open_to_read(path);
    }

    std::optional<std::uint64_t> size_of(const Path& path) override {
        return names_.contains(key(path)) ? std::optional{contents(path).size()} : std::nullopt;
    }

    std::vector<std::string> list(const Path& directory) override {
        const std::string prefix = key(directory) + "/";
        std::vector<std::string> names;
        for (const auto& [path, inode] : names_) {
            if (path.starts_with(prefix)) names.push_back(path.substr(prefix.size()));
        }
        return names;
    }

    std::unique_ptr<FileWatch> watch(const Path& /*path*/) override { fail_invariant("one thread cannot wait"); }

    void rename(const Path& from, const Path& to) override {
        change_name(to, {.removed = key(from), .added = key(to), .inode = names_.at(key(from))});
    }

    void remove(const Path& path) override { change_name(path, {.removed = key(path)}); }
    void make_directory(const Path& directory) override { open_to_write(directory); }

    void sync_directory(const Path& directory) override {
        fail_if_asked(Operation::sync_directory, directory);
        std::erase_if(unsynced_names_, [&](const NameChange& change) {
            if (change.directory != key(directory)) return false;
            change.apply(durable_names_);
            return true;
        });
    }

private:
    // A write, or with no bytes a truncation.
    struct Change {
        std::uint64_t position = 0;
        std::optional<std::string> bytes;
    };

    struct Inode {
        std::string cached;
        std::string durable;
        std::vector<Change> unsynced;
        bool locked = false;
    };

    using Names = std::map<std::string, std::shared_ptr<Inode>>;

    struct NameChange {
        std::string directory;
        std::string removed;
        std::string added;
        std::shared_ptr<Inode> inode;

        void apply(Names& names) const {
            names.erase(removed);
            if (inode) names[added] = inode;
        }
    };

    class OpenFile final : public File {
    public:
        OpenFile(FakeDisk& disk, std::shared_ptr<Inode> inode, Path path)
            : disk_(disk), inode_(std::move(inode)), path_(std::move(path)) {}
        ~OpenFile() override {
            if (holds_lock_) inode_->locked = false;
        }

        std::size_t read_at(std::uint64_t position, std::span<char> into) const override {
            ++disk_.reads;
            return position < size() ? inode_->cached.copy(into.data(), into.size(), position) : 0;
        }

        std::uint64_t size() const override { return inode_->cached.size(); }

        void write_at(std::uint64_t position, std::string_view head, std::string_view body) override {
            std::string bytes = std::string{head}.append(body);
            if (bytes.empty()) return;
            const int failure = disk_.fault ? disk_.fault(Operation::write, path_) : 0;
            if (failure != 0) bytes.resize(disk_.random_() % 2 == 0 ? 0 : disk_.random_() % bytes.size());
            disk_.bytes_written += bytes.size();
            record({.position = position, .bytes = std::move(bytes)});
            if (failure != 0) throw file_error("write", path_, failure);
        }

        void truncate(std::uint64_t size) override {
            disk_.fail_if_asked(Operation::truncate, path_);
            record({.position = size});
        }

        void sync() override {
            const int failure = disk_.fault ? disk_.fault(Operation::sync, path_) : 0;
            // As on Linux, the writes that a disk refuses stay in the cache, and no later sync tries them again.
            if (failure == EIO) std::erase_if(inode_->unsynced, [](const Change& change) { return change.bytes; });
            if (failure != 0) throw file_error("sync", path_, failure);
            if (disk_.ignores_syncs) return;
            for (const Change& change : std::exchange(inode_->unsynced, {})) apply(change, inode_->durable);
        }

        void start_write_back(std::uint64_t /*position*/, std::uint64_t /*length*/) override {}
        void lock() override { check(try_lock(), "one thread cannot wait"); }
        bool try_lock() override { return holds_lock_ = !std::exchange(inode_->locked, true); }

    private:
        void record(Change change) {
            apply(change, inode_->cached);
            inode_->unsynced.push_back(std::move(change));
        }

        FakeDisk& disk_;
        std::shared_ptr<Inode> inode_;
        Path path_;
        bool holds_lock_ = false;
    };

    static std::string key(const Path& path) {
        std::string text = path.native();
        if (text.contains("..")) text = path.lexically_normal();
        if (text.size() > 1 && text.ends_with('/')) text.pop_back();
        return text;
    }

    static void apply(const Change& change, std::string& file) {
        if (!change.bytes) {
            file.resize(change.position);
            return;
        }
        file.resize(std::max(file.size(), change.position + change.bytes->size()));
        file.replace(change.position, change.bytes->size(), *change.bytes);
    }

    // Pieces are cut at any byte, which is harsher than the sectors of a real disk.
    void tear(const Change& change, std::string& file, const std::function<bool()>& kept) {
        if (!change.bytes) {
            if (kept()) apply(change, file);
            return;
        }
        for (std::size_t done = 0; done < change.bytes->size();) {
            const std::size_t length = 1 + (random_() % change.bytes->size());
            if (kept()) apply({.position = change.position + done, .bytes = change.bytes->substr(done, length)}, file);
            done += length;
        }
    }

    void fail_if_asked(Operation operation, const Path& path) const {
        if (const int failure = fault ? fault(operation, path) : 0) throw file_error("write", path, failure);
    }

    void change_name(const Path& path, NameChange change) {
        fail_if_asked(Operation::name, path);
        change.directory = path.parent_path();
        check(names_.contains(change.directory), "no such directory");
        change.apply(names_);
        unsynced_names_.push_back(std::move(change));
    }

    std::mt19937_64 random_;
    Names names_{{"/", std::make_shared<Inode>()}};  // A directory is an empty file.
    Names durable_names_;
    std::vector<NameChange> unsynced_names_;
};

}  // namespace tailrace
