#include "recording/cost.h"

double recording_cpu_ns(const struct recording *recording)
{
	double sum = 0;

	array_for_each(part, &recording->parts)
		sum += (double)part->duration_ns * part->cpus;
	return recording->parts.count
		       ? sum
		       : (double)recording->origin.duration_ns * recording->origin.cpus;
}

double recording_cpu_share(const struct recording *recording, uint64_t ns)
{
	double all = recording_cpu_ns(recording);

	return all > 0 ? (double)ns / all : 0;
}

bool counting_passed_budget(const struct recording *recording)
{
	const struct rec_cost *cost = &recording->cost;

	return cost->known && cost->budget_ppm &&
	       recording_cpu_share(recording, cost->counting_ns) * 1e6 > cost->budget_ppm;
}

uint64_t recording_sampled_waits(const struct recording *recording)
{
	uint64_t waits = 0;

	array_for_each(lock, &recording->locks)
		waits = add_capped(waits, (*lock)->sampled_waits);
	return waits;
}

void cost_add(struct rec_cost *cost, const struct rec_cost *more)
{
	cost->known &= more->known;
	cost->cpu_ns = add_capped(cost->cpu_ns, more->cpu_ns);
	cost->counting_ns = add_capped(cost->counting_ns, more->counting_ns);
	cost->stacks_ns = add_capped(cost->stacks_ns, more->stacks_ns);
	if (cost->budget_ppm != more->budget_ppm)
		cost->budget_ppm = 0;
}

void cost_subtract(struct rec_cost *cost, const struct rec_cost *earlier)
{
	cost->known &= earlier->known;
	cost->cpu_ns = subtract_capped(cost->cpu_ns, earlier->cpu_ns);
	cost->counting_ns = subtract_capped(cost->counting_ns, earlier->counting_ns);
	cost->stacks_ns = subtract_capped(cost->stacks_ns, earlier->stacks_ns);
}
