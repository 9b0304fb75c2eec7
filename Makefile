# make          builds libh5tame.so and the command h5tame in target/release
# make demo     shows the three problems in h5py, without and with it; needs no root
# make test     runs all tests; CONDA=1 adds conda-forge's builds of HDF5, and ARGS go to pytest
# make lint     rustfmt, clippy, ruff and mypy
# make bench    measures every workload; ARGS go to bench/run.py
# make differential  compares random programs with stock HDF5; ARGS go to tests/differential/judge.py
# make fuzz     fuzzes the parsers; ARGS go to tests/parsers/fuzz
# make manual   rewrites docs/h5tame.1
# make header   rewrites include/h5tame.h

ENV := target/env
PYTHON := $(ENV)/dev/bin/python
CONDA_BUILDS := $(foreach version,1.8.20 1.10.1 1.12.2 1.14.6 2.2.0,$(ENV)/hdf5-$(version)/ready)
HDF5_2 := $(abspath $(ENV)/hdf5-2.2.0)
export PYTHONPATH := $(abspath tools)

.PHONY: library demo test lint bench differential fuzz aarch64 manual header debian-packages

library:
	cargo build --release --locked

demo: library $(ENV)/demo/ready
	$(ENV)/demo/bin/python bench/demo.py

test: library debian-packages $(ENV)/dev/ready $(if $(CONDA),$(CONDA_BUILDS) aarch64)
	cargo test --locked
	cargo build --locked -p h5tame --features inject-panics
ifdef CONDA
	HDF5_DIR=$(HDF5_2) RUSTFLAGS="-C link-arg=-Wl,-rpath,$(HDF5_2)/lib" \
		cargo test --locked -p h5tame --lib --features check-hdf5-2 --target-dir target/hdf5-2 abi
endif
	$(PYTHON) -m pytest $(if $(CONDA),--conda) $(ARGS)

lint: debian-packages $(ENV)/dev/ready
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy examples

bench: library debian-packages $(ENV)/dev/ready $(ENV)/hdf5-2.2.0/ready
	$(PYTHON) bench/run.py $(ARGS)

differential: library debian-packages $(ENV)/dev/ready
	$(PYTHON) tests/differential/judge.py $(ARGS)

fuzz: debian-packages
	tests/parsers/fuzz $(ARGS)

# For tests/test_aarch64.py. Optimising would take longer than the tests.
aarch64: debian-packages $(addprefix $(ENV)/,$(addsuffix -aarch64/ready,rust hdf5 h5py))
	RUSTC=$(abspath $(ENV))/rust-aarch64/bin/rustc CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
		CARGO_PROFILE_DEV_DEBUG=false cargo build --locked -p h5tame --target aarch64-unknown-linux-gnu --target-dir target/aarch64

manual:
	UPDATE_EXPECT=1 cargo test --locked -p h5tame-cli the_man_page

header:
	cp "$$(cargo build --release --message-format=json | sed -n 's|.*h5tame.*"out_dir":"\([^"]*\)".*|\1|p' | tail -n 1)/h5tame.h" include/

debian-packages:
	tools/install-debian-packages

$(ENV)/%/ready: tools/requirements-%.txt
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $<
	touch $@

# $(call conda,PACKAGES) makes the target's folder an environment.
define conda
	@command -v micromamba >/dev/null || { echo "conda-forge's builds need micromamba on the PATH" >&2; exit 1; }
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --override-channels -c conda-forge $(1)
	touch $@
endef

$(ENV)/hdf5-%/ready:
	$(call conda,'hdf5=$*$(if $(filter 1.8.% 1.10.1,$*),,=nompi*)')

$(ENV)/hdf5-aarch64/ready:
	$(call conda,--platform linux-aarch64 'hdf5=1.14.6=nompi*')

$(ENV)/rust-aarch64/ready:
	$(call conda,--no-deps rust=1.94.0 $(foreach cpu,x86_64 aarch64,rust-std-$(cpu)-unknown-linux-gnu=1.94.0))

$(ENV)/h5py-aarch64/ready: $(ENV)/dev/ready
	$(PYTHON) -m pip install --quiet --upgrade --no-deps --target $(@D) --platform manylinux_2_28_aarch64 \
		--only-binary :all: -r tools/requirements-demo.txt
	touch $@
