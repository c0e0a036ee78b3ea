package java_test

import (
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/profile"
)

var versions = []string{"17", "21", "25"}

// findJDKs returns the home of a JDK of each version. CI names a folder that must have them all.
func findJDKs(t *testing.T) map[string]string {
	testenv.NeedHost(t)
	if runtime.GOARCH != "amd64" {
		t.Skip("needs amd64")
	}
	homes := map[string]string{}
	if folder := os.Getenv("SIDEBAND_TEST_JDKS"); folder != "" {
		for _, version := range versions {
			homes[version] = filepath.Join(folder, version, "lib", "jvm")
		}
		return homes
	}
	compilers, _ := filepath.Glob("/usr/lib/jvm/*/bin/javac")
	for _, compiler := range compilers {
		home := filepath.Dir(filepath.Dir(compiler))
		release, _ := os.ReadFile(filepath.Join(home, "release"))
		if m := regexp.MustCompile(`JAVA_VERSION="(17|21|25)\b`).FindSubmatch(release); m != nil {
			homes[string(m[1])] = home
		}
	}
	if len(homes) == 0 {
		t.Skip("needs JDK 17, 21 or 25")
	}
	return homes
}

// classes holds the compiled programs of testdata, where any user can read them.
var classes string

func TestMain(m *testing.M) {
	status := m.Run()
	if classes != "" {
		os.RemoveAll(classes)
	}
	os.Exit(status)
}

type jdk struct{ version, home string }

// java returns the command line that runs a program of testdata.
func (j jdk) java(args ...string) []string {
	return append([]string{filepath.Join(j.home, "bin", "java"), "-cp", classes}, args...)
}

func (j jdk) javac(output string) []string {
	sources, _ := filepath.Glob("testdata/*.java")
	return append([]string{filepath.Join(j.home, "bin", "javac"), "-d", output}, sources...)
}

func eachJDK(t *testing.T, test func(*testing.T, jdk)) {
	homes := findJDKs(t)
	for _, version := range slices.Sorted(maps.Keys(homes)) {
		j := jdk{version, homes[version]}
		if classes == "" { // The others can run what the oldest compiles.
			dir, err := os.MkdirTemp("", "sideband-java")
			must(t, err)
			classes = dir
			must(t, os.Chmod(dir, 0o755))
			words := j.javac(dir)
			testenv.Run(t, words[0], words[1:]...)
		}
		t.Run(version, func(t *testing.T) { test(t, j) })
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A recording is what was recorded of a program, and what was printed meanwhile.
type recording struct {
	testenv.Result
	path     string
	samples  []profile.Sample
	warnings []string
}

func recordCommand(t *testing.T, flags string, program []string) *exec.Cmd {
	args := strings.Fields("record -e cpu-clock -F 999 --call-graph unwind " + flags)
	return exec.Command(testenv.Sideband(t), slices.Concat(args, []string{"--"}, program)...)
}

func record(t *testing.T, flags string, program []string) recording {
	path := filepath.Join(t.TempDir(), "perf.data")
	return finish(t, recordCommand(t, flags+" -o "+path, program), path)
}

func recordAsUser(t *testing.T, flags string, program []string) recording {
	if os.Geteuid() != 0 {
		return record(t, flags, program)
	}
	cmd := testenv.AsUser(t, recordCommand(t, flags+" -o perf.data", program))
	return finish(t, cmd, filepath.Join(cmd.Dir, "perf.data"))
}

func finish(t *testing.T, cmd *exec.Cmd, path string) recording {
	r := recording{Result: testenv.Try(t, cmd), path: path}
	if r.Status != 0 {
		t.Fatalf("%v: exit status %d\n%s", cmd, r.Status, r.Stderr)
	}
	p, err := profile.Open(path, profile.Options{})
	must(t, err)
	r.samples, r.warnings = readAll(t, p)
	return r
}

// readAll closes the profile.
func readAll(t *testing.T, p *profile.Profile) (samples []profile.Sample, warnings []string) {
	defer p.Close()
	for s, err := range p.Samples() {
		must(t, err)
		samples = append(samples, profile.Sample{
			Event: s.Event, Weight: s.Weight, Frames: slices.Clone(s.Frames), Cut: s.Cut,
		})
	}
	return samples, p.Warnings()
}

func find(s profile.Sample, function string) int {
	return slices.IndexFunc(s.Frames, func(f profile.Frame) bool { return f.Function == function })
}

func has(s profile.Sample, function string) bool { return find(s, function) >= 0 }

func describe(s profile.Sample) string {
	var names []string
	for _, f := range s.Frames {
		names = append(names, fmt.Sprintf("%s:%d", f.Function, f.Line))
	}
	return strings.Join(names, " < ")
}

// isGenerated reports whether a frame is of generated code, named or not.
func isGenerated(f profile.Frame) bool {
	return f.Kind == profile.JIT || f.Kind == profile.Interpreted || strings.HasSuffix(f.File, ".java")
}

// checkWhole checks that 95% of the stacks with generated code are named, and reach their thread's start.
func checkWhole(t *testing.T, samples []profile.Sample) {
	t.Helper()
	var all, whole int
	var example profile.Sample
	for _, s := range samples {
		if !slices.ContainsFunc(s.Frames, isGenerated) {
			continue
		}
		all++
		unnamed := has(s, "[unknown Java method]") ||
			slices.ContainsFunc(s.Frames, func(f profile.Frame) bool { return isGenerated(f) && f.Function == "" })
		switch started := strings.Contains(s.Frames[len(s.Frames)-1].Object, "libc"); {
		case started && !unnamed:
			whole++
		case !s.Cut:
			t.Errorf("not marked as cut: %s", describe(s))
		default:
			example = s
		}
	}
	t.Logf("%d of %d stacks are whole and named", whole, all)
	if all < 100 || whole*100 < all*95 {
		t.Errorf("that is too few. One that is not: %s", describe(example))
	}
}

// checkShares compares the weights of a class's methods with the nanoseconds that it has printed for each.
func checkShares(t *testing.T, samples []profile.Sample, class, printed string) {
	t.Helper()
	truth, found := map[string]float64{}, map[string]float64{}
	var truthSum, foundSum float64
	for line := range strings.Lines(printed) {
		var method string
		var spent float64
		_, err := fmt.Sscan(line, &method, &spent)
		must(t, err)
		truth[method] = spent
		truthSum += spent
		for _, s := range samples {
			if has(s, class+"."+method) {
				found[method] += float64(s.Weight)
				foundSum += float64(s.Weight)
			}
		}
	}
	if len(truth) == 0 || foundSum == 0 {
		t.Fatalf("no method of %s was found. It printed %q", class, printed)
	}
	for method := range truth {
		got, want := 100*found[method]/foundSum, 100*truth[method]/truthSum
		t.Logf("%s has %.1f%%, and took %.1f%%", method, got, want)
		if math.Abs(got-want) > 3 {
			t.Errorf("%s is off by more than 3 points", method)
		}
	}
}
