/* The operands of USDT markers, in AT&T syntax. */
#include <stdio.h>
#include <string.h>

#include "arch/x86_64.h"
#include "util/text.h"

/* "%eax" and "%al" are "ax". NULL for a register that a probe cannot read. */
static const char *whole_register(const char *name)
{
	if (*name++ != '%' || strlen(name) < 2)
		return NULL;
	for (int i = 0; i < arch_x86_64.register_count; i++) {
		const char *whole = arch_x86_64.registers[i].name, *rest = str_after(name, whole);

		if (rest && (!*rest || (!rest[1] && strchr("bwdl", *rest))))
			return whole;
		if (strchr("re", name[0]) && str_equal(name + 1, whole))
			return whole;
		if (whole[1] == 'x' && name[0] == whole[0] && strchr("lh", name[1]) && !name[2])
			return whole;
	}
	return NULL;
}

/* A sum of numbers and at most one symbol, such as "8+table" or "-16". */
static bool parse_sum(const char *text, struct marker_operand *operand)
{
	while (*text) {
		bool negative = *text == '-';
		const char *start = text + (negative || *text == '+');
		_free_ char *term = xstrndup(start, strcspn(start, "+-"));
		uint64_t number;

		text = start + strlen(term);
		if (parse_u64(term, 0, &number))
			operand->value = (int64_t)(operand->value + (negative ? -number : number));
		else if (*term && !negative && !operand->symbol && !strpbrk(term, "%:@$"))
			operand->symbol = take(term);
		else
			return false;
	}
	return true;
}

enum operand_kind x86_64_parse_operand(char *text, struct marker_operand *operand)
{
	char *base = strchr(text, '(');

	if (*text == '$')
		return parse_sum(text + 1, operand) && !operand->symbol ? OPERAND_CONSTANT
									: OPERAND_UNREADABLE;
	operand->register_name = whole_register(text);
	if (operand->register_name) {
		if (str_ends(text, "h"))
			snprintf(operand->type, sizeof(operand->type), "b8@8/16");
		return OPERAND_REGISTER;
	}
	if (base) {
		if (!str_ends(base, ")"))
			return OPERAND_UNREADABLE;
		base[strlen(base) - 1] = '\0';
		*base++ = '\0';
	}
	if (!parse_sum(text, operand))
		return OPERAND_UNREADABLE;
	if (operand->symbol)
		return !base || str_equal(base, "%rip") ? OPERAND_STATIC : OPERAND_UNREADABLE;
	operand->register_name = base ? whole_register(base) : NULL;
	return operand->register_name ? OPERAND_MEMORY : OPERAND_UNREADABLE;
}
