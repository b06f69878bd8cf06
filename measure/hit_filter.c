#include "measure/hit_filter.h"

#include <errno.h>
#include <string.h>

#define BLANKS " \t\n"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define DEPTH_LIMIT 64
#define PATTERN_LIMIT 63

struct parser {
	const char *at;
	struct hit_filter *filter;
	int depth;
};

static bool accept(struct parser *parser, const char *sign)
{
	parser->at += strspn(parser->at, BLANKS);
	if (!str_starts(parser->at, sign))
		return false;
	parser->at += strlen(sign);
	return true;
}

static struct error *expected(const struct parser *parser, const char *what)
{
	return *parser->at ? error_usage("%s is missing before '%s'", what, parser->at)
			   : error_usage("%s is missing at its end", what);
}

static void negate(struct verdicts *verdicts)
{
	for (size_t i = 0; i < sizeof(verdicts->bits); i++)
		verdicts->bits[i] = ~verdicts->bits[i];
}

static struct error *parse_operand(struct parser *parser, struct comparison *comparison)
{
	const char *end;

	comparison->is_quoted = accept(parser, "\"") || accept(parser, "'");
	end = comparison->is_quoted ? strchr(parser->at, parser->at[-1])
				    : parser->at + strcspn(parser->at, BLANKS "()&|");
	if (!end || (end == parser->at && !comparison->is_quoted))
		return expected(parser, end ? "a value" : "a closing quote");
	comparison->operand = xstrndup(parser->at, end - parser->at);
	parser->at = end + comparison->is_quoted;
	return NULL;
}

static struct error *parse_comparison(struct parser *parser, struct verdicts *verdicts)
{
	static const struct {
		const char *sign;
		uint64_t relations;
	} operators[] = {
		{ "==", RELATION_EQUAL },
		{ "!=", RELATION_EQUAL },
		{ "<=", RELATION_BELOW | RELATION_EQUAL },
		{ ">=", RELATION_ABOVE | RELATION_EQUAL },
		{ "<", RELATION_BELOW },
		{ ">", RELATION_ABOVE },
		{ "&", RELATION_SHARES_BITS },
		{ "~", 0 },
		{ "!~", 0 },
	};
	size_t length = strspn(parser->at, NAME_CHARACTERS), number = parser->filter->count, i = 0;
	struct comparison *comparison;

	if (!length)
		return expected(parser, "an argument's name");
	if (number == HIT_TESTS)
		return error_usage("here it can have up to %d comparisons", HIT_TESTS);
	comparison = array_push(parser->filter,
				(struct comparison){ .field = xstrndup(parser->at, length) });
	parser->at += length;
	while (i < ARRAY_SIZE(operators) && !accept(parser, operators[i].sign))
		i++;
	if (i == ARRAY_SIZE(operators))
		return expected(parser, "a comparison");
	comparison->relations = operators[i].relations;
	*verdicts = (struct verdicts){};
	for (unsigned int passed = 0; passed < 1 << HIT_TESTS; passed++)
		verdicts->bits[passed / 8] |= (passed >> number & 1) << passed % 8;
	if (*operators[i].sign == '!')
		negate(verdicts);
	return parse_operand(parser, comparison);
}

static struct error *parse_list(struct parser *parser, bool is_any, struct verdicts *verdicts);

static struct error *parse_term(struct parser *parser, struct verdicts *verdicts)
{
	bool negated = false;

	while (accept(parser, "!"))
		negated = !negated;
	if (!accept(parser, "(")) {
		TRY(parse_comparison(parser, verdicts));
	} else {
		if (++parser->depth > DEPTH_LIMIT)
			return error_usage("its brackets nest too deep");
		TRY(parse_list(parser, true, verdicts));
		if (!accept(parser, ")"))
			return expected(parser, "a )");
		parser->depth--;
	}
	if (negated)
		negate(verdicts);
	return NULL;
}

/* Terms with && between them; or with @is_any, such lists with || between them. */
static struct error *parse_list(struct parser *parser, bool is_any, struct verdicts *verdicts)
{
	memset(verdicts, is_any ? 0 : 0xff, sizeof(*verdicts));
	do {
		struct verdicts next = {};

		TRY(is_any ? parse_list(parser, false, &next) : parse_term(parser, &next));
		for (size_t i = 0; i < sizeof(next.bits); i++)
			verdicts->bits[i] = is_any ? verdicts->bits[i] | next.bits[i]
						   : verdicts->bits[i] & next.bits[i];
	} while (accept(parser, is_any ? "||" : "&&"));
	return NULL;
}

struct error *hit_filter_parse(const char *text, struct hit_filter *filter)
{
	struct parser parser = { text, filter, 0 };
	struct error *err = parse_list(&parser, true, &filter->verdicts);

	if (!err && *parser.at)
		err = expected(&parser, "&& or ||");
	return err ? error_wrap(err, "malformed filter '%s'", text) : NULL;
}

void hit_filter_free(struct hit_filter *filter)
{
	array_for_each(comparison, filter) {
		free(comparison->field);
		free(comparison->operand);
	}
	array_free(filter);
}

static bool read_number(const struct comparison *comparison, __u64 *number)
{
	char *end;

	errno = 0;
	*number = strtoull(comparison->operand, &end, 0);
	return !comparison->is_quoted && !errno && !*end;
}

bool comparison_is_numeric(const struct comparison *comparison)
{
	return read_number(comparison, &(__u64){ 0 });
}

/* The length of the part of a glob that matches one character. */
static size_t glob_step(const char *glob)
{
	const char *first = glob + 1 + (glob[1] == '!');
	const char *close = *glob == '[' && *first ? strchr(first + 1, ']') : NULL;

	return close ? (size_t)(close + 1 - glob) : 1U + (*glob == '\\' && glob[1]);
}

static struct error *compile_pattern(const char *pattern, bool is_glob, struct hit_test *test)
{
	test->end = 1;
	for (size_t length = 1; *pattern; pattern += length) {
		_free_ char *step = xstrndup(pattern, length = is_glob ? glob_step(pattern) : 1);

		if (is_glob && *step == '*') {
			test->stars |= test->end;
			continue;
		}
		if (test->end >> PATTERN_LIMIT)
			return error_usage(
				"here a text can have up to %d characters; ~ and * shorten it",
				PATTERN_LIMIT);
		test->end <<= 1;
		for (size_t byte = 1; byte < ARRAY_SIZE(test->next); byte++) {
			const char alone[] = { (char)byte, '\0' };

			if (is_glob ? glob_matches(step, alone) : *step == *alone)
				test->next[byte] |= test->end;
		}
	}
	return NULL;
}

struct error *comparison_compile(const struct comparison *comparison, bool is_text,
				 struct hit_test *test)
{
	test->relations = comparison->relations;
	if (!is_text)
		return read_number(comparison, &test->number) && comparison->relations
			       ? NULL
			       : error_usage("%s is a number, and is compared with one",
					     comparison->field);
	if (comparison->relations & ~RELATION_EQUAL)
		return error_usage("%s is a text, which takes ==, != and ~", comparison->field);
	return compile_pattern(comparison->operand, !comparison->relations, test);
}
