/* Comparisons for sorting the parts of a recording. What is unknown comes last. */
#pragma once

#include "recording/recording.h"

int order_texts(const char *a, const char *b);
/* The longer total first. */
int order_stats(const struct stats *a, const struct stats *b);
int order_tasks(const struct rec_task *a, const struct rec_task *b);
int order_frames(const struct rec_frame *a, const struct rec_frame *b);
int order_chains(const struct rec_chain *a, const struct rec_chain *b);
int order_causes(const struct rec_cause *a, const struct rec_cause *b);
int order_stacks(const struct rec_stack *a, const struct rec_stack *b);
