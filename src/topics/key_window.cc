#include "topics/key_window.h"

#include <xxhash.h>

#include "base/encoding.h"
#include "topics/published_frame.h"

namespace tailrace {
namespace {

constexpr std::uint64_t state_version = 1;

}  // namespace

void KeyWindow::catch_up(const Log& log, Offset segment) {
    if (next_ == log.end()) {
        // An open reader would keep an earlier segment's space in use.
        if (reader_segment_ != segment) reader_.reset();
        return;
    }
    // Taken out meanwhile, so that after a throw the next call starts afresh.
    std::unique_ptr<LogReader> reader = std::move(reader_);
    if (!reader || reader_segment_ != segment) {
        load(log.last_restart_point());
        reader = log.read_from(segment);
        reader_segment_ = segment;
    }
    while (const std::optional<StoredFrame> frame = reader->next()) {
        if (frame->ends_entry) published(frame->offset, key_of(*frame));
    }
    check(next_ == log.end(), "the keys of a topic are behind its log");
    reader_ = std::move(reader);
}

void KeyWindow::published(Offset offset, std::string_view key) {
    if (next_ != offset) return;
    if (!key.empty()) remember(hash_of(key), offset);
    next_ = next(offset);
}

std::optional<Offset> KeyWindow::find(std::string_view key) const {
    const auto found = offsets_.find(hash_of(key));
    return found == offsets_.end() ? std::nullopt : std::optional{found->second};
}

std::string KeyWindow::restart_state() const {
    Buffer bytes;
    Encoder encoder{bytes};
    encoder.number(state_version);
    encoder.number(oldest_first_.size());
    for (const Hash& hash : oldest_first_) {
        bytes.put(hash.first);
        bytes.put(hash.second);
        encoder.number(offsets_.at(hash));
    }
    return std::string(bytes.view());
}

KeyWindow::Hash KeyWindow::hash_of(std::string_view key) {
    const XXH128_hash_t hash = XXH3_128bits(key.data(), key.size());
    return {hash.low64, hash.high64};
}

void KeyWindow::load(const RestartPoint& point) {
    next_.reset();
    offsets_.clear();
    oldest_first_.clear();
    if (!point.state.empty()) {
        Decoder decoder{point.state};
        decoder.expect_version(state_version, "a topic's restart point");
        const auto word = [&] { return tailrace::load<std::uint64_t>(decoder.take(sizeof(std::uint64_t)).begin()); };
        for (std::size_t left = decoder.count(); left > 0; --left) {
            const Hash hash{word(), word()};
            remember(hash, decoder.number<Offset>());
        }
    }
    next_ = point.offset;
}

void KeyWindow::remember(const Hash& hash, Offset offset) {
    if (!offsets_.emplace(hash, offset).second) return;
    oldest_first_.push_back(hash);
    if (oldest_first_.size() <= remembered_keys) return;
    offsets_.erase(oldest_first_.front());
    oldest_first_.pop_front();
}

}  // namespace tailrace
