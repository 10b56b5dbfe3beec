# `make help` lists the targets.

PREFIX  ?= /usr/local
VERSION ?= $(shell internal/dev/setup/version.sh)

# Go may come from a folder that setup has only just filled.
export PATH := $(CURDIR)/.tools/go/bin:$(PATH):/usr/local/go/bin:$(CURDIR)/.tools/lint/bin:/usr/sbin:/sbin
export CGO_ENABLED := 0
export COFFERDAM_TEST_BIN := $(CURDIR)/bin

HOST := $(shell [ "$$(uname)" = Linux ] && . internal/dev/setup/arch.sh && go_name "$$(uname -m)")
ifeq ($(HOST),)
$(error Cofferdam is built and run on Linux, on x86-64 or arm64. On a Mac or Windows, use a Linux VM: see docs/install.md)
endif
ARCH := $(HOST)
OTHER := $(filter-out $(HOST),amd64 arm64)
GO := GOOS=linux GOARCH=$(HOST) go

# For each architecture, a cofferdam that runs here and makes its guests.
cofferdam-$(HOST) := bin/cofferdam
cofferdam-$(OTHER) := env COFFERDAM_CACHE=$(CURDIR)/.tools/$(OTHER)/cache .tools/$(OTHER)/cross/cofferdam

# For Debian roots made through qemu-user, whose own choice of CPU is four times slower.
ifeq ($(OTHER),arm64)
container test-arm64: export QEMU_CPU := cortex-a72
endif

# compile takes a folder, the server's architecture and the guests'. The guest's hash
# keys the snapshot, so nothing but its code may go into it.
define compile
GOOS=linux GOARCH=$3 go build -trimpath -buildvcs=false -ldflags '-s -w' -o $1/cofferdam-guest ./cmd/cofferdam-guest
GOOS=linux GOARCH=$2 go build -trimpath -buildvcs=false -o $1/cofferdam -ldflags "-w -X main.version=$(VERSION) \
	-X main.guestDigest=$$(sha256sum $1/cofferdam-guest | cut -c1-64) -X cofferdam/internal/box/arch.guest=$3" ./cmd/cofferdam
endef

.PHONY: help setup toolchain build build-amd64 build-arm64 runsc image image-amd64 image-arm64 serve test lint reference cross compat interop bench test-drivers test-images test-servers test-browser test-office test-install test-kvm test-qemu10 test-apparmor test-arm64 test-cluster test-clients soak install uninstall dist container clean
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' 'NF == 2 && /^[a-z]/ { printf "  make %-14s %s\n", $$1, $$2 }' Makefile

setup: ## Install the system packages that are missing
	@internal/dev/setup/host.sh $(findstring test,$(subst compat,test,$(MAKECMDGOALS)))

toolchain:
	@internal/dev/setup/go.sh

build: toolchain $(wildcard bin/cofferdam-runsc) ## Build bin/cofferdam and bin/cofferdam-guest
	$(call compile,bin,$(HOST),$(HOST))

build-amd64 build-arm64: build-%: toolchain
	$(call compile,.tools/$*/bin,$*,$*)

runsc: bin/cofferdam-runsc ## Build gVisor now; otherwise a server does when that driver is first wanted

