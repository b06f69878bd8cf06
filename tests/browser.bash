# shellcheck shell=bash
# For tests of the HTML page.

# browse FILE: prints the page as Chromium has it once its scripts have run.
browse() {
	HOME=$PWD timeout 120 chromium --headless --no-sandbox --disable-gpu --disable-dev-shm-usage \
		--disable-background-networking --host-resolver-rules='MAP * ~NOTFOUND' \
		--user-data-dir="$PWD/profile" --dump-dom "file://$PWD/$1" 2>browser.log 3>&-
}
