#include "util/format.h"

#include <inttypes.h>
#include <math.h>

#include "util/alloc.h"

_printf_(1, 2) static struct formatted formatted(const char *format, ...)
{
	struct formatted result;
	va_list args;

	va_start(args, format);
	vsnprintf(result.text, sizeof(result.text), format, args);
	va_end(args);
	return result;
}

/* Values under @fine get a decimal. */
static struct formatted format_time_or_dash(uint64_t ns, double fine)
{
	static const struct {
		const char *name;
		double ns, below;
	} units[] = { { "us", 1e3, 999.5 },
		      { "ms", 1e6, 999.5 },
		      { "s", 1e9, 99999.5 },
		      { "h", 3600e9, 9999.5 },
		      { "d", 86400e9, INFINITY } };
	size_t i = 0;
	double value;

	if (ns < 1000)
		return formatted("%" PRIu64 " ns", ns);
	while ((value = (double)ns / units[i].ns) >= units[i].below)
		i++;
	return formatted("%.*f %s", value < fine - 0.05, value, units[i].name);
}

struct formatted format_time(uint64_t ns)
{
	return ns ? format_time_or_dash(ns, 100) : formatted("0");
}

struct formatted format_rough_time(uint64_t ns)
{
	return ns ? format_time_or_dash(ns, 10) : formatted("-");
}

struct formatted format_count(uint64_t count)
{
	const char *prefix = "kMGTPE";
	double value = (double)count / 1000;

	if (count < 10000)
		return formatted("%" PRIu64, count);
	for (; value >= 999.5; prefix++)
		value /= 1000;
	return formatted("%.*f%c", value < 99.95, value, *prefix);
}

struct formatted format_exact_count(uint64_t count)
{
	return count < 1000000000 ? formatted("%" PRIu64, count) : format_count(count);
}

struct formatted format_share(uint64_t part, uint64_t whole)
{
	double percent = whole ? 100.0 * (double)part / (double)whole : 0;

	if (!part || !whole)
		return formatted("0%%");
	if (part >= whole)
		return formatted("100%%");
	if (percent < 0.5)
		return formatted("<1%%");
	return percent >= 99.5 ? formatted(">99%%") : formatted("%.0f%%", percent);
}
