#include <fmt/format.h>

#include "base/error_code.h"
#include "base/report.h"
#include "base/text.h"
#include "cli/commands.h"
#include "control/topic_store.h"
#include "formats/input.h"
#include "topics/names.h"

namespace tailrace::cli {
namespace {

InputOptions to_input_options(const Arguments& arguments) {
    InputOptions options{
        .add_columns = arguments.add_columns, .encoding = arguments.encoding, .delimiter = arguments.delimiter};
    if (arguments.format == "csv") options.format = InputFormat::csv;
    if (arguments.format == "json") options.format = InputFormat::json;
    if (arguments.format == "parquet") options.format = InputFormat::parquet;
    if (arguments.format && !options.format) {
        throw Error{ErrorKind::usage, "--format is unknown", "Give csv, json or parquet."};
    }
    if (arguments.decimal_mark == "." || arguments.decimal_mark == ",")
        options.decimal_mark = arguments.decimal_mark->front();
    if (arguments.decimal_mark && !options.decimal_mark) {
        throw Error{ErrorKind::usage, "--decimal-mark is unknown", "Give '.' or ','."};
    }
    options.header_line = parse_number<std::uint64_t>(arguments.header_line.value_or(""));
    if (arguments.header_line && options.header_line.value_or(0) == 0) {
        throw Error{ErrorKind::usage, "--header-line is not a line", "Give its number, counted from 1."};
    }
    if (arguments.empty_rows == "skip") options.empty_rows = EmptyRows::skip;
    if (arguments.empty_rows == "keep") options.empty_rows = EmptyRows::keep;
    if (arguments.empty_rows && !options.empty_rows) {
        throw Error{ErrorKind::usage, "--empty-rows is unknown", "Give skip or keep."};
    }
    return options;
}

void make_topic(TopicStore& store, const std::string& name, const RowSchema& schema) {
    try {
        store.define(name, schema, {}, {});
        report::info(fmt::format("Made topic {}.", name));
    } catch (const Error& error) {
        // Another process has just made it, and these rows may fit all the same.
        if (error.code() != error_code::already_exists) throw;
    }
}

}  // namespace

Exit publish_command(const Arguments& arguments) {
    InputOptions input = to_input_options(arguments);
    TopicRetention retention;
    if (arguments.topic_age) retention.age = parse_duration(*arguments.topic_age, "--retain-age");
    if (arguments.topic_size) retention.bytes = parse_size(*arguments.topic_size, "--retain-size");
    check_plain_name(arguments.topic, "topic");

    TopicStore store{DataDirectory{arguments.data}};
    if (const auto topic = store.find_registered(arguments.topic)) input.columns = topic->columns();
    std::string last_note;
    input.on_note = [&](const std::string& note) {
        if (std::exchange(last_note, note) != note) report::info(note);
    };
    const auto read = open_rows(arguments.file, input);
    if (input.columns && arguments.add_columns) store.add_columns(arguments.topic, *read(), {});
    const std::unique_ptr<RowStream> rows = read();
    if (!input.columns) make_topic(store, arguments.topic, rows->schema());
    const Offset offset = store.publish(arguments.topic, *rows, {.idempotency_key = arguments.key});
    report::output(fmt::format("{}\n", std::to_underlying(offset)));
    if (retention.age || retention.bytes) {
        store.define(arguments.topic, store.find(arguments.topic).topic->columns(), retention, {});
    }
    return Exit::done;
}

}  // namespace tailrace::cli
