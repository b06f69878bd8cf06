/* Picks the command, runs it, and turns its error into an exit status. */
#include "cli/args.h"
#include "cli/descriptors.h"
#include "cli/output.h"
#include "util/interrupt.h"
#include "util/namespaces.h"

static struct error *run_command(const struct command *command, int argc, char **argv)
{
	_cleanup_(args_free) struct args args = {};

	TRY(args_parse(command, argc, argv, &args));
	if (args_flag(&args, "help")) {
		command_print_help(command, stdout);
		return NULL;
	}
	output_start(args_flag(&args, "verbose"));
	descriptors_allow_many();
	return command->run(&args);
}

static struct error *run(int argc, char **argv)
{
	bool wants_help = str_equal(argv[1], "--help") || str_equal(argv[1], "-h");
	const struct command *command;
	struct error *err;

	if (str_equal(argv[1], "--version") || str_equal(argv[1], "version")) {
		output_line("lprobe %s", LPROBE_VERSION);
		return NULL;
	}
	err = command_find(wants_help ? "help" : argv[1], &command);
	if (err)
		return error_hint(err, "`lprobe --help` lists the commands");
	err = run_command(command, argc, argv);
	if (err && err->code == ERROR_USAGE && !err->hint)
		return error_hint(err, "see `lprobe %s --help`", command->name);
	return err;
}

static void do_nothing(int number _unused_)
{
}

/* A write then fails, and does not kill. Unlike SIG_IGN, a handler is not passed on to COMMAND. */
static void survive(int number)
{
	if (signal(number, do_nothing) == SIG_IGN)
		signal(number, SIG_IGN);
}

int main(int argc, char **argv)
{
	_cleanup_(error_freep) struct error *err = NULL, *unwritten = NULL;

	namespaces_settle();
	on_out_of_memory(output_out_of_memory);
	survive(SIGPIPE);
	survive(SIGXFSZ);
	if (argc < 2) {
		commands_print_help(stderr);
		return 2;
	}
	err = run(argc, argv);
	unwritten = output_finish();
	err = err ?: take(unwritten);
	if (err)
		output_error(err);
	output_finish_messages();
	/* All is cleared up, and a shell or systemd should see what ended it. */
	if (err && err->code == ERROR_INTERRUPTED && interrupt_pending())
		interrupt_allow();
	return !err ? 0 : err->code == ERROR_USAGE ? 2 : 1;
}
