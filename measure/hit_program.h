/*
 * The BPF side of a run of `trace` or `count`: open it, start it, stop it, close it. It loads none
 * of the programs and tables that measure waits.
 */
#pragma once

#include "bpf/aggregator.h"
#include "measure/hit_layouts.h"
#include "probe/temp_probes.h"

struct hit_program;

/* Loads and attaches. Its own probes are among @temp_probes, which must outlive it. */
struct error *hit_program_open(const struct hit_request *request, struct kernel *kernel,
			       const struct tracefs *tracefs, struct temp_probes *temp_probes,
			       struct hit_program **opened);
void hit_program_close(struct hit_program *program);
DEFINE_CLEANUP(struct hit_program *, hit_program_close)

struct hit_tables *hit_program_tables(struct hit_program *program);
/* An output_handler for event_reader_add_output(), whose context is the program. */
void hit_program_set_output(int cpu, int fd, void *context);
void hit_program_start(struct hit_program *program);
/* Call it often: it disarms the probes of a module that has come as another build. */
void hit_program_tick(struct hit_program *program);
void hit_program_stop(struct hit_program *program);

/* Of one layout; with SIZE_MAX, of all. */
struct hit_counts hit_program_counts(const struct hit_program *program, size_t layout);
/* Once stopped: the hits for which the kernel did not run the program. */
uint64_t hit_program_missed(const struct hit_program *program);
/* The map whose values are a struct hit_tally and its record. */
int hit_program_tallies(const struct hit_program *program);
