#pragma once

#include <map>
#include <string>
#include <vector>

#include "views/inputs.h"
#include "views/view.h"

namespace tailrace::views {

// The views, wired to their inputs and to one another. It compiles, builds and takes them down; when their rows go to
// the log is the engine's business. Driven by one thread.
class Network {
public:
    Network(const Site& site, CachedStore& store, const Recorder& recorder, std::stop_token stop);

    void save(Encoder& out);
    // False if the log of an input does not go on from there.
    bool restore(Decoder& in);
    // As those two, but without any row. These are worked out again from the logs, of which `log` is the views' own,
    // with the first round since the outline at `next_round`.
    void outline(Encoder& out);
    void rebuild(Decoder& in, const Log& log, Offset next_round);

    // Takes the definitions that are wanted.
    void define(const std::vector<ViewDefinition>& wanted);
    // Notices logs that are gone, and topics with new columns.
    void look_at_inputs();
    // Has those that were refused compiled again.
    void try_again() { needs_compiling_ = true; }
    [[nodiscard]] bool needs_compiling() const { return needs_compiling_; }
    // Compiles what needs it, and builds what is ready. True if the state must be saved before anything is published.
    bool bring_up_to_date();
    // As read_in_time_order().
    bool read(const Places& ends, const std::function<bool()>& goes_on);

    // Each after those that it reads.
    [[nodiscard]] std::vector<View*> in_order();
    View* find(TableId table);
    Inputs& inputs() { return inputs_; }
    // The input that keeps it from being built or published, in words, with the source that could change that.
    struct Wait {
        std::string reason;
        std::string source;
        std::optional<Error> refusal;
    };
    [[nodiscard]] std::optional<Wait> awaited_input(const Compiled& view) const;
    // False while some source has yet to say what tables it has.
    [[nodiscard]] bool knows_all_tables() const { return knows_all_tables_; }

private:
    static void encode_places_of(const View& view, Encoder& out);
    static void decode_places_of(View& view, Decoder& in);
    // Tells the results that are tables what `log` has of them before `end`. Returns those that it has whole.
    std::set<TableId> recall_tables(const Log& log, Offset end);

    [[nodiscard]] std::set<Inlet> inlets_in_use() const;
    [[nodiscard]] std::optional<std::vector<Column>> columns_of(const Inlet& inlet) const;
    [[nodiscard]] bool fits(const Compiled& view) const;
    [[nodiscard]] bool is_as_wanted(const Compiled& built) const;
    CompiledPtr compile_again(const std::vector<ViewDefinition>& definitions, const World& world);
    void compile();
    void check_built(const std::function<bool(const View&)>& is_affected);
    void on_table_change(const std::string& source, TableId table);
    void attach(View& view, CompiledPtr compiled, Space first);
    void take_down(View& view);
    void take_down_broken();
    void wire(Flow& flow, const std::vector<View*>& views);
    void rewire();

    // These are in filling.cc.
    // The view that is a stream, if the inlet is its events in the views' own log.
    [[nodiscard]] const View* logged_stream(const Inlet& inlet) const;
    [[nodiscard]] bool is_in_log_as_wanted(const View& view) const;
    [[nodiscard]] ResultShape shape_after(const ResultShape& before, const Compiled& view) const;
    [[nodiscard]] ResultShape next_shape(const View& view) const;
    [[nodiscard]] std::optional<Error> loss_in_rebuilding(const View& view) const;
    bool begin_building(View& view);
    void fill(const std::vector<View*>& views, bool goes_on_publishing);
    bool build_what_is_ready();

    CachedStore& store_;
    const Recorder& recorder_;
    const std::stop_token stop_;
    Inputs inputs_;
    Flow flow_;
    std::map<std::string, View> views_;
    bool needs_compiling_ = true;
    bool knows_all_tables_ = true;
    bool has_changed_ = false;
};

}  // namespace tailrace::views
