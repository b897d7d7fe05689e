# Each target sets up what it lacks, and keeps tools outside the checkout.
export UNVIRT_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/unvirt
# The Cargo profile of the wasm module. `PROFILE=quick` builds sooner and skips wasm-opt.
PROFILE ?= wasm
# The Cargo profile of native tests.
TEST_PROFILE ?= dev
PORT ?= 8000

WITH := bash .ci/with
TARGET := $(or $(CARGO_TARGET_DIR),target)
FULL_TARGET := $(abspath $(TARGET))
MODULE := www/wasm/unvirt_bg.wasm
NODE_MODULES := www/node_modules/.package-lock.json

.PHONY: serve site package wasm test test-native test-wasm test-page test-install test-wine fuzz bench bench-native bench-programs bench-survey bench-page bench-build lint

serve: site
	cd www && npx vite preview --port $(PORT)

site: wasm $(NODE_MODULES)
	$(WITH) binaryen -- npm --prefix www run --silent build

package: wasm $(NODE_MODULES)
	rm -rf $(TARGET)/npm && mkdir -p $(TARGET)/npm
	cp www/wasm/unvirt* www/package/package.json www/package/README.md LICENSE* $(TARGET)/npm
	cd www && npx tsc -p package --outDir "$(FULL_TARGET)/npm"
	cd $(TARGET) && mv "$$(npm pack --loglevel warn ./npm)" unvirt.tgz
	@echo "npm install $(FULL_TARGET)/unvirt.tgz"

wasm:
	$(WITH) wasm -- cargo rustc --locked --lib --crate-type cdylib --target wasm32-unknown-unknown --profile $(PROFILE)
	@cmp -s $(TARGET)/wasm32-unknown-unknown/$(PROFILE)/unvirt.wasm www/wasm/input.wasm || rm -rf www/wasm
	@$(MAKE) --no-print-directory -s www/wasm/input.wasm

www/wasm/input.wasm:
	$(WITH) bindgen -- wasm-bindgen --target web --remove-name-section --remove-producers-section --out-dir www/wasm \
		--experimental-reset-state-function $(TARGET)/wasm32-unknown-unknown/$(PROFILE)/unvirt.wasm
ifeq ($(PROFILE),wasm)
	$(WITH) binaryen -- wasm-opt -O2 $(MODULE) -o $(MODULE)
endif
	cp $(TARGET)/wasm32-unknown-unknown/$(PROFILE)/unvirt.wasm $@

$(NODE_MODULES): www/package-lock.json
	cd www && npm ci

test: test-native test-wasm test-page

test-native:
	$(WITH) compilers -- cargo test --locked --profile $(TEST_PROFILE)

test-wasm:
	cargo test --locked --profile $(TEST_PROFILE) --test wasm
	NATIVE_DIGESTS="$(FULL_TARGET)/tmp/native-digests" $(WITH) wasm bindgen browser -- \
		cargo test --locked --profile quick --target wasm32-unknown-unknown --test wasm

test-page: site package
	cargo build --locked --profile $(TEST_PROFILE)
	UNVIRT="$(FULL_TARGET)/$(subst dev,debug,$(TEST_PROFILE))/unvirt" UNVIRT_PACKAGE="$(FULL_TARGET)/unvirt.tgz" \
		$(WITH) browser firefox compilers -- npm --prefix www test

# Slow, so not part of `make test`.
test-install:
	cargo test --locked --test native -- --ignored install

# Runs patched Windows programs. Wine is large, so this is not part of `make test` either.
test-wine:
	$(WITH) compilers wine -- cargo test --locked --profile $(TEST_PROFILE) --test native -- --ignored wine

fuzz:
	bash .ci/fuzz/run

bench: bench-native bench-page bench-build $(if $(UNVIRT_BENCH_CLONES),bench-programs)

bench-native:
	$(WITH) compilers -- cargo bench --locked

bench-programs:
	cargo build --locked --release
	python3 benches/programs/main.py "$(or $(UNVIRT_BENCH_CLONES),$(error Set UNVIRT_BENCH_CLONES to a folder of clones))" \
		--tool "$(FULL_TARGET)/release/unvirt"

bench-survey:
	cargo build --locked --release
	$(WITH) compilers -- python3 benches/survey.py --tool "$(FULL_TARGET)/release/unvirt"

bench-build:
	bash benches/build.sh 11ba22d

bench-page: site
	cargo build --locked --release
	UNVIRT="$(FULL_TARGET)/release/unvirt" $(WITH) browser compilers -- npm --prefix www run bench

lint: wasm $(NODE_MODULES)
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	NATIVE_DIGESTS=/dev/null $(WITH) wasm -- \
		cargo clippy --locked --lib --test wasm --target wasm32-unknown-unknown -- -D warnings
	cd www && npx biome ci --error-on-warnings && npx tsc && npx tsc -p package --noEmit
