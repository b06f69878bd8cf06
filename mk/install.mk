# `make install`, `make uninstall`, `make deb` and `make static`. docs/installing.md describes them.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
MANDIR ?= $(PREFIX)/share/man
DOCDIR ?= $(PREFIX)/share/doc/lprobe
COMPLETIONDIR ?= $(PREFIX)/share/bash-completion/completions
UNITDIR ?= $(PREFIX)/lib/systemd/system

.PHONY: install uninstall deb static

$(BUILD)/cli/manual.o $(BUILD)/san/cli/manual.o: packaging/manual-head.roff packaging/manual-tail.roff
$(BUILD)/cli/completion.o $(BUILD)/san/cli/completion.o: packaging/completion.bash

# These write nothing under build/, so that `sudo make install` after `make` leaves it the user's.
install: SHELL := /bin/bash
install: .SHELLFLAGS := -o pipefail -c
install: $(BUILD)/lprobe
	install -D -m 755 $< "$(DESTDIR)$(BINDIR)/lprobe"
	$< manual | install -D -m 644 /dev/stdin "$(DESTDIR)$(MANDIR)/man1/lprobe.1"
	$< completion | install -D -m 644 /dev/stdin "$(DESTDIR)$(COMPLETIONDIR)/lprobe"
	sed 's|@BINDIR@|$(BINDIR)|' packaging/lprobe-export.service | \
		install -D -m 644 /dev/stdin "$(DESTDIR)$(UNITDIR)/lprobe-export.service"
	install -D -m 644 -t "$(DESTDIR)$(DOCDIR)" LICENSE $(wildcard README.md) packaging/prometheus-rules.yml
	install -D -m 644 -t "$(DESTDIR)$(DOCDIR)/docs" $(wildcard docs/*.*)
	echo "  INSTALL $(DESTDIR)$(BINDIR)/lprobe"

uninstall:
	rm -f "$(DESTDIR)$(BINDIR)/lprobe" "$(DESTDIR)$(MANDIR)/man1/lprobe.1" \
		"$(DESTDIR)$(COMPLETIONDIR)/lprobe" "$(DESTDIR)$(UNITDIR)/lprobe-export.service" \
		$(foreach file,LICENSE README.md prometheus-rules.yml $(wildcard docs/*.*),"$(DESTDIR)$(DOCDIR)/$(file)")
	rmdir "$(DESTDIR)$(DOCDIR)/docs" "$(DESTDIR)$(DOCDIR)" 2>/dev/null || true

static: $(BUILD)/static/lprobe

$(BUILD)/static/lprobe: $(patsubst %.c,$(BUILD)/%.o,$(CLI_SOURCES) $(wildcard packaging/*.c)) $(BUILD)/liblprobe.a
	mkdir -p $(@D)
	echo "  LINK    $@"
	$(CC) -static -Wl,--wrap=dlopen $(CFLAGS) $(LDFLAGS) -o $@ $^ $(OTHER_LIBS) $(LDLIBS) \
		$$($(PKG_CONFIG) --static --libs $(LIBRARIES))

# The folders are Debian's, whatever the command line or the environment says.
deb: $(BUILD)/lprobe
	rm -rf $(BUILD)/deb
	$(MAKE) --no-print-directory install DESTDIR=$(BUILD)/deb BINDIR=/usr/bin MANDIR=/usr/share/man \
		DOCDIR=/usr/share/doc/lprobe COMPLETIONDIR=/usr/share/bash-completion/completions \
		UNITDIR=/lib/systemd/system >/dev/null
	packaging/build-deb $(BUILD)/deb $(VERSION) $(BUILD)
