SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help
.NOTPARALLEL:

TESTBED := tests/testbed/scripts
IMAGE ?= paddock:0.1.0
PROFILE ?= release
JOBS ?= 2000
FAULTS ?= 200
SEED ?= 1

.PHONY: help demo test check unit scenarios chaos bench-quota bench-ramp up down generate image push

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-12s %s\n", $$1, $$2}' Makefile

demo: ## Start a local cluster and run a few jobs through a pool
	@$(TESTBED)/demo

test: check unit scenarios ## Run every check and every test

check: ## Check formatting, Clippy and the generated files
	cargo fmt --all --check
	cargo clippy --locked --all-targets --test cluster -- -D warnings
	cargo build --locked
	. $(TESTBED)/common.sh && fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && scripts/generate "$$(binaries debug)/paddock" "$$fresh" && \
	  (cd "$$fresh" && find . -type f) | xargs -I{} diff -u {} "$$fresh/{}" || { echo 'run `make generate`'; exit 1; }

unit: ## Run the tests that need no cluster
	$(TESTBED)/install-tools openapi kubectl helm actionlint lua prometheus
	cargo test --locked

scenarios: ## Run the tests on the real cluster; ONLY=word picks some
	$(TESTBED)/with-cluster cargo test --locked --test cluster -- --test-threads 200 $(ONLY)

chaos: ## Soak the real cluster in jobs and faults; JOBS, FAULTS and SEED set the run
	CHAOS_JOBS=$(JOBS) CHAOS_FAULTS=$(FAULTS) CHAOS_SEED=$(SEED) \
	  $(TESTBED)/with-cluster cargo test --locked --test cluster -- --nocapture chaos

bench-quota: ## Count what 60 idle pools cost GitHub in an hour
	$(TESTBED)/with-cluster cargo test --locked --test cluster -- --nocapture --ignored an_idle_fleet

bench-ramp: ## Time a backlog from 2 warm pods against 30
	$(TESTBED)/with-cluster cargo test --locked --test cluster -- --nocapture --ignored the_ramp_against

up: ## Start the testbed, or bring it up to date
	@$(TESTBED)/up

down: ## Stop the testbed and remove its state
	@[ ! -x .testbed/bin/testbed ] || .testbed/bin/testbed down

generate: ## Write the CRDs, the reference and the chart's copies
	cargo build --quiet
	. $(TESTBED)/common.sh && scripts/generate "$$(binaries debug)/paddock" .

image: ## Build the release image as target/paddock-image.tar; IMAGE names it
	$(TESTBED)/install-tools crane
	cargo build --locked $(if $(filter dev,$(PROFILE)),,--profile $(PROFILE) --package paddock)
	mkdir -p target
	. $(TESTBED)/common.sh && scripts/image "$$(binaries $(PROFILE:dev=debug))" $(IMAGE) target/paddock-image.tar

push: image ## Build the image and push it as IMAGE, with the credentials of `docker login`
	. $(TESTBED)/common.sh && crane push target/paddock-image.tar $(IMAGE)
