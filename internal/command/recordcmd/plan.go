package recordcmd

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/perfconfig"
	"github.com/sideband-perf/sideband/internal/recorder"
	"github.com/sideband-perf/sideband/internal/target"
	"github.com/sideband-perf/sideband/pmu"
	"github.com/sideband-perf/sideband/record"
)

const defaultEvent = "cycles:P"

var errNoTracepoint = errors.New("--filter must follow an -e that names a tracepoint")

// plan is a command line that has been checked.
type plan struct {
	*flags
	cmd     *cobra.Command
	argv    []string
	target  *target.Target
	specs   []record.Spec
	options recorder.Options
	delay   time.Duration
	series  series

	embedded bool // another command goes on from the file

	dumpSize uint32 // from the configuration
}

func (f *flags) plan(cmd *cobra.Command, argv []string) (*plan, error) {
	p := &plan{flags: f, cmd: cmd, argv: argv}
	for _, step := range []func() error{p.readConfig, p.chooseTarget, p.chooseEvents, p.chooseCgroups, p.chooseOptions, p.chooseSeries} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *plan) notice(format string, args ...any) {
	if !p.quiet {
		cli.Noticef(p.cmd, format, args...)
	}
}

func (p *plan) on(flag string) bool {
	on, _ := p.cmd.Flags().GetBool(flag)
	return on
}

func (p *plan) given(flag string) bool { return p.cmd.Flags().Changed(flag) }

