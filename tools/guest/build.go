//go:build linux

package main

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A testPackage is a package with tests.
type testPackage struct {
	ImportPath, Dir                    string
	TestGoFiles, XTestGoFiles          []string
	Imports, TestImports, XTestImports []string
}

// A builder compiles for each architecture once, for all of its guests.
type builder struct {
	tmp      string
	packages []testPackage
	compiled map[string]func() error
}

func newBuilder(ctx context.Context, o options, guests []guest) (*builder, error) {
	b := &builder{compiled: map[string]func() error{}}
	var err error
	if o.shell == "" {
		if b.packages, err = listPackages(ctx, o); err != nil {
			return nil, err
		}
	}
	for _, g := range guests {
		b.compiled[g.arch] = sync.OnceValue(func() error { return b.compile(ctx, g.arch, o.tags) })
	}
	b.tmp, err = os.MkdirTemp("", "sideband-guest")
	return b, err
}

func (b *builder) close() { _ = os.RemoveAll(b.tmp) }

func (b *builder) programs(arch string) string { return filepath.Join(b.tmp, arch, "bin") }

func (b *builder) testBinary(arch string, p testPackage) string {
	return filepath.Join(b.tmp, arch, path.Dir(p.ImportPath), path.Base(p.ImportPath)+".test")
}

func (b *builder) compile(ctx context.Context, arch, tags string) error {
	if _, err := goTool(ctx, arch, "build", "-tags="+tags, "-o", b.programs(arch)+"/", "./cmd/sideband", "./internal/test/prog/..."); err != nil {
		return err
	}
	// One go test -c cannot write two binaries of one name, and siblings never share theirs.
	siblings := map[string][]string{}
	for _, p := range b.packages {
		dir := filepath.Dir(b.testBinary(arch, p))
		siblings[dir] = append(siblings[dir], p.ImportPath)
	}
	for dir, paths := range siblings {
		// The binaries lie in the guest's memory. Like those of go test, they have no DWARF.
		args := []string{"test", "-c", "-vet=off", "-ldflags=-w", "-tags=" + tags, "-o", dir + "/"}
		if _, err := goTool(ctx, arch, append(args, paths...)...); err != nil {
			return err
		}
	}
	return nil
}

func goTool(ctx context.Context, arch string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOARCH="+arch)
	return output(cmd)
}

// listPackages returns the packages that the user named, or else those that touch the kernel.
func listPackages(ctx context.Context, o options) ([]testPackage, error) {
	patterns := o.packages
	if len(patterns) == 0 {
		patterns = []string{"./..."}
	}
	const fields = "-json=ImportPath,Dir,TestGoFiles,XTestGoFiles,Imports,TestImports,XTestImports"
	out, err := goTool(ctx, "", append([]string{"list", "-tags=" + o.tags, fields}, patterns...)...)
	if err != nil {
		return nil, err
	}
	var packages []testPackage
	for decoder := json.NewDecoder(strings.NewReader(out)); decoder.More(); {
		var p testPackage
		if err := decoder.Decode(&p); err != nil {
			return nil, err
		}
		hasTests := len(p.TestGoFiles)+len(p.XTestGoFiles) > 0
		if hasTests && (len(o.packages) > 0 || p.touchesKernel()) {
			packages = append(packages, p)
		}
	}
	return packages, nil
}

// touchesKernel reports whether the package or its tests import one that works with the kernel,
// or its tests run our programs or ask for something that only a guest may have.
func (p testPackage) touchesKernel() bool {
	kernel := regexp.MustCompile(`/sideband/(perf|pmu|bpf|internal/(sys|capture|capture/recorder|host/.*|count/(job|meter|counting)))$`)
	if slices.ContainsFunc(slices.Concat([]string{p.ImportPath}, p.Imports, p.TestImports, p.XTestImports), kernel.MatchString) {
		return true
	}
	asks := regexp.MustCompile(`testenv\.(Need(Guest|Fentry|HardwareCounters|NUMA)|InGuest|Mounts|Sideband|Program)\(`)
	return slices.ContainsFunc(slices.Concat(p.TestGoFiles, p.XTestGoFiles), func(name string) bool {
		source, err := os.ReadFile(filepath.Join(p.Dir, name))
		return err != nil || asks.Match(source)
	})
}
