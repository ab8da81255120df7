# README.md and CONTRIBUTING.md describe the targets.
VERSION := $(shell sed -n 's/^const Number = "\(.*\)"/\1/p' internal/version/version.go)
PREFIX ?= $(HOME)/.local
PROGRAMS := $(notdir $(wildcard cmd/*))
# The names by which kubectl finds a plugin and its completion.
PLUGIN := kubectl-lameduck kubectl_complete-lameduck
FILES := $(PROGRAMS) lameduck.wasm envoy
# The first is the entry point.
IMAGE_FILES := lameduck-sidecar lameduck-controlplane lameduck-hook lameduck.wasm envoy
ARCHES ?= amd64 arm64

GO_BUILD := CGO_ENABLED=0 go build -trimpath -ldflags='-s -w'
GO_TEST := go test -trimpath -count=1
TEST_TAGS := bench,cluster,network
CLUSTER_SKIP := ^TestLong
CLUSTER_TIME := 35m
# The race detector needs a C compiler. It would also check unsafe pointers, which only the libraries have.
RACE ?= -race -gcflags=all=-d=checkptr=0
# The SDK is written for TinyGo: the tag selects its host calls, and -complete=false allows their missing bodies.
WASM_ENV := GOOS=wasip1 GOARCH=wasm
# It keeps the functions' names, for slim.
WASM_BUILD := $(WASM_ENV) CGO_ENABLED=0 go build -trimpath -buildmode=c-shared \
	-gcflags='github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/internal=-complete=false'
# It runs on this machine, whatever the programs are built for.
SLIM := GOOS= GOARCH= CGO_ENABLED=0 go run -trimpath ./filter/slim

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/lameduck
# Where scripts/install-tools.sh puts Helm and the linters.
export PATH := $(PATH):$(CACHE)/tools/bin

.PHONY: build programs wasm demo install dist named-envoy image manifests golden lint clean
.PHONY: unit test-programs test test-network test-cluster test-long fuzz soak bench bench-network bench-cluster

build: programs
	scripts/fetch-envoy.sh bin/envoy

programs: wasm
	$(GO_BUILD) -o bin/ ./cmd/...
	for p in $(PLUGIN); do ln -sf lameduck bin/$$p; done

wasm:
	mkdir -p bin
	$(WASM_BUILD) -tags tinygo -o bin/linked.wasm ./filter
	$(SLIM) bin/linked.wasm bin/lameduck.wasm

demo: build
	bin/lameduck demo

# The programs find Envoy and the filter beside themselves, so only links go on PATH.
install: build
	install -d '$(DESTDIR)$(PREFIX)/lib/lameduck' '$(DESTDIR)$(PREFIX)/bin'
	install $(addprefix bin/,$(FILES)) '$(DESTDIR)$(PREFIX)/lib/lameduck'
	for p in lameduck lameduck-sidecar lameduck-controlplane; do ln -sf ../lib/lameduck/$$p '$(DESTDIR)$(PREFIX)/bin/'; done
	for p in $(PLUGIN); do ln -sf lameduck '$(DESTDIR)$(PREFIX)/bin/'$$p; done

dist: $(addprefix dist-,$(ARCHES))
	cd dist && sha256sum lameduck-$(VERSION)-*.tar.gz >SHA256SUMS

named-envoy:
	@test -n '$(LAMEDUCK_ENVOY)' || { echo 'make dist: name the Envoy to pack, as in' \
		'`make dist ARCHES=amd64 LAMEDUCK_ENVOY=/path/to/envoy`. LAMEDUCK_ENVOY=wheel packs the development one.'; exit 1; }

# One architecture's tarball and image. The filter is the same for all.
dist-%: named-envoy wasm
	mkdir -p dist bin/$*
	scripts/fetch-envoy.sh bin/$*/envoy $*
	GOOS=linux GOARCH=$* $(GO_BUILD) -o bin/$*/ ./cmd/...
	for p in $(PLUGIN); do ln -sf lameduck bin/$*/$$p; done
	cp bin/lameduck.wasm bin/$*/
	IMAGE_ARCH=$* scripts/image.sh bin/$*/image.tar lameduck:$(VERSION) $(addprefix bin/$*/,$(IMAGE_FILES))
	gzip -n <bin/$*/image.tar >dist/lameduck-$(VERSION)-image-$*.tar.gz
	tar -czf dist/lameduck-$(VERSION)-linux-$*.tar.gz --owner=0 --group=0 --transform 's,^,lameduck-$(VERSION)/,S' \
		LICENSE *.md docs deploy -C bin/$* $(FILES) $(PLUGIN)

image: build
	scripts/image.sh bin/lameduck-image.tar lameduck:$(VERSION) $(addprefix bin/,$(IMAGE_FILES))

RENDER := helm template lameduck deploy/chart --namespace lameduck-system --set createNamespace=true
manifests:
	$(RENDER) >deploy/lameduck.yaml

# With the flags of the build, so that all three share one compile.
lint: export CGO_ENABLED := 0
lint: export GOFLAGS += -trimpath
# Each checkout's path has its own cache. A shared one would hold other checkouts' paths, which the exclusions miss.
lint: export GOLANGCI_LINT_CACHE := $(CACHE)/lint$(CURDIR)
lint:
	go vet -tags $(TEST_TAGS) ./...
	$(WASM_ENV) go vet -tags faults ./filter
	golangci-lint run --build-tags $(TEST_TAGS) ./...
	$(WASM_ENV) golangci-lint run --build-tags faults ./filter
	shellcheck .ci/run scripts/*.sh tests/cluster/*.sh
	actionlint
	helm lint --quiet --strict deploy/chart --set gateway.enabled=true,podMonitor.enabled=true
	$(RENDER) | diff -u deploy/lameduck.yaml - || { echo 'run make manifests'; exit 1; }

# These need no Envoy, no root and no built program. They share the build's compile.
UNIT := ./cli/... ./cmd/... ./controlplane/... ./envoy/... ./filter/slim ./internal/... ./sidecar/... ./tests/compat ./tests/docs
unit:
	CGO_ENABLED=0 go test -trimpath $(UNIT)

# The tests run the programs with the race detector, and a filter that can be told to fail.
test-programs: build
	go build -trimpath $(RACE) -o bin/test/ ./cmd/lameduck-sidecar ./cmd/lameduck-controlplane
	$(GO_BUILD) -o bin/test/ ./tests/app
	$(WASM_BUILD) -tags tinygo,faults -o bin/test/linked.wasm ./filter
	$(SLIM) bin/test/linked.wasm bin/test/faults.wasm

test: test-programs
	GORACE=atexit_sleep_ms=0 go test -trimpath $(RACE) $(UNIT) ./tests/wire
	$(GO_TEST) $(RACE) -timeout 20m -p 1 -parallel 4 ./tests/e2e ./tests/soak

golden:
	UPDATE=1 CGO_ENABLED=0 $(GO_TEST) $(UNIT)

# Each parser of ours in turn. `make unit` runs only their seeds.
FUZZ_TIME ?= 5m
fuzz:
	git grep -o '^func Fuzz[A-Za-z]*' -- '*_test.go' | while IFS=': ' read -r file _ name; do \
		CGO_ENABLED=0 go test -trimpath -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZ_TIME) "./$${file%/*}" || exit; done

soak: test-programs
	SOAK_EXITS=$${SOAK_EXITS:-100} $(GO_TEST) -v -timeout 0 ./tests/soak

# Both rewrite their tables in docs/performance.md. BENCH picks benchmarks by name.
BENCH ?= .
bench: build
	$(GO_BUILD) -o bin/test/ ./tests/app ./tests/bench/standin
	$(GO_TEST) -tags bench -v -timeout 0 -bench '$(BENCH)' -benchtime 1x ./tests/bench
	$(if $(filter 0,$(shell id -u)),$(MAKE) bench-network,@echo 'make bench-network needs root, and was left out')

# The rest need root.
bench-network: build
	$(GO_TEST) -tags network -exec 'unshare --net' -v -timeout 0 -run '^$$' -bench '$(BENCH)' -benchtime 1x \
		./tests/network

test-network: test-programs
	$(GO_TEST) $(RACE) -tags network -exec 'unshare --net' -parallel 8 -timeout $(if $(WIRE_TIME)$(LOAD_TIME),0,15m) \
		-run '$(RUN)' $(if $(RUN),-v) ./tests/network

test-cluster: test-programs image
	go test -trimpath $(RACE) -tags cluster -c -o bin/test/cluster.test ./tests/cluster
	tests/cluster/run.sh bin/test/cluster.test $(if $(RUN),-test.v) -test.timeout $(CLUSTER_TIME) -test.parallel 5 \
		-test.run '$(RUN)' -test.skip '$(CLUSTER_SKIP)'

test-long: test-programs
	ROLLOUTS=200 $(GO_TEST) -v -timeout 0 -run TestSeriesDoNotGrow ./tests/e2e
	$(MAKE) test-network RUN=Crowds LOAD_TIME=70s
	$(MAKE) test-cluster CLUSTER_SKIP= CLUSTER_TIME=4h RUN='$(or $(RUN),^TestLong)'

bench-cluster: image
	$(GO_BUILD) -o bin/test/ ./tests/app ./tests/bench/standin
	go test -trimpath -tags cluster -c -o bin/test/cluster.bench ./tests/cluster
	tests/cluster/run.sh bin/test/cluster.bench -test.run '^$$' -test.bench '$(BENCH)' -test.benchtime 1x

clean:
	rm -rf bin dist
