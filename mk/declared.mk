# The programs that the tests of --wait and of Go run.
DECLARED_IN := tests/fixtures/declared
DECLARED_OUT := $(BUILD)/fixtures/declared
GO_BUILD = mkdir -p $(@D) && echo "  GO      $@" && \
	env -u GOROOT GOCACHE=$(abspath $(BUILD))/go-cache CGO_ENABLED=0

FIXTURES += $(addprefix $(DECLARED_OUT)/,porter bank bank-stripped)

$(DECLARED_OUT)/porter: $(DECLARED_IN)/porter.c
	$(USER_CC) -pthread -o $@ $<

$(DECLARED_OUT)/bank: $(DECLARED_IN)/bank.go
	$(GO_BUILD) $(GO) build -o $@ $<

$(DECLARED_OUT)/%-stripped: $(DECLARED_OUT)/%
	$(CROSS)strip -o $@ $<

LONG_FIXTURES += $(addprefix $(DECLARED_OUT)/,bank-new bank-new-stripped bank-pie-stripped postgresql)

$(DECLARED_OUT)/bank-new: $(DECLARED_IN)/bank.go
	tests/vm/fetch go
	$(GO_BUILD) $(LAB)/go/usr/lib/go-*/bin/go build -o $@ $<

$(DECLARED_OUT)/bank-pie: $(DECLARED_IN)/bank.go
	$(GO_BUILD) CGO_ENABLED=1 $(GO) build -buildmode=pie -ldflags=-linkmode=external -o $@ $<

$(DECLARED_OUT)/postgresql: $(DECLARED_IN)/database
	tests/vm/fetch postgresql
	echo "  INITDB  $@"
	$< make $(LAB)/postgresql $@

.PHONY: bench-declared
bench-declared: all $(DECLARED_OUT)/porter $(DECLARED_OUT)/bank
	tests/vm/guest $(or $(KERNEL),k612) -i -n -- '"$$PROJECT/bench/declared.sh"'
