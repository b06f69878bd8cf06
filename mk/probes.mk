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
