/* The operands of USDT markers: "x1", "5", "[x0]", "[sp, 16]" or "[x2, #:lo12:table+8]". */
#include <string.h>

#include "arch/aarch64.h"
#include "util/text.h"

static const char *whole_register(const char *name)
{
	uint64_t number;

	if (str_equal(name, "sp"))
		return arch_aarch64.registers[XSP].name;
	return (*name == 'x' || *name == 'w') && parse_u64(name + 1, 10, &number) && number < XSP
		       ? arch_aarch64.registers[number].name
		       : NULL;
}

static bool parse_number(const char *text, int64_t *value)
{
	uint64_t number;

	text += strspn(text, " #");
	if (!parse_u64(text + (*text == '-'), 0, &number))
		return false;
	*value = (int64_t)(*text == '-' ? -number : number);
	return true;
}

/* The register has only the page, so the symbol says all. */
static enum operand_kind parse_static(const char *text, struct marker_operand *operand)
{
	size_t length = strcspn(text, "+-");

	if (text[length] && !parse_number(text + length + (text[length] == '+'), &operand->value))
		return OPERAND_UNREADABLE;
	operand->symbol = xstrndup(text, length);
	return OPERAND_STATIC;
}

enum operand_kind aarch64_parse_operand(char *text, struct marker_operand *operand)
{
	char *offset = strchr(text, ',');

	if (str_equal(text, "xzr") || str_equal(text, "wzr") || parse_number(text, &operand->value))
		return OPERAND_CONSTANT;
	operand->register_name = whole_register(text);
	if (operand->register_name)
		return OPERAND_REGISTER;
	if (*text != '[' || !str_ends(text, "]"))
		return OPERAND_UNREADABLE;
	text[strlen(text) - 1] = '\0';
	if (offset)
		*offset++ = '\0';
	if (offset && strstr(offset, ":lo12:"))
		return parse_static(strstr(offset, ":lo12:") + strlen(":lo12:"), operand);
	operand->register_name = whole_register(text + 1);
	return operand->register_name && (!offset || parse_number(offset, &operand->value))
		       ? OPERAND_MEMORY
		       : OPERAND_UNREADABLE;
}
