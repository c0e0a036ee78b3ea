package main

import (
	"slices"
	"strings"
)

const module = "github.com/sideband-perf/sideband"

// cold lists the packages that are on no hot path. Compiled without inlining they
// are a tenth smaller, which keeps the binary under its limit. Those that start with a slash are ours.
var cold = strings.Fields(`
	archive/... compress/... crypto/... debug/... encoding/asn1 internal/zstd log/... math/big mime/... net/... os/...
	github.com/ianlancetaylor/... github.com/lucasb-eyer/... github.com/rivo/... golang.org/x/sys/... encoding/json
	regexp/... text/... vendor/... go.yaml.in/... golang.org/x/crypto/... golang.org/x/net/... golang.org/x/text/...
	github.com/cilium/... github.com/gdamore/... github.com/mdlayher/... github.com/prometheus/... github.com/spf13/...
	reflect encoding/hex encoding/pem encoding/base64 encoding/csv html/... unique embed go/... internal/singleflight
	/internal/replay/loss /internal/analysis/timerange /internal/text/advice /internal/text/spelling /internal/view/terminal
	/internal/view/locktext /internal/capture/outcome /internal/symbol/bpfname /internal/symbol/loose
	context io/fs path/... time internal/poll github.com/ulikunitz/xz /internal/symbol/mapped
	golang.org/x/arch/... /internal/symbol/disasm /internal/symbol/buildcache /internal/capture/daemon
	/bpf/... /pmu /internal/command/... /internal/count/... /internal/host/...
	/internal/analysis/annotate /internal/analysis/locks /internal/analysis/buildids
	/internal/analysis/change /internal/analysis/statistics /internal/analysis/tables
	/internal/capture /internal/capture/inject /internal/capture/repair /internal/capture/tracer
	/internal/capture/rolling /internal/symbol/bytecode /internal/symbol/debuginfod /internal/symbol/probe
	/internal/view/browser /internal/view/changes /internal/view/counts /internal/view/events /internal/view/exposition
	/internal/view/header /internal/view/listing /internal/view/losses /internal/view/programs /internal/view/summary`)

// shortNames has generic functions named by a hash, and not by all the fields of their types.
const shortNames = "-d=maxshapelen=64"

func (r release) compile(arch, path string) error {
	// The builder's own settings must not reach the binary.
	env := []string{"CGO_ENABLED=0", "GOOS=linux", "GOARCH=" + arch, "GOAMD64=v1", "GOARM64=v8.0", "GOFLAGS=-buildvcs=false"}
	link := "-w -funcalign=16 -buildid= -X " + module + "/internal/command/version.release=" + r.version
	flags := []string{"-gcflags=" + module + "/...=" + shortNames}
	for _, pattern := range cold {
		if strings.HasPrefix(pattern, "/") {
			flags = append(flags, "-gcflags="+module+pattern+"=-l "+shortNames)
		} else {
			flags = append(flags, "-gcflags="+pattern+"=-l")
		}
	}
	args := slices.Concat([]string{"build", "-trimpath", "-ldflags", link}, flags, []string{"-o", path, "./cmd/sideband"})
	if _, err := run(env, "go", args...); err != nil {
		return err
	}
	// Two symbols stay: they lead to the signal state that a measured command must inherit.
	_, err := run(nil, "llvm-strip", "--strip-all", "-K", "runtime.fwdSig", "-K", "runtime.initSigmask", path)
	return err
}
