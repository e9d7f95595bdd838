# `make` lists the targets. Each one installs what it needs.

IMAGE ?= localhost/toolbox-operator:dev$(if $(VARIANT),-$(VARIANT))
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n 2 --dist loadfile
DELEGATED_IMAGE := localhost/toolbox-operator:dev-delegated
RELEASED_IMAGE := localhost/toolbox-operator:released
SAMPLE_DATABASE := localhost/toolbox-operator-hotels:dev

.NOTPARALLEL:
.PHONY: $(shell sed -n 's/^\([a-z-]*\):.*/\1/p' Makefile)

help:
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-20s %s\n", $$1, $$2}' Makefile

demo: ## Start a cluster, serve a Toolset, call it and edit it
	@scripts/demo

demo-down: ## Remove the cluster
	@scripts/cluster down

# The tests on pods mostly wait, so the other database versions run beside them.
test: lint test-quick ## Run every check
	@log=$$(mktemp); $(MAKE) test-versions >"$$log" 2>&1 & \
		$(MAKE) test-cluster; pods=$$?; wait $$!; versions=$$?; cat "$$log"; rm "$$log"; exit $$((pods + versions))

test-quick: venv ## Run the tests that need no cluster
	@scripts/install pythons kubectl databases versions chromium curl node nginx valkey mongodb prometheus release
	$(PYTEST) --ignore tests/cluster $(ARGS)

test-versions: venv ## Run the database tests on PostgreSQL 13 and 18, and on MySQL
	@scripts/install kubectl databases versions
	TEST_POSTGRES=postgres-13 $(PYTEST) \
		tests/server/sources/postgres tests/server/sources/sql/test_sql_harm.py tests/operator/logins $(ARGS)
	TEST_POSTGRES=postgres-18 TEST_MYSQL=mysql-8.4 $(PYTEST) \
		tests/server/sources/postgres tests/server/sources/mysql tests/server/sources/sql tests/operator/logins $(ARGS)

test-cluster: venv ## Run the tests on real pods
	@scripts/install databases network valkey mongodb argocd
	scripts/cluster during 'make sample-database delegated-image released-image && \
		scripts/cluster run $(BIN)/pytest -q --durations 10 tests/cluster $(ARGS)'

lint: venv ## Check style, types and layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

image: ## Build the image; takes IMAGE, BASE and VARIANT=delegated
	@scripts/image $(IMAGE)

conformance: venv ## Run the official MCP conformance suite
	@scripts/install node
	$(BIN)/pytest -s tests/conformance

conformance-server: venv ## Serve the conformance fixtures on PORT (3000)
	$(BIN)/python -m tests.conformance.fixtures $(PORT)

bench: venv ## Run the benchmarks, beside Toolbox and then on the cluster
	@scripts/install databases nginx
	$(BIN)/python -m benchmarks.local
	$(BIN)/python -m benchmarks.large_result
	$(BIN)/python -m benchmarks.overload
	scripts/cluster during 'scripts/cluster run $(BIN)/python -m benchmarks.cluster'

crds: venv ## Generate the CRDs from the models, and the plain manifests that hold them
	$(BIN)/python -m toolbox_operator.api crds charts/toolbox-operator/templates/crds
	@$(MAKE) --no-print-directory manifests

manifests: ## Generate deploy/ from the chart
	@scripts/install kubectl
	scripts/manifests >deploy/operator.yaml

golden: venv ## Refresh the golden files
	UPDATE_GOLDEN=1 $(BIN)/pytest -q tests/operator/render/test_golden.py

docs: venv ## Refresh the field tables under docs/reference/kinds
	UPDATE_GOLDEN=1 $(BIN)/pytest -q tests/operator/api/test_kind_docs.py

requirements: venv ## Pin the dependencies of pyproject.toml; ARGS=--upgrade moves the pins
	scripts/pin $(ARGS)

venv:
	@scripts/install python

sample-database:
	@scripts/image $(SAMPLE_DATABASE) examples/postgres
	@scripts/cluster load $(SAMPLE_DATABASE)

delegated-image:
	@VARIANT=delegated scripts/image $(DELEGATED_IMAGE)
	@scripts/cluster load $(DELEGATED_IMAGE)

released-image: venv
	@folder=$$($(BIN)/python -m tests.support.release) && scripts/image $(RELEASED_IMAGE) "$$folder"
	@scripts/cluster load $(RELEASED_IMAGE)
