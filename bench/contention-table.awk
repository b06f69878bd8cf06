# Turns the samples of contention-guest.sh into a table.
BEGIN { FS = "\t" }

function median(measure, tool,    n, i, j, sorted, moved) {
	n = count[measure, tool]
	for (i = 1; i <= n; i++) {
		moved = value[measure, tool, i]
		for (j = i; j > 1 && sorted[j - 1] > moved; j--)
			sorted[j] = sorted[j - 1]
		sorted[j] = moved
	}
	return n % 2 ? sorted[(n + 1) / 2] : (sorted[n / 2] + sorted[n / 2 + 1]) / 2
}

{
	if (!seen[$1]++)
		order[++measures] = $1
	value[$1, $2, ++count[$1, $2]] = $3 + 0
}

END {
	printf "%-32s %9s %9s %9s  %s\n", "", "alone", "perf", "lprobe", "lprobe / perf"
	for (m = 1; m <= measures; m++) {
		measure = order[m]
		least = greatest = ""
		for (i = 1; i <= count[measure, "lprobe"] && value[measure, "perf", i]; i++) {
			ratio = value[measure, "lprobe", i] / value[measure, "perf", i]
			if (least == "" || ratio < least)
				least = ratio
			if (greatest == "" || ratio > greatest)
				greatest = ratio
		}
		perf = median(measure, "perf")
		printf "%-32s %9s %9d %9d  %.2f (%.2f-%.2f)\n", measure,
			count[measure, "none"] ? sprintf("%d", median(measure, "none")) : "", perf,
			median(measure, "lprobe"), perf ? median(measure, "lprobe") / perf : 0, least, greatest
	}
}
