package capture

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/internal/capture/runtimes/python"
	"github.com/sideband-perf/sideband/internal/host/runtimeenv"
	"github.com/sideband-perf/sideband/internal/host/target"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/pmu"
	"github.com/sideband-perf/sideband/record"
)

const (
	defaultEvent        = "cycles:P"
	maxCompressionLevel = 22
)

var (
	// ErrNoTracepoint reports a filter that has nothing to apply to.
	ErrNoTracepoint error = UsageError("--filter must follow an -e that names a tracepoint")
	// ErrTwoRates reports a job that has both a frequency and a period.
	ErrTwoRates error = UsageError("-F and -c exclude each other: choose a frequency or a period")
)

// Plan is a job that has been checked against this machine. It holds nothing open. It
// lists the target's threads as they were at the check, so carry it out at once.
type Plan struct {
	job     Job
	target  *target.Target
	specs   []record.Spec
	options recorder.Options

	triggers []record.Spec    // the events that switch files
	runtimes *runtimeenv.Plan // nil if runtimes are left alone
}

// Check finds the job's target and events, and refuses what cannot work. It starts nothing
// and writes nothing.
func (j Job) Check() (*Plan, error) {
	p := &Plan{job: j}
	steps := []func() error{
		p.checkRanges, p.chooseTarget, p.chooseRuntimes, p.chooseEvents,
		p.limitFrequency, p.chooseCgroups, p.chooseTriggers, j.Output.check,
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return nil, err
		}
	}
	p.chooseOptions()
	return p, nil
}

// Job returns the job that was checked.
func (p *Plan) Job() Job { return p.job }

// Specs returns the events as they will be asked of the kernel.
func (p *Plan) Specs() []record.Spec { return p.specs }

func (p *Plan) chooseTarget() (err error) {
	flags := p.job.Target
	if len(p.job.Cgroups) > 0 {
		if flags.NamesTasks() {
			return usagef("-G samples whole CPUs, and cannot be combined with -p, -t or -u")
		}
		flags.AllCPUs = true
	}
	if p.target, err = flags.Resolve(len(p.job.Command.Args) > 0); err != nil {
		return err
	}
	for _, notice := range p.target.Notices {
		p.job.notice("%s", notice)
	}
	if p.job.PerThread && p.target.WholeCPUs() {
		p.job.notice("--per-thread needs a command, -p or -t. Using a ring for each CPU.")
	}
	return nil
}

func (p *Plan) chooseEvents() error {
	sampling := p.job.Sampling
	if err := checkSampling(sampling); err != nil {
		return err
	}
	if p.target.WholeCPUs() {
		sampling.Fields |= record.SampleCPU
	}
	if p.job.SampleCgroups {
		sampling.Fields |= record.SampleCgroup
	}
	// Waits are timed by a clock that can be read here too, and so is the code of JITs.
	if (p.job.Waits != nil || p.runtimes.NeedsClock()) && sampling.Flags&record.FlagUseClockID == 0 {
		sampling.Flags |= record.FlagUseClockID
		sampling.Clock = unix.CLOCK_MONOTONIC
	}
	lists := p.job.Events
	if len(lists) == 0 && sampling.NoSamples && !hasCycles() { // Opening falls back only for events that sample.
		p.job.notice("cannot count cycles: this machine has no counter for them. Counting task-clock instead.")
		lists = []EventList{{Text: "task-clock"}}
	}
	specs, err := parseEvents(pmu.System().For(p.target.Programs(p.job.Command.Args)...), lists)
	if err != nil {
		return err
	}
	for _, spec := range specs {
		if sampling.AllUser && spec.Attr.Flags&record.FlagExcludeUser != 0 {
			p.job.notice("--all-user overrides the modifier of %s: its samples are of user space.", spec.Name)
		}
		if sampling.AllKernel && spec.Attr.Flags&record.FlagExcludeKernel != 0 {
			p.job.notice("--all-kernel overrides the modifier of %s: its samples are of the kernel.", spec.Name)
		}
	}
	if p.specs, err = sampling.Apply(specs); err != nil {
		return err
	}
	// Switches can outnumber samples, so they stay out of the metadata's rings.
	if p.job.ContextSwitches {
		p.specs[0].Attr.Flags |= record.FlagContextSwitch
	}
	return nil
}

// hasCycles is false only if the kernel says that it has no such counter.
func hasCycles() bool {
	specs, err := pmu.System().Parse("cycles:u")
	if err != nil {
		return true
	}
	list, err := perf.Open(perf.Target{Threads: perf.NewThreads(os.Getpid())}, specs, perf.Options{})
	_ = list.Close() // It has counted nothing.
	return !errors.Is(err, unix.ENOENT)
}

func checkSampling(s recorder.Sampling) error {
	methods := []string{"", recorder.FramePointers, recorder.Dumps, recorder.Unwound}
	switch {
	case s.AllUser && s.AllKernel:
		return usagef("--all-user and --all-kernel exclude each other")
	case s.Frequency != 0 && s.Period != 0:
		return ErrTwoRates
	case !slices.Contains(methods, s.StackMethod):
		return usagef("unknown call graph mode %q. Use fp, dwarf or unwind", s.StackMethod)
	case s.DumpSize%8 != 0 || s.DumpSize > recorder.MaxDumpSize:
		return usagef("the size of a stack dump is a multiple of 8 bytes, up to %d", recorder.MaxDumpSize)
	}
	return nil
}

