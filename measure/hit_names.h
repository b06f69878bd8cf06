/* Names the addresses and stacks of hits, in the kernel and in programs. */
#pragma once

#include "measure/session.h"
#include "symbols/kernel/kernel.h"
#include "tracefs/reader.h"

struct hit_names;

/* It borrows @kernel, until the modules change. */
struct hit_names *hit_names_new(struct kernel *kernel);
void hit_names_free(struct hit_names *names);
/* Without this, an address in a program stays a number. */
struct error *hit_names_follow_programs(struct hit_names *names,
					const struct session_filters *tasks,
					const struct search_paths *paths);
/* Call it before each batch of hits, which must all be newer than the call before. */
void hit_names_update(struct hit_names *names);

/* The caller frees each name. */

/* An address_namer, whose context is a struct hit_names: "FUNC+0xOFFSET [MODULE]". */
char *hit_names_address(uint64_t address, void *context);
/* The function that a return address is in. @pid and @time_ns matter in a program. */
char *hit_names_caller(struct hit_names *names, uint64_t address, pid_t pid, uint64_t time_ns);
/* What event_reader_new() needs for the next function. */
struct sampled_registers hit_names_registers(void);
/* Adds the hit's frames, the kernel's and then the program's. */
void hit_names_stack(struct hit_names *names, const struct hit *hit, struct strings *frames);
