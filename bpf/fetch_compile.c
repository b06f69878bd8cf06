#include "bpf/fetch_compile.h"

#include <string.h>

#include "arch/arch.h"

#define WORD sizeof(uint64_t)

static struct error *unknown(const char *text)
{
	return error_new(ERROR_UNSUPPORTED, "a BPF program cannot fetch %s", text);
}

static void set_register(struct fetch *fetch, int number)
{
	fetch->base = FETCH_REGISTER;
	fetch->constant = arch_running()->registers[number].pt_regs_index * WORD;
}

/* Moves on to the memory at @offset from the value so far. */
static struct error *dereference(struct fetch *fetch, int64_t offset)
{
	if (fetch->load_count == FETCH_LOADS || offset != (int32_t)offset)
		return error_new(ERROR_UNSUPPORTED,
				 "a BPF program follows up to %d pointers, within 2 GiB of each",
				 FETCH_LOADS);
	if (fetch->in_memory)
		fetch->loads[fetch->load_count++] = fetch->offset;
	fetch->in_memory = true;
	fetch->offset = (int32_t)offset;
	return NULL;
}

static bool numbered(const char *text, const char *prefix, uint64_t *number)
{
	return str_starts(text, prefix) && parse_u64(text + strlen(prefix), 10, number) &&
	       *number <= UINT16_MAX;
}

static struct error *compile_argument(uint64_t index, const struct fetch_setting *setting,
				      struct fetch *fetch)
{
	const struct arch *arch = arch_running();

	if (setting->after_return) {
		fetch->base = FETCH_SAVED;
		fetch->constant = index * WORD;
		return NULL;
	}
	if (index < arch->argument_count) {
		set_register(fetch, arch->arguments[index]);
		return NULL;
	}
	set_register(fetch, arch->stack_pointer);
	return dereference(fetch,
			   (int64_t)((index - arch->argument_count) * WORD) + arch->frame_at_entry);
}

static struct error *compile_variable(const char *text, const struct fetch_setting *setting,
				      struct fetch *fetch)
{
	const struct arch *arch = arch_running();
	uint64_t number;

	if (numbered(text, "$arg", &number) && number)
		return compile_argument(number - 1, setting, fetch);
	if (numbered(text, "$stack", &number)) {
		set_register(fetch, arch->stack_pointer);
		return dereference(fetch, (int64_t)(number * WORD));
	}
	if (str_equal(text, "$comm") || str_equal(text, "$COMM")) {
		fetch->base = FETCH_COMM;
		fetch->is_text = true;
		return dereference(fetch, 0);
	}
	if (str_equal(text, "$retval") || str_equal(text, "$retval2"))
		set_register(fetch, arch->results[str_ends(text, "2")]);
	else if (str_equal(text, "$stack"))
		set_register(fetch, arch->stack_pointer);
	else if (str_equal(text, "$record"))
		fetch->base = FETCH_RECORD;
	else if (numbered(text, "$dynamic", &number))
		*fetch = (struct fetch){ .base = FETCH_DYNAMIC, .constant = number };
	else
		return unknown(text);
	return NULL;
}

static struct error *compile_register(const char *text, struct fetch *fetch)
{
	const struct arch *arch = arch_running();

	if (str_equal(text + 1, arch->program_counter)) {
		fetch->base = FETCH_REGISTER;
		fetch->constant = arch->program_counter_index * WORD;
		return NULL;
	}
	for (int number = 0; number < arch->register_count; number++) {
		if (str_equal(text + 1, arch->registers[number].name)) {
			set_register(fetch, number);
			return NULL;
		}
	}
	return unknown(text);
}

/* "@ADDRESS" or "@SYMBOL[+|-OFFSET]" */
static struct error *compile_static(const char *text, const struct fetch_setting *setting,
				    struct fetch *fetch)
{
	size_t length = strcspn(text + 1, "+-");
	_free_ char *name = xstrndup(text + 1, length);
	_array_ struct ksym_list found = {};
	uint64_t address;

	if (!parse_u64(name, 0, &address)) {
		if (!setting->kernel)
			return unknown(text);
		kallsyms_named(kernel_kallsyms(setting->kernel), name, &found);
		if (found.count != 1 || !found.items[0]->address.value)
			return error_new(ERROR_UNSUPPORTED,
					 "the address of %s is not known: it is hidden, or its "
					 "module is not loaded",
					 name);
		address = found.items[0]->address.value;
	}
	fetch->constant = address;
	return dereference(fetch, strtoll(text + 1 + length, NULL, 0));
}

static struct error *compile_place(const char *text, const struct fetch_setting *setting,
				   struct fetch *fetch)
{
	_free_ char *inner = NULL;
	int64_t offset;
	char *end;

	if (*text == '$')
		return compile_variable(text, setting, fetch);
	if (*text == '%')
		return compile_register(text, fetch);
	if (*text == '@')
		return compile_static(text, setting, fetch);
	if (*text == '\\') {
		fetch->constant = strtoull(text + 1, &end, 0);
		return *end || end == text + 1 ? unknown(text) : NULL;
	}
	if (*text != '+' && *text != '-')
		return unknown(text);
	/* Whether memory is the kernel's shows in its address, so a "u" adds nothing. */
	offset = (int64_t)strtoull(text + 1 + (text[1] == 'u'), &end, 0);
	if (*end != '(' || !str_ends(end, ")") || offset < 0)
		return unknown(text);
	inner = xstrndup(end + 1, strlen(end) - 2);
	TRY(compile_place(inner, setting, fetch));
	return dereference(fetch, *text == '-' ? -offset : offset);
}

static struct error *compile_type(const char *type, struct fetch *fetch)
{
	const char *bracket = strchr(type, '['), *at = strchr(type, '@'),
		   *slash = strchr(type, '/');
	unsigned long bits = strtoul(slash ? slash + 1 : type + 1, NULL, 10);
	unsigned long length = bracket ? strtoul(bracket + 1, NULL, 10) : 0;

	fetch->is_text = strstr(type, "string") != NULL;
	if (fetch->is_text)
		return bracket ? unknown(type) : fetch->in_memory ? NULL : dereference(fetch, 0);
	if (str_starts(type, "char"))
		bits = 8;
	else if (str_starts(type, "sym"))
		bits = 64;
	else
		fetch->is_signed = *type == 's';
	fetch->size = bits / 8;
	fetch->width = at ? strtoul(type + 1, NULL, 10) : bits;
	fetch->shift = at ? strtoul(at + 1, NULL, 10) : 0;
	fetch->length = length;
	if (!fetch->size || bits > 64 || !fetch->width || fetch->shift + fetch->width > 64 ||
	    length > UINT8_MAX || (length && !fetch->in_memory))
		return unknown(type);
	return NULL;
}

struct error *fetch_compile(const char *text, const struct fetch_setting *setting,
			    struct fetch *fetch)
{
	const char *colon = strchr(text, ':');
	_free_ char *place = xstrndup(text, strcspn(text, ":"));

	*fetch = (struct fetch){};
	TRY(compile_place(place, setting, fetch));
	fetch->in_program = setting->in_program && fetch->base != FETCH_COMM;
	return compile_type(colon ? colon + 1 : fetch->is_text ? "string" : "x64", fetch);
}
