# The README lists the targets.
VERSION := $(shell sed -n 's/^const Number = "\(.*\)"/\1/p' internal/version/version.go)
PREFIX ?= $(HOME)/.local
PROGRAMS := $(notdir $(wildcard cmd/*))
FILES := $(PROGRAMS) lameduck.wasm envoy

GO_BUILD := CGO_ENABLED=0 go build -trimpath -ldflags='-s -w'
GO_TEST := go test -trimpath -count=1
# The race detector needs a C compiler.
RACE ?= $(if $(shell command -v $$(go env CC)),-race)
# The SDK is written for TinyGo: the tag selects its host calls, and -complete=false allows their missing bodies.
WASM_ENV := GOOS=wasip1 GOARCH=wasm
WASM_BUILD := $(WASM_ENV) $(GO_BUILD) -buildmode=c-shared \
	-gcflags='github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/internal=-complete=false'

.PHONY: build demo install dist test test-programs clean

build:
	$(GO_BUILD) -o bin/ ./cmd/...
	$(WASM_BUILD) -tags tinygo -o bin/lameduck.wasm ./internal/filter
	scripts/fetch-envoy.sh bin/envoy

demo: build
	bin/lameduck demo

# The programs find Envoy and the filter beside themselves, so only links go on PATH.
install: build
	install -d '$(DESTDIR)$(PREFIX)/lib/lameduck' '$(DESTDIR)$(PREFIX)/bin'
	install $(addprefix bin/,$(FILES)) '$(DESTDIR)$(PREFIX)/lib/lameduck'
	for p in lameduck lameduck-sidecar lameduck-controlplane; do ln -sf ../lib/lameduck/$$p '$(DESTDIR)$(PREFIX)/bin/'; done

dist: build
	mkdir -p dist
	tar -czf dist/lameduck-$(VERSION)-linux-$$(go env GOARCH).tar.gz --owner=0 --group=0 \
		--transform 's,^\(bin/\)\?,lameduck-$(VERSION)/,' $(addprefix bin/,$(FILES)) LICENSE README.md

# The tests run the programs with the race detector, and a filter that can be told to fail.
test-programs: build
	go build -trimpath $(RACE) -o bin/test/ ./cmd/lameduck-sidecar ./cmd/lameduck-controlplane
	$(GO_BUILD) -o bin/test/ ./tests/app
	$(WASM_BUILD) -tags tinygo,faults -o bin/test/faults.wasm ./internal/filter

test: test-programs
	$(GO_TEST) $(RACE) -timeout 20m -p 1 -parallel 4 ./...

clean:
	rm -rf bin dist
