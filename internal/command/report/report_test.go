package report

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

func TestMain(m *testing.M) {
	if os.Setenv("PERF_CONFIG", os.DevNull) != nil {
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func report(args ...string) testenv.Result {
	var stdout, stderr bytes.Buffer
	root := &cobra.Command{Use: "sideband"}
	root.AddCommand(New())
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	status := cli.Run(root, append([]string{"report"}, args...))
	return testenv.Result{Stdout: stdout.String(), Stderr: stderr.String(), Status: status}
}

// A hit is some samples of one stack, written outermost first.
type hit struct {
	tid     int32
	stack   string
	samples int
}

// recording writes hits a millisecond apart from 1 s on, all of them repeat times.
// Its functions are generated kernel code, so that their names need no file.
func recording(t *testing.T, repeat int, hits []hit, extra ...record.Record) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "perf.data")
	f, err := os.Create(path)
	check(t, err)
	attr := record.Attr{
		Type: record.PMUSoftware, SamplePeriod: 10, Flags: record.FlagSampleIDAll,
		SampleType: record.SampleIP | record.SampleTID | record.SampleTime | record.SampleCPU | record.SampleCallchain,
	}
	w, err := perfdata.NewWriter(f, []perfdata.Event{{Name: "cpu-clock", Attr: attr}}, perfdata.Header{}, perfdata.Options{})
	check(t, err)
	for _, r := range append(extra, &record.Comm{PID: 1, TID: 1, Name: "one"}, &record.Comm{PID: 1, TID: 2, Name: "two"}) {
		check(t, w.WriteRecord(r))
	}
	addresses := map[string]uint64{}
	time := uint64(1e9)
	for range repeat {
		for _, h := range hits {
			s := record.Sample{Mode: record.ModeKernel, Callchain: []uint64{record.ContextKernel}}
			for _, name := range slices.Backward(strings.Fields(h.stack)) {
				if addresses[name] == 0 {
					addresses[name] = uint64(len(addresses)+1) << 12
					check(t, w.WriteRecord(&record.Ksymbol{Addr: addresses[name], Len: 64, Name: name}))
				}
				s.Callchain = append(s.Callchain, addresses[name]+8)
			}
			s.PID, s.TID, s.CPU, s.IP = 1, h.tid, h.tid-1, s.Callchain[1]
			for range h.samples {
				s.Time, time = time, time+1e6
				check(t, w.WriteRecord(&s))
			}
		}
		check(t, w.EndRound())
	}
	check(t, w.Close())
	check(t, f.Close())
	return path
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var known = []hit{{1, "main a leaf", 40}, {1, "main b b leaf", 30}, {2, "main b", 20}, {2, "main", 10}}

func TestKnownProfile(t *testing.T) {
	path := recording(t, 1, known)
	for args, want := range map[string]string{
		"-s sym -g none -n": `
   100.00%    10.00%            10  [k] main
    70.00%    70.00%            70  [k] leaf
    50.00%    20.00%            20  [k] b
    40.00%     0.00%             0  [k] a`,
		"-s comm,pid,tgid,cpu --no-children -g none": `
    70.00%  one            1:one            1:one      000
    30.00%  two            2:two            1:one      001`,
		"-s dso -d b -g caller": `
    50.00%    20.00%  b
            |          
            |--30.00%--b
            |          b
            |          leaf
            |          
             --20.00%--main
                       b`,
		"-s sym --no-children --percent-limit 50 -g fractal,1": `
    70.00%  [k] leaf
            |          
            |--57.14%--a
            |          main
            |          
             --42.86%--b
                       b
                       main`,
		"-s dso --no-children -d leaf -g fractal,50": `
    70.00%  leaf
            |
            ---leaf
               |          
               |--57.14%--a
               |          main
                --42.86%--[...]`,
		"-s sym --no-children -g folded,count,caller": `
    70.00%  [k] leaf
40 main;a;leaf
30 main;b;b;leaf
    20.00%  [k] b
20 main;b
    10.00%  [k] main
10 main`,
		"-s sym --no-children -S leaf -g flat,0,1,period": `
    70.00%  [k] leaf
           400
                leaf
                a
                main`,
		"-s comm,sym --no-children -g none -c two":                          "\n    20.00%  [k] b\n    10.00%  [k] main",
		"-s sym --no-children -g none --tid 2 --percentage relative":        "\n    66.67%  [k] b\n    33.33%  [k] main",
		"-s sym --no-children -g none -C 1":                                 "\n    66.67%  [k] b\n    33.33%  [k] main",
		"-s sym --no-children -g none --time 1.06,1.079 -n":                 "\n    50.00%            10  [k] b\n    50.00%            10  [k] leaf",
		"-s sym --no-children -g none --time 10%/10 -t ; -n":                "\n100.00%;10;[k] main",
		"-s sym -g none --max-stack 2 --percent-limit 45 --tid 1,2 --pid 1": "\n    70.00%    70.00%  [k] leaf\n    50.00%    20.00%  [k] b",
	} {
		got := report(append(strings.Fields(args), "-q", "-i", path)...)
		if diff := cmp.Diff(want[1:], strings.TrimRight(got.Stdout, "\n")); diff != "" || got.Stderr != "" {
			t.Errorf("%s (-want +got):\n%s%s", args, diff, got.Stderr)
		}
	}
}

func TestListsAsPeopleSaveThem(t *testing.T) {
	path, list := recording(t, 1, known), filepath.Join(t.TempDir(), "list")
	check(t, os.WriteFile(list, []byte("\ufeff leaf \r\n\r\nother\rb"), 0o600))
	want := report("-i", path, "-S", "leaf,b")
	if got := report("-i", path, "-S", "file://"+list); got != want || !strings.Contains(got.Stdout, "[k] leaf") {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestFiltersThatKeepNothing(t *testing.T) {
	path := recording(t, 1, known)
	for _, args := range []string{"-S lea", "-c two -S leaf", "--pid 2"} {
		if got := report(append(strings.Fields(args), "-i", path)...); got.Status != 0 || !strings.Contains(got.Stderr, "keep no samples") {
			t.Errorf("%s: got %+v", args, got)
		}
	}
}

func TestConfigurationYieldsToFlags(t *testing.T) {
	path, config := recording(t, 1, known), filepath.Join(t.TempDir(), "config")
	plain, configured := report("-i", path), report("-i", path, "--no-children", "-s", "sym", "-g", "folded,caller", "--percent-limit", "15")
	check(t, os.WriteFile(config, []byte("[report]\nchildren=false\nsort_order=sym\npercent-limit=15\n[call-graph]\nprint-type=folded\norder=caller\n"), 0o600))
	t.Setenv("PERF_CONFIG", config)
	if got := report("-i", path); got != configured {
		t.Errorf("got %+v, want %+v", got, configured)
	}
	if got := report("-i", path, "--children", "-s", "comm,dso,sym", "-g", "graph", "--percent-limit", "0.5"); got != plain {
		t.Errorf("got %+v, want %+v", got, plain)
	}
}

func TestRecordedTextStaysText(t *testing.T) {
	got := report("-i", recording(t, 1, []hit{{1, "main \x1b[2Jleaf", 1}}))
	if strings.Contains(got.Stdout, "\x1b") || !strings.Contains(got.Stdout, `\x1b[2Jleaf`) {
		t.Errorf("got %q", got.Stdout)
	}
}

func TestLossIsCountedOnce(t *testing.T) {
	dropped := &record.LostSamples{Count: 2}
	dropped.Time = 5
	got := report("-i", recording(t, 1, known, &record.Lost{Count: 30}, &record.LostSamples{Count: 40}, dropped))
	if !strings.Contains(got.Stdout, "# Total Lost Samples: at least 42\n") || !strings.Contains(got.Stderr, "lost at least 40") {
		t.Errorf("got %+v", got)
	}
}

func TestBadFlags(t *testing.T) {
	path := recording(t, 1, known)
	for args, want := range map[string]string{
		"-s socket": `"socket"`, "-g wide": `"wide"`, "-g branch": "does not have", "--json": "--loss", "--time 2,1": "ends before",
		"--percent-limit 101": "0 to 100", "--tid x": `"x"`, "-C x": `"x"`, "-S file:///nonexistent": "no such file",
		"--stats --time 0%-10%": "leave out --time", "--loss -c one": "leave out --comms", "--stats --header-only": "together",
	} {
		if got := report(append(strings.Fields(args), "-i", path)...); got.Status == 0 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%s: got %+v, want an error with %s", args, got, want)
		}
	}
}

func TestHeapFollowsStacksNotSamples(t *testing.T) {
	testenv.NeedHost(t) // slow under emulation, and the kernel has no part in it
	allocated := func(repeat int) uint64 {
		path := recording(t, repeat, known)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if got := report("-i", path); got.Status != 0 {
			t.Fatal(got.Stderr)
		}
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	// Both fill every batch of the engine. With 90,000 more samples, even two bytes for each would show.
	if few, many := allocated(100), allocated(1000); many > few+128<<10 {
		t.Errorf("allocated %d bytes for 10,000 samples and %d for 100,000", few, many)
	}
}
