/* lprobe report */
#include <sys/stat.h>
#include <unistd.h>

#include "cli/saved.h"
#include "cli/show.h"
#include "recording/merge.h"

static bool input_is_given(void)
{
	struct stat status;

	return !fstat(STDIN_FILENO, &status) &&
	       (S_ISFIFO(status.st_mode) || S_ISREG(status.st_mode));
}

static struct error *run_report(const struct args *args)
{
	_cleanup_(recording_list_free) struct recording_list parts = {};
	_recording_ struct recording *merged = NULL;
	struct show show;

	TRY(args_expect_words(args, !input_is_given(), SIZE_MAX, "FILE"));
	TRY(saved_check_words(args));
	TRY(show_prepare(&show, args));
	if (!args->words.count)
		TRY(saved_load(args, "-", show.view.by, array_push(&parts, NULL)));
	array_for_each(path, &args->words) {
		TRY(saved_load(args, *path, show.view.by, array_push(&parts, NULL)));
	}
	if (parts.count > 1)
		merged = recording_merge(&parts);
	return show_recording(&show, merged ?: parts.items[0]);
}

COMMAND(report) = {
	.name = "report",
	.rank = 90,
	.summary = "Show or merge saved recordings, on any machine",
	.usage = "[OPTION...] FILE...",
	.description =
		"Shows a recording made with `lprobe contention -o FILE`, in any view. It needs\n"
		"only the file: not root, and not the kernel that was measured. Several files\n"
		"are added up. A file may be compressed with gzip, and - is standard input.\n"
		"A filter that the file cannot answer is refused.",
	.examples = "lprobe report night.json\n"
		    "lprobe report --lock inode.i_rwsem --stack --hist night.json\n"
		    "lprobe report --format html night.json > night.html\n"
		    "lprobe report --by worst night.json\n"
		    "lprobe report --format trace night.json > for-perfetto.json\n"
		    "lprobe report -o fleet.json.gz hosts/*.json",
	.options = { show_options, saved_options },
	.run = run_report,
};
