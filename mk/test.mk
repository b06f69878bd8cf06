# `make test`, its parts, and `make demo`. docs/testing.md describes them.
JOBS ?= $(shell nproc)
# The slowest first, so that no core is left idle at the end.
KERNELS ?= k612 k73 k61 karm k510 krt
SANITIZED_KERNELS ?= k73
RESULTS := $(BUILD)/results
SUBMAKE = $(MAKE) --no-print-directory -j$(JOBS)
export BUILD

.PHONY: deps build-deps test test-unit test-cli test-guest test-long fixtures demo FORCE

build-deps:
	scripts/install-packages $(wildcard scripts/packages.d/build*.list)

deps:
	scripts/install-packages $(wildcard scripts/packages.d/*.list)

# The other files in mk/ add to FIXTURES what the tests need built, and to LONG_FIXTURES what
# only the long ones do.
FIXTURES += $(BUILD)/fixtures/load
.SECONDEXPANSION:
fixtures: $$(filter-out $$(addprefix $(BUILD)/fixtures/,$$(NOT_CROSS_BUILT)),$$(FIXTURES))

$(BUILD)/fixtures/load: tests/fixtures/load.c
	mkdir -p $(@D)
	echo "  CC      $<"
	$(CC) -O2 -g -pthread -Wall $(WERROR) -o $@ $<

UNIT_NAMES := $(basename $(notdir $(wildcard tests/unit/*.c)))
UNIT_RESULTS := $(UNIT_NAMES:%=$(RESULTS)/unit-%.tap)
CLI_RESULTS := $(patsubst tests/cli/%.bats,$(RESULTS)/cli-%.tap,$(wildcard tests/cli/*.bats))
GUEST_RESULTS := $(KERNELS:%=$(RESULTS)/guest-%.tap)
LONG_RESULTS := $(KERNELS:%=$(RESULTS)/long-%.tap) $(PLATFORM_RESULTS)
LINT_RESULTS := $(addprefix $(RESULTS)/,lint-format.tap lint-layout.tap lint-shell.tap lint-tidy.tap \
	lint-python.tap)

$(UNIT_NAMES:%=$(BUILD)/unit/%): $(BUILD)/unit/%: $(BUILD)/san/tests/unit/%.o $(BUILD)/san/liblprobe.a
	mkdir -p $(@D)
	$(CC) $(SANITIZE) $(LDFLAGS) -o $@ $^ $(LINK_LIBS) -lcmocka

$(RESULTS)/unit-%.tap: $(BUILD)/unit/% fixtures FORCE
	CMOCKA_MESSAGE_OUTPUT=TAP scripts/record-tap $@ tests/unit/$*.c $<

$(RESULTS)/cli-%.tap: tests/cli/%.bats $(BUILD)/lprobe $(BUILD)/san/lprobe fixtures FORCE
	scripts/record-tap $@ $< bats --tap --print-output-on-failure $<

$(RESULTS)/guest-%.tap: $(BUILD)/lprobe fixtures FORCE
	scripts/record-tap $@ "the tests on $*" tests/vm/run -k $* $(if $(filter $*,$(SANITIZED_KERNELS)),-S)

$(SANITIZED_KERNELS:%=$(RESULTS)/guest-%.tap): $(BUILD)/san/lprobe

# On its own, since make would count its parenthesis.
DEFERRED_KERNELS := '^\# kernels: .*('
long_files = $(if $(filter karm,$(1)),tests/vm/*.bats,tests/vm/long/*.bats $$(grep -l $(DEFERRED_KERNELS) tests/vm/*.bats))

$(RESULTS)/long-%.tap: $(BUILD)/lprobe fixtures $$(LONG_FIXTURES) FORCE
	GUEST_TIMEOUT=7200 scripts/record-tap $@ "the long tests on $*" \
		tests/vm/run -k $* -a $(call long_files,$*)

$(RESULTS)/lint-%.tap: FORCE | libraries $$(GENERATED)
	scripts/record-tap -1 $@ lint-$* $(MAKE) --no-print-directory -k lint-$*

# Makes as many of these results as it can, and ends on their totals.
define run_tests
	rm -f $(1)
	+$(SUBMAKE) -k $(1) || true
	scripts/count-tap $(1)
endef

# The downloads go on while the compilers and linters run. Whatever needs one waits for it.
test: deps
	tests/vm/fetch qemu $(KERNELS) $(KERNELS:%=headers-%) sysroot-arm64 root-arm64 qemu-arm64 &
	$(call run_tests,$(UNIT_RESULTS) $(LINT_RESULTS) $(GUEST_RESULTS) $(ORACLE_RESULTS) $(CLI_RESULTS))

test-unit:
	$(call run_tests,$(UNIT_RESULTS))

test-cli:
	$(call run_tests,$(CLI_RESULTS))

test-guest:
	$(call run_tests,$(GUEST_RESULTS))

test-long: JOBS = 1
test-long: deps
	scripts/install-packages scripts/packages.d/bench.extra scripts/packages.d/user.extra
	$(call run_tests,$(LONG_RESULTS))

DEMO_KERNEL ?= k61
demo:
	scripts/install-packages $(wildcard scripts/packages.d/build*.list) scripts/packages.d/guest.list
	tests/vm/fetch qemu $(DEMO_KERNEL) &
	+$(SUBMAKE) all $(BUILD)/fixtures/load $(BUILD)/fixtures/actor
	echo "Booting a throwaway guest..."
	tests/vm/guest $(DEMO_KERNEL) -c 4 -- '"$$PROJECT/scripts/demo"'
