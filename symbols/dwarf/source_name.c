#include "symbols/dwarf/source_name.h"

#include <ctype.h>
#include <dwarf.h>
#include <setjmp.h>
#include <string.h>

#include "symbols/dwarf/type.h"

/* Keeps out libiberty's allocators, which have the names of ours. The demanglers use none. */
#define LIBIBERTY_H
#include <libiberty/ansidecl.h>
#include <libiberty/demangle.h>

#define ANONYMOUS "(anonymous namespace)"
#define NESTING_LIMIT 64
/* A mangled name can refer to itself so often that its text would fill the memory. */
#define DEMANGLED_LIMIT 32768

static bool is_word(char character)
{
	return isalnum((unsigned char)character) || character == '_' || character & 0x80;
}

static size_t word_length(const char *at)
{
	size_t length = 0;

	while (is_word(at[length]))
		length++;
	return length;
}

struct demangling {
	struct text text;
	jmp_buf too_long;
};

static void add_piece(const char *piece, size_t size, void *argument)
{
	struct demangling *demangling = argument;

	if (demangling->text.length + size > DEMANGLED_LIMIT)
		longjmp(demangling->too_long, 1);
	text_add_bytes(&demangling->text, piece, size);
}

static bool run_demanglers(const char *symbol, struct demangling *demangling)
{
	if (setjmp(demangling->too_long))
		return false;
	if (rust_demangle_callback(symbol, DMGL_NO_OPTS, add_piece, demangling))
		return true;
	demangling->text.length = 0;
	return cplus_demangle_v3_callback(symbol, DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP,
					  add_piece, demangling);
}

char *demangle(const char *symbol)
{
	struct demangling demangling;
	char *name;

	if (!str_starts(symbol, "_Z") && !str_starts(symbol, "_R"))
		return NULL;
	demangling.text = (struct text){};
	if (!run_demanglers(symbol, &demangling)) {
		text_free(&demangling.text);
		return NULL;
	}
	name = text_take(&demangling.text);
	for (char *tag, *end; (tag = strstr(name, "[abi:")) && (end = strchr(tag, ']'));)
		memmove(tag, end + 1, strlen(end + 1) + 1);
	return name;
}

char *symbol_source_name(const char *symbol)
{
	_free_ char *plain = xstrndup(symbol, strcspn(symbol, "@"));
	char *name;

	plain[symbol_base_length(plain)] = '\0';
	name = demangle(plain);
	if (!name)
		return take(plain);
	name[name_without_signature(name)] = '\0';
	return name;
}

static void add_scopes(struct text *name, Dwarf_Die *function)
{
	Dwarf_Die declaration = die_origin(function), next;
	_free_ Dwarf_Die *scopes = NULL;

	if (die_follow(&declaration, DW_AT_specification, &next))
		declaration = next;
	/* The first is the function, and the last its unit. */
	for (int i = dwarf_getscopes_die(&declaration, &scopes) - 2; i > 0; i--) {
		int tag = dwarf_tag(&scopes[i]);

		if (tag != DW_TAG_lexical_block)
			text_printf(name, "%s::",
				    dwarf_diename(&scopes[i])
					    ?: tag == DW_TAG_namespace ? ANONYMOUS
								       : "{unnamed}");
	}
}

static void add_signature(struct text *name, Dwarf_Die *function)
{
	Dwarf_Die origin = die_origin(function);
	const char *separator = "";

	text_add(name, "(");
	die_for_each_child(child, &origin) {
		_free_ char *type = NULL;

		if (dwarf_tag(&child) != DW_TAG_formal_parameter ||
		    dwarf_hasattr_integrate(&child, DW_AT_artificial))
			continue;
		type = type_format(type_strip(type_of_die(&child)));
		text_printf(name, "%s%s", separator, type);
		separator = ", ";
	}
	text_add(name, ")");
}

static const char *linkage_name(Dwarf_Die *function)
{
	Dwarf_Attribute value;

	return dwarf_formstring(
		dwarf_attr_integrate(function, DW_AT_linkage_name, &value)
			?: dwarf_attr_integrate(function, DW_AT_MIPS_linkage_name, &value));
}

const char *die_symbol_name(Dwarf_Die *function)
{
	return linkage_name(function) ?: dwarf_diename(function);
}

bool die_is_named_like(Dwarf_Die *function, const char *symbol)
{
	const char *name = die_symbol_name(function);
	size_t length = symbol_base_length(symbol);

	return name && symbol_base_length(name) == length && !strncmp(name, symbol, length);
}

