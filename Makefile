MODULE   := github.com/ippool-ipam/ippool-ipam
PROGRAMS := ./plugins/ipam/ippool-ipam ./cmd/ippoolctl
TOOLS    := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ippool-ipam

VERSION     ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
CNI_BIN_DIR ?= /opt/cni/bin
BINDIR      ?= /usr/local/bin
BIN         := bin
DIST        := dist
ARCHES      ?= amd64 arm64
IMAGE       ?= ippool-ipam
FUZZTIME    ?= 30s

BENCH                ?= calls kubelet retain claims
BENCH_ROUNDS         ?= 300
BENCH_KUBELET_ROUNDS ?= 5
BENCH_KUBELET_PODS   ?= 100
BENCH_RETAIN_PODS    ?= 1000
BENCH_RETAIN_AT_ONCE ?= 10
BENCH_RETAIN_LIMIT   ?= 10m
# A regular expression for the plugins to run, such as ippool-ipam.
BENCH_RETAIN_PLUGINS ?= .

STRESS_CALLS ?= 10000
# Unless it is set, the tests pick a seed.
STRESS_SEED  ?=

SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || echo 0)

# Every target compiles as a release does, so that all share one build cache.
export CGO_ENABLED := 0
export GOFLAGS     := $(shell go env GOFLAGS) -trimpath

GO_BUILD = go build -buildvcs=false \
	-ldflags '-s -w -X $(MODULE)/internal/version.stamp=$(VERSION)'
# The test cache cannot see the sources of the programs that tests build.
GO_TEST = $(if $(filter 1,$(RACE)),CGO_ENABLED=1 go test -race,go test) -count=1 $(TESTFLAGS)
GO_BENCH = go test -tags e2e -run '^$$' -timeout 60m -bench

ARCHIVES = $(ARCHES:%=ippool-ipam-$(VERSION)-linux-%.tar.gz)
# Helm wants a semantic version, which a build has only if it descends from a tag.
CHART_VERSION = $(if $(filter v%,$(VERSION)),$(VERSION:v%=%),0.0.0-g$(VERSION))

.PHONY: build install test lint vet generate demo e2e stress fuzz bench dist image chart clean help FORCE
.PHONY: bench-calls bench-kubelet bench-retain bench-claims

build: ## Build static binaries into bin/
	$(GO_BUILD) -o '$(BIN)/' $(PROGRAMS)

install: build ## Install into CNI_BIN_DIR and BINDIR, under DESTDIR
	install -D -m 755 '$(BIN)/ippool-ipam' '$(DESTDIR)$(CNI_BIN_DIR)/ippool-ipam'
	install -D -m 755 '$(BIN)/ippoolctl' '$(DESTDIR)$(BINDIR)/ippoolctl'
	ln -sf ippoolctl '$(DESTDIR)$(BINDIR)/kubectl-ippool'
	ln -sf ippoolctl '$(DESTDIR)$(BINDIR)/kubectl_complete-ippool'

test: ## Run the tests that need only Go; RACE=1 adds the race detector
	$(GO_TEST) ./...

