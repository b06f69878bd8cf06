/*
 * Which of a program's functions asked for a kernel lock. It is found from samples of the open
 * waits, so a wait itself costs no more for it. One thread at a time.
 */
#pragma once

#include "analysis/record.h"
#include "bpf/samples.h"
#include "measure/program_stacks.h"

struct waiter_stacks;

struct waiter_stacks *waiter_stacks_new(struct program_stacks *stacks);
void waiter_stacks_free(struct waiter_stacks *waiters);
/* A whole pass, which stands for @weight_ns. */
void waiter_stacks_observe(struct waiter_stacks *waiters, uint64_t now, uint64_t weight_ns,
			   const struct look *looks, size_t count);
/* The program's stack in the wait that @tid began at @start_ns, if it is open or was long; or 0. */
uint32_t waiter_stack_of(const struct waiter_stacks *waiters, uint32_t tid, uint64_t start_ns);

/* Takes in the waits that had ended by the time of @snapshot. */
void waiter_stacks_settle(struct waiter_stacks *waiters, const struct snapshot *snapshot);
/* Adds a row's @waits to its lock, as a path for each stack. False if no sample met them. */
bool waiter_stacks_record(struct waiter_stacks *waiters, struct record_job *job, uint32_t row,
			  struct rec_path path);
/* The counts have been taken out of the tables. */
void waiter_stacks_clear(struct waiter_stacks *waiters);