// readConfig fills in what the flags leave open.
func (p *plan) readConfig() error {
	config := perfconfig.Load()
	for _, warning := range config.Warnings {
		p.notice("%v", warning)
	}
	buildIDs, err := config.Choice("record.build-id", "cache", "cache", "no-cache", "skip", "mmap")
	if err != nil {
		return err
	}
	if buildIDs == "skip" && !p.given("no-buildid") && !p.on("buildid-mmap") && !p.on("buildid-all") {
		p.noBuildIDs = true
	}
	if p.stacks || p.given("call-graph") {
		err = config.Apply("call-graph.dump-size", func(value string) (err error) {
			p.dumpSize, err = parseDumpSize(value)
			return err
		})
	}
	if err != nil || !p.stacks || p.given("call-graph") {
		return err
	}
	// The keys choose the method of -g; they do not turn it on.
	p.callGraph = "fp"
	for _, key := range []string{"record.call-graph", "call-graph.record-mode"} {
		setting, ok := config.Lookup(key)
		if !ok {
			continue
		}
		if mode, _, _ := strings.Cut(word(setting.Value), ","); mode == "lbr" {
			p.notice("%s:%d: sideband does not have call graph mode %s. Following frame pointers.", setting.File, setting.Line, mode)
			continue
		}
		err := config.Apply(key, func(value string) error {
			p.callGraph = value
			return setCallGraph(new(recorder.Sampling), value)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *plan) chooseTarget() (err error) {
	flags := p.flags.target
	if len(p.cgroups) > 0 {
		if len(flags.PIDs)+len(flags.TIDs) > 0 {
			return cli.Usagef("-G samples whole CPUs, and cannot be combined with -p or -t")
		}
		flags.AllCPUs = true
	}
	if p.target, err = flags.Resolve(len(p.argv) > 0); err != nil {
		return err
	}
	for _, notice := range p.target.Notices {
		p.notice("%s", notice)
	}
	return nil
}

func (p *plan) chooseEvents() error {
	sampling, err := p.sampling()
	if err != nil {
		return err
	}
	if len(p.events) == 0 {
		p.events = []eventList{{text: defaultEvent}}
	}
	catalog := pmu.System()
	for _, list := range p.events {
		specs, err := catalog.Parse(list.text)
		if err == nil {
			err = applyFilters(specs, list.filters)
		}
		if err != nil {
			return err
		}
		p.specs = append(p.specs, specs...)
	}
	for _, spec := range p.specs {
		if p.allUser && spec.Attr.Flags&record.FlagExcludeUser != 0 {
			p.notice("--all-user overrides the modifier of %s: its samples are of user space.", spec.Name)
		}
		if p.allKernel && spec.Attr.Flags&record.FlagExcludeKernel != 0 {
			p.notice("--all-kernel overrides the modifier of %s: its samples are of the kernel.", spec.Name)
		}
	}
	if p.specs, err = sampling.Apply(p.specs); err != nil {
		return err
	}
	// Switches can outnumber samples, so they stay out of the metadata's rings.
	if p.on("switch-events") {
		p.specs[0].Attr.Flags |= record.FlagContextSwitch
	}
	return p.limitFrequency()
}

// applyFilters gives the filters to every tracepoint of one -e.
func applyFilters(specs []record.Spec, filters []string) error {
	if len(filters) == 0 {
		return nil
	}
	filter, used := filters[0], false
	if len(filters) > 1 {
		filter = "(" + strings.Join(filters, ") && (") + ")"
	}
	for i := range specs {
		if specs[i].Attr.Type == record.PMUTracepoint {
			specs[i].Filter, used = filter, true
		}
	}
	if !used {
		return cli.Usagef("%v", errNoTracepoint)
	}
	return nil
}

func (p *plan) sampling() (s recorder.Sampling, err error) {
	if p.allUser && p.allKernel {
		return s, cli.Usagef("--all-user and --all-kernel exclude each other")
	}
	s.AllUser, s.AllKernel = p.allUser, p.allKernel
	for _, flag := range attrSwitches() {
		if p.on(flag.name) {
			s.Fields, s.Flags = s.Fields|flag.fields, s.Flags|flag.flags
		} else if p.given(flag.name) && flag.fields&(record.SampleTime|record.SampleIdentifier|record.SamplePeriod) != 0 {
			return s, cli.Usagef("--no-%s is a flag of perf record that sideband does not have: reports need that field", flag.name)
		}
	}
	if p.target.WholeCPUs() {
		s.Fields |= record.SampleCPU
	}
	if p.allCgroups {
		s.Fields |= record.SampleCgroup
	}
	if p.anyBranch {
		s.Branches = record.BranchAny
	}
	if p.given("branch-filter") {
		filter, err := parseBranches(p.branches)
		if s.Branches |= filter; err != nil {
			return s, err
		}
	}
	if p.given("clockid") {
		s.Flags |= record.FlagUseClockID
		if s.Clock, err = parseClock(p.clock); err != nil {
			return s, err
		}
	}
	if p.stacks || p.given("call-graph") {
		s.DumpSize = p.dumpSize
		if err := setCallGraph(&s, p.callGraph); err != nil {
			return s, err
		}
	}
	s.Frequency, s.Period, err = p.pace()
	return s, err
}

func (p *plan) pace() (frequency, period uint64, err error) {
	switch {
	case p.given("freq") && p.given("count"):
		return 0, 0, cli.Usagef("-F and -c exclude each other: choose a frequency or a period")
	case p.given("count"):
		if period, err = parseNumber(p.period); err != nil || period == 0 {
			return 0, 0, cli.Usagef("-c %s: expected a number of events, 1 or more", p.period)
		}
	case word(p.frequency) == "max":
		if frequency, err = maxFrequency(); err != nil {
			return 0, 0, fmt.Errorf("-F max: %w", err)
		}
		p.notice("sampling at %d Hz, the limit of kernel.perf_event_max_sample_rate.", frequency)
	case p.given("freq"):
		if frequency, err = parseNumber(p.frequency); err != nil || frequency == 0 {
			return 0, 0, cli.Usagef("-F %s: expected samples a second, 1 or more, or max", p.frequency)
		}
	}
	return frequency, period, nil
}

func maxFrequency() (uint64, error) {
	text, err := os.ReadFile("/proc/sys/kernel/perf_event_max_sample_rate")
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(word(string(text)), 10, 32)
}

func (p *plan) limitFrequency() error {
	limit, err := maxFrequency()
	if err != nil {
		return nil //nolint:nilerr // the kernel still refuses what is too fast
	}
	asked := recorder.ClampFrequency(p.specs, limit)
	if asked == 0 {
		return nil
	}
	problem := fmt.Sprintf("cannot sample at %d Hz: kernel.perf_event_max_sample_rate is %d.", asked, limit)
	fix := fmt.Sprintf("To raise it: sudo sysctl kernel.perf_event_max_sample_rate=%d", asked)
	if p.strictFrequency {
		return errors.New(problem + "\n" + fix)
	}
	p.notice("%s Sampling at %d Hz.\n%s", problem, limit, fix)
	return nil
}

func (p *plan) chooseCgroups() error {
	if len(p.cgroups) == 0 && !p.allCgroups {
		return nil
	}
	hierarchy, err := target.SystemCgroups()
	if err != nil {
		return err
	}
	if p.allCgroups {
		p.options.Cgroups = string(hierarchy)
	}
	if len(p.cgroups) == 0 {
		return nil
	}
	list := strings.Join(p.cgroups, ",")
	if strings.Trim(list, ", \t") == "" { // most likely an unset variable, which must not widen the target
		return cli.Usagef("-G names no cgroup")
	}
	cgroups, err := hierarchy.Assign(list, len(p.specs))
	for i, cgroup := range cgroups {
		p.specs[i].Cgroup = cgroup.Path
	}
	return err
}

func (p *plan) chooseOptions() error {
	const maxLevel = 22
	if p.compression < 0 || p.compression > maxLevel {
		return cli.Usagef("-z%d: the levels are 1 to %d", p.compression, maxLevel)
	}
	if p.given("delay") {
		ms, err := strconv.ParseUint(word(p.flags.delay), 10, 31)
		if err != nil {
			return cli.Usagef("-D %s: expected milliseconds. Sideband does not have perf's ranges, nor its -1", p.flags.delay)
		}
		p.delay = time.Duration(ms) * time.Millisecond
	}
	o := &p.options
	if p.given("mmap-pages") {
		pages, rounded, err := parsePages(p.pages)
		if err != nil {
			return err
		}
		if o.RingPages = pages; rounded {
			p.notice("a ring is a power of two pages. Using %d (%d KiB).", pages, pages*os.Getpagesize()>>10)
		}
	}
	// As in perf, -t means those threads and not the ones that they start.
	o.NoInherit = p.noInherit || p.target.Kind == target.Threads && !p.given("no-inherit")
	o.Held, o.Paused = p.target.Kind == target.Command, p.delay > 0
	o.DataMappings, o.Namespaces, o.NoBuildIDs, o.NoBPF = p.on("data"), p.namespaces, p.noBuildIDs, p.noBPF
	o.Prompt = !p.noSymbols
	o.Notice = func(text string) { p.notice("%s", text) }
	return nil
}
