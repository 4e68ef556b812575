# Each target sets up .venv if need be, then runs one plain command. BUILD.md lists them for systems without make.
WINDOWS := $(filter Windows_NT,$(OS))
PYTHON ?= $(if $(WINDOWS),python,python3)
EXTRAS ?= dev
VENV ?= .venv
BIN := $(VENV)/$(if $(WINDOWS),Scripts,bin)
READY := $(VENV)/ready-$(EXTRAS)

# flag(--name,VARIABLE) is the flag with the variable's text as one quoted word, or nothing if that is empty.
flag = $(if $(value $(2)),$(1)='$(subst ','\'',$(value $(2)))')
unexport DATA RUN INIT

.PHONY: setup demo test lint train tflite paper detector benchmark speed web lock

setup: $(READY)

$(READY): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and "Set PYTHON= to Python 3.11 to 3.14.")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile --constraint requirements.lock --editable ".[$(EXTRAS)]"
	touch $@

demo: $(READY)
	$(BIN)/python -m examples.demo

test: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(READY)
	$(BIN)/ruff check . && $(BIN)/ruff format --check . && $(BIN)/lint-imports && $(BIN)/mypy

train: $(READY)
	$(BIN)/tilt-keras train $(call flag,--data,DATA) $(call flag,--preset,PRESET) $(call flag,--minutes,MINUTES) \
		$(call flag,--steps,STEPS) $(call flag,--init,INIT) $(call flag,--size,PIXELS) \
		$(call flag,--interval,INTERVAL) $(call flag,--run,RUN) $(ARGS)

tflite: $(READY)
	$(BIN)/tilt-keras export $(call flag,--run,RUN) $(call flag,--data,DATA) $(ARGS)

paper: $(READY)
	$(BIN)/tilt-keras paper $(call flag,--data,DATA) $(call flag,--samples,SAMPLES) $(call flag,--size,PIXELS) \
		$(call flag,--interval,INTERVAL) $(call flag,--run,RUN) $(ARGS)

detector: $(READY)
	$(BIN)/roiattn train $(call flag,--data,DATA) $(call flag,--preset,PRESET) $(call flag,--minutes,MINUTES) \
		$(call flag,--steps,STEPS) $(call flag,--init,INIT) $(call flag,--size,PIXELS) $(call flag,--run,RUN) $(ARGS)

benchmark: $(READY)
	$(BIN)/python -m benchmarks.phone $(ARGS)

speed: $(READY)
	$(BIN)/python -m benchmarks.latency && $(BIN)/python -m benchmarks.training
	$(BIN)/python -m benchmarks.cold_start && $(BIN)/python -m benchmarks.throughput

WEB_READY := exports/web/node_modules/.package-lock.json

$(WEB_READY): exports/web/package-lock.json
	$(if $(shell npm --version),,$(error The page needs Node.js 20 or later, with npm))
	npm ci --prefix exports/web --no-audit --no-fund

web: $(WEB_READY)
	node exports/web/serve.js $(call flag,--model,MODEL) $(call flag,--port,PORT)

lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --no-header --no-annotate -o requirements.lock
