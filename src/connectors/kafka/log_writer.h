#pragma once

#include <memory>

#include "connectors/kafka/log_topic.h"
#include "log/compressor.h"
#include "log/local_log.h"

namespace tailrace::kafka {

// Fences the topic's last writer as it opens.
class TopicWriter final : public LogWriter {
public:
    TopicWriter(std::shared_ptr<LogTopic> topic, LocalLogOptions options, std::stop_token stop);

    void append(std::string_view payload, bool ends_entry, Timestamp time) override;
    void sync() override;
    [[nodiscard]] bool wants_restart_point() const override;
    void add_restart_point(std::string_view state) override;

    // True if it has not failed, and all that it was given is durable.
    [[nodiscard]] bool is_settled() const { return !failure_ && !is_open_; }
    // For a copy of another log. The first is for an empty one, and add_restart_point() follows.
    void start_at(const Cursor& cursor, Timestamp time);
    void use_epoch(Epoch epoch) { epoch_ = epoch; }

private:
    using Failure = Owned<rd_kafka_error_t, rd_kafka_error_destroy>;

    [[nodiscard]] bool hangs(int partition);
    void end_hanging(int partition);
    template <typename Work>
    void guarded(Work work);
    std::uint64_t send_frame(local_log::FrameHeader place, std::string_view payload, bool ends_entry, bool is_restart);
    void send(int partition, std::string_view key, std::string_view value);
    void commit();
    void transact(const std::function<rd_kafka_error_t*()>& call) { transact(call, stop_); }
    void transact(const std::function<rd_kafka_error_t*()>& call, const std::stop_token& stop);
    [[noreturn]] void fail(rd_kafka_resp_err_t code, std::string_view detail = {});

    const std::shared_ptr<LogTopic> topic_;
    const LocalLogOptions options_;
    const std::stop_token stop_;
    const std::size_t largest_message_;
    std::optional<rd_kafka_resp_err_t> refusal_;
    std::int64_t next_position_ = 0;  // After the last frame that was delivered.
    Client client_;
    local_log::Compressor compressor_;
    std::optional<Error> failure_;

    Epoch epoch_;
    LogMark mark_;  // As the next commit will have it.
    bool is_open_ = false;
    std::uint32_t index_ = 0;  // Of the next frame in its entry.
};

}  // namespace tailrace::kafka