char *die_source_name(Dwarf_Die *function)
{
	const char *plain = dwarf_diename(function), *linked = linkage_name(function);
	_free_ char *base = linked ? xstrndup(linked, symbol_base_length(linked)) : NULL;
	char *demangled = base ? demangle(base) : NULL;
	struct text name = {};
	Dwarf_Die unit;
	int language;

	language = dwarf_srclang(dwarf_diecu(function, &unit, NULL, NULL));
	if (demangled || !plain || language_is_c(language) || language == DW_LANG_Go)
		return demangled ?: xstrdup(plain);
	/* gcc gives no linkage name to a function that only its own file can call. */
	add_scopes(&name, function);
	text_add(&name, plain);
	if (language != DW_LANG_Rust)
		add_signature(&name, function);
	return text_take(&name);
}

size_t name_without_signature(const char *name)
{
	const char *at = strrchr(name, ')');
	int depth = 0;

	if (!at || at[1 + strspn(at + 1, " &constvlaie")])
		return strlen(name);
	for (; at > name; at--) {
		depth += (*at == ')') - (*at == '(');
		if (!depth)
			break;
	}
	if (at == name || (at - name >= 8 && str_starts(at - 8, "operator()")))
		return strlen(name);
	return at - name;
}

/* Spells an operator's sign in letters, so that it is no bracket and no wildcard. */
static const char *add_operator_sign(struct text *key, const char *at)
{
	size_t length;

	at += strspn(at, " ");
	length = str_starts(at, "()") || str_starts(at, "[]") ? 2 : strspn(at, "+-*/%^&|~!=<>,");
	/* In "operator+<int>", the last one opens the template's arguments. */
	if (length > 1 && at[length - 1] == '<' && is_word(at[length]))
		length--;
	while (length--)
		text_printf(key, "_%02x", *at++);
	return at;
}

/* Leaves out blanks and what need not be typed, and puts each const after its type. */
static char *tidy(const char *at)
{
	static const char *const unsaid[] = { (ANONYMOUS "::"), "__cxx11::", "__1::", "struct ",
					      "class ",		"enum ",     "union " };
	bool owes_const[NESTING_LIMIT] = {};
	struct text key = {};
	size_t depth = 0;

	while (*at) {
		size_t length = word_length(at) ?: 1, skipped = 0;
		char last = key.length ? key.data[key.length - 1] : '\0';

		for (size_t i = 0; i < ARRAY_SIZE(unsaid); i++)
			skipped = str_starts(at, unsaid[i]) ? strlen(unsaid[i]) : skipped;
		if (str_starts(at, "const ") && last && strchr("(<,", last)) {
			owes_const[depth % NESTING_LIMIT] = true;
			skipped = length;
		}
		if (*at == ' ' || skipped || (last == '(' && str_starts(at, "void)"))) {
			at += skipped ?: length;
			continue;
		}
		if (strchr("*&,)>", *at) && owes_const[depth % NESTING_LIMIT]) {
			text_add(&key, is_word(last) ? " const" : "const");
			owes_const[depth % NESTING_LIMIT] = false;
		}
		depth += (*at == '(' || *at == '<') - (depth && (*at == ')' || *at == '>'));
		if (is_word(last) && is_word(*at))
			text_add(&key, " ");
		text_add_bytes(&key, at, length);
		at += length;
		if (length == strlen("operator") && str_starts(at - length, "operator"))
			at = add_operator_sign(&key, at);
	}
	return text_take(&key);
}

/* Where the > is that closes the < at @at; or the end. */
static const char *template_end(const char *at)
{
	for (int depth = 0; *at; at++) {
		depth += (*at == '<') - (*at == '>' && at[-1] != '-');
		if (!depth)
			break;
	}
	return at;
}

/* Rust's "<Type as Trait>::method" and "<Type>::method" become "Type::method". */
static char *without_templates(const char *name)
{
	const char *end = name + name_without_signature(name), *at = name;
	struct text plain = {};
	bool in_type = *at == '<';

	for (at += in_type; at < end; at++) {
		if (in_type && (*at == '>' || str_starts(at, " as ") || str_starts(at, "as "))) {
			at = template_end(name);
			in_type = false;
		} else if (*at == '<' || str_starts(at, "::<")) {
			at = template_end(strchr(at, '<'));
		} else {
			text_add_bytes(&plain, at, 1);
		}
	}
	text_add(&plain, end);
	return text_take(&plain);
}

