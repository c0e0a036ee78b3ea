package recordcmd

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/record"
)

// perfOn runs a command of perf's on a recording, through standard input if it is a pipe.
func perfOn(t *testing.T, r *recording, pipe bool, args ...string) string {
	t.Helper()
	cmd := isolated(t, testenv.Tool(t, "perf"), append(args, "-i", r.path)...)
	if pipe {
		data, err := os.ReadFile(r.path)
		must(t, err)
		cmd.Stdin, cmd.Args[len(cmd.Args)-1] = strings.NewReader(string(data)), "-"
	}
	result := testenv.Try(t, cmd)
	check(t, "perf's status after "+result.Stderr, 0, result.Status)
	return result.Stdout
}

func TestPerfReadsOurFiles(t *testing.T) {
	testenv.Tool(t, "perf")
	for name, produce := range map[string]func(*testing.T, ...string) *recording{"file": run, "pipe": runToPipe} {
		for _, level := range []string{"-z0", "-z"} {
			r := produce(t, level, "-g", "-m", "16", load(t), "-spin", "200ms")
			lines := perfOn(t, r, name == "pipe", "script", "-F", "tid", "-G")
			check(t, name+level+" samples", len(r.samples()), strings.Count(lines, "\n"))
			report := perfOn(t, r, name == "pipe", "report", "--stdio", "--no-children", "-g", "none")
			check(t, name+level, []string{"worker", "recordload", "[.]", "main.spin"}, top(t, report))
			check(t, "tables", 1, strings.Count(report, "# Samples:"))
		}
	}
}

func TestPerfReadsOurHeader(t *testing.T) {
	testenv.Tool(t, "perf")
	r := run(t, "-k", "mono", "-e", "{cpu-clock,page-faults}", load(t), "-spin", "10ms")
	id, err := object.BuildID(load(t))
	must(t, err)
	contains(t, perfOn(t, r, false, "buildid-list"), fmt.Sprintf("%x %s\n", id, load(t)), "[kernel.kallsyms]")
	contains(t, perfOn(t, r, false, "report", "--header-only", "-I"),
		"# os release : "+r.header.OSRelease, "# CPU 0: Core ID", "software = 1", "# group: {cpu-clock", "# clockid: monotonic", "# sample duration")
}

func TestPerfReadsTracepointsAndLoss(t *testing.T) {
	testenv.Tool(t, "perf")
	testenv.NeedRoot(t)
	piped := runToPipe(t, "-e", calls, load(t), "-calls", "10")
	contains(t, perfOn(t, piped, true, "script"), "who: 0x00000009")
	r := whileStopped(t, "-m", "1", "-e", calls, load(t), "-wait", "-calls", "5000")
	contains(t, perfOn(t, r, false, "script"), "who: 0x00000009")
	contains(t, perfOn(t, r, false, "report", "--stdio"), fmt.Sprintf("# Total Lost Samples: %d\n", 5000-len(r.samples())))
}

// Perf puts metadata on its first event, gives ids only to several, and reads no times.
func TestAttrsAgreeWithPerfs(t *testing.T) {
	perf := testenv.Tool(t, "perf")
	testenv.NeedRoot(t) // recent kernels refuse perf 6.1's -g to an ordinary user
	merged := func(r *recording) record.Attr {
		a := r.events[0].Attr
		for _, e := range r.events[1:] {
			a.Flags |= e.Attr.Flags &^ (record.FlagExcludeKernel | record.FlagExcludeHypervisor)
		}
		a.Flags &^= record.FlagKsymbol | record.FlagExcludeGuest | record.FlagWatermark
		a.SampleType &^= record.SampleIdentifier
		a.ReadFormat &^= record.FormatEnabled | record.FormatRunning
		return a
	}
	for _, line := range []string{
		"", "-g -F 99 -k mono", "-c 100000 -P -T -d", "-c 100000 -R -W -i", "--all-user --sample-cpu --switch-events", "-D 1",
		"-s -I", "--per-thread -T --user-regs=SP --synth=no", "-D 0-600000",
	} {
		args := slices.Concat([]string{"-B", "--no-bpf-event", "-e", "page-faults"}, strings.Fields(line), []string{"true"})
		theirs := finish(t, isolated(t, perf, append([]string{"record", "-o", "perf.data"}, args...)...))
		check(t, line, merged(theirs), merged(run(t, args...)))
	}
}
