/*
 * When each row's waiting took place. The programs do nothing for it: it is the growth of the rows
 * from tick to tick, and the growth of their histograms tells how far back to spread that.
 */
#pragma once

#include "bpf/long_waits.h"
#include "measure/source.h"

/* Notes the growth of the live rows. The exact times of some of its waits are in @ended. */
void timeline_tick(struct session *session, const struct long_wait_list *ended);
/* The same up to @snapshot, so that the steps of its rows add up to their totals. */
void timeline_observe(struct session *session, const struct snapshot *snapshot,
		      const struct long_wait_list *ended);
void timeline_record(struct session *session, struct record_job *job);
/* For when the rows have been taken out of the tables, and at the end. */
void timeline_clear(struct session *session);
