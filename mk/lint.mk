# `make lint` checks every file; `make lint FILES='a.c b.sh'` only those.
FILES ?= $(shell find . \( -name .git -o -name build -o -path ./$(BUILD) \) -prune -o -type f -printf '%P\n')
LINT_C = $(filter %.c %.h %.cc,$(FILES))
LINT_SHELL = $(sort $(filter %.sh %.bash %.bats,$(FILES)) \
	$(shell awk '/^\#!.*sh$$/ { print FILENAME } { nextfile }' $(FILES)))
LINT_TIDY = $(filter %.c,$(FILES))
BPF_TIDY_FLAGS ?= -target bpf -D__TARGET_ARCH_x86 -iquote . -idirafter /usr/include/$(shell $(CC) -dumpmachine)
tidy_flags = $(if $(filter %.bpf.c,$(1)),$(BPF_TIDY_FLAGS),\
	$(if $(filter tests/kmod/%,$(1)),$$(tests/vm/kmod-flags),$(COMPILE_FLAGS)))

.PHONY: lint lint-format lint-shell lint-tidy

lint: lint-format lint-shell lint-tidy

lint-format:
	$(if $(LINT_C),clang-format --dry-run -Werror $(LINT_C))

lint-shell:
	$(if $(LINT_SHELL),shellcheck -x $(LINT_SHELL))

lint-tidy:
	$(if $(LINT_TIDY),$(MAKE) --no-print-directory $(LINT_TIDY:%=tidy/%))

.SECONDEXPANSION:
tidy/%: % | libraries $$(GENERATED)
	report=$$(clang-tidy --quiet $< -- $(call tidy_flags,$<) \
		-w 2>&1) || { echo "$$report"; exit 1; }
