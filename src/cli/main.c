/* The command line: parses, runs one operation, prints, and picks the exit status. */
#include <fcntl.h>
#include <stdio.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/complete.h"
#include "cli/help.h"
#include "cli/render/render.h"
#include "cli/terminal/signals.h"
#include "mcp/server.h"
#include "ops/writer.h"
#include "rpc/serve.h"

DEFINE_CLEANUP(tt_store *, tt_store_free)

/* For the verbs that run many commands. */
enum {
    WARM_BRANCHES = 64
};

struct program {
    struct consoles consoles;
    struct arguments arguments;
    struct op_request request;
    struct op_writer writer;
    int status; /* unless something fails */
};

static void program_free(struct program *program)
{
    op_writer_free(&program->writer);
    op_request_free(&program->request);
    arguments_free(&program->arguments);
    console_free(&program->consoles.out);
    console_free(&program->consoles.err);
}

/* A closed standard descriptor would be given to the next file opened, and output would land in the store.
 * The stand-in is opened the wrong way round, so that using it still fails. */
static int reserve_standard_fds(struct tt_error *error)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) < 0)
            return error_errno(error, "cannot open /dev/null");
    return 0;
}

static int finish_output(struct program *program, struct tt_error *error)
{
    console_flush(&program->consoles.out);
    return console_check(&program->consoles.out, error);
}

static int print_about(struct program *program, struct tt_error *error)
{
    const struct arguments *arguments = &program->arguments;
    struct console *out = &program->consoles.out;
    if (arguments->json) {
        AUTO_JSON json_t *about = NULL;
        if (arguments->help)
            TRY(help_describe(arguments->op, &about, error));
        else
            about = json_object();
        TRY(json_set(about, "version", json_string(tt_version()), error));
        json_add_to_buffer(&out->pending, about, 0);
        console_end_line(out);
    } else if (!arguments->help) {
        console_line(out, STYLE_PLAIN, "tasktrail %s", tt_version());
    } else if (arguments->op) {
        help_print_verb(out, arguments->op);
    } else {
        help_print_overview(out);
    }
    return finish_output(program, error);
}

static int add_json_line(void *console, const json_t *item, struct tt_error *error)
{
    return json_write(console_raw_sink(console), item, 0, "\n", error);
}

static int flush_json_lines(void *console, struct tt_error *error)
{
    return console_deliver(console, error);
}

static int run_for_program(struct program *program, struct op_call *call, json_t **out,
                           struct tt_error *error)
{
    if (program->request.is_live) {
        call->items = (struct item_sink){add_json_line, &program->consoles.out, flush_json_lines};
        return op_request_run(&program->request, call, out, error);
    }
    program->writer.request = &program->request;
    call->items = op_writer_item_sink(&program->writer);
    call->bytes = op_writer_byte_sink(&program->writer);
    TRY(op_request_run(&program->request, call, out, error));
    TRY(op_writer_finish(&program->writer, *out, error));
    console_end_line(&program->consoles.out);
    return 0;
}

static int run_for_person(struct program *program, struct op_call *call, json_t **out, struct tt_error *error)
{
    CLEANUP(render_close)
    struct renderer renderer = render_open(&program->request, &program->consoles.out, &program->consoles.err);
    call->items = render_item_sink(&renderer);
    call->bytes = render_byte_sink(&renderer);
    call->updates = render_update_sink(&renderer);
    TRY(op_request_run(&program->request, call, out, error));
    render_result(&renderer, *out);
    return 0;
}

static int run_as_command(struct program *program, struct op_call *call, struct tt_error *error)
{
    call->on_output = command_pass_output;
    call->output_context = &program->consoles;
    AUTO_JSON json_t *step = NULL;
    TRY(op_request_run(&program->request, call, &step, error));
    program->status = command_conclude(&program->consoles, step);
    return 0;
}

static int run_server(const struct op_request *request, const struct op_call *call, struct tt_error *error)
{
    const json_t *params = request->params;
    if (text_equal(request->op->name, "serve"))
        return rpc_serve(call->store, json_get_text(params, "socket"), call->cancel, error);
    return mcp_run(request, call, error);
}

