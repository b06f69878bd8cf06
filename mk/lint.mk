# `make lint` checks every file; `make lint FILES='a.c b.sh'` only those.
FILES ?= $(shell find . \( -name .git -o -name build -o -path ./$(BUILD) \) -prune -o -type f -printf '%P\n')
LINT_C = $(filter %.c %.h %.cc,$(FILES))
LINT_SHELL = $(sort $(filter %.sh %.bash %.bats,$(FILES)) \
	$(shell awk '/^\#!.*sh$$/ { print FILENAME } { nextfile }' $(FILES)))
LINT_TIDY = $(filter %.c,$(FILES))
tidy_flags = $(if $(filter %.bpf.c,$(1)),$(BPF_TIDY_FLAGS),\
	$(if $(filter tests/kmod/% bench/meter/%,$(1)),$$(tests/vm/kmod-flags),$(COMPILE_FLAGS)))

.PHONY: lint lint-format lint-layout lint-shell lint-tidy

lint: lint-format lint-layout lint-shell lint-tidy

lint-format:
	$(if $(LINT_C),clang-format --dry-run -Werror $(LINT_C))

lint-layout:
	scripts/check-includes
	scripts/check-arch

lint-shell:
	$(if $(LINT_SHELL),shellcheck -x $(LINT_SHELL))

lint-tidy:
	$(if $(LINT_TIDY),$(MAKE) --no-print-directory $(LINT_TIDY:%=tidy/%))

.SECONDEXPANSION:
tidy/%: % | libraries $$(GENERATED)
	report=$$(clang-tidy --quiet $< -- $(call tidy_flags,$<) \
		-w 2>&1) || { echo "$$report"; exit 1; }
