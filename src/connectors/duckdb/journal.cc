// A journal is its format, the database's headers, and then each block's position and bytes. Every finished checkpoint
// changes the headers, so a journal with other ones has done its work.
#include "connectors/duckdb/journal.h"

#include <fcntl.h>

#include <cstdio>
#include <string>

#include "base/encoding.h"

namespace tailrace::duckdb {
namespace {

constexpr std::uint64_t journal_format = 1;
constexpr std::uint64_t header_bytes = 3 * 4096;

std::string read_range(const File& file, std::uint64_t position, std::uint64_t size) {
    std::string bytes(size, '\0');
    bytes.resize(file.read_at(position, bytes));
    return bytes;
}

// A block starts with DuckDB's checksum of the rest.
bool is_intact(std::string_view block) {
    constexpr std::size_t word = sizeof(std::uint64_t);
    std::uint64_t sum = 5381;
    for (std::size_t at = word; at + word <= block.size(); at += word)
        sum ^= load<std::uint64_t>(block.data() + at) * 0xbf58476d1ce4e5b9U;
    return block.size() >= word && sum == load<std::uint64_t>(block.data());
}

}  // namespace

Journal::~Journal() {
    if (!std::exchange(database_, nullptr)) return;
    try {
        static_cast<void>(try_recover());
    } catch (const Error&) {
        // The next turn tries again, and reports it.
    }
}

bool Journal::try_recover() const {
    FileSystem& files = real_file_system();
    if (!files.size_of(own_path())) return true;
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> held{std::fopen(path_.c_str(), "r+e"), &std::fclose};
    if (!held) return true;
    struct flock whole{.l_type = F_WRLCK, .l_whence = SEEK_SET};
    const bool is_locked = fcntl(fileno(held.get()), F_SETLK, &whole) == 0;
    const std::optional<std::string> journal = read_whole_file(own_path());
    if (!journal) return true;
    const std::unique_ptr<File> database = files.open_to_write(path_);
    Decoder in{*journal};
    in.expect_version(journal_format, own_path().string());
    const bool is_current = in.view() == read_range(*database, 0, header_bytes);
    if (!is_locked) return !is_current;
    while (is_current && in.remaining() > 0) {
        const std::uint64_t position = in.number();
        const std::string_view block = in.view();
        if (is_intact(read_range(*database, position, block.size()))) continue;
        database->write_at(position, block);
        database->sync();
    }
    files.remove(own_path());
    return true;
}

void Journal::save(std::span<const std::uint64_t> blocks, std::uint64_t block_bytes) {
    database_ = real_file_system().open_to_read(path_);
    if (!database_) throw Error{ErrorKind::passing, path_.string() + " was removed"};
    Buffer bytes;
    Encoder out{bytes};
    out.number(journal_format);
    out.string(read_range(*database_, 0, header_bytes));
    for (const std::uint64_t block : blocks) {
        const std::uint64_t position = header_bytes + (block * block_bytes);
        out.number(position);
        out.string(read_range(*database_, position, block_bytes));
    }
    replace_file_durably(own_path(), bytes.view());
}

}  // namespace tailrace::duckdb
