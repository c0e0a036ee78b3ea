package recordcmd

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/record"
)

// planOf checks a command line, and returns its plan, messages and status.
func planOf(t *testing.T, config, line string) (p *capture.Plan, stderr string, status int) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "perfconfig")
	must(t, os.WriteFile(path, []byte(config), 0o600))
	t.Setenv("PERF_CONFIG", path)
	var messages bytes.Buffer
	root := &cobra.Command{Use: "sideband"}
	root.SetErr(&messages)
	root.AddCommand(newCommand(func(_ *cobra.Command, made *capture.Plan) error {
		p = made
		return nil
	}))
	status = cli.Run(root, strings.Fields("record "+line+" -- true"))
	return p, messages.String(), status
}

func TestAttrOfEachCommandLine(t *testing.T) {
	const (
		fields = record.SampleIP | record.SampleTID | record.SampleTime | record.SampleIdentifier
		flags  = record.FlagSampleIDAll | record.FlagExcludeGuest
	)
	chainFields := record.SampleCallchain
	var chainRegisters uint64
	if runtime.GOARCH == "arm64" { // A leaf's caller is in the link register.
		chainFields |= record.SampleRegsUser
		chainRegisters = 1 << 30
	}
	type attr = record.Attr
	for line, want := range map[string]attr{
		"":                     {},
		"-T -N --sample-ident": {},
		"-F 99":                {SamplePeriod: 99},
		"-g":                   {SampleType: record.SampleCallchain},
		"--call-graph FP,16":   {SampleType: record.SampleCallchain, SampleMaxStack: 16},
		"-g --call-graph none": {},
		"-g --user-callchains": {SampleType: record.SampleCallchain, Flags: record.FlagExcludeCallchainKernel},
		"-d":                   {SampleType: record.SampleAddr | record.SampleDataSource},
		"-R":                   {SampleType: record.SampleRaw | record.SampleCPU},
		"-W":                   {SampleType: record.SampleWeightStruct},
		"-a":                   {SampleType: record.SampleCPU},
		"-C 0":                 {SampleType: record.SampleCPU},
		"--sample-cpu":         {SampleType: record.SampleCPU},
		"-b":                   {SampleType: record.SampleBranchStack, BranchSampleType: record.BranchAny},
		"-j u":                 {SampleType: record.SampleBranchStack, BranchSampleType: record.BranchAny | record.BranchUser},
		"-j any_call,K":        {SampleType: record.SampleBranchStack, BranchSampleType: record.BranchAnyCall | record.BranchKernel},
		"-k CLOCK_MONOTONIC":   {Flags: record.FlagUseClockID, ClockID: unix.CLOCK_MONOTONIC},
		"-k 4":                 {Flags: record.FlagUseClockID, ClockID: unix.CLOCK_MONOTONIC_RAW},
		"--all-user":           {Flags: record.FlagExcludeKernel},
		"--all-kernel":         {Flags: record.FlagExcludeUser},
		"-s":                   {Flags: record.FlagInheritStat},
		"--no-buffering":       {Wakeup: 1},
		"--aio=2 --threads=0/0:1/1 --proc-map-timeout 9": {},
		"--switch-events": {Flags: record.FlagContextSwitch},
	} {
		want.Type, want.Config = record.PMUSoftware, record.SoftwarePageFaults
		want.SampleType |= fields | record.SamplePeriod
		want.Flags |= flags | record.FlagFreq
		if want.SampleType&record.SampleCallchain != 0 {
			want.SampleType |= chainFields
			want.SampleRegsUser = chainRegisters
		}
		if want.SamplePeriod == 0 { // a slow machine may have lowered its limit
			limit, err := capture.MaxFrequency()
			must(t, err)
			want.SamplePeriod = min(4000, limit)
		}
		p, stderr, _ := planOf(t, "", "-e page-faults "+line)
		if p == nil {
			t.Fatalf("%s: %s", line, stderr)
		}
		check(t, line, want, p.Specs()[0].Attr)
	}

	p, _, _ := planOf(t, "", "-c 7 -g -e cs,cs/freq=9,call-graph=no/,mem:0x1000/period=3/,{cs,faults}:S")
	var got [][3]uint64
	for _, spec := range p.Specs() {
		got = append(got, [3]uint64{spec.Attr.SamplePeriod, uint64(spec.Attr.SampleType &^ fields), uint64(spec.Attr.ReadFormat)})
	}
	chain := uint64(chainFields)
	const read, group = uint64(record.SampleRead), uint64(record.FormatGroup)
	check(t, "periods, fields and formats", [][3]uint64{{7, chain}, {9, uint64(record.SamplePeriod)}, {3, chain}, {7, chain | read, group}, {0, chain | read, group}}, got)
}

func TestMaxStackAsksForChains(t *testing.T) {
	p, _, _ := planOf(t, "", "-e cs/max-stack=3/")
	check(t, "the method", recorder.FramePointers, p.Specs()[0].CallGraph)
}

