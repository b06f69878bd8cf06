/* The names that C++, Rust and Go give functions in their source, and how typed ones match them. */
#pragma once

#include "symbols/dwarf/debuginfo.h"

/* "ns::Class::method(int) const", or NULL if the symbol is not mangled. The caller frees it. */
char *demangle(const char *symbol);
/* A symbol's source name, without signature, version or compiler's suffix. The caller frees it. */
char *symbol_source_name(const char *symbol);
/* The name of a function's DIE, as demangle() would give it, or nearly. The caller frees it. */
char *die_source_name(Dwarf_Die *function);
/* What the symbol of a function's DIE is called, but for suffixes; or NULL. */
const char *die_symbol_name(Dwarf_Die *function);
/* Whether that is @symbol, if the suffixes of both are left out. */
bool die_is_named_like(Dwarf_Die *function, const char *symbol);
/* The length of a name without its signature. */
size_t name_without_signature(const char *name);
/* One spelling for what can be written in several ways. The caller frees it. */
char *name_normal(const char *name, bool with_templates);

/* What a user typed for a function. */
struct name_pattern {
	const char *typed;
	char *key;
	char *identifier; /* the last one in the name, which every match holds; or "" */
	bool is_go, is_glob, has_signature, has_templates;
	bool loose; /* outer scopes, and a signature's const, may have been left out */
};

/* @typed must outlive the pattern. */
void name_pattern_init(struct name_pattern *pattern, const char *typed, bool is_go);
void name_pattern_free(struct name_pattern *pattern);
bool name_pattern_matches(const struct name_pattern *pattern, const char *name);
/* False only if this mangled name cannot match: quicker than to demangle it. */
bool name_pattern_may_match(const struct name_pattern *pattern, const char *symbol);
