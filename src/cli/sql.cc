#include "cli/row_output.h"
#include "cli/signals.h"
#include "control/topic_store.h"

namespace tailrace::cli {

Exit sql_command(const Arguments& arguments) {
    const OutputOptions output = to_output_options(arguments);
    const std::stop_token stop = stop_on_signal(Exit::failed);
    TopicStore store{DataDirectory{arguments.data}};
    try {
        const std::unique_ptr<RowStream> answer = store.sql(arguments.query, stop);
        // Most queries fail before their first rows, and then nothing is printed.
        Rows rows = answer->next();
        const std::unique_ptr<RowWriter> writer = print_rows(output, answer->schema());
        for (; rows; rows = answer->next()) writer->write(rows);
        writer->finish();
    } catch (const Stopped&) {
        if (stop.stop_requested()) return Exit::failed;
    }
    return Exit::done;
}

}  // namespace tailrace::cli