func TestRefusals(t *testing.T) {
	for line, message := range map[string]string{
		"-F 0":                            "expected samples a second",
		"-F 9 -c 9":                       "exclude each other",
		"-c x":                            "expected a number of events",
		"-F 2000000000 --strict-f":        "perf_event_max_sample_rate",
		"--call-graph dwarf,65529":        "from 1 to 65528",
		"--call-graph lbr":                "Use --call-graph fp",
		"-e cs/call-graph=lbr/":           "Use call-graph=fp",
		"-e duration_time":                "sideband stat -e duration_time",
		"-e cs:b":                         "shares a counter",
		"-e cs --filter x":                "must follow an -e that names a tracepoint",
		"--filter x":                      "must follow an -e that names a tracepoint",
		"--all-user --all-kernel":         "exclude each other",
		"-k sundial":                      "the clocks are",
		"-j sideways":                     "unknown branch filter",
		"-m 0":                            "expected a number of pages",
		"-z23":                            "the levels are 1 to 22",
		"-D 10-":                          "expected milliseconds",
		"-D -2":                           "expected milliseconds",
		"-D 20-10":                        "must end after it starts",
		"-D 10-30,20-40":                  "after the one before it",
		"-D 1-2,3-4 --off-cpu":            "only one range",
		"--synth=all,moon":                "the kinds are",
		"--user-regs=moon":                `unknown register "moon"; available registers:`,
		"-I?":                             "available registers:",
		"--user-regs --call-graph unwind": "Use --call-graph dwarf",
		"--threads=0-3":                   "CPUS/AFFINITY",
		"--switch-output-event cpu-clock": "cpu-clock/period=N/",
		"-G x -p 1":                       "cannot be combined",
		"--no-timestamp":                  "sideband does not have",
		"--off-cpu-thresh 1":              "is for --off-cpu",
		"-p 2147483647":                   "no such process",
	} {
		p, stderr, status := planOf(t, "", line)
		if p != nil || status == 0 {
			t.Errorf("%s was accepted", line)
		}
		contains(t, stderr, message)
	}
}

func TestOverriddenModifierIsAnnounced(t *testing.T) {
	for flag, event := range map[string]string{"--all-user": "faults:k", "--all-kernel": "faults:u"} {
		_, stderr, _ := planOf(t, "", flag+" -e cs,faults:u,faults:k")
		contains(t, stderr, flag+" overrides the modifier of "+event)
		check(t, "notices", 1, strings.Count(stderr, "overrides"))
	}
}

func TestFrequencyIsClamped(t *testing.T) {
	limit, err := capture.MaxFrequency()
	must(t, err)
	for _, line := range []string{"-F 2000000000", "-F MAX", "-e cs/freq=2000000000/"} {
		p, stderr, _ := planOf(t, "", line)
		check(t, line, limit, p.Specs()[0].Attr.SamplePeriod)
		contains(t, stderr, "kernel.perf_event_max_sample_rate")
	}
	_, stderr, _ := planOf(t, "", "-q -F max")
	check(t, "messages with -q", "", stderr)
}

func TestConfiguration(t *testing.T) {
	const config = "[record]\r\n build-id = Skip\r\n[call-graph]\r\n record-mode = FP,9\r\n"
	p, _, _ := planOf(t, config, "-g")
	check(t, "depth", 9, p.Specs()[0].Attr.SampleMaxStack)
	check(t, "no build ids", true, p.Job().NoBuildIDs)
	p, _, _ = planOf(t, config, "--buildid")
	check(t, "call chains without -g", 0, p.Specs()[0].Attr.SampleType&record.SampleCallchain)
	check(t, "no build ids against the flag", false, p.Job().NoBuildIDs)
	p, stderr, _ := planOf(t, "[record]\ncall-graph = lbr\n", "-g")
	check(t, "call chains", record.SampleCallchain, p.Specs()[0].Attr.SampleType&record.SampleCallchain)
	contains(t, stderr, "perfconfig:2", "Following frame pointers")
}

func TestStackDumps(t *testing.T) {
	const config = "[call-graph]\nrecord-mode = DWARF\ndump-size = 1001\n"
	for line, size := range map[string]uint32{
		"-g": 1008, "--call-graph unwind": 1008, "--call-graph dwarf,16": 16, "--call-graph fp": 0, "-g --kernel-callchains": 0,
		"-e cs/call-graph=dwarf/": 8192, "-g -e cs/stack-size=64/": 64, "-g -e cs/call-graph=fp,stack-size=64/": 0,
	} {
		p, _, _ := planOf(t, config, line)
		attr := p.Specs()[0].Attr
		check(t, line, size, attr.SampleStackUser)
		check(t, line+": dumps", size != 0, attr.SampleType&record.SampleStackUser != 0 && attr.SampleRegsUser != 0)
	}
}

func TestRingSizes(t *testing.T) {
	perMegabyte := 1 << 20 / os.Getpagesize()
	for text, want := range map[string]int{"1": 1, "3": 4, "1B": 1, "8M": 8 * perMegabyte, " 3 mb": 4 * perMegabyte, "1GiB": 1024 * perMegabyte} {
		pages, _, err := parsePages(text)
		must(t, err)
		check(t, text, want, pages)
	}
}

func FuzzValues(f *testing.F) {
	for _, seed := range []string{"16", "8M", "fp,12", "any_call,u", "mono", "18446744073709551615G"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if pages, _, err := parsePages(text); err == nil && (pages <= 0 || pages&(pages-1) != 0) {
			t.Errorf("-m %q gave %d pages", text, pages)
		}
		if filter, err := parseBranches(text); err == nil && filter == 0 {
			t.Errorf("-j %q selects nothing", text)
		}
		var s recorder.Sampling
		_ = SetCallGraph(&s, "--call-graph", text)
		if !s.CallGraph && s.MaxStack != 0 || s.DumpSize%8 != 0 || s.DumpSize > recorder.MaxDumpSize {
			t.Errorf("--call-graph %q gave %+v", text, s)
		}
		if clock, _ := parseClock(text); clock < 0 {
			t.Errorf("-k %q gave clock %d", text, clock)
		}
	})
}
