#!/usr/bin/env bats
# The .deb is installed in a 6.1 guest, and what it measures there is read here: by lprobe, by
# Chromium and by Prometheus.
# shellcheck disable=SC2016,SC2153 # jq has variables too; common sets BUILD
load common
load ../browser
load ../journey

setup_file() {
	export GUEST=$BATS_FILE_TMPDIR/guest TOOLS=$BATS_FILE_TMPDIR/tools/usr/bin
	mkdir "$GUEST"
	DEBEMAIL=builder@lprobe.test MAKEFLAGS='' make -C "$PROJECT" -o "$BUILD/lprobe" BUILD="$BUILD" deb
	cp "$BUILD/lprobe_$(lprobe --version | cut -d ' ' -f 2)_"*.deb "$GUEST/lprobe.deb"
	# With this machine's list of packages, dpkg checks the dependencies.
	cp /var/lib/dpkg/status "$GUEST/status"
	main_job k61 "$GUEST" '
		mkdir -p /var/lib/dpkg/{info,updates}
		cp status /var/lib/dpkg
		dpkg --unpack --no-triggers lprobe.deb 2>/dev/null
		dpkg --configure --no-triggers lprobe
		hash -r'
	# Installing these would start servers.
	# shellcheck source=tests/vm/cache.sh
	(. "$PROJECT/tests/vm/cache.sh" && unpack "${TOOLS%/usr/bin}" bookworm prometheus prometheus-node-exporter)
}

teardown() {
	[ -z "${SERVERS:-}" ] || kill "${SERVERS[@]}" || true
}

# serve NAME OPTION...: starts a server on a free port of the loopback, and sets ADDRESS.
serve() {
	"$TOOLS/$1" --web.listen-address=127.0.0.1:0 "${@:2}" >"$1.log" 2>&1 3>&- &
	SERVERS+=($!)
	wait_until 90 grep -q '"Listening on" address=' "$1.log"
	ADDRESS=$(sed -n 's/.*"Listening on" address=//p' "$1.log")
}

# query EXPRESSION: succeeds if Prometheus has an answer, which it leaves in answer.json.
query() {
	curl -sf --noproxy '*' "http://$ADDRESS/api/v1/query" --data-urlencode "query=$1" >answer.json &&
		json_is_true answer.json '.data.result | length > 0'
}

@test "installed from the .deb, lprobe does the main job without the checkout" {
	assert_main_job "$GUEST" /usr/bin/lprobe
}

@test "lintian finds no error in the .deb" {
	run -0 lintian --allow-root --fail-on error "$GUEST/lprobe.deb"
}

@test "the recording gives the same table here as it did live, and diffs against one from 7.3" {
	lprobe report "$GUEST/recording.json" | diff - "$GUEST/live.txt"
	lprobe diff --json "$GUEST/recording.json" "$PROJECT/tests/recordings/v1-linux-7.3.json" >diff.json
	assert_json diff.json '(.before.release | startswith("6.1.")) and (.after.release | startswith("7.3")) and
		any(.locks[]; .name == "plain_mutex" and .before.waits > 0 and .after.waits > 0)'
}

@test "a task's hostile name stays text in tables, JSON, CSV, folded stacks and metrics" {
	show() { lprobe report --by task --limit 0 --format "$1" "$GUEST/recording.json"; }
	for format in table json csv folded html prometheus; do
		show $format >"$format.txt"
		[ -s "$format.txt" ]
		assert_lacks "$(cat "$format.txt")" $'\e'
	done
	grep -qF '  <script>,"=1+1\x1b (' table.txt
	assert_json json.txt --arg name "$HOSTILE" 'any(.tasks[]; .comm == $name)'
	grep -qE '^"<script>,""=1\+1\\x1b",[0-9]+,' csv.txt
	grep -qE '^<script>,"=1\+1\\x1b;plain_mutex [0-9]+$' folded.txt
	grep -qF '{task="<script>,\"=1+1\\x1b"}' prometheus.txt
	"$TOOLS/promtool" check metrics <prometheus.txt
	jq '.tasks[0].comm = "=1+1"' json.txt | lprobe report --by task --format csv - | grep -q "^\"'=1+1\","
}

@test "in Chromium the page shows that name as text, and its flame graph zooms" {
	jq '.locks |= map(select(.name == "plain_mutex") | ., .name = "</script><img src=x><!--")' "$GUEST/recording.json" |
		lprobe report --format html - >page.html
	cat >>page.html <<-'HTML'
		<script>
		const widths = () => [...document.querySelectorAll("#waiters .frame")]
			.filter(frame => frame.style.top === "18px");
		const before = widths().map(frame => frame.style.width);

		widths()[0].click();
		const zoomed = widths().map(frame => frame.style.width);

		document.querySelector("#waiters .frame").click();
		document.documentElement.textContent = JSON.stringify({
			before, zoomed, after: widths().map(frame => frame.style.width),
			scripts: document.scripts.length, images: document.images.length,
			bars: document.querySelectorAll(".spread rect").length,
			fetched: performance.getEntriesByType("resource").length,
			holders: [...document.querySelectorAll("#holders .frame")].map(frame => encodeURI(frame.textContent)),
		});
		</script>
	HTML
	browse page.html | grep -o '{.*}' >seen.json
	assert_json seen.json '.scripts == 3 and .images == 0 and .fetched == 0 and .bars > 0 and
		.before[0] != "100%" and .zoomed == ["100%"] and .after == .before and
		any(.holders[]; . == "%3Cscript%3E,%22=1+1%5Cx1b")'
}

@test "Prometheus, through node_exporter, returns the test module's lock by name" {
	"$TOOLS/promtool" check metrics <"$GUEST/lprobe.prom"
	lprobe report --format prometheus --by cause "$PROJECT/tests/recordings/invented-stalls.json" >causes.prom
	"$TOOLS/promtool" check metrics <causes.prom
	"$TOOLS/promtool" check rules "$PROJECT/packaging/prometheus-rules.yml"
	serve prometheus-node-exporter --collector.disable-defaults --collector.textfile \
		--collector.textfile.directory="$GUEST"
	echo "scrape_configs: [{job_name: node, scrape_interval: 2s, static_configs: [{targets: ['$ADDRESS']}]}]" >prometheus.yml
	serve prometheus --config.file=prometheus.yml --storage.tsdb.path=data
	wait_until 120 query 'lprobe_lock_wait_seconds_total{lock="plain_mutex"} > 0'
	query 'histogram_quantile(0.5, lprobe_lock_wait_duration_seconds_bucket{lock="plain_mutex"}) > 0'
	query 'node_textfile_scrape_error == 0'
	query 'lprobe_task_waits_total{task=`<script>,"=1+1\x1b`}'
	sed -n '/^## Queries/,$s/^|.*| `\(.*\)` |$/\1/p' "$PROJECT/docs/fleets.md" >examples
	[ -s examples ]
	while read -r example; do
		curl -sf --noproxy '*' "http://$ADDRESS/api/v1/query" --data-urlencode "query=$example" >/dev/null
	done <examples
}
