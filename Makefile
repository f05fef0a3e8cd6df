PYTHON ?= python3
OLDEST_PYTHON ?= python3.12
BIN := .venv/bin
DEMO := out/demo
SYSTEM_TRUST_STORE := /etc/ssl/certs/java/cacerts
DATABRICKS_ENV ?= $(CURDIR)/out/databricks-versions

.PHONY: demo test test-cluster test-oldest test-databricks-versions lint benchmark

demo: .venv/.spark
	rm -rf $(DEMO)
	$(BIN)/icuflow synth --stays 1000 --out $(DEMO)/records
	$(BIN)/icuflow ingest mimic-iv $(DEMO)/records --lake $(DEMO)/lake
	ICUFLOW_EXECUTOR=spark PATH="$(CURDIR)/$(BIN):$$PATH" icuflow train demo --lake $(DEMO)/lake
	@echo "To put icuflow on your PATH: source $(BIN)/activate"

# The tests start some hundred Python processes, each of which would otherwise compile icuflow again
test: .venv/.dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 2 --dist loadgroup --no-loadscope-reorder -m 'not slow and not cluster'

# The slow modules and most tests on Spark; then those that start their own JVMs and servers, and flows on a catalog
test-cluster: .venv/.dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 2 --dist loadgroup --no-loadscope-reorder -m 'slow and not cluster'
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 2 --dist loadgroup --no-loadscope-reorder -m cluster

# The tests that need no JVM, on the oldest versions that pyproject.toml allows
test-oldest:
	$(OLDEST_PYTHON) -m venv out/oldest
	out/oldest/bin/pip install --quiet --constraint .ci/oldest.txt --editable '.[dev]'
	out/oldest/bin/pytest -q -m 'not spark'

# A short flow on a catalog, classic and over Connect, on the versions of Databricks Runtime 17.3
test-databricks-versions: $(DATABRICKS_ENV)/.installed
	JAVA_HOME="$(DATABRICKS_ENV)/lib/jvm" PYTHONDONTWRITEBYTECODE= "$(DATABRICKS_ENV)/bin/python" -m pytest -q -n 2 \
		tests/platform/oldest_catalog_flow.py

$(DATABRICKS_ENV)/.installed: pyproject.toml .ci/oldest.txt
	test -d "$(@D)" || micromamba create --quiet --yes --prefix "$(@D)" --override-channels --channel conda-forge \
		python=3.12 openjdk=17 pip
	# This JDK downloads Delta's jars, so it must trust the same certificates as the system's, such as a proxy's
	test ! -f $(SYSTEM_TRUST_STORE) || ln -sf $(SYSTEM_TRUST_STORE) "$(@D)/lib/jvm/lib/security/cacerts"
	"$(@D)/bin/python" -m pip install --quiet --no-compile --constraint .ci/oldest.txt --editable '.[spark]' \
		hypothesis pytest pytest-xdist
	touch "$@"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.dev
	$(BIN)/python -m benchmarks

# The S3 server of the tests. Without it, or `weed` on the PATH, they skip object storage
out/seaweedfs:
	micromamba create --quiet --yes --prefix "$(CURDIR)/$@" --override-channels --channel conda-forge seaweedfs

# One stamp for each extra: .venv/.spark, .venv/.dev
.venv/.%: pyproject.toml setup.py
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 12) and "This Python is too old for icuflow: make PYTHON=python3.15")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