func parseEvents(catalog *pmu.Catalog, lists []EventList) ([]record.Spec, error) {
	if len(lists) == 0 {
		lists = []EventList{{Text: defaultEvent}}
	}
	var all []record.Spec
	for _, list := range lists {
		specs, err := catalog.Parse(list.Text)
		if err != nil {
			return nil, err
		}
		if err := applyFilters(specs, list.Filters); err != nil {
			return nil, err
		}
		if list.Name != "" {
			specs[0].Name = list.Name
		}
		all = append(all, specs...)
	}
	dropTerms(all)
	return all, nil
}

// dropTerms gives each event its recorded name, unless only its terms tell it from another.
func dropTerms(specs []record.Spec) {
	uses := map[string]int{}
	for _, spec := range specs {
		uses[recordedName(spec)]++
	}
	for i, spec := range specs {
		if name := recordedName(spec); uses[name] == 1 {
			specs[i].Name = name
		}
	}
}

// recordedName leaves out a tracepoint's terms, as perf does: scripts match the name in each line of their input.
func recordedName(spec record.Spec) string {
	name, terms, _ := strings.Cut(spec.Name, "/")
	isTracepoint := spec.Attr.Type == record.PMUTracepoint && spec.Probe == nil && strings.Contains(name, ":")
	if isTracepoint && strings.HasSuffix(terms, "/") {
		return name
	}
	return spec.Name
}

// applyFilters gives the filters to every tracepoint of one list.
func applyFilters(specs []record.Spec, filters []string) error {
	if len(filters) == 0 {
		return nil
	}
	filter := filters[0]
	if len(filters) > 1 {
		filter = "(" + strings.Join(filters, ") && (") + ")"
	}
	used := false
	for i := range specs {
		if specs[i].Attr.Type == record.PMUTracepoint {
			specs[i].Filter = filter
			used = true
		}
	}
	if !used {
		return ErrNoTracepoint
	}
	return nil
}

// MaxFrequency returns the kernel's present limit on samples a second.
func MaxFrequency() (uint64, error) {
	text, err := os.ReadFile("/proc/sys/kernel/perf_event_max_sample_rate")
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(strings.TrimSpace(string(text)), 10, 32)
}

func (p *Plan) limitFrequency() error {
	limit, err := MaxFrequency()
	if err != nil {
		return nil //nolint:nilerr // the kernel still refuses what is too fast
	}
	asked := recorder.ClampFrequency(p.specs, limit)
	if asked == 0 {
		return nil
	}
	problem := fmt.Sprintf("cannot sample at %d Hz: kernel.perf_event_max_sample_rate is %d.", asked, limit)
	fix := fmt.Sprintf("To raise it: sudo sysctl kernel.perf_event_max_sample_rate=%d", asked)
	if p.job.StrictFrequency {
		return errors.New(problem + "\n" + fix)
	}
	p.job.notice("%s Sampling at %d Hz.\n%s", problem, limit, fix)
	return nil
}

func (p *Plan) chooseCgroups() error {
	names := p.job.Cgroups
	if len(names) == 0 && !p.job.SampleCgroups {
		return nil
	}
	if p.job.Waits != nil && len(slices.Compact(slices.Clone(names))) > 1 {
		return usagef("waits are recorded for one cgroup at a time. Name their parent, and add --all-cgroups")
	}
	hierarchy, err := target.SystemCgroups()
	if err != nil {
		return err
	}
	if p.job.SampleCgroups {
		p.options.Cgroups = string(hierarchy)
	}
	if len(names) == 0 {
		return nil
	}
	// This is most likely an unset variable, which must not widen the target to the machine.
	if strings.TrimSpace(strings.Join(names, "")) == "" {
		return usagef("-G names no cgroup")
	}
	cgroups, err := hierarchy.AssignNames(names, len(p.specs))
	for i, cgroup := range cgroups {
		p.specs[i].Cgroup = cgroup.Path
	}
	return err
}

func (o Output) check() error {
	if o.Compression < 0 || o.Compression > maxCompressionLevel {
		return usagef("-z%d: the levels are 1 to %d", o.Compression, maxCompressionLevel)
	}
	if o.Series.Overwrite && o.Series.EverySize > 0 {
		return usagef("with --overwrite no file grows, so --switch-output cannot wait for a size. " +
			"Set the size of each file with -m")
	}
	return nil
}

func (p *Plan) chooseOptions() {
	j, o := &p.job, &p.options
	o.RingPages = j.RingPages
	asksForSize := func(list EventList) bool { return strings.Contains(list.Text, "stack-size") }
	o.FitDumps = j.Sampling.DumpSize == 0 && !slices.ContainsFunc(j.Events, asksForSize)
	o.NoInherit = j.NoInherit || p.target.Kind == target.Threads && !j.InheritFromThreads
	o.NoInherit = o.NoInherit || j.PerThread
	o.Held = p.target.Kind == target.Command
	o.Paused = j.Delay > 0 || j.Disabled || len(j.Ranges) > 0 && j.Ranges[0].From > 0
	o.Undescribed = j.Undescribed
	o.DataMappings = j.DataMappings
	o.Namespaces = j.Namespaces
	o.NoBuildIDs = j.NoBuildIDs
	o.NoBPF = j.NoBPF
	o.MaxMissedBPF = j.MaxMissedBPF
	unwinds := slices.ContainsFunc(p.specs, func(s record.Spec) bool { return s.CallGraph == recorder.Unwound })
	if unwinds {
		o.Python = python.ChanceOf(p.target.Programs(j.Command.Args), j.Command.Args)
	}
	o.Prompt = !j.NoSymbols || o.Python != python.Unlikely
	o.Notice = j.Notice
	o.Feed = j.Feed
	if j.Waits != nil {
		o.Waits = new(*j.Waits)
		o.Waits.Prompt = o.Waits.Prompt || j.Output.Series.Switches()
	}
}
