package pmu_test

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/pmu"
	"github.com/sideband-perf/sideband/record"
)

// perfAttrs returns the attrs that perf stat -vv shows, less what stat itself adds.
func perfAttrs(t *testing.T, perf, events string) []record.Attr {
	cmd := exec.Command(perf, "stat", "-vv", "-e", events, "true")
	cmd.Env = []string{"HOME=" + t.TempDir(), "PATH=/usr/bin:/bin"}
	flags := map[string]record.Flags{
		"pinned": record.FlagPinned, "exclusive": record.FlagExclusive, "exclude_idle": record.FlagExcludeIdle,
		"exclude_user": record.FlagExcludeUser, "exclude_kernel": record.FlagExcludeKernel, "exclude_hv": record.FlagExcludeHypervisor,
		"exclude_host": record.FlagExcludeHost, "exclude_guest": record.FlagExcludeGuest,
	}
	var attrs []record.Attr
	for _, block := range strings.Split(testenv.Try(t, cmd).Stderr, "perf_event_attr:\n")[1:] {
		block, _, _ = strings.Cut(block, "-----")
		var a record.Attr
		for line := range strings.Lines(block) {
			words := strings.Fields(strings.NewReplacer("{ bp_addr,", "", "{ bp_len,", "", "}", "").Replace(line))
			n, _ := strconv.ParseUint(words[1], 0, 64) // fields that are not numbers are stat's
			switch a.Flags |= flags[words[0]]; words[0] {
			case "type":
				a.Type = record.PMUType(n)
			case "config":
				a.Config = n
			case "config1":
				a.Config1 = n
			case "config2":
				a.Config2 = n
			case "bp_type":
				a.BreakpointType = uint32(n)
			case "precise_ip":
				a.Precise = uint8(n)
			}
		}
		attrs = append(attrs, a)
	}
	return attrs
}

func TestAttrsMatchPerf(t *testing.T) {
	perf := testenv.Tool(t, "perf")
	testenv.Mounts(t) // or perf mounts tracefs for everyone
	if version := testenv.Run(t, perf, "version").Stdout; !strings.Contains(version, " 6.1.") {
		t.Skipf("needs perf 6.1, whose attrs these are; found %s", version)
	}
	c := pmu.System()
	lists := []string{
		"cs:u,cs:k,cs:h,cs:uk,cs:ukh,cs:G,cs:H,cs:GH,cs:uG,cs:Gu,cs:kH,cs:I,cs:D,cs:e,cs:S,cs:W,cs:p,cs:kpp,cs:Gppp,cs:,cs//u",
		"{cs,faults},{cs,faults}:u,{cs:k,faults}:u,{cs:k,faults}:D,g{cs:p,faults:G}:p,{cs:u,faults}:k,{cs,faults:H}:G,{cs:I,faults}:e,{cs:k}:W",
		"cs/config=2/,software/config=3,config1=4,config2=5/k,cs/name=x/,r1a8,rfF:u",
		"mem:0x1000,mem:0x1000/8:w,mem:0x1000:x,mem:0x1000/2:rw:u,mem:4096:u",
		"sched:sched_switch,sched:sched_switch:u,syscalls:sys_enter_rea?:k",
		"l1d,LLC-miss-store,L1-data-read-refs,d-tlb-speculative-load-miss,bpu-access,Instruction-TLB-misses,L2-write-ops",
	}
	for _, kind := range []pmu.Kind{pmu.Hardware, pmu.Software, pmu.Cache} {
		entries, err := c.List(kind)
		if err != nil {
			t.Fatal(err)
		}
		var names []string
		for _, e := range entries {
			names = append(names, strings.Fields(e.Name+" "+e.Alias)...)
		}
		lists = append(lists, strings.Join(names, ","))
	}
	if specs := mustParse(t, c, "cycles"); len(specs) > 1 {
		t.Skip("perf 6.1 expands only some hybrid machines' events")
	}
	if _, err := c.Parse("msr/tsc/"); err == nil {
		lists = append(lists, "msr/tsc/", "msr/event=0x4/k", "tsc:G")
	}
	for _, events := range lists {
		var got []record.Attr
		for _, spec := range mustParse(t, c, events) {
			spec.Attr.SampleType = 0
			got = append(got, spec.Attr)
		}
		// perf shows an attr again each time that it retries with less.
		want, rest := []record.Attr{}, perfAttrs(t, perf, events)
		for len(rest) > 0 {
			first := rest[0]
			want, rest = append(want, first), rest[1:]
			for first.Type > record.PMUBreakpoint && len(rest) > 0 && rest[0].Config == first.Config && rest[0].Type == first.Type {
				rest = rest[1:]
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-perf +ours):\n%s", events, diff)
		}
	}
}
