package naming

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/analysis/live"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/names"
	"github.com/sideband-perf/sideband/internal/replay/session"
	"github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/profile"
	"github.com/sideband-perf/sideband/record"
)

func TestAllViewsAgreeOnEveryFunction(t *testing.T) {
	testenv.NeedHost(t)
	sideband := testenv.Sideband(t)
	for seed := range uint64(8) {
		g := generate(t, seed)
		path := g.Write()
		run := func(args ...string) string { return testenv.Run(t, sideband, append(args, "-i", path)...).Stdout }
		report := run("report", "--stdio", "--no-children", "-g", "none", "--sort", "sym", "-n", "--show-total-period")
		script := run("script", "-F", "event,period,ip,sym")
		svg := filepath.Join(t.TempDir(), "flame.svg") // It shows the first event.
		run("flame", "-o", svg)
		for event, name := range eventNames {
			truth := g.truth[event]
			for view, pair := range map[string][2]weights{
				"report":  {{Self: truth.Self}, fromReport(report, name)},
				"script":  {truth, fromScript(script, name)},
				"flame":   {{Total: g.truth[0].Total}, fromFlame(string(must(os.ReadFile(svg))))},
				"convert": {withoutPeriods(truth), fromFolded(run("convert", "--to", "folded", "-e", name))},
				"top":     {truth, fromTop(t, g.Recording, event)},
				"library": {truth, fromLibrary(t, path, name)},
			} {
				if diff := cmp.Diff(pair[0], pair[1]); diff != "" {
					t.Fatalf("seed %d, %s of %s (-want +got):\n%s", seed, view, name, diff)
				}
			}
		}
	}
}

func number(text string) uint64 { return must(strconv.ParseUint(text, 10, 64)) }

// withoutPeriods is for folded stacks, which count samples.
func withoutPeriods(w weights) weights {
	bare := newWeights()
	for name, total := range w.Total {
		bare.Total[name] = weight{Samples: total.Samples}
	}
	for name, self := range w.Self {
		bare.Self[name] = weight{Samples: self.Samples}
	}
	return bare
}

func fromReport(text, event string) weights {
	w := weights{Self: map[string]weight{}}
	wanted := false
	for line := range strings.Lines(text) {
		words := strings.Fields(line) // the share, samples, period, level and name
		if strings.HasPrefix(line, "# Samples:") {
			wanted = strings.Contains(line, "'"+event+"'")
		} else if wanted && len(words) == 5 && words[0] != "#" {
			before := w.Self[words[4]]
			w.Self[words[4]] = weight{before.Samples + number(words[1]), before.Period + number(words[2])}
		}
	}
	return w
}

func fromScript(text, event string) weights {
	w := newWeights()
	for sample := range strings.SplitSeq(strings.TrimSpace(text), "\n\n") {
		words := strings.Fields(sample) // the period and event, and then each frame's address and name
		var stack []string
		for i := 3; i < len(words); i += 2 {
			stack = append(stack, words[i])
		}
		if words[1] == event+":" {
			w.add(stack, 1, number(words[0]))
		}
	}
	return w
}

func fromFlame(svg string) weights {
	w := weights{Total: map[string]weight{}}
	for _, box := range regexp.MustCompile(`<title>(fn_\w+)[^<]*?(\d+) samples? \((\S+)\)`).FindAllStringSubmatch(svg, -1) {
		before := w.Total[box[1]]
		w.Total[box[1]] = weight{before.Samples + number(box[2]), before.Period + uint64(must(time.ParseDuration(box[3])))}
	}
	return w
}

func fromFolded(text string) weights {
	w := newWeights()
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		stack := strings.Split(words[0], ";")[1:] // after the command
		slices.Reverse(stack)
		w.add(stack, number(words[1]), 0)
	}
	return w
}

func fromLibrary(t *testing.T, path, event string) weights {
	t.Helper()
	p := must(profile.Open(path, profile.Options{}))
	defer p.Close()
	w := newWeights()
	for sample, err := range p.Samples() {
		if err != nil {
			t.Fatal(err)
		}
		var stack []string
		for _, frame := range sample.Frames {
			stack = append(stack, frame.Function)
		}
		if sample.Event == event {
			w.add(stack, 1, sample.Weight)
		}
	}
	return w
}

// stream plays a recording as if it were being made.
type stream struct{ *synthetic.Recording }

func (s stream) Header() perfdata.Header                    { return *s.Recording.Header() }
func (stream) TakeBPF() ([]record.BPFProgram, []record.BTF) { return nil, nil }

// fromTop reads the profile that top draws.
func fromTop(t *testing.T, recording *synthetic.Recording, event int) weights {
	t.Helper()
	probes := &machine.Probes{Now: func() time.Time { return time.Time{} }, ThreadExists: func(_, _ int32) bool { return true }}
	options := session.Options{Detail: names.Detail{Symbols: true}, Live: probes}
	profiler := live.New(stream{recording}, live.Options{Session: options, Stacks: 1 << 12})
	defer profiler.Close()
	if err := profiler.Run(); err != nil {
		t.Fatal(err)
	}
	const fixedPoint = 256 // Its periods have fractions, so that they can decay.
	p := profiler.Refresh(false)
	w := newWeights()
	for _, cell := range p.Cells {
		var stack []string
		for _, id := range p.Stacks(cell.Stack) {
			stack = append(stack, p.Frames[id].Symbol)
		}
		if p.Contexts[cell.Context].Event == event {
			w.add(stack, cell.Samples, cell.Period/fixedPoint)
		}
	}
	return w
}
