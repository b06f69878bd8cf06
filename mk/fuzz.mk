# `make fuzz` runs libFuzzer on each target in tests/fuzz/. docs/fuzzing.md describes it.
FUZZ_ALL := $(filter-out replay,$(basename $(notdir $(wildcard tests/fuzz/*.c))))
FUZZ_TARGETS ?= $(FUZZ_ALL)
FUZZ_SECONDS ?= 600
FUZZ_CC ?= clang-19
FUZZ := $(BUILD)/fuzz

.PHONY: fuzz
.SECONDEXPANSION:

# clang's pointer-overflow check takes the end of an empty array, NULL + 0, for a fault.
$(FUZZ)/objects/%.o: %.c | libraries $$(GENERATED)
	mkdir -p $(@D)
	echo "  CC fuzz $<"
	$(FUZZ_CC) $(COMPILE_FLAGS) -w $(SANITIZE) -fno-sanitize=pointer-overflow \
		-fsanitize=fuzzer-no-link -MMD -MP -c -o $@ $<

$(FUZZ)/objects/views/html.o: views/html.css
$(FUZZ)/objects/views/html_flames.o: views/html.js

$(FUZZ)/liblprobe.a: $(LIBRARY_SOURCES:%.c=$(FUZZ)/objects/%.o)
	rm -f $@
	$(AR) qcs $@ $^

$(FUZZ_ALL:%=$(FUZZ)/%): $(FUZZ)/%: $(FUZZ)/objects/tests/fuzz/%.o $(FUZZ)/liblprobe.a
	$(FUZZ_CC) $(SANITIZE) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $(LINK_LIBS)

fuzz:
	scripts/install-packages scripts/packages.d/build*.list scripts/packages.d/fuzz.extra
	+$(SUBMAKE) $(FUZZ_TARGETS:%=$(FUZZ)/%)
	tests/fuzz/run $(FUZZ) $(FUZZ_SECONDS) $(FUZZ_TARGETS)

# `make test` replays the kept inputs through the same targets, which needs no libFuzzer.
$(FUZZ_ALL:%=$(BUILD)/replay/%): $(BUILD)/replay/%: $(BUILD)/san/tests/fuzz/%.o \
		$(BUILD)/san/tests/fuzz/replay.o $(BUILD)/san/liblprobe.a
	mkdir -p $(@D)
	$(CC) $(SANITIZE) $(LDFLAGS) -o $@ $^ $(LINK_LIBS)

$(BUILD)/results/cli-fuzz.tap: $(FUZZ_ALL:%=$(BUILD)/replay/%)

-include $(wildcard $(FUZZ)/objects/*/*/*.d)
