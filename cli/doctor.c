/* lprobe doctor */
#include <sys/utsname.h>

#include "cli/doctor_checks.h"
#include "cli/output.h"
#include "cli/show.h"
#include "cli/target.h"
#include "views/page.h"

#define FOUND_COLUMN 27

static const char *const status_names[] = { "ok", "limited", "blocked", "unknown" };

static void put_labelled(struct text_page *page, const char *label, const char *lines)
{
	_strings_ struct strings list = {};

	strings_split(&list, lines, "\n");
	array_for_each(line, &list) {
		page_put(page, STYLE_PLAIN, "%*s ", FOUND_COLUMN - 1,
			 line == list.items ? label : "");
		page_words_line(page, STYLE_PLAIN, FOUND_COLUMN, "%s", *line);
	}
}

static void print_table(const struct doctor *doctor, const struct utsname *system)
{
	static const enum style styles[] = { STYLE_GOOD, STYLE_HEADING, STYLE_BAD, STYLE_FAINT };
	_text_ struct text text = {};
	struct text_page page = page_start(&(struct view){ .colour = show_wants_colour() }, &text);

	page_words(&page, STYLE_HEADING, 2, "lprobe %s on Linux %s, %s", LPROBE_VERSION,
		   system->release, system->machine);
	page_gap(&page);
	array_for_each(check, doctor) {
		page_put(&page, styles[check->status], "%-9s", status_names[check->status]);
		page_put(&page, STYLE_PLAIN, "%-18s", check->name);
		page_words_line(&page, STYLE_PLAIN, FOUND_COLUMN, "%s", check->found);
		if (!check->hint)
			continue;
		put_labelled(&page, "so:", check->without);
		put_labelled(&page, "to mend:", check->hint);
	}
	fputs(text.data, stdout);
}

static void print_json(const struct doctor *doctor, const struct utsname *system, bool ready)
{
	_json_ struct json_object *document = json_object_new_object();
	struct json_object *checks;

	json_set_string(document, "lprobe_version", LPROBE_VERSION);
	json_set_string(document, "release", system->release);
	json_set_bool(document, "ready", ready);
	checks = json_set_array(document, "checks");
	array_for_each(check, doctor) {
		struct json_object *object = json_push_object(checks);

		json_set_string(object, "name", check->name);
		json_set_string(object, "status", status_names[check->status]);
		json_set_string(object, "found", check->found);
		json_set_string(object, "without", check->without);
		json_set_string(object, "cure", check->hint);
	}
	output_json(document);
}

static struct error *run_doctor(const struct args *args)
{
	struct search_paths paths = search_paths_from_args(args);
	_cleanup_(doctor_free) struct doctor doctor = {};
	_strings_ struct strings blocked = {};
	_free_ char *list = NULL;
	struct utsname system = {};

	TRY(args_expect_words(args, 0, 0, NULL));
	uname(&system);
	doctor_run(&doctor, &paths);
	array_for_each(check, &doctor)
		if (check->status == CHECK_BLOCKED)
			strings_add(&blocked, check->name);
	if (args_flag(args, "json"))
		print_json(&doctor, &system, !blocked.count);
	else
		print_table(&doctor, &system);
	list = strings_join(&blocked, ", ");
	return blocked.count ? error_failed("this machine is not ready: see %s", list) : NULL;
}

COMMAND(doctor) = {
	.name = "doctor",
	.rank = 120,
	.summary = "Say what this machine can and cannot do, and how to mend it",
	.usage = "[OPTION...]",
	.description =
		"Checks each permission, kernel feature and debug file that lprobe uses. For each\n"
		"lack it says what is lost, and what mends it. It changes no setting. The exit\n"
		"status is 1 if something stops lprobe placing kprobes or measuring contention.",
	.examples = "sudo lprobe doctor\n"
		    "sudo lprobe doctor --json --symfs /srv/debug",
	.options = { search_options },
	.run = run_doctor,
};
