#include "connectors/kafka/log_reader.h"

#include <fmt/format.h>
#include <lz4.h>

#include <algorithm>

#include "base/error_code.h"

namespace tailrace::kafka {
namespace {

using namespace std::chrono_literals;

// After this long at the end, a reader gives its consumer back, so that an idle sink costs the brokers nothing.
constexpr auto idle_after = 2s;

std::shared_ptr<char[]> aligned_bytes(std::size_t size) {
    auto words = std::make_shared_for_overwrite<std::uint64_t[]>((size / sizeof(std::uint64_t)) + 1);
    char* const start = reinterpret_cast<char*>(words.get());
    return {std::move(words), start};
}

class TopicReader final : public LogReader {
public:
    TopicReader(std::shared_ptr<LogTopic> topic, Offset offset, std::int64_t position, std::stop_token stop)
        : topic_(std::move(topic)), stop_(std::move(stop)), offset_(offset), position_(position) {}

    std::optional<StoredFrame> next() override {
        if (offset_ >= mark_.end.offset) mark_ = topic_->mark();
        if (offset_ >= mark_.end.offset) {
            if (frames_ && Clock::now() - last_read_ > idle_after) frames_.reset();
            return std::nullopt;
        }
        StoredFrame frame = fetch();
        if (frame.offset != offset_ || frame.index != index_)
            throw topic_->damage(fmt::format("entry {} is missing, or a part of it", std::to_underlying(offset_)));
        if (offset_ >= mark_.epoch_since && frame.epoch != mark_.end.epoch)
            throw topic_->damage(
                fmt::format("entry {} is not the one that was committed", std::to_underlying(offset_)));
        position_ = frames_->position();
        last_read_ = Clock::now();
        index_ = frame.ends_entry ? 0 : index_ + 1;
        if (frame.ends_entry) offset_ = tailrace::next(offset_);
        return frame;
    }

    bool wait(Clock::duration timeout, const std::stop_token& stop) override {
        return offset_ < mark_.end.offset ||
               topic_->wait_until([&](const LogMark& mark) { return mark.end.offset > offset_; }, timeout, stop);
    }

private:
    StoredFrame fetch() {
        while (true) {
            try {
                if (!frames_) frames_.emplace(*topic_, position_);
                FetchedFrame fetched = frames_->next(stop_, offset_);
                if (!fetched.is_restart) return std::move(fetched.frame);
            } catch (const Error& error) {
                frames_.reset();
                if (error.code() != error_code::offset_out_of_range) throw;
                go_on_after_retention();
            } catch (...) {
                frames_.reset();
                throw;
            }
        }
    }

    // Our position may lie before entries that we would have passed over anyway.
    void go_on_after_retention() {
        topic_->refresh(stop_);
        const LogPoint first = topic_->first_point();
        if (first.offset > offset_ || first.position <= position_ || index_ > 0) throw topic_->freed(offset_);
        position_ = first.position;
    }

    const std::shared_ptr<LogTopic> topic_;
    const std::stop_token stop_;
    Offset offset_;
    std::uint32_t index_ = 0;
    std::int64_t position_;
    LogMark mark_;  // When last asked.
    std::optional<FrameFetch> frames_;
    Clock::time_point last_read_;
};

}  // namespace

FrameFetch::FrameFetch(const LogTopic& topic, std::int64_t position, Isolation isolation)
    : topic_(topic),
      fetch_(topic.brokers(), topic.name(), frames_partition, position, isolation),
      position_(position) {}

FetchedFrame FrameFetch::next(const std::stop_token& stop, Offset first) {
    const std::vector<Strays> strays = topic_.mark().strays;
    std::string gathered;
    while (true) {
        const Consumer::Message message = fetch_.next(stop);
        if (std::ranges::any_of(strays, [&](const Strays& some) { return some.include(message->offset); })) continue;
        const auto damage = [&](std::string_view fault) {
            return topic_.damage(fmt::format("the message at Kafka offset {} {}", message->offset, fault));
        };
        PieceKey key;
        try {
            key = decode_piece_key(bytes_at(message->key, message->key_len).value_or(""));
        } catch (const Error& error) {
            throw damage("cannot be read: " + error.message());
        }
        const local_log::FrameHeader& header = key.frame;
        if (header.offset < first) continue;
        std::string_view stored = bytes_at(message->payload, message->len).value_or("");
        if (key.start != gathered.size() || key.start + stored.size() > header.stored_bytes)
            throw damage("does not follow the one before it");
        if (stored.size() < header.stored_bytes) stored = gathered.append(stored);
        if (stored.size() < header.stored_bytes) continue;
        if (local_log::checksum(stored) != header.stored_checksum) throw damage("ends a frame with a wrong checksum");

        std::shared_ptr<char[]> payload = aligned_bytes(header.payload_bytes);
        const int size = static_cast<int>(header.payload_bytes);
        if (!header.compressed) {
            std::ranges::copy(stored, payload.get());
        } else if (LZ4_decompress_safe(stored.data(), payload.get(), static_cast<int>(stored.size()), size) != size) {
            throw damage("ends a frame that does not decompress");
        }
        position_ = message->offset + 1;
        return {{header.offset, header.epoch, header.ends_entry, header.time, std::move(payload), header.payload_bytes,
                 header.index},
                key.is_restart};
    }
}

std::unique_ptr<LogReader> open_reader(std::shared_ptr<LogTopic> topic, Offset offset, std::int64_t position,
                                       std::stop_token stop) {
    return std::make_unique<TopicReader>(std::move(topic), offset, position, std::move(stop));
}

}  // namespace tailrace::kafka
