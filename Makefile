PYTHON ?= python3
PYTHON_313 ?= python3.13
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-long test-airflow test-cloud test-deploy test-bigquery test-trino stand-ins benchmark docs lint install

demo: install
	@$(BIN)/headwater demo

test: lint
	$(PYTEST)

# The tests that take too long for `test`.
test-long: install
	$(PYTEST) -m 'long and not cloud'

# The tests under a real scheduler, or in a real browser.
test-airflow: install
	$(PYTEST) -m 'airflow and not cloud'

# The tests on servers and on stand-ins for Google Cloud. docs/development.md says what they need.
test-cloud: .venv/installed-cloud stand-ins
	$(PYTEST) -m cloud

# All tests that can run on BigQuery's stand-in. It slows as its jobs pile up, so each file gets a new one.
TESTS ?= $(shell grep -rlE 'every_engine|"bigquery"' tests --include='test_*.py')
test-bigquery: .venv/installed-cloud stand-ins .venv-dbt-bigquery/installed
	for file in $(TESTS); do \
		HEADWATER_TEST_WAREHOUSES=bigquery $(BIN)/pytest -rP -m cloud -k bigquery $$file || [ $$? = 5 ] || exit 1; \
	done

# The tests on a real Trino of two nodes, which they start and stop. It needs Java 17 and micromamba.
TRINO_TESTS ?= tests/contracts tests/sql tests/cloud
test-trino: .venv/installed-cloud .trino/installed
	HEADWATER_TEST_WAREHOUSES=trino $(BIN)/pytest -m cloud -k trino $(TRINO_TESTS)

# Its jars are the same on every platform.
.trino/installed:
	micromamba create --yes --quiet --prefix $(CURDIR)/.trino --platform linux-64 --no-deps --channel conda-forge trino-server=434
	@touch $@

# Terraform, actionlint and gcloud's parser, on the files in deploy/ and the commands in the docs. It needs micromamba.
test-deploy: install .deploy-tools/installed
	$(PYTEST) -m deploy tests/deploy

# They are built for x86-64. Elsewhere the tests run them under QEMU.
.deploy-tools/installed:
	micromamba create --yes --quiet --prefix $(CURDIR)/.deploy-tools --platform linux-64 --no-deps --channel conda-forge \
		terraform=1.15.5 terraform-provider-google=7.33.0 actionlint=1.7.12 google-cloud-sdk=588.0.0
	@touch $@

# The programs that those tests run, each apart from Headwater's own environment.
stand-ins: .venv-bigquery/installed .venv-dbt/installed .dataform-cli/installed

benchmark: install .venv-dbt/installed .venv-sqlmesh/installed
	$(BIN)/python -m benchmarks $(PARTS)

# The reference pages, from the code, and then the site in build/site/.
docs: install
	$(BIN)/python -m manual.reference
	$(BIN)/mkdocs build

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/sqlfluff lint --processes 2 --disable-progress-bar include/sql
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Headwater needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	@echo "Installing into .venv, once. This takes a minute or two."
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	@$(BIN)/python -m compileall -q src
	@touch $@

.venv/installed-cloud: .venv/installed
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt \
		--editable '.[alerts,dbt,gcp,kubernetes,mssql,mysql,openlineage,postgres,receiver,trino,dev-cloud]'
	@# The Dataflow operator imports this provider, but not Beam itself, which would hold Arrow back.
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps apache-airflow-providers-apache-beam==6.3.1
	@touch $@

.venv-bigquery/installed: tests/standins/bigquery-requirements.txt
	$(PYTHON_313) -m venv .venv-bigquery
	.venv-bigquery/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

.venv-dbt/installed: tests/dbt/requirements.txt
	$(PYTHON) -m venv .venv-dbt
	.venv-dbt/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

.venv-dbt-bigquery/installed: tests/dbt/bigquery-requirements.txt
	$(PYTHON) -m venv .venv-dbt-bigquery
	.venv-dbt-bigquery/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

.venv-sqlmesh/installed: benchmarks/sqlmesh-requirements.txt
	$(PYTHON) -m venv .venv-sqlmesh
	.venv-sqlmesh/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

.dataform-cli/installed: tests/standins/dataform-package.json
	mkdir -p .dataform-cli && cp $< .dataform-cli/package.json
	cd .dataform-cli && npm install --silent --no-audit --no-fund --no-package-lock --ignore-scripts
	@touch $@
