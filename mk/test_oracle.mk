# The execution oracle: docs/testing.md describes it.
ORACLE_RESULTS := $(RESULTS)/oracle-small.tap
LONG_RESULTS += $(RESULTS)/oracle-large.tap

$(RESULTS)/oracle-%.tap: $(BUILD)/lprobe FORCE
	scripts/record-tap $@ "the oracle's $* set" /usr/bin/python3 -B tests/oracle/oracle.py $*