# golangci-lint caches findings by content but with absolute paths. At another path
# it would not find their nolint comments, so each path has a cache of its own.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/lint$(CURDIR)
lint: ## Run the pinned golangci-lint, actionlint and shellcheck
	@scripts/install-tools golangci-lint actionlint
	'$(TOOLS)/golangci-lint/bin/golangci-lint' run
	'$(TOOLS)/actionlint/bin/actionlint' -shellcheck '$(TOOLS)/actionlint/bin/shellcheck' .github/workflows/*
	'$(TOOLS)/actionlint/bin/shellcheck' .ci/run scripts/*

vet: ## Run go vet with every build tag
	go vet -tags e2e,stress ./...

generate: ## Regenerate the CRDs and deep-copy code
	go generate ./...

demo: ## Show the plugin at work in throwaway namespaces
	@go run ./test/demo

# The two longest packages come first and run side by side, as both mostly wait.
e2e: ## Test against a real API server, the first release, a real cluster and the release archives
	$(GO_TEST) -tags e2e -p 2 -timeout 40m \
		./test/cluster/... ./test/apiserver/... ./test/chaos/... ./test/upgrade/... ./test/internal/controlplane/... ./test/release/...

stress: ## Kill, race and starve STRESS_CALLS calls, and put a cluster through faults; STRESS_SEED repeats a run
	$(GO_TEST) -run Fault ./internal/lease ./internal/fsutil/diskmap
	STRESS_CALLS=$(STRESS_CALLS) STRESS_SEED=$(STRESS_SEED) $(GO_TEST) -tags stress -timeout 60m -v ./test/stress/...
	STRESS_CALLS=$(STRESS_CALLS) STRESS_SEED=$(STRESS_SEED) $(GO_TEST) -tags e2e,stress -timeout 60m -v -run TestLongRun ./test/chaos

fuzz: ## Run each fuzz target for FUZZTIME
	@set -e; for file in $$(grep -rl --include='*_test.go' '^func Fuzz' .); do \
		for target in $$(sed -n 's/^func \(Fuzz[[:alnum:]_]*\).*/\1/p' "$$file"); do \
			echo "$$target in $$file"; \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) "$$(dirname "$$file")"; \
		done; \
	done

bench: $(BENCH:%=bench-%) ## Run the benchmarks that BENCH names: calls, kubelet, retain and claims

bench-calls:
	$(GO_BENCH) Calls -benchtime $(BENCH_ROUNDS)x ./test/bench

bench-kubelet:
	$(GO_BENCH) Kubelet -benchtime $(BENCH_KUBELET_ROUNDS)x ./test/bench -kubelet.pods $(BENCH_KUBELET_PODS)

bench-retain:
	@scripts/install-tools whereabouts
	$(GO_BENCH) 'Retain/$(BENCH_RETAIN_PLUGINS)' -benchtime 1x ./test/bench \
		-retain.pods $(BENCH_RETAIN_PODS) -retain.at-once $(BENCH_RETAIN_AT_ONCE) -retain.limit $(BENCH_RETAIN_LIMIT)

bench-claims:
	$(GO_BENCH) ClaimsAmong -benchtime 20x ./test/apiserver
	$(GO_BENCH) ClaimsFill -benchtime 1x ./test/apiserver

dist: $(ARCHIVES:%=$(DIST)/%) ## Build reproducible archives for ARCHES, with checksums
	cd '$(DIST)' && sha256sum $(ARCHIVES) >SHA256SUMS

image: $(ARCHES:%=$(DIST)/linux-%) ## Build an OCI image archive for ARCHES
	go run ./tools/mkimage -version '$(VERSION)' -o '$(DIST)/ippool-ipam-image.tar' \
		$(foreach arch,$(ARCHES),'$(arch)=$(DIST)/linux-$(arch)')

chart: ## Package the Helm chart, with IMAGE:VERSION as its image
	@scripts/install-tools helm
	rm -rf '$(DIST)/chart' && mkdir -p '$(DIST)' && cp -RL conf/chart '$(DIST)/chart' && cp LICENSE '$(DIST)/chart'
	sed -i 's|^  repository: ippool-ipam$$|  repository: $(IMAGE)|' '$(DIST)/chart/values.yaml'
	'$(TOOLS)/helm/bin/helm' package '$(DIST)/chart' --version '$(CHART_VERSION)' --app-version '$(VERSION)' --destination '$(DIST)'

clean: ## Remove what the other targets built
	rm -rf bin dist .cache

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9]+:.*## / { printf "%-9s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

$(ARCHES:%=$(DIST)/linux-%): $(DIST)/linux-%: FORCE
	GOOS=linux GOARCH=$* $(GO_BUILD) -o '$@/' $(PROGRAMS)
	ln -sf ippoolctl '$@/kubectl-ippool'

$(DIST)/ippool-ipam-$(VERSION)-linux-%.tar.gz: $(DIST)/linux-%
	tar --create --file '$@' --use-compress-program 'gzip -n' --format=gnu --sort=name \
		--mtime=@$(SOURCE_DATE_EPOCH) --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX \
		LICENSE README.md conf --directory '$<' ippool-ipam ippoolctl kubectl-ippool
