#include "cli/view_commands.h"

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/report.h"
#include "base/text.h"
#include "change/arrow_support.h"
#include "cli/connectors.h"
#include "cli/row_output.h"
#include "cli/signals.h"
#include "control/view_source.h"

namespace tailrace::cli {
namespace {

void print_operators(const std::vector<views::OperatorLine>& lines, const Arguments& arguments) {
    std::array<arrow::StringBuilder, 2> texts;
    std::array<arrow::Int64Builder, 3> numbers;
    for (const views::OperatorLine& line : lines) {
        // A table would put leading spaces in quotes.
        std::string kind = line.kind;
        for (std::size_t at = 0; kind[at] == ' '; at += 2) kind[at] = '.';
        must(texts[0].Append(kind));
        must(texts[1].Append(line.detail));
        must(numbers[0].Append(line.rows));
        must(numbers[1].Append(line.bytes));
        must(numbers[2].Append(static_cast<std::int64_t>(line.late_rows)));
    }
    const RowSchema schema = arrow::schema({{"operator", arrow::utf8()},
                                            {"detail", arrow::utf8()},
                                            {"rows", arrow::int64()},
                                            {"bytes", arrow::int64()},
                                            {"late_rows", arrow::int64()}});
    arrow::ArrayVector arrays;
    for (arrow::StringBuilder& column : texts) arrays.push_back(must(column.Finish()));
    for (arrow::Int64Builder& column : numbers) arrays.push_back(must(column.Finish()));
    const std::unique_ptr<RowWriter> writer = print_rows(to_output_options(arguments), schema);
    writer->write(arrow::RecordBatch::Make(schema, std::ssize(lines), arrays));
    writer->finish();
}

}  // namespace

bool await_views(const ViewEditor& editor, const std::vector<std::string>& names) {
    bool are_sound = true;
    for (const views::ViewStatus& view : editor.settle()) {
        if (!std::ranges::contains(names, view.name)) continue;
        const bool is_sound = view.state != views::ViewState::stopped && view.state != views::ViewState::failed;
        const std::string state = fmt::format("view {} is {}{}{}", view.name, to_text(view.state),
                                              view.message.empty() ? "" : ": ", view.message);
        if (view.state == views::ViewState::streaming) {
            report::info(fmt::format("View {} has {}.", view.name,
                                     counted(static_cast<std::uint64_t>(view.rows), view.is_stream ? "event" : "row")));
        } else if (is_sound) {
            report::warning(state, view.remedy);
        } else {
            report::error({ErrorKind::needs_person, state, view.remedy});
        }
        are_sound &= is_sound;
    }
    return are_sound;
}

Exit run_statement(const views::Statement& statement, const Arguments& arguments, const std::stop_token& stop) {
    const ViewEditor editor{DataDirectory{arguments.data}, &resolve_address, stop};
    const std::string& name = statement.view.name;
    if (statement.kind == views::Statement::Kind::explain) {
        print_operators(editor.explain(statement.view), arguments);
        return Exit::done;
    }
    const bool drops = statement.kind == views::Statement::Kind::drop;
    const auto takers = drops ? sinks_taking(DataDirectory{arguments.data}, name) : std::vector<std::string>{};
    bool has_changed = false;
    editor.edit([&](views::Definitions& definitions) { has_changed = apply_statement(statement, definitions); });
    if (!has_changed) {
        report::info(drops ? "There is no such view." : fmt::format("There is a view {} already.", name));
        return Exit::done;
    }
    if (!await_views(editor, {name})) return Exit::failed;
    if (!drops) return Exit::done;
    report::info("Dropped " + name + ".");
    for (const std::string& sink : takers)
        report::warning(fmt::format("sink {} takes view {}", sink, name),
                        "Take the view out of that sink's `from`, and out of any file that defines it.");
    return Exit::done;
}

bool is_view(const Arguments& arguments, const std::string& name) {
    return views::DefinitionFile{arguments.data}.read().find(name) != nullptr;
}

Exit set_view_paused(const Arguments& arguments, bool is_paused) {
    const DataDirectory directory{arguments.data};
    const std::string name = arguments.name.value_or("");
    if (!arguments.tables.empty()) throw Error{ErrorKind::usage, "--table is for a sink", "Leave it out."};
    const ViewEditor editor{directory, &resolve_address, stop_on_signal(Exit::failed)};
    editor.edit([&](views::Definitions& definitions) {
        views::ViewDefinition* view = definitions.find(name);
        if (view == nullptr) throw Error{ErrorKind::needs_person, "the view has just been dropped"};
        view->is_paused = is_paused;
        if (!is_paused) ++view->attempt;
    });
    const bool is_running = directory.in_use();
    if (is_running && !await_views(editor, is_paused ? std::vector<std::string>{} : std::vector{name}))
        return Exit::failed;
    report::info(is_paused
                     ? fmt::format("Paused {0}. It keeps its result until `tailrace resume {0}`.", name)
                     : fmt::format("Resumed {}.{}", name, is_running ? "" : " It goes on when tailrace next runs."));
    return Exit::done;
}

}  // namespace tailrace::cli
