export CGO_ENABLED := 0

.PHONY: dist test-install build test test-race test-releases compare test-browser lint test-kernels test-peer generate bench

build:
	go build -trimpath -o sideband ./cmd/sideband

# Needs git, dpkg-deb and llvm-strip. For example: make dist VERSION=1.0.0
dist:
	go run ./tools/dist $(VERSION)

test-install: dist
	bash .ci/install

test:
	go test ./...

CONCURRENT := $(wildcard ./internal/analysis ./internal/capture ./internal/parallel ./internal/replay \
	./internal/symbol/mapped ./profile)

# Needs gcc.
test-race: export CGO_ENABLED := 1
test-race:
	go test -race -count=1 $(ARGS) $(CONCURRENT:=/...)

# Needs root, g++, apidiff and git's history.
test-releases:
	go test -tags releases -count=1 $(ARGS) ./internal/test/promises

# Needs root, g++ and perf. For example: make compare BASE=main
compare:
	go test -tags releases,compare -count=1 -run SameOutput $(ARGS) ./internal/test/promises -base $(or $(BASE),HEAD)

# Needs chromium, firefox-esr and node.
test-browser:
	go -C browsertest test -count=1 $(ARGS) .

# Findings are cached with their paths, so one checkout cannot use another's cache.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/build/lint
lint:
	GOARCH=amd64 go vet ./...
	GOARCH=arm64 go vet ./...
	GOOS=darwin go vet ./record/... ./perfdata/...
	GOOS=windows go vet ./record/... ./perfdata/...
	golangci-lint run --allow-parallel-runners --build-tags releases,compare ./...
	CGO_ENABLED=1 golangci-lint run --allow-parallel-runners ./cmd/...
	cd browsertest && go vet . && golangci-lint run --allow-parallel-runners .

# For example: make test-kernels KERNEL=6.12,arm64 PKG=./bpf RUN=Watcher ARGS=-v
test-kernels:
	go run ./tools/guest $(if $(KERNEL),--kernel '$(KERNEL)') $(if $(RUN),--run '$(value RUN)') $(ARGS) $(PKG)

# Needs what the guests need, and linux-perf, gcc, python3 and perl. For example: make test-peer RUN=^stat
test-peer:
	go run ./tools/guest --timeout 2h $(if $(RUN),--run '$(value RUN)') $(ARGS) peer

# Needs clang, llvm and libbpf-dev.
generate:
	go generate ./...

bench:
	go run ./tools/bench
