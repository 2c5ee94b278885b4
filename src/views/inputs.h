#pragma once

#include <map>
#include <set>

#include "topics/registry.h"
#include "views/site.h"
#include "views/source_input.h"

namespace tailrace::views {

using DeskOf = decltype(SourceOptions::desk_of);

// All the logs that views read, by Inlet::log().
class Inputs {
public:
    using OnTableChange = std::function<void(const std::string& source, TableId)>;

    Inputs(const Site& site, CachedStore& store, OnTableChange on_table_change);

    void save(Encoder& out) const;
    // Leaves out those whose logs do not go on from where they were. False if there was one.
    bool restore(Decoder& in);
    // The same, with only their places.
    void outline(Encoder& out) const;
    bool open_as_outlined(Decoder& in);
    // Lets go of those too. True if there was one, or if a topic has new columns.
    bool look_for_changes();

    [[nodiscard]] World world() const;
    // Starts on each log that is new to it at that log's end, and fills the new mirrors.
    void open(const std::set<Inlet>& inlets, const std::stop_token& stop);
    void keep_only(const std::set<Inlet>& inlets);

    // Each is null if there is none.
    [[nodiscard]] Input* find(const Inlet& inlet) const;
    [[nodiscard]] SourceInput* source(const std::string& name) const;
    [[nodiscard]] Mirror* mirror(const Inlet& inlet) const;
    [[nodiscard]] std::vector<Input*> all() const;
    [[nodiscard]] std::vector<std::string> sources() const;

    [[nodiscard]] Places places() const;
    [[nodiscard]] Places ends() const;
    // How long ago the oldest entry that has not been read was written.
    [[nodiscard]] Clock::duration lag() const;
    void wait(Clock::duration timeout, Clock::duration pace, const std::stop_token& stop);
    // As SourceInput's.
    bool see_to_copies(const DeskOf& desk_of);
    // Has each source keep its log from the present place, or from that of `earlier`.
    void note_needs(const Places& earlier) const;

private:
    // Null unless the log goes on from `cursor`. Without one it starts at the log's end.
    std::unique_ptr<Input> open_topic(const std::string& name, const std::optional<Cursor>& cursor);
    std::unique_ptr<SourceInput> open_source(const std::string& name, const std::optional<Cursor>& cursor,
                                             std::optional<CaptureState> state = {});
    void close(const std::string& name);

    const Site& site_;
    CachedStore& store_;
    OnTableChange on_table_change_;
    TopicRegistry registry_;
    std::map<std::string, std::unique_ptr<Input>> inputs_;
};

}  // namespace tailrace::views