bin/cofferdam-runsc: internal/box/gvisor/runsc/* internal/box/gvisor/build.go | toolchain
	$(GO) run -trimpath ./internal/dev/runsc $@ $(HOST) && touch $@

.tools/%/bin/cofferdam-runsc: internal/box/gvisor/runsc/* internal/box/gvisor/build.go | toolchain
	$(GO) run -trimpath ./internal/dev/runsc $@ $* && touch $@

image: setup build ## Build the default guest image and its snapshot, unless they are current
	bin/cofferdam image build

image-$(HOST): image
image-$(OTHER): setup toolchain
	@internal/dev/setup/cross.sh $(OTHER)
	$(call compile,.tools/$(OTHER)/cross,$(HOST),$(OTHER))
	$(cofferdam-$(OTHER)) image build

serve: setup build ## Set everything up and serve HTTP on loopback; ARGS="..." passes flags
	@internal/dev/setup/serve.sh $(ARGS)

test: image runsc ## Set everything up and run every test
	@internal/dev/setup/test.sh ./...

lint: toolchain ## Run the linters for Go, Python and shell
	@internal/dev/setup/lint.sh

reference: build ## Write docs/reference.md from the code
	$(GO) run -trimpath ./internal/dev/reference bin/cofferdam

cross: build-$(OTHER) ## Build and vet for the other architecture
	GOOS=linux GOARCH=$(OTHER) go vet -trimpath ./...

compat: image runsc ## Hold this tree to the released commit
	@internal/dev/released/run.sh $(ARGS)

interop: image ## Check the server with outside MCP clients and suites
	@internal/dev/interop/run.sh

bench: image runsc ## Time the server beside its peers; ARGS="-test.run=/warm" runs a part
	@internal/dev/bench/run.sh $(ARGS)

.PHONY: bench-postgres
bench-postgres: image ## Analyse a million rows over one session, and time a COPY of 100 MB
	@internal/dev/bench/postgres.sh

test-drivers: image runsc ## Run every end-to-end test on emulated VMs, and again on gvisor (slow)
	@COFFERDAM_TEST_DRIVER=qemu-emulated internal/dev/setup/test.sh ./internal/dev/e2e
	@COFFERDAM_TEST_DRIVER=gvisor internal/dev/setup/test.sh ./internal/dev/e2e

test-images: image ## Build other images, export one, and render pages in the browser's (slow)
	@internal/dev/setup/test.sh -tags slow -run '^TestSlow' ./internal/dev/e2e

test-servers: image ## Compare npm's reference servers, hosted and direct, and time a call (slow)
	@internal/dev/setup/test.sh -tags slow -run '^TestReferenceServers' -bench HostedCall -benchtime 200x ./internal/dev/e2e

test-browser: image ## Use the review page in Chromium; COFFERDAM_TEST_SHOTS=DIR saves screenshots
	@. internal/dev/setup/apt.sh; command -v chromedriver >/dev/null || apt_install chromium chromium-driver
	@internal/dev/setup/test.sh -tags browser -run 'InChromium$$' ./internal/dev/e2e

test-office: setup toolchain ## Compare the document converters with LibreOffice (slow)
	@. internal/dev/setup/apt.sh; command -v soffice >/dev/null || apt_install libreoffice-writer libreoffice-calc libreoffice-impress
	@internal/dev/setup/test.sh -tags slow -run '^TestSlow' ./internal/guest/extract

test-install: setup dist ## Install the .deb in a clean Debian root, and use it as an ordinary user (slow)
	internal/dev/setup/trial.sh $(or $(SUITE),trixie)

test-kvm: image ## Run the qemu driver on a KVM nested in an emulated machine (slow)
	$(GO) test -trimpath -count=1 -timeout 60m -v -tags kvm -run '^TestNestedKVM$$' ./vmpool

test-qemu10: image ## Run the emulated driver's suite on Debian 13's QEMU 10, in a clean root (slow, as root)
	$(GO) test -trimpath -count=1 -timeout 60m -v -tags kvm -run '^TestOnDebian13$$' ./vmpool

test-apparmor: image runsc ## Try the jail under Ubuntu's AppArmor profile, in an emulated machine (slow, as root)
	$(GO) test -trimpath -count=1 -timeout 60m -v -tags kvm -run '^TestUnderAppArmor$$' ./vmpool

test-arm64: image-arm64 dist ## Run arm64 guests from here, then the package in an emulated arm64 machine (slow, as root)
	$(if $(filter arm64,$(OTHER)),COFFERDAM_CACHE=$(CURDIR)/.tools/arm64/cache) COFFERDAM_TEST_BIN=$(CURDIR)/.tools/arm64/bin \
		$(GO) test -trimpath -count=1 -timeout 90m -v -tags kvm -ldflags '-X cofferdam/internal/box/arch.guest=arm64' \
		-run '^TestDrivers$$/^qemu-emulated$$|^TestInAnArm64Machine$$' ./vmpool $(ARGS)

test-cluster: container ## Check replicas behind HAProxy, the container and the chart (slow, as root)
	@internal/dev/cluster/run.sh $(ARGS)
	@internal/dev/container/run.sh

test-clients: image ## Drive Claude Code, Codex, Gemini CLI and OpenCode, with no model (slow, as root)
	@internal/dev/realclients/run.sh $(ARGS)

soak: image ## Make 2,000 calls while killing VMs, and look for leaks (slow); ARGS="-soak.calls 500" shortens it
	$(GO) test -trimpath -count=1 -timeout 60m -v -tags soak -run '^TestSoak' ./internal/dev/e2e $(ARGS)

# Under sudo, binaries that are there are not rebuilt: root has its own Go, or none.
install: $(if $(and $(SUDO_USER),$(wildcard bin/cofferdam)),,build) ## Install the programs under PREFIX
	install -D -m 755 -t "$(DESTDIR)$(PREFIX)/bin" bin/cofferdam bin/cofferdam-guest $$(ls bin/cofferdam-runsc 2>/dev/null)
	@internal/dev/setup/completions.sh "$(DESTDIR)$(PREFIX)/share"
	@[ -n "$(DESTDIR)" ] || internal/dev/setup/host.sh || echo 'Cofferdam cannot run until those packages are installed.'
	@[ -e bin/cofferdam-runsc ] || echo 'The gvisor driver will be built when first wanted, which needs Go on PATH. To install it built: make runsc install'
	@echo 'Installed. Next, run: $(PREFIX)/bin/cofferdam init'

uninstall: ## Remove what install put under PREFIX
	cd "$(DESTDIR)$(PREFIX)" && rm -f bin/cofferdam bin/cofferdam-guest bin/cofferdam-runsc share/bash-completion/completions/cofferdam \
		share/zsh/site-functions/_cofferdam share/fish/vendor_completions.d/cofferdam.fish

dist: build-amd64 build-arm64 .tools/amd64/bin/cofferdam-runsc .tools/arm64/bin/cofferdam-runsc ## Make a .deb and a .tar.gz for each architecture in dist/
	@internal/dev/setup/dist.sh $(VERSION) amd64
	@internal/dev/setup/dist.sh $(VERSION) arm64

container: image-$(ARCH) build-$(ARCH) .tools/$(ARCH)/bin/cofferdam-runsc ## Make an OCI archive of the server in dist/; ARCH=arm64 or amd64 chooses
	@internal/dev/container/build.sh $(VERSION) $(ARCH) $(cofferdam-$(ARCH))

clean: ## Remove what was built in this folder
	rm -rf bin dist
