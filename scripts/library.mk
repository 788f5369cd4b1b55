.PHONY: lint-library test-servers chaos test-restore test-release bench-load bench-replicate bench-steps bench-dev bench-local

lint: lint-library
lint-library: $(VENV)
	$(BIN)/mypy
	$(BIN)/lint-imports

# After `setup`, since two runs of apt cannot overlap. The core packages start no system service.
test: test-servers
test-servers: setup
	@PATH="$$PATH:/usr/sbin" command -v mariadbd >/dev/null || \
		$(RUN_SCRIPT) scripts/setup.sh --server MariaDB mariadb mariadb-server-core mariadb-client-core

chaos: deploy ## Inject faults on kind while loads run
	$(BIN)/pytest tests/cluster/chaos $(ARGS)

test-restore: deploy ## Back up, delete the kind cluster, and restore into a new one
	$(BIN)/pytest tests/cluster/restore $(ARGS)

test-release: deploy ## Deploy the production values to kind, then release and roll back during a run
	$(BIN)/pytest tests/cluster/release $(ARGS)

bench-load: setup ## Time loading against other loaders, and compare every value and type
	$(BIN)/python -m benchmarks.load $(ARGS)

bench-replicate: test-servers ## Time replication against other tools, and compare every value
	$(BIN)/python -m benchmarks.replicate $(ARGS)

bench-steps: deploy ## Time a pod per step against the stock chart and operator
	$(BIN)/python -m benchmarks.steps $(ARGS)

bench-dev: kind-up ## Time `skaffold dev`, and a saved DAG and step
	$(BIN)/python -m benchmarks.dev

bench-local: setup ## Time the commands that need no cluster
	$(BIN)/python -m benchmarks.local $(ARGS)
