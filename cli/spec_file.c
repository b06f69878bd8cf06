#include "cli/spec_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cli/add_locks.h"
#include "cli/target.h"
#include "probe/spec.h"
#include "util/encoding.h"
#include "util/file.h"

#define SPEC_FILE_LIMIT (64UL << 20)
#define BLANKS " \t"

/* Old Mac editors end lines with CR, and files that were joined have marks in the middle. */
static struct error *to_plain_text(const char *path, struct text *text)
{
	struct error *err = text_decode(text);

	if (err)
		return error_wrap(err, "cannot read %s", path);
	if (strlen(text->data) != text->length)
		return error_failed("%s is not a text file", path);
	for (char *at = text->data; (at = strchr(at, '\r')); at++)
		*at = at[1] == '\n' ? ' ' : '\n';
	for (char *at = text->data; (at = strstr(at, UTF8_BYTE_ORDER_MARK));)
		memset(at, ' ', strlen(UTF8_BYTE_ORDER_MARK));
	return NULL;
}

/* The quote that closes one at the start of @text, or NULL. Inside a word, a quote is plain. */
static char *closing_quote(char *text)
{
	return *text == '"' || *text == '\'' ? strchr(text + 1, *text) : NULL;
}

/* Cuts one word off *@rest. It may be quoted, or a backslash makes the next character plain. */
static char *cut_word(char **rest)
{
	char *word = *rest + strspn(*rest, BLANKS), *from = word, *to = word;
	char *quote = closing_quote(word);

	if (quote) {
		to += quote - word - 1;
		memmove(word, word + 1, to - word);
		from = quote + 1;
	}
	while (*from && !strchr(BLANKS, *from)) {
		from += from[0] == '\\' && from[1];
		*to++ = *from++;
	}
	*rest = from + strspn(from, BLANKS);
	*to = '\0';
	return word;
}

/* As on the command line, a long name may be cut short. No two of these start alike. */
static bool spells(const char *word, size_t length, const struct option_info *info)
{
	if (word[1] != '-')
		return info->letter && word[1] == info->letter;
	return length > 2 && !strncmp(word + 2, info->name, length - 2);
}

static const struct option_info *line_option(const char *word, size_t length)
{
	for (const struct option_info *info = target_options; info->name; info++)
		if (spells(word, length, info))
			return info;
	return spells(word, length, locks_options) ? locks_options : NULL;
}

/* Cuts -x FILE, -xFILE, --exec FILE or --exec=FILE off *@rest. */
static struct error *cut_option(char **rest, struct spec_file *file, struct given_option *option)
{
	char *word = *rest;
	bool is_long = word[1] == '-';
	size_t length = is_long ? strcspn(word, BLANKS "=") : strnlen(word, 2);
	const struct option_info *info = line_option(word, length);
	const char *value;

	if (!info)
		return error_hint(
			error_usage("%s cannot stand before a SPEC", cut_word(rest)),
			"only -m, -x, -p and --locks can; give others on the command line");
	if (!info->value && word[length] == '=')
		return error_usage("--%s takes no value", info->name);
	*rest += length + (is_long && word[length] == '=');
	value = info->value ? cut_word(rest) : NULL;
	if (value && !*value)
		return error_usage("--%s needs a value: %s", info->name, info->value);
	*rest += strspn(*rest, BLANKS);
	*option = (struct given_option){ info, *array_push(&file->values, xstrdup(value)) };
	return NULL;
}

/* A SPEC that was copied from a command line comes in quotes. */
static char *unquote(char *spec)
{
	char *quote = closing_quote(spec);

	if (!quote || quote[1 + strspn(quote + 1, BLANKS)])
		return spec;
	*quote = '\0';
	return spec + 1;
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
	struct args *last =
		file->batches.count ? &file->batches.items[file->batches.count - 1] : NULL;
	_cleanup_(args_free) struct args args = {};
	_spec_ struct spec spec = {};
	bool has_target = *line == '-', whole_module;

	array_for_each(option, &given->options)
		if (!has_target || !is_target_option(option->info))
			array_push(&args.options, *option);
	while (*line == '-')
		TRY(cut_option(&line, file, array_push(&args.options, (struct given_option){})));
	/* As `add -m MODULE --locks`, which takes all of the module's functions. */
	whole_module = !*line && args_flag(&args, "locks") && args_value(&args, "module");
	TRY(spec_parse(whole_module ? "*" : unquote(line), &spec));
	if (!last || !same_options(last, &args)) {
		last = array_push(&file->batches, args);
		args = (struct args){};
	}
	strings_add(&last->words, spec.text);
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
	bool piped = str_equal(path, "-");
	const char *name = piped ? "standard input" : path;
	_close_ int fd = piped ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	_text_ struct text text = {};
	int number = 0;

	if (fd < 0)
		return error_errno(errno, "cannot open %s", name);
	TRY(file_read_fd(fd, name, SPEC_FILE_LIMIT, &text));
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
		args_free(batch);
	array_free(&file->batches);
	strings_free(&file->values);
}

char *spec_file_line(const struct probe *probe)
{
	if (!probe->spec)
		return NULL;
	return xasprintf("%s%s%s", probe->target ?: "", probe->target ? " " : "", probe->spec);
}
