package recordcmd

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/record"
)

func stamped(t *testing.T, p *process) []string {
	t.Helper()
	names, err := filepath.Glob(outputOf(p.Cmd) + ".2*")
	must(t, err)
	return names
}

// dump asks for a switch, and waits for its file.
func (p *process) dump(t *testing.T) {
	t.Helper()
	before := fmt.Sprint(stamped(t, p))
	must(t, p.Process.Signal(syscall.SIGUSR2))
	testenv.Eventually(t, "a new file", func() bool { return fmt.Sprint(stamped(t, p)) != before })
}

type account struct{ Samples, Lost, Overwritten uint64 }

func accountOf(t *testing.T, path string) account {
	t.Helper()
	var all struct{ Events []account }
	must(t, json.Unmarshal([]byte(testenv.Run(t, program(t, "cmd/sideband"), "report", "-i", path, "--loss", "--json").Stdout), &all))
	return all.Events[0]
}

// perfsTotal returns the loss that perf would show.
func (r *recording) perfsTotal() (lost uint64) {
	for _, total := range all[*record.LostSamples](r) {
		lost += total.Count
	}
	return lost
}

func TestSwitchBySignal(t *testing.T) {
	testenv.NeedHost(t)
	for _, stacks := range []string{"fp", "unwind"} {
		p := startRecording(t, "--switch-output", "-z", "-F", "999", "--call-graph", stacks, load(t), "-wait", "-spin", "50ms")
		p.line(t)
		p.dump(t)
		p.work(t)
		p.dump(t)
		p.wait()
		names := stamped(t, p)
		check(t, "files after "+p.stderr.String(), 3, len(names))
		check(t, "all files", 3, len(files(t, p.Dir)))
		check(t, "perf's form of "+names[1], true, regexp.MustCompile(`/perf\.data\.\d{16}$`).MatchString(names[1]))
		contains(t, p.stderr.String(), "Dump "+filepath.Base(names[0]), "perf.data.<timestamp>")
		read(t, names[1], "").namesSpin(t)
	}
}

func TestNoSampleIsLostOrRepeatedBySwitching(t *testing.T) {
	testenv.NeedRoot(t)
	const hits = 5000
	p := startRecording(t, "--switch-output=signal,32K", "-m", "8", "-e", calls, load(t), "-wait", "-calls", fmt.Sprint(hits))
	p.line(t)
	p.dump(t)
	p.work(t)
	p.dump(t)
	p.wait()
	var sum account
	seen, exact := map[uint64]bool{}, true
	for _, name := range stamped(t, p) {
		r := read(t, name, "")
		for _, s := range r.samples() {
			seen[s.Time] = true
		}
		share := r.header.Losses[0]
		check(t, "the file's samples", uint64(len(r.samples())), share.Samples)
		check(t, "its loss, for perf", share.Lost.N, r.perfsTotal())
		check(t, "its loss, for report", share.Lost.N, accountOf(t, name).Lost)
		contains(t, string(r.header.TracingData), "sys_enter_getpriority")
		sum.Samples, sum.Lost, exact = sum.Samples+share.Samples, sum.Lost+share.Lost.N, exact && share.Lost.Exact
	}
	check(t, "distinct samples", sum.Samples, uint64(len(seen)))
	if total := sum.Samples + sum.Lost; total > hits || exact && total < hits {
		t.Errorf("%+v of %d hits", sum, hits)
	}
}

func TestProgramsAreInEveryFile(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	p := startRecording(t, "--switch-output", "--switch-max-files", "2", bpfload(t), "-hold")
	id := p.line(t)
	for range 3 {
		p.dump(t)
	}
	p.wait()
	contains(t, p.stderr.String(), "--switch-max-files removed 2 files")
	names := stamped(t, p)
	check(t, "files", 2, len(names))
	h, found := read(t, names[0], "").header, ""
	for _, program := range h.BPFPrograms {
		for _, types := range h.BTF {
			if fmt.Sprint(program.ID) == id && types.ID == program.BTFID {
				found = string(types.Data)
			}
		}
	}
	check(t, "the program has its BTF", true, strings.Contains(found, "brief_inner"))
}

func TestSwitchByTime(t *testing.T) {
	testenv.NeedHost(t)
	p := startRecording(t, "--switch-output=1s", "cat")
	testenv.Eventually(t, "a switch", func() bool { return len(stamped(t, p)) > 0 })
	p.wait()
	check(t, "status", 0, p.ProcessState.ExitCode())
}

func TestFlightRecorder(t *testing.T) {
	testenv.NeedHost(t)
	p := startRecording(t, "--overwrite", "-m", "1", "-F", "2000", load(t), "-wait", "-spin", "500ms")
	p.line(t)
	p.work(t)
	p.dump(t)
	last := p.recording(t)
	r := read(t, stamped(t, p)[0], "")
	r.namesSpin(t)
	got := accountOf(t, r.path)
	if got.Overwritten == 0 || got.Lost < got.Overwritten || got.Samples != uint64(len(r.samples())) || r.perfsTotal() != got.Lost {
		t.Errorf("%+v, with %d samples and a total of %d", got, len(r.samples()), r.perfsTotal())
	}
	for _, s := range last.samples() {
		if s.Time <= r.header.SampleTime.First {
			t.Errorf("the last file has an old sample: %+v", s)
		}
	}
	contains(t, last.stderr, "overwrote the oldest")
	contains(t, testenv.Run(t, program(t, "cmd/sideband"), "report", "-i", r.path).Stderr, fmt.Sprint("overwrote the oldest ", got.Overwritten))
}

func TestMaxSize(t *testing.T) {
	testenv.NeedHost(t)
	r := run(t, "--max-size", "32K", "-m", "4", "--no-bpf-event", load(t), "-spin", "1h")
	contains(t, r.stderr, "reached --max-size 32K")
	info, err := os.Stat(r.path)
	must(t, err)
	check(t, "it is about that size", true, info.Size() >= 32<<10 && info.Size() < 1<<20)
}

func TestSeriesFlags(t *testing.T) {
	testenv.NeedHost(t)
	for text, want := range map[string]capture.Series{
		"10m":               {EveryTime: 10 * time.Minute},
		"10M":               {EverySize: 10 << 20},
		" 2 GiB, Signal,1D": {EverySize: 2 << 30, OnRequest: true, EveryTime: 24 * time.Hour},
	} {
		var got capture.Series
		if err := parseSwitch(&got, text); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%q is %+v, %v", text, got, err)
		}
	}
	for args, want := range map[string]string{
		"--switch-output=10":             "expected signal, a size",
		"--max-size 0K":                  "expected a size",
		"--max-size 99999999999G":        "expected a size",
		"--switch-max-files 2":           "needs --switch-output",
		"--overwrite --switch-output=1M": "no file grows",
		"--switch-output -o -":           "Name a regular file",
	} {
		contains(t, testenv.Try(t, command(t, append(strings.Fields(args), "true")...)).Stderr, want)
	}
}
