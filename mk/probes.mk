# Fixtures and long checks for the symbol engine and kprobes.
FIXTURES += $(BUILD)/fixtures/nappers

$(BUILD)/fixtures/nappers: tests/fixtures/nappers.c
	mkdir -p $(@D)
	echo "  CC      $<"
	$(CC) -O2 -pthread -Wall $(WERROR) -o $@ $<

FIXTURES += $(BUILD)/fixtures/tiny-vmlinux

$(BUILD)/fixtures/tiny-vmlinux: tests/fixtures/layout/vmlinux.s
	mkdir -p $(@D)
	$(AS) --defsym FIRST=1 -o $@-first.o $<
	$(AS) -o $@-second.o $<
	$(LD) --build-id -e _stext -o $@ $@-first.o $@-second.o

.PHONY: census test-shuffled
CENSUS_KERNELS ?= k61 k612 k73

census: deps
	scripts/install-packages scripts/packages.d/bench.extra
	+$(SUBMAKE) all
	PERF=$$(scripts/find-perf) tests/census/run $(CENSUS_KERNELS)

test-shuffled: deps
	scripts/install-packages scripts/packages.d/kernels.extra scripts/packages.d/bench.extra
	tests/vm/fetch kshuf
	+$(SUBMAKE) test-guest KERNELS=kshuf
	PERF=$$(scripts/find-perf) tests/census/run kshuf

COMPARERS := $(addprefix $(BUILD)/fixtures/,compare_searches compare_lines list_insns)
FIXTURES += $(COMPARERS)

$(COMPARERS): $(BUILD)/fixtures/%: $(BUILD)/tests/fixtures/%.o $(BUILD)/liblprobe.a
	mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LINK_LIBS)

.PHONY: lint-python
lint: lint-python
lint-python:
	pyflakes3 tests/census tests/oracle tests/cli tests/vm
	mypy --strict --no-error-summary --cache-dir $(BUILD)/mypy tests/census tests/oracle

.PHONY: bench bench-planning
bench: bench-planning
bench-planning: deps
	scripts/install-packages scripts/packages.d/bench.extra
	+$(SUBMAKE) all $(BUILD)/fixtures/compare_searches
	bench/planning.sh
	. tests/vm/cache.sh && $(BUILD)/fixtures/compare_searches "$$LAB"/k612/usr/lib/debug/boot/vmlinux-* 1000