static int run_request(struct program *program, struct tt_error *error)
{
    const struct op *op = program->request.op;
    struct console *err = &program->consoles.err;
    CLEANUP(tt_store_free_p) tt_store *store = NULL;
    tt_store_options options = {sizeof options,
                                .path = program->arguments.store,
                                .on_progress = err->has_cursor && op->run ? console_show_progress : NULL,
                                .context = err,
                                .program = "/proc/self/exe",
                                .warm_branches = op->cancellable ? WARM_BRANCHES : 0};
    const json_t *params = program->request.params;
    if (text_equal(op->name, "exec") && !json_get_bool(params, "trial") &&
        !json_get_bool(params, "background")) {
        options.exec_session = json_get_text(params, "session");
        options.exec_branch = json_get_text(params, "branch");
    }
    if (!op->storeless)
        TRY(tt_store_open(&options, &store, error));
    struct op_call call = {.store = store, .input_fd = STDIN_FILENO};
    if (op->runs_command || op->cancellable)
        TRY(signals_cancel_on_interrupt(&call.cancel, error));
    if (!op->run)
        return run_server(&program->request, &call, error);
    if (op->runs_command && !program->arguments.json)
        return run_as_command(program, &call, error);

    AUTO_JSON json_t *result = NULL;
    TRY((program->arguments.json ? run_for_program : run_for_person)(program, &call, &result, error));
    if (op->is_negative && op->is_negative(result))
        program->status = STATUS_NEGATIVE;
    TRY(finish_output(program, error));
    JSON_EACH(warning, json_object_get(result, "warnings"))
        console_note(err, STYLE_WARNING, "warning: %s", json_string_value(warning));
    return 0;
}

static int run(struct program *program, char *const *words, struct tt_error *error)
{
    struct arguments *arguments = &program->arguments;
    TRY(signals_ignore_write_failures(error));
    if (text_equal(words[0], TT_SUPERVISE_ARGUMENT)) {
        tt_cancel *cancel = NULL;
        TRY(signals_cancel_on_interrupt(&cancel, error));
        return tt_supervise(cancel, error);
    }
    if (text_equal(words[0], COMPLETE_ARGUMENT) && words[1]) {
        TRY(reserve_standard_fds(error));
        TRY(complete_line(words[1], &program->consoles.out, error));
        return finish_output(program, error);
    }
    TRY(arguments_parse(words, arguments, error));
    TRY(reserve_standard_fds(error));
    if (arguments->help || arguments->version)
        return print_about(program, error);
    const struct op *op = arguments->op;
    if (!op && arguments->json)
        return error_set(error, TT_INVALID, "no verb was given; 'tasktrail help' lists them");
    if (!op) {
        help_print_overview(&program->consoles.err);
        console_flush(&program->consoles.err);
        program->status = STATUS_ERROR;
        return 0;
    }
    if (arguments->json && json_get_bool(arguments->params, "csv"))
        return error_set(error, TT_INVALID, "--csv and --json exclude each other; give one");
    TRY(op_request_make(op, arguments->params, OP_COMMAND_LINE, &program->request, error));
    if (op->bytes_flag && !arguments->json)
        program->request.gives = OP_GIVES_BYTES;
    return run_request(program, error);
}

static void report_failure(struct program *program, const struct tt_error *failure)
{
    const struct arguments *arguments = &program->arguments;
    struct console *out = &program->consoles.out;
    bool reader_left = out->failure == EPIPE;
    bool written = arguments->json && op_writer_fail(&program->writer, failure, NULL) == 0;
    if (written)
        console_end_line(out);
    console_flush(out);
    bool unsaid = !reader_left && (!written || out->failure);
    if (unsaid && arguments->json && !out->has_written) {
        char start[64];
        (void)snprintf(start, sizeof start, "{\"error\":{\"code\":\"%s\",\"message\":\"",
                       tt_code_name(failure->code));
        console_last_words(out, start, failure, "\"}}\n");
    }
    struct console *err = &program->consoles.err;
    if (unsaid)
        console_note(err, STYLE_BAD, "%s", failure->message);
    if (unsaid && err->failure == ENOMEM)
        console_last_words(err, "tasktrail: ", failure, "\n");
}

static int status_of_failure(const struct arguments *arguments)
{
    if (arguments->op && arguments->op->cancellable && signals_received())
        return STATUS_SIGNAL_BASE + signals_received();
    if (!arguments->op || !arguments->op->runs_command)
        return STATUS_ERROR;
    return signals_received() && !arguments->json ? STATUS_SIGNAL_BASE + signals_received()
                                                  : STATUS_COMMAND_ERROR;
}

int main(int argc, char **argv)
{
    json_watch_allocations();
    CLEANUP(program_free)
    struct program program = {.consoles = {console_open(STDOUT_FILENO), console_open(STDERR_FILENO)}};
    program.writer.out = console_raw_sink(&program.consoles.out);
    struct tt_error error = {0};
    if (run(&program, argv + (argc > 0), &error) >= 0)
        return program.status;
    report_failure(&program, &error);
    return status_of_failure(&program.arguments);
}
