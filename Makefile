# Needs Python 3.11 to 3.14. Some tests need other programs, and a run ends by naming those that are missing.

PYTHON ?= python3
UV := $(or $(shell command -v uv),$(CURDIR)/.tools/bin/uv)
export UV
# Otherwise each of the server's processes may compile its imports at every start.
export UV_COMPILE_BYTECODE = 1

# The extra that suits this machine's NVIDIA driver and oldest card, or nothing. `make CUDA_EXTRA=` leaves CuPy out.
CUDA_EXTRA ?= $(shell sh scripts/cuda-extra.sh)
RUN = $(UV) run --locked --python $(PYTHON) $(if $(CUDA_EXTRA),--extra $(CUDA_EXTRA))
# The server has an environment of its own: small, and left alone when the tests' one changes.
RUN_SERVER = UV_PROJECT_ENVIRONMENT=.tools/server $(RUN) --exact --no-dev $(if $(JULEI_DATABASE_URL),--extra postgres)

.PHONY: serve token test test-slow test-postgres test-install lint benchmark prove-gpu

serve: | $(UV)  ## Start the server. Options go in ARGS, as in: make serve ARGS="--port 9000"
	$(RUN_SERVER) julei serve $(ARGS)

token: | $(UV)  ## Print the admin's token.
	@$(RUN_SERVER) --quiet julei token $(ARGS)

penguins.csv: | $(UV)  ## The README's example table.
	$(UV) run --quiet --locked --python $(PYTHON) --isolated --only-group example python scripts/copy_penguins.py $@

test: | $(UV)  ## Run the tests, on the GPU if there is one and else in the emulator.
	$(RUN) pytest --numprocesses 2 --dist loadscope -m "not slow" $(ARGS)

test-slow: | $(UV)  ## Run the rest: crashes, restarts, joined workers, backups and other processors' vectors.
	$(RUN) pytest --numprocesses 2 --dist loadscope -m slow $(ARGS)

test-postgres: | $(UV)  ## Run the service's tests again, on a throwaway PostgreSQL.
	$(RUN) python -m tests.postgres pytest --numprocesses 2 --dist loadscope tests/service $(ARGS)

test-install: | $(UV)  ## Install from a wheel, from git and as the image does, and run a job on each.
	$(RUN) pytest tests/install $(ARGS)

lint: | $(UV)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports --no-cache
	$(RUN) hadolint Dockerfile
	$(RUN) check-jsonschema --builtin-schema vendor.compose-spec docker-compose.yml

benchmark: | $(UV)  ## Time Julei beside its peers. For a GPU: make benchmark ARGS="--device gpu"
	$(RUN) --group peers python -m benchmarks $(ARGS)

prove-gpu: | $(UV)  ## On a GPU: the tests, compute-sanitizer and the benchmark. ARGS may name parts.
	$(RUN) python scripts/prove_gpu.py $(ARGS)

$(CURDIR)/.tools/bin/uv:
	$(PYTHON) scripts/fetch_uv.py .tools
