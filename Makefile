# `make help` lists the targets. This file uses only the features of macOS's make 3.81.
LIBRARY := $(firstword $(wildcard vendor/podsteps-*.whl) pyproject.toml)
# `podsteps init` uses the first names in a repository that already has files of the second.
LOCK_FILE := $(firstword $(wildcard requirements.podsteps.txt) requirements.txt)
VERSION_FILE := $(firstword $(wildcard .python-version.podsteps) .python-version)
RUN_SCRIPT := LIBRARY=$(LIBRARY) LOCK_FILE=$(LOCK_FILE) PYTHON_VERSION=$(shell cat $(VERSION_FILE)) bash
BIN := .venv/bin
VENV := .venv/.installed
export AWS_EC2_METADATA_DISABLED ?= true

.DEFAULT_GOAL := help
.PHONY: help setup run test lint lock kind-up secrets password deploy smoke kind-down backup restore release

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

$(VENV): $(VERSION_FILE) $(LOCK_FILE) $(LIBRARY) $(wildcard dags/requirements.in)
	@$(RUN_SCRIPT) scripts/setup.sh
	@touch $@

setup: $(VENV) ## Install everything that a run without a cluster needs
	@$(BIN)/podsteps prepare

run: setup ## Run the sales pipeline with no cluster, and show the revenue (ARGS="--date 2024-03-01")
	@$(BIN)/podsteps run daily_etl_pipeline $(ARGS)
	@$(BIN)/podsteps sql "select * from sales.daily_revenue order by day desc, revenue desc limit 20"

test: setup ## Run the tests that need no cluster
	$(BIN)/pytest --numprocesses auto --dist loadgroup --ignore tests/cluster $(ARGS)

lint: $(VENV) ## Check style, types and the directions of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# Installs no packages: an outdated lock may not satisfy the library's requirements.
lock: ## Update the lock files after a change of requirements (ARGS=--upgrade)
	@$(RUN_SCRIPT) scripts/setup.sh --no-packages
	@$(RUN_SCRIPT) scripts/lock.sh $(ARGS)

kind-up: $(VENV) ## Create the kind cluster, with its volumes and secrets
	@$(BIN)/podsteps cluster up

secrets: $(VENV) ## Send .env and connections.yaml to the cluster
	@$(BIN)/podsteps cluster secrets

password: $(VENV) ## Print the password of the UI's user, admin
	@$(BIN)/podsteps cluster password

deploy: kind-up ## Build and deploy once, as `skaffold dev` does at its start
	skaffold run

smoke: deploy ## Deploy to kind, and test the pipelines there
	$(BIN)/pytest tests/cluster/smoke $(ARGS)

kind-down: $(VENV) ## Delete the cluster, with its data, run history and secrets
	@$(BIN)/podsteps cluster down

backup: $(VENV) ## Save kind's two databases and their keys in backups/
	@$(BIN)/podsteps cluster backup

# make exports what is set on its command line, so the shell reads FROM and COMMIT as plain text.
restore: $(VENV) ## Restore a backup into a new deployment on kind (FROM=backups/...; ARGS=--overwrite)
	@$(BIN)/podsteps cluster restore $(ARGS) -- "$${FROM:?Name the backup, as in FROM=backups/NAME}"

release: $(VENV) ## Build, push and deploy a commit to the cluster of k8s/site.yaml (COMMIT=... rolls back)
	@$(BIN)/podsteps cluster release $(ARGS) -- $${COMMIT:+"$$COMMIT"}

# Targets for work on podsteps itself.
-include scripts/library.mk
