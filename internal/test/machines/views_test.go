package machines

import (
	"testing"

	"github.com/sideband-perf/sideband/internal/test/simulated"
	"github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/record"
)

const base = 0x400000

func TestViewsShowEveryKindOfCore(t *testing.T) {
	b := boot(t, simulated.IntelHybrid())
	big := synthetic.Clock(0)
	big.Name = "cpu_core/cycles/P"
	big.Attr.Type = record.PMUHardware
	small := big
	small.Name = "cpu_atom/cycles/P"
	r := synthetic.New(t, big, small).Add(synthetic.Comm(1, 1, "app")).Program(1, 2, base, "/app", "both", "hot")
	for i, function := range []uint64{0, 0, 1, 1, 1} {
		sample := synthetic.Sample(1, uint64(10+i), base+function*synthetic.FunctionSize)
		sample.ID = uint64(1 + min(i, 1)) // only the first is a big core's
		r.Add(sample)
	}
	input := " -i " + r.Write()
	report := "report --stdio --no-children -g none" + input
	b.expect(report+" --sort symbol --no-skip-empty", "of event 'cycles:P'", "60.00% [.] hot", "40.00% [.] both", "!cpu_atom")
	b.expect(report+" --sort cputype", "80.00% cpu_atom", "20.00% cpu_core")
	b.expect(report+" --sort symbol --no-merge", "cpu_core/cycles/P", "100.00% [.] both", "cpu_atom/", "75.00% [.] hot")
	for _, choice := range []string{"", " -e cycles"} {
		b.expect("convert --to folded -o -"+input+choice, "app;both 2", "app;hot 3", "!converting only")
	}
	b.expect("convert --to folded -o - -e cpu_core/cycles/"+input, "app;both 1", "!hot")
	b.expect("convert --to folded -o - -e cpu_atom/cycles/P"+input, "app;both 1", "app;hot 3")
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
