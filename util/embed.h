/* Files of the source tree as strings. The object's rule in mk/ must name the file too. */
#pragma once

#define EMBED(name, path)                                                             \
	__asm__(".pushsection .rodata\n.hidden " #name "\n" #name ": .incbin \"" path \
		"\"\n.byte 0\n.popsection");                                          \
	extern const char name[] __attribute__((visibility("hidden"))) /* NOLINT(*-parentheses) */
