# `demo`, `soak`, `bench` and each `test` but `test-offline` start real hosts, and need root: see docs/lab.md.

LAB := tests/lab/lab
# The tests compare enlist with the real Ansible.
PEERS := $(CURDIR)/target/peers
ANSIBLE_CORE := ansible-core>=2.19,<2.20
# Its collections, which only the slow cases use.
ANSIBLE := ansible>=12,<13
WITH_PEERS := PATH="$(PEERS)/bin:$$PATH"
# The benchmarks time it against these.
RIVALS := $(CURDIR)/target/rivals
# The scenarios that lean most on a host's sshd, sudo, coreutils and dnf, and so run on newer ones too.
HOST_TESTS := access:: accounts:: engine:: facts:: faults::commands faults::disk files:: journal:: keywords:: \
	other_writers:: packages:: secrets::hosts undoing::
SCRIPTS = $(shell git grep -lE '^\#!.*\b(ba)?sh$$' -- .ci benches dist src tests ':!*.rs') $(wildcard tests/lab/lib/*.sh benches/*/*.sh)

.PHONY: demo dist test test-all test-differential test-installs test-offline test-property soak fuzz bench lint lab reference snapshots

demo: lab
	cargo build --locked
	tests/lab/demo target/debug/enlist

dist:
	dist/build

# A scenario often waits for its hosts, so one more of them runs than there are cores.
test: lab viewers $(PEERS)/installed
	$(WITH_PEERS) cargo test --locked -- --skip slow:: --test-threads $$(($$(nproc) + 1))

test-all: test $(PEERS)/collections
	command -v curl && command -v openssl || { apt-get update && apt-get install -y curl openssl; }
	$(LAB) prepare --vm
	$(WITH_PEERS) cargo test --locked --test integration -- slow::
	ENLIST_LAB_LIGHT=debian-13 cargo test --locked --test integration -- --skip slow:: access:: packages::
	ENLIST_LAB_LIGHT=sid cargo test --locked --test integration -- --skip slow:: $(HOST_TESTS)

test-differential: lab $(PEERS)/collections
	$(WITH_PEERS) cargo test --locked --test integration differential::

test-installs: lab dist
	tests/lab/installs

test-offline:
	cargo test --locked --lib
	cargo test --locked --test integration offline::

test-property: lab
	ENLIST_CASES=$${ENLIST_CASES:-1000} cargo test --locked --test integration property:: -- --nocapture

soak: lab
	ENLIST_KILLS=$${ENLIST_KILLS:-200} cargo test --locked --test integration faults::kills:: -- --nocapture --test-threads 3

# The parsers' property tests, with many more cases than CI runs.
fuzz: ENLIST_SEED ?= $(shell od -An -N4 -tu4 /dev/urandom | tr -d ' ')
fuzz: ENLIST_ROUNDS ?= 30
fuzz:
	ENLIST_SEED=$(ENLIST_SEED) ENLIST_ROUNDS=$(ENLIST_ROUNDS) cargo test --locked --lib --quiet fuzz::

bench: lab $(RIVALS)/installed
	test -x /usr/bin/time && command -v pgrep || { apt-get update && apt-get install -y time procps; }
	cargo build --locked --release
	PATH="$(RIVALS)/bin:$$PATH" benches/run target/release/enlist $(CASES)

# The manual's tables of parameters, and schemas/.
reference:
	WRITE_REFERENCE=1 cargo test --locked --test integration reference::

# Rewrites tests/snapshots/. Read the diff before you commit it.
snapshots: lab
	INSTA_UPDATE=always cargo test --locked --test integration -- snapshots:: scaleup::blank_hosts demo::

lint:
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	shellcheck -x $(SCRIPTS)
	dist/licences >/dev/null

lab:
	@$(LAB) check
	$(LAB) prepare

# The tests open the page in Chromium, draw the graph with Graphviz, and check a join script with shellcheck.
viewers: | lab
	command -v chromium && command -v dot && command -v shellcheck || { apt-get update && apt-get install -y --no-install-recommends chromium graphviz shellcheck; }

$(PEERS)/installed: | lab
	python3 -c 'import ensurepip' 2>/dev/null || { apt-get update && apt-get install -y python3-venv; }
	python3 -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet '$(ANSIBLE_CORE)'
	touch $@

$(RIVALS)/installed: | $(PEERS)/installed
	python3 -m venv $(RIVALS)
	$(RIVALS)/bin/pip install --quiet '$(ANSIBLE_CORE)' mitogen pyinfra
	touch $@

$(PEERS)/collections: $(PEERS)/installed
	$(PEERS)/bin/pip install --quiet --no-compile '$(ANSIBLE)'
	touch $@
