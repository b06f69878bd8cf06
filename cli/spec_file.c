#include "cli/spec_file.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>
#include <unistd.h>

#include "cli/add_locks.h"
#include "cli/target.h"
#include "probe/spec.h"
#include "util/file.h"

#define SPEC_FILE_LIMIT (64UL << 20)
#define BLANKS " \t"

/* Windows editors write UTF-16, or a mark before UTF-8; old Mac ones end lines with CR. */
static struct error *to_plain_text(const char *path, struct text *text)
{
	if (str_starts(text->data, "\xff\xfe") || str_starts(text->data, "\xfe\xff")) {
		size_t room = text->length * 2, left = text->length;
		_free_ char *converted = xcalloc(1, room + 1);
		char *from = text->data, *to = converted;
		iconv_t converter = iconv_open("UTF-8", "UTF-16");

		if ((intptr_t)converter == -1)
			return error_errno(errno, "cannot read the UTF-16 in %s", path);
		iconv(converter, &from, &left, &to, &room);
		iconv_close(converter);
		if (left)
			return error_failed("%s is not valid UTF-16", path);
		text->length = 0;
		text_add_bytes(text, converted, to - converted);
	}
	if (strlen(text->data) != text->length)
		return error_failed("%s is not a text file", path);
	for (char *at = text->data; (at = strchr(at, '\r')); at++)
		*at = at[1] == '\n' ? ' ' : '\n';
	for (char *at = text->data; (at = strstr(at, "\xef\xbb\xbf"));)
		memset(at, ' ', 3);
	return NULL;
}

/* Cuts one word off *@rest. A backslash makes the next character plain. */
static char *cut_word(char **rest)
{
	char *word = *rest + strspn(*rest, BLANKS), *from = word, *to = word;

	while (*from && !strchr(BLANKS, *from)) {
		from += from[0] == '\\' && from[1];
		*to++ = *from++;
	}
	*rest = from + strspn(from, BLANKS);
	*to = '\0';
	return word;
}

static const struct option_info *line_option(const char *word)
{
	for (const struct option_info *info = target_options; info->name; info++)
		if ((info->letter && word[1] == info->letter && !word[2]) ||
		    str_equal(str_after(word, "--"), info->name))
			return info;
	return str_equal(word, "--locks") ? locks_options : NULL;
}

static bool same_options(const struct args *a, const struct args *b)
{
	for (size_t i = 0; i < a->options.count && i < b->options.count; i++)
		if (a->options.items[i].info != b->options.items[i].info ||
		    !str_equal(a->options.items[i].value, b->options.items[i].value))
			return false;
	return a->options.count == b->options.count;
}

static bool is_target_option(const struct option_info *info)
{
	for (const struct option_info *each = target_options; each->name; each++)
		if (each == info)
			return true;
	return false;
}

static struct error *read_line(char *line, const struct args *given, struct spec_file *file)
{
	struct spec_batch *last =
		file->batches.count ? &file->batches.items[file->batches.count - 1] : NULL;
	_cleanup_(args_free) struct args args = {};
	_spec_ struct spec spec = {};
	bool has_target = *line == '-';

	array_for_each(option, &given->options)
		if (!has_target || !is_target_option(option->info))
			array_push(&args.options, *option);
	while (*line == '-') {
		const char *word = cut_word(&line);
		const struct option_info *info = line_option(word);

		if (!info)
			return error_usage("%s cannot stand before a SPEC", word);
		strings_add(&file->values, info->value ? cut_word(&line) : NULL);
		array_push(
			&args.options,
			(struct given_option){ info, file->values.items[file->values.count - 1] });
	}
	TRY(spec_parse(line, &spec));
	if (!last || !same_options(&last->args, &args)) {
		last = array_push(&file->batches, (struct spec_batch){ args });
		args = (struct args){};
	}
	strings_add(&last->args.words, spec.text);
	return NULL;
}

/* A comment starts a line, or follows a blank: Rust's {closure#0} is part of a name. */
static void cut_comment(char *line)
{
	char *at = line;

	while ((at = strchr(at, '#')) && at > line && !strchr(BLANKS, at[-1]))
		at++;
	if (at)
		*at = '\0';
}

struct error *spec_file_read(const char *path, const struct args *args, struct spec_file *file)
{
	_text_ struct text text = {};
	int number = 0;

	TRY(str_equal(path, "-")
		    ? file_read_fd(STDIN_FILENO, "standard input", SPEC_FILE_LIMIT, &text)
		    : file_read(path, &text));
	TRY(to_plain_text(path, &text));
	for (char *rest = text.data, *line; (line = next_line(&rest));) {
		struct error *err;

		number++;
		cut_comment(line);
		line += strspn(line, BLANKS);
		err = *line ? read_line(line, args, file) : NULL;
		if (err)
			return error_wrap(err, "%s, line %d", path, number);
	}
	return file->batches.count ? NULL : error_failed("%s holds no SPEC", path);
}

void spec_file_free(struct spec_file *file)
{
	array_for_each(batch, &file->batches)
		args_free(&batch->args);
	array_free(&file->batches);
	strings_free(&file->values);
}

char *spec_file_line(const struct probe *probe)
{
	if (!probe->spec)
		return NULL;
	return xasprintf("%s%s%s", probe->target ?: "", probe->target ? " " : "", probe->spec);
}
