package machines

import (
	"bufio"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/simulated"
	"github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/record"
)

const base = 0x400000

// twoEvents writes a recording in which the first event has one sample of five.
func twoEvents(t *testing.T, first, second string) string {
	t.Helper()
	big := synthetic.Clock(0)
	big.Name = first
	big.Attr.Type = record.PMUHardware
	small := big
	small.Name = second
	if strings.HasPrefix(first, "cpu_core/") {
		big.Attr.Config = 4 << 32
		small.Attr.Config = 10 << 32
	}
	r := synthetic.New(t, big, small).Add(synthetic.Comm(1, 1, "app")).Program(1, 2, base, "/app", "both", "hot")
	for i, function := range []uint64{0, 0, 1, 1, 1} {
		sample := synthetic.Sample(1, uint64(10+i), base+function*synthetic.FunctionSize)
		sample.ID = uint64(1 + min(i, 1)) // only the first is a big core's
		r.Add(sample)
	}
	return r.Write()
}

func TestViewsShowEveryKindOfCore(t *testing.T) {
	b := boot(t, simulated.IntelHybrid())
	path := twoEvents(t, "cpu_core/cycles/P", "cpu_atom/cycles/P")
	input := " -i " + path
	report := "report --stdio --no-children -g none" + input
	b.expect(report+" --sort symbol --no-skip-empty", "of event 'cycles:P'", "60.00% [.] hot", "40.00% [.] both", "!cpu_atom")
	b.expect(report+" --sort cputype", "80.00% cpu_atom", "20.00% cpu_core")
	b.expect(report+" --sort symbol --no-merge", "cpu_core/cycles/P", "100.00% [.] both", "cpu_atom/", "75.00% [.] hot")
	for _, choice := range []string{"", " -e cycles"} {
		b.expect("convert --to folded -o -"+input+choice, "app;both 2", "app;hot 3", "!converting only")
	}
	b.expect("convert --to folded -o - -e cpu_core/cycles/"+input, "app;both 1", "!hot")
	b.expect("convert --to folded -o - -e cpu_atom/cycles/P"+input, "app;both 1", "app;hot 3")
	b.expect("diff "+path+" "+path, "cycles:P", "60.00%", "hot", "!cpu_atom")
	b.expect("diff "+path+" "+twoEvents(t, "cycles", "other"), "60.00%")
}

func TestOnlyKindsOfCoreAreJoined(t *testing.T) {
	b := boot(t, simulated.IntelHybrid())
	for _, names := range [][2]string{
		{"cpu_clk_unhalted.thread/period=9/", "cpu_clk_unhalted.ref_tsc/period=9/"},
		{"cpu_core/r12,period=9/", "cpu_atom/r12,period=9/"},
	} {
		b.expect("report --stdio -g none -i "+twoEvents(t, names[0], names[1]), names[0], names[1])
	}
	path := twoEvents(t, "cpu_core/cpu_clk_unhalted.thread,period=9/", "cpu_atom/cpu_clk_unhalted.thread,period=9/")
	b.expect("convert --to folded -o - -e cpu_clk_unhalted.thread -i "+path, "app;both 2", "app;hot 3")
}

// topTitles returns the events of the first three tables.
func topTitles(t *testing.T, flags string) (titles []string) {
	t.Helper()
	b := boot(t, simulated.IntelHybrid())
	top := b.command("top --stdio -d 0.1 -e cycles,instructions --no-bpf-event -p " + strconv.Itoa(os.Getpid()) + flags)
	out, err := top.StdoutPipe()
	must(t, err)
	must(t, top.Start())
	for lines := bufio.NewScanner(out); len(titles) < 3 && lines.Scan(); {
		if _, title, found := strings.Cut(lines.Text(), "of event "); found {
			titles = append(titles, title)
		}
	}
	must(t, top.Process.Kill())
	_ = top.Wait() // it reports the signal
	return titles
}

func TestTopJoinsKindsOfCore(t *testing.T) {
	for flags, want := range map[string]string{
		"":            "'cycles' 'instructions' 'cycles'",
		" --no-merge": "'cpu_core/cycles/' 'cpu_atom/cycles/' 'cpu_core/instructions/'",
	} {
		if got := strings.Join(topTitles(t, flags), " "); got != want {
			t.Errorf("top%s: the tables are %s, want %s", flags, got, want)
		}
	}
}

func TestGuestSamplesAreNamed(t *testing.T) {
	r := synthetic.New(t).Add(synthetic.Comm(1, 1, "qemu"))
	for i, mode := range []record.Mode{record.ModeGuestKernel, record.ModeGuestKernel, record.ModeGuestUser} {
		sample := synthetic.Sample(1, uint64(10+i), base)
		sample.Mode = mode
		sample.Callchain = nil
		r.Add(sample)
	}
	boot(t, simulated.IntelHybrid()).expect("report --stdio --no-children -g none --sort dso -i "+r.Write(),
		"66.67% [guest.kernel]", "33.33% [guest.user]")
}
