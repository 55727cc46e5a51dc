PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin

.PHONY: install demo test pytest lint lint-windows test-older test-floors

install: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --quiet -r requirements.txt
	touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt requirements-test.txt
	"$(BIN)/python" -m pip install --quiet -r requirements-dev.txt
	"$(BIN)/python" -m pip install --quiet --no-deps pyevall==0.2.11
	touch $@

runs/demo/config.json: | .venv/installed
	"$(BIN)/accelerate" launch train.py --output_dir runs/demo --num_train_epochs 6 --resume_from_checkpoint

demo: runs/demo/config.json
	"$(BIN)/python" predict.py --model runs/demo --format text --text \
		"Women are too emotional to run a company." \
		"My manager told me to smile more and leave the numbers to the men." \
		"The bakery on our street opens at seven." \
		"Las mujeres deberían quedarse en casa y no opinar de política." \
		"Mi hermana terminó ayer su primera maratón."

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
	OMP_NUM_THREADS=1 "$(BIN)/pytest" --numprocesses 2 --dist loadfile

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
	OMP_NUM_THREADS=1 .venv/floors/bin/pytest --numprocesses 2 --dist loadfile
