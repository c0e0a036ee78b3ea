package diff

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/internal/test/testprofile"
)

func hit(function string, samples int) testprofile.Hit {
	return testprofile.Hit{Comm: "app", Stack: []string{function}, Samples: samples}
}

func TestTable(t *testing.T) {
	testenv.NeedHost(t)
	before := testprofile.Write(t, []testprofile.Hit{
		hit("a.isra.0", 200), hit("b", 400), hit("bpf_prog_0123456789abcdef_c", 300), hit("gone", 100),
	})
	after := testprofile.Write(t, []testprofile.Hit{
		hit("new", 2), hit("bpf_prog_fedcba9876543210_c", 620), hit("b", 378), hit("a.constprop.1", 1000),
	})
	sideband := testenv.Sideband(t)
	for args, want := range map[string]string{
		"": `# Event 'cpu-clock'
# Samples: 1000 before, 2000 after. ~ marks a change of share within sampling noise (3 standard errors)
#
# Baseline  Delta Abs  Noise  Symbol
# ........  .........  .....  ..............
#
    20.00%    +30.00%         [k] a
    40.00%    -21.10%         [k] b
    10.00%    -10.00%         [k] gone
    30.00%     +1.00%      ~  [k] bpf_prog_c
               +0.10%      ~  [k] new`,
		"-q -t , -c ratio -S a,new,gone":       "20.00%,5.000000,,[k] a\n10.00%,0.000000,,[k] gone\n,N/A,~,[k] new",
		"-q -t , -c delta -b -p -S b,new,gone": "10.00%,100000000,-10.00%,0,,[k] gone\n40.00%,400000000,-21.10%,378000000,~,[k] b",
		"-q -t , -o 0 -S a,b":                  "40.00%,-21.10%,,[k] b\n20.00%,+30.00%,,[k] a",
		"-q -t , -S b --percentage relative":   "100.00%,+0.00%,~,[k] b",
	} {
		got := testenv.Run(t, sideband, append([]string{"diff", before, after, "-s", "sym"}, strings.Fields(args)...)...)
		if d := cmp.Diff(want+"\n\n", got.Stdout); d != "" {
			t.Errorf("%s:\n%s", args, d)
		}
	}
	faults := testprofile.Write(t, []testprofile.Hit{{Comm: "app", Stack: []string{"a"}, Samples: 1, Event: 1}})
	if got := testenv.Try(t, exec.Command(sideband, "diff", before, faults)); got.Status != 1 || !strings.Contains(got.Stderr, "no event in common") {
		t.Errorf("different events: %+v", got)
	}
}

func TestStrippedFunctionsMatchOnlyInOneBuild(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	record := func(program string) string {
		path := filepath.Join(t.TempDir(), "perf.data")
		testenv.Run(t, testenv.Sideband(t), "record", "-e", "cpu-clock", "-o", path, "--", program)
		return path
	}
	build := func(flag string) string {
		return testenv.Compile(t, "app.c", testprofile.Workload, "-DHEAVY=1", "-O2", "-s", "-Wl,--build-id", flag)
	}
	program := build("-falign-functions=16")
	first, again := record(program), record(program)
	moved := record(build("-falign-functions=512"))
	if got := diff(t, first+" "+again); !strings.Contains(got.Stdout, "[app+0x") {
		t.Errorf("one build: %+v", got)
	}
	got := diff(t, first+" "+moved+" "+again)
	if strings.Contains(got.Stdout, "[app+0x") || !strings.Contains(got.Stderr, "app is stripped") {
		t.Errorf("two builds: %+v", got)
	}
}

func TestRebuiltBinary(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	sideband, args := testenv.Sideband(t), []string{"diff"}
	for _, build := range [][]string{{"old.c", "-DHEAVY=1"}, {"new.c", "-DHEAVY=9", "-falign-functions=512"}} {
		path := filepath.Join(t.TempDir(), "perf.data")
		testenv.Run(t, sideband, "record", "-e", "cpu-clock", "-o", path, "--", testenv.Compile(t, build[0], testprofile.Workload, append(build[1:], "-O2")...))
		args = append(args, path)
	}
	got := testenv.Run(t, sideband, args...)
	for _, row := range []string{`\d\d\.\d\d% +\+\d\d\.\d\d% +new +\[\.\] heavy\n`, `\d\d\.\d\d% +-\d\d\.\d\d% +new +\[\.\] light\n`} {
		if !regexp.MustCompile(row).MatchString(got.Stdout) || !strings.Contains(got.Stderr, "taking old and new for two builds") {
			t.Errorf("no row like %s in %+v", row, got)
		}
	}
}
