SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help
.NOTPARALLEL:

SCRIPTS := tests/testbed/scripts
IMAGE ?= paddock:0.1.0
PROFILE ?= release
JOBS ?= 2000
FAULTS ?= 200
SEED ?= 1

.PHONY: help demo test check unit scenarios chaos fuzz bench up down generate image push

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-12s %s\n", $$1, $$2}' Makefile

demo: ## Start a local cluster and run a few jobs through a pool; BUILDKITE=1 adds a Buildkite step
	@$(SCRIPTS)/demo

test: check unit scenarios ## Run every check and every test

check: ## Check formatting, Clippy, go vet and the generated files
	cargo fmt --all --check
	cargo clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --test cluster --test bench -- -D warnings
	$(SCRIPTS)/install-tools go
	. $(SCRIPTS)/common.sh && cd tests/scaleset-client && unformatted=$$(gofmt -l .) && \
	  { [ -z "$$unformatted" ] || die "run gofmt -w on $$unformatted"; } && CGO_ENABLED=0 go vet ./...
	cargo build --locked
	. $(SCRIPTS)/common.sh && fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && scripts/generate "$$(binaries debug)/paddock" "$$fresh" && \
	  (cd "$$fresh" && find . -type f) | xargs -I{} diff -u {} "$$fresh/{}" || { echo 'run `make generate`'; exit 1; }

unit: ## Run the tests that need no cluster
	$(SCRIPTS)/install-tools openapi kubectl helm actionlint lua prometheus go postgres-server minio
	cargo test --locked --no-run
	@# The testbed's tests mostly wait, so they run beside the others.
	cargo test --locked --quiet $(patsubst %.rs,--test %,$(notdir $(wildcard tests/testbed/tests/*.rs))) & \
	  status=0; cargo test --locked --quiet --lib --bins || status=$$?; wait $$! && exit $$status

scenarios: ## Run the tests on a local cluster; ONLY=word picks some, NODES=3 those for several nodes
	@# Batch scheduling halves the context switches between the cluster's many processes.
	FOR_SCENARIOS=1 chrt --batch 0 $(SCRIPTS)/with-cluster $(SCRIPTS)/scenarios $(ONLY)

chaos: ## Soak the real cluster in jobs and faults; JOBS, FAULTS and SEED set the run, and ONLY picks pools
	CHAOS_JOBS=$(JOBS) CHAOS_FAULTS=$(FAULTS) CHAOS_SEED=$(SEED) CHAOS_ONLY="$(ONLY)" \
	  $(SCRIPTS)/with-cluster cargo test --locked --test cluster -- --nocapture chaos

fuzz: ## Fuzz each parser for ten minutes; ONLY=target picks some, and FUZZ_SECONDS sets the time
	tests/fuzz/run $(ONLY)

bench: ## Measure release builds at fleet scale; ONLY=part picks some
	$(SCRIPTS)/bench $(ONLY)

up: ## Start the testbed, or bring it up to date; NODES and KUBERNETES choose the cluster
	@$(SCRIPTS)/up

down: ## Stop the testbed and remove its state
	@. $(SCRIPTS)/common.sh && { [ ! -x "$$home/bin/testbed" ] || testbed down; }

generate: ## Write the CRDs, the reference and the chart's copies
	cargo build --quiet
	. $(SCRIPTS)/common.sh && scripts/generate "$$(binaries debug)/paddock" .

image: ## Build the release image as target/paddock-image.tar; IMAGE names it
	$(SCRIPTS)/install-tools crane
	cargo build --locked $(if $(filter dev,$(PROFILE)),,--profile $(PROFILE) --package paddock)
	mkdir -p target
	. $(SCRIPTS)/common.sh && scripts/image "$$(binaries $(PROFILE:dev=debug))" $(IMAGE) target/paddock-image.tar

push: image ## Build the image and push it as IMAGE, with the credentials of `docker login`
	. $(SCRIPTS)/common.sh && crane push target/paddock-image.tar $(IMAGE)
