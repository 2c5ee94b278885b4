#pragma once

#include <memory>
#include <optional>

#include "pipeline/recorder.h"
#include "pipeline/source.h"
#include "views/flow.h"
#include "views/result_shape.h"

namespace tailrace::views {

// The end of a view's dataflow. It holds back what the log does not have yet until publish(), and outlives the
// operators, so that a view which is built again sends only what differs.
class Result : public Operator {
public:
    static std::unique_ptr<Result> make(CachedStore& store, ResultShape shape);
    static std::unique_ptr<Result> restore(CachedStore& store, Decoder& saved);
    void save(Encoder& saved);
    // It must not be used again.
    void release() { store_.release(first_space_, spaces); }

    [[nodiscard]] const ResultShape& shape() const { return shape_; }
    // For one that has the same generation, and cells of the same types.
    void set_shape(ResultShape shape) { shape_ = std::move(shape); }

    Faults* faults = nullptr;
    const Intake* readers = nullptr;  // The views that read this one.

    // Takes what `before`, of the same generation, has published for its own.
    virtual void inherit(Result& before) = 0;
    // Only for a stream: takes these to have been published.
    void count_events(std::int64_t count) { rows.figures().rows += count; }
    // Rows that share their key with another.
    [[nodiscard]] virtual std::int64_t repeats() const { return 0; }
    virtual Faults::Fault repeat() { return {}; }

    [[nodiscard]] virtual bool has_news() const = 0;
    // Inside a transaction.
    virtual void publish(Recorder& recorder) = 0;
    // After a crash: the log has this batch, which was published after the state was saved. It comes once the inputs
    // have been read as far as they had been then.
    virtual void recall(const ChangeBatch& batch) = 0;

    // A copy is about to take the place of all that was published.
    virtual void begin_afresh() = 0;
    // The rows that `log` has before `end`.
    virtual void copy(const Log& log, Offset end, RowReceiver& rows) = 0;
    // The rows that it has now, in the order of the select list. Only a table has them.
    virtual void give_all(const Outlet& /*outlet*/) {}
    // Forgets the events that it has not published. Only a stream does.
    virtual void discard() {}

protected:
    static constexpr std::size_t spaces = 2;

    Result(CachedStore& store, ResultShape shape, Space first);

    void encode_row(std::string& row, Cells selected) const;
    void record(Recorder& recorder, Op op, std::string_view row, std::string_view before = {}) const;
    static void fill(std::span<ColumnBuilder> columns, std::string_view row);

    Shelf rows;  // Its figures count the view's rows, and a table's repeats.
    Shelf news;  // Its counter is a stream's runs, or 1 once a table has had a copy.

private:
    // Puts on its shelves what it has only in memory.
    virtual void spill() = 0;

    CachedStore& store_;
    ResultShape shape_;
    Space first_space_;
};

std::unique_ptr<Result> make_table_result(CachedStore& store, ResultShape shape, Space first);
std::unique_ptr<Result> make_stream_result(CachedStore& store, ResultShape shape, Space first);

}  // namespace tailrace::views
