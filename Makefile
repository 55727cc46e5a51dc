PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
# xdist would start the files with the fewest tests last, and those are the longest.
TWO_WORKERS := --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: install demo test pytest lint lint-windows test-slow test-older test-floors

install: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --quiet -r requirements.txt
	touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt requirements-test.txt
	"$(BIN)/python" -m pip install --quiet -r requirements-dev.txt
	"$(BIN)/python" -m pip install --quiet --no-deps pyevall==0.2.11
	touch $@

POSTS := "Women are too emotional to run a company." \
	"Saying that women belong in the kitchen is sexist and you should apologise." \
	"The referee is a blind moron." \
	"Las mujeres deberían quedarse en casa y no opinar de política." \
	"Mi hermana terminó ayer su primera maratón."

# First the ready-made detector, then a short run that continues it on the bundled sample's votes.
demo: .venv/installed
	"$(BIN)/python" predict.py --format text --text $(POSTS)
	test -e runs/demo/config.json || "$(BIN)/accelerate" launch train.py --model_name_or_path detector \
		--num_train_epochs 2 --output_dir runs/demo --resume_from_checkpoint >/dev/null
	"$(BIN)/python" predict.py --model runs/demo --format text --text $(POSTS)

# The repository's root is the package, so mypy needs it under the package's name.
lint: .venv/installed-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/lint-imports"
	mkdir -p .venv/typed && ln -sfn "$(CURDIR)" .venv/typed/sixvotes
	cd .venv/typed && "$(BIN)/mypy" --config-file sixvotes/pyproject.toml -p sixvotes

# Finds calls that Windows lacks.
lint-windows: lint
	cd .venv/typed && "$(BIN)/mypy" --config-file sixvotes/pyproject.toml -p sixvotes --platform win32 --cache-dir windows

test: lint pytest

pytest: .venv/installed-dev
	OMP_NUM_THREADS=1 "$(BIN)/pytest" $(TWO_WORKERS) -m "not slow"

# A whole training run with the real encoder, and the example for Ray.
test-slow: .venv/installed-dev
	"$(BIN)/python" -m pip install --quiet "ray[data]==2.61.0"
	OMP_NUM_THREADS=1 "$(BIN)/pytest" -m slow

.venv/transformers-%: | .venv/installed-dev
	"$(BIN)/python" -m pip install --quiet --no-warn-conflicts --target $@ transformers==$*

# Checkpoints in the stock pipeline of older versions of transformers.
test-older: .venv/transformers-4.57.6 .venv/transformers-5.3.0
	OMP_NUM_THREADS=1 "$(BIN)/pytest" tests/modeling/test_stock_pipeline.py

# All tests with the lowest versions that pyproject.toml admits.
test-floors:
	$(PYTHON) -m venv .venv/floors
	.venv/floors/bin/python -m pip install --quiet uv
	.venv/floors/bin/uv pip install --python .venv/floors --resolution lowest-direct -e ".[all,qlora]" -r requirements-test.txt
	.venv/floors/bin/uv pip install --python .venv/floors --no-deps pyevall==0.2.11
	OMP_NUM_THREADS=1 .venv/floors/bin/pytest $(TWO_WORKERS)