char *name_normal(const char *name, bool with_templates)
{
	static const char spelt_out[] =
		"std::basic_string<char,std::char_traits<char>,std::allocator<char>>";
	_free_ char *key = tidy(name);

	for (char *found; (found = strstr(key, spelt_out));) {
		const char *rest = found + strlen(spelt_out);
		char *end = stpcpy(found, is_word(*rest) ? "std::string " : "std::string");

		memmove(end, rest, strlen(rest) + 1);
	}
	return with_templates ? take(key) : without_templates(key);
}

/* The * of a pointer, in a signature, a template or a Go receiver, is no wildcard. */
static char *as_glob(const char *typed, bool is_go, bool *has_wildcard)
{
	struct text glob = {};
	int depth = 0;

	for (const char *at = typed; *at; at++) {
		bool is_sign = !is_go && at - typed >= 8 && str_starts(at - 8, "operator");
		bool is_plain = is_go ? *at == '[' || (at > typed && at[-1] == '(')
				      : depth > 0 || is_sign || str_starts(at, "[]");

		depth += (*at == '(' || *at == '<') - (*at == ')' || *at == '>');
		if (strchr("*?[", *at) && is_plain)
			text_add(&glob, "\\");
		*has_wildcard |= strchr("*?[", *at) && !is_plain;
		text_add_bytes(&glob, at, 1);
	}
	return text_take(&glob);
}

static char *last_identifier(const char *name)
{
	_free_ char *plain = name_normal(name, false);
	const char *last;

	plain[name_without_signature(plain)] = '\0';
	last = strrchr(plain, ':') ? strrchr(plain, ':') + 1 : plain;
	last += *last == '~';
	return xstrdup(last[word_length(last)] || strstr(name, "operator") ? "" : last);
}

void name_pattern_init(struct name_pattern *pattern, const char *typed, bool is_go)
{
	_free_ char *demangled = demangle(typed);

	*pattern = (struct name_pattern){ .typed = typed, .is_go = is_go };
	pattern->key = as_glob(typed, is_go, &pattern->is_glob);
	pattern->identifier =
		pattern->is_glob || is_go ? xstrdup("") : last_identifier(demangled ?: typed);
	if (pattern->is_glob)
		return;
	free(pattern->key);
	pattern->key = is_go ? xstrdup(typed) : name_normal(typed, true);
	pattern->has_signature = !is_go && typed[name_without_signature(typed)];
	pattern->has_templates = memchr(pattern->key, '<', name_without_signature(pattern->key));
}

void name_pattern_free(struct name_pattern *pattern)
{
	free(pattern->key);
	free(pattern->identifier);
}

/* A generic function has a copy for each shape: main.Max[go.shape.int_0]. */
static bool go_name_matches(const struct name_pattern *pattern, const char *name)
{
	const char *open = strchr(name, '['), *close = strrchr(name, ']');
	const char *last_directory = memrchr(name, '/', strcspn(name, "[("));
	_free_ char *plain = open && close > open
				     ? xasprintf("%.*s%s", (int)(open - name), name, close + 1)
				     : NULL;

	return str_equal(pattern->key, plain) ||
	       (pattern->loose && last_directory && str_equal(pattern->key, last_directory + 1));
}

static bool key_matches(const struct name_pattern *pattern, const char *key)
{
	size_t length = strlen(key), wanted = strlen(pattern->key);

	return str_equal(key, pattern->key) ||
	       (pattern->loose && length > wanted && key[length - wanted - 1] == ':' &&
		str_ends(key, pattern->key));
}

bool name_pattern_matches(const struct name_pattern *pattern, const char *name)
{
	_free_ char *key = NULL;
	size_t length;

	if (pattern->is_glob) {
		key = xstrndup(name, pattern->is_go ? strlen(name) : name_without_signature(name));
		return glob_matches(pattern->key, key) ||
		       (strchr(pattern->key, '(') && glob_matches(pattern->key, name));
	}
	if (str_equal(pattern->typed, name))
		return true;
	if (pattern->is_go)
		return go_name_matches(pattern, name);
	if (!strpbrk(name, ":(<"))
		return false;
	key = name_normal(name, pattern->has_templates);
	length = name_without_signature(key);
	if (!pattern->has_signature)
		key[length] = '\0';
	else if (pattern->loose && key[length] && str_ends(pattern->key, ")"))
		strrchr(key, ')')[1] = '\0';
	return key_matches(pattern, key);
}

bool name_pattern_may_match(const struct name_pattern *pattern, const char *symbol)
{
	/* Some of the standard library's classes are abbreviated, and Rust encodes Unicode. */
	return strstr(symbol, pattern->identifier) || str_starts(symbol, "_ZNS") ||
	       str_starts(symbol, "_ZNKS") || pattern->identifier[0] & 0x80;
}
