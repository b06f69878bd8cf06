# The execution oracle: docs/testing.md describes it.
ORACLE_RESULTS := $(RESULTS)/oracle-small.tap
LONG_RESULTS += $(RESULTS)/oracle-large.tap $(RESULTS)/oracle_on-karm.tap $(RESULTS)/oracle_on-kclang.tap

$(RESULTS)/oracle-%.tap: $(BUILD)/lprobe FORCE
	scripts/record-tap $@ "the oracle's $* set" /usr/bin/python3 -B tests/oracle/oracle.py $*

$(RESULTS)/oracle_on-%.tap: $(BUILD)/lprobe FORCE
	ORACLE_KERNEL=$* scripts/record-tap $@ "the oracle on $*" /usr/bin/python3 -B tests/oracle/oracle.py large
