/* lprobe lines */
#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "cli/output.h"
#include "cli/target.h"
#include "symbols/elf/source.h"
#include "symbols/places/line.h"
#include "util/log.h"

/* How far past its last statement a function's closing brace is looked for. */
#define CLOSING_BRACE_REACH 40

struct request {
	struct spec spec;
	bool is_file;
	int from, to; /* after a function, counted from its first line */
};

/* Takes ":A", ":A-B" or ":A+COUNT" off the end, as perf probe --line does. */
static struct error *parse_request(const char *word, struct request *request)
{
	_free_ char *name = xstrdup(word);
	char *colon = strrchr(name, ':'), *end;
	long from = 0, to = INT_MAX / 2;

	if (colon && isdigit((unsigned char)colon[1])) {
		from = strtol(colon + 1, &end, 10);
		if (*end == '-' && isdigit((unsigned char)end[1]))
			to = strtol(end + 1, &end, 10);
		else if (*end == '+' && isdigit((unsigned char)end[1]) && from < to)
			to = from - 1 + strtol(end + 1, &end, 10) % to;
		if (*end || from > to || to > INT_MAX / 2)
			return error_usage("'%s' is no range of lines, such as 10-30 or 10+20",
					   colon + 1);
		*colon = '\0';
	}
	request->from = (int)from;
	request->to = (int)to;
	request->is_file = looks_like_source_file(name) && !strchr(name, '@');
	if (request->is_file) {
		request->spec.file = take(name);
		return NULL;
	}
	TRY(spec_parse(name, &request->spec));
	if (request->spec.is_return || request->spec.has_offset || request->spec.has_line ||
	    request->spec.arguments.count)
		return error_usage("lines takes FUNC[@FILE][:A-B] or FILE[:A-B]");
	return NULL;
}

static void request_free(struct request *request)
{
	spec_free(&request->spec);
}

static struct error *find_ranges(struct target *target, const struct request *request,
				 struct line_ranges *ranges)
{
	_array_ struct image_list images = {};
	_array_ struct place_list entries = {};

	if (request->is_file) {
		target->ops->images(target, &request->spec, &images);
		return lines_of_file(images.items, images.count, request->spec.file, ranges);
	}
	TRY(target_find(target, &(struct lookup){ &request->spec, false, PLACE_LIMIT }, &entries));
	return lines_of_functions(&entries, ranges);
}

static int last_line(const struct request *request, const struct line_range *range,
		     const struct strings *source)
{
	if (request->is_file)
		return MAX(range->last, (int)source->count);
	for (int line = range->last;
	     line <= (int)source->count && line < range->last + CLOSING_BRACE_REACH; line++)
		if (line > 0 && source->items[line - 1][0] == '}')
			return line;
	return range->last;
}

static void print_line(int line, int relative, bool probeable, const char *text)
{
	_text_ struct text shown = {};

	for (const char *at = text ?: ""; *at; at++)
		if (*at == '\t')
			text_printf(&shown, "%*s", 8 - (int)shown.length % 8, "");
		else
			text_add_bytes(&shown, at, 1);
	if (relative >= 0 && probeable)
		output_line("%6d %4d * %s", line, relative, text_string(&shown));
	else
		output_line("%6d %*s%c %s", line, relative >= 0 ? 5 : 0, "", probeable ? '*' : ' ',
			    text_string(&shown));
}

/* With @entries, adds to that array in place of printing. */
static void show_range(const struct request *request, const struct line_range *range,
		       const struct search_paths *paths, struct json_object *entries)
{
	_strings_ struct strings source = {};
	_cleanup_(error_freep) struct error *missing =
		source_read(paths, range->file, range->build_directory, &source);
	int base = request->is_file ? 0 : range->first,
	    last = MIN(last_line(request, range, &source), base + request->to);
	const int *next = range->probeable.items, *end = next + range->probeable.count;

	if (missing)
		log_note("Only line numbers can be shown: %s; %s.", missing->message,
			 missing->hint);
	if (!entries)
		output_line("%s, with * where a probe can go:", range->file);
	for (int line = MAX(base + request->from, 1); line <= last; line++) {
		const char *text = line <= (int)source.count ? source.items[line - 1] : NULL;
		struct json_object *entry;
		bool probeable;

		while (next < end && *next < line)
			next++;
		probeable = next < end && *next == line;
		if (!text && !probeable)
			continue;
		if (!entries) {
			print_line(line, request->is_file ? -1 : line - base, probeable, text);
			continue;
		}
		entry = json_push_object(entries);
		json_set_string(entry, "file", range->file);
		json_set_number(entry, "line", line);
		json_set_number_if(entry, "relative", !request->is_file, line - base);
		json_set_bool(entry, "probeable", probeable);
		json_set_string(entry, "text", text);
	}
}

static struct error *run_lines(const struct args *args)
{
	_json_ struct json_object *document = json_object_new_object();
	struct json_object *entries =
		args_flag(args, "json") ? json_set_array(document, "lines") : NULL;
	struct search_paths paths = search_paths_from_args(args);
	_cleanup_(target_freep) struct target *target = NULL;
	_cleanup_(line_ranges_free) struct line_ranges ranges = {};
	_cleanup_(request_free) struct request request = {};
	struct error *err;

	TRY(args_expect_words(args, 1, 1, "FUNC or FILE"));
	TRY(parse_request(args->words.items[0], &request));
	TRY(target_from_args(args, NEED_FILE, &target));
	err = find_ranges(target, &request, &ranges);
	if (err)
		return error_wrap(err, "cannot show %s", args->words.items[0]);
	array_for_each(range, &ranges)
		show_range(&request, range, &paths, entries);
	if (entries)
		output_json(document);
	return NULL;
}

COMMAND(lines) = {
	.name = "lines",
	.rank = 50,
	.summary = "Show the source lines that can be probed",
	.usage = "[OPTION...] FUNC[@FILE][:A-B] | FILE[:A-B]",
	.description =
		"Shows the source and marks the lines that can be probed. For a function, the\n"
		"second number is the LINE of FUNC:LINE, which counts from the function's first.",
	.examples = "lprobe lines --source-dir ~/linux vfs_read\nlprobe lines fs/namei.c:4500-4560",
	.options = { target_options, search_options },
	.run = run_lines,
};
