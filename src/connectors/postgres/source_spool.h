#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "base/buffer.h"
#include "base/encoding.h"
#include "base/file.h"
#include "connectors/postgres/position.h"

// The spool: a stream's messages as they came, kept on disk while the log cannot take them. It is two files.
//
//   messages := block..      each a list of strings, as base/encoding.h writes them
//   extent   := block        version, source identity, from, end, count of messages
//   block    := size:u32 checksum:u32 bytes     little-endian; CRC32C of the bytes
//
// `extent` is replaced only after `messages` is synced, and the source is told only of an `end` that is in it. So
// whatever follows the counted messages is an interrupted append, and anything wrong before that is damage.
namespace tailrace::postgres {

struct SpoolExtent {
    std::string identity;
    Lsn from{};
    WalPosition end;  // It holds every commit that starts in [from, end).
    std::uint64_t messages = 0;

    // True if it holds all that comes next for a log at `position`, and that is something.
    [[nodiscard]] bool continues(const std::string& source, Lsn position) const {
        return identity == source && from <= position && position < end.lsn;
    }
};

// Nothing if there is no spool, or its extent is damaged. Here and below, an empty `folder` has none.
std::optional<SpoolExtent> read_spool_extent(const std::filesystem::path& folder);
void discard_spool(const std::filesystem::path& folder);

// After a throw, only abandon() may be called.
class SpoolWriter {
public:
    // Replaces any spool in the folder.
    SpoolWriter(std::filesystem::path folder, std::string identity, const WalPosition& from);

    void append(std::string_view message);
    // The messages so far are whole transactions, and all that there is before `lsn`.
    void reach(Lsn lsn);
    // Makes all that was reached durable, and returns its end.
    Lsn sync();
    // Gives back the room of what was not synced.
    void abandon();

private:
    void write_block();

    const std::filesystem::path folder_;
    std::unique_ptr<File> file_;
    Buffer block_;
    SpoolExtent reached_;
    std::uint64_t appended_ = 0;
    std::uint64_t bytes_ = 0;
    std::uint64_t synced_bytes_ = 0;
    Lsn synced_end_;
};

class SpoolReader {
public:
    SpoolReader(const std::filesystem::path& folder, const SpoolExtent& extent);

    // Valid until the next call. Nothing at the end. Damage is a gap in the history.
    std::optional<std::string_view> next();

private:
    void read_block();

    const std::filesystem::path path_;
    const std::unique_ptr<File> file_;
    std::uint64_t left_;
    std::uint64_t next_byte_ = 0;
    std::string block_;
    Decoder messages_{{}};
};

}  // namespace tailrace::postgres
