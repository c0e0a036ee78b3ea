package recordcmd

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/version"
	"github.com/sideband-perf/sideband/internal/host/perfconfig"
	"github.com/sideband-perf/sideband/internal/host/runtimeenv"
	"github.com/sideband-perf/sideband/internal/host/workload"
	"github.com/sideband-perf/sideband/record"
)

// Job returns the job that the flags and the user's configuration ask for. argv is the
// command to run, if there is one. The job's notices go to cmd.
func (f *Flags) Job(cmd *cobra.Command, argv []string) (capture.Job, error) {
	job := capture.Job{
		Events:             f.events,
		Sampling:           recorder.Sampling{AllUser: f.allUser, AllKernel: f.allKernel},
		StrictFrequency:    f.strictFrequency,
		Target:             f.Target,
		Command:            workload.Command{Args: argv},
		RuntimeEnv:         f.runtimeMode(cmd),
		NoInherit:          f.noInherit,
		InheritFromThreads: f.given("no-inherit") && !f.noInherit,
		PerThread:          f.on("per-thread"),
		Control:            f.control,
		ContextSwitches:    f.contextSwitches,
		DataMappings:       f.on("data"),
		Namespaces:         f.namespaces,
		SampleCgroups:      f.AllCgroups,
		NoBPF:              f.noBPF,
		NoBuildIDs:         f.noBuildIDs,
		NoSymbols:          f.noSymbols,
		Output:             capture.Output{Path: f.output, Compression: f.compression, Caller: pkexecCaller()},
		Version:            version.String(),
		Notice:             func(text string) { f.notice(cmd, text) },
	}
	for _, list := range f.Cgroups {
		job.Cgroups = append(job.Cgroups, strings.Split(list, ",")...)
	}
	config := perfconfig.Load()
	for _, warning := range config.Warnings {
		job.Notice(fmt.Sprint(warning))
	}
	if err := f.chooseBuildIDs(&job, config); err != nil {
		return job, err
	}
	if err := f.chooseStacks(&job, config); err != nil {
		return job, err
	}
	for _, step := range []func(*capture.Job) error{
		f.chooseFields, f.chooseRegisters, f.chooseRate, f.chooseDelay, f.chooseDescribed, f.chooseRings, f.chooseWaits,
		f.checkTuning,
	} {
		if err := step(&job); err != nil {
			return job, err
		}
	}
	var err error
	job.Output.Series, err = f.parseSeries()
	return job, err
}

// pkexecCaller returns the user who ran this process through pkexec, as hotspot does, or 0.
func pkexecCaller() int {
	uid, err := strconv.ParseUint(os.Getenv("PKEXEC_UID"), 10, 31)
	if err != nil {
		return 0
	}
	return int(uid)
}

func (f *Flags) runtimeMode(cmd *cobra.Command) runtimeenv.Mode {
	switch given := f.given("runtime-env"); {
	case cmd.Flags().Lookup("runtime-env") == nil: // The advice would name a flag that the command lacks.
		return runtimeenv.Off
	case given && f.RuntimeEnv:
		return runtimeenv.Always
	case given:
		return runtimeenv.Off
	case f.RuntimeEnv:
		return runtimeenv.Detect
	}
	return runtimeenv.Advise
}

func (f *Flags) notice(cmd *cobra.Command, text string) {
	if !f.quiet {
		cli.Noticef(cmd, "%s", text)
	}
}

func (f *Flags) chooseBuildIDs(job *capture.Job, config *perfconfig.Config) error {
	choice, err := config.Choice("record.build-id", "cache", "cache", "no-cache", "skip", "mmap")
	if choice == "skip" && !f.given("no-buildid") && !f.on("buildid-mmap") && !f.on("buildid-all") {
		job.NoBuildIDs = true
	}
	return err
}

func (f *Flags) chooseStacks(job *capture.Job, config *perfconfig.Config) error {
	if !f.stacks && !f.given("call-graph") && f.DefaultCallGraph == "" {
		return nil
	}
	err := config.Apply("call-graph.dump-size", func(value string) (err error) {
		job.Sampling.DumpSize, err = parseDumpSize(value)
		return err
	})
	if err != nil {
		return err
	}
	method := f.DefaultCallGraph
	if f.given("call-graph") {
		method = f.callGraph
	} else if method == "" {
		if method, err = configuredCallGraph(config, job.Notice); err != nil {
			return err
		}
	}
	return SetCallGraph(&job.Sampling, "--call-graph", method)
}

// configuredCallGraph returns the method of -g. The keys choose it, but do not turn it on.
func configuredCallGraph(config *perfconfig.Config, notice func(string)) (string, error) {
	method := recorder.FramePointers
	for _, key := range []string{"record.call-graph", "call-graph.record-mode"} {
		setting, ok := config.Lookup(key)
		if !ok {
			continue
		}
		if mode, _, _ := strings.Cut(word(setting.Value), ","); mode == "lbr" {
			notice(fmt.Sprintf("%s:%d: sideband does not have call graph mode %s. Following frame pointers.",
				setting.File, setting.Line, mode))
			continue
		}
		err := config.Apply(key, func(value string) error {
			method = value
			return SetCallGraph(new(recorder.Sampling), "--call-graph", value)
		})
		if err != nil {
			return "", err
		}
	}
	return method, nil
}

// chooseFields says what each sample holds.
func (f *Flags) chooseFields(job *capture.Job) error {
	const required = record.SampleTime | record.SampleIdentifier | record.SamplePeriod
	s := &job.Sampling
	for _, flag := range attrSwitches() {
		if f.on(flag.name) {
			s.Fields |= flag.fields
			s.Flags |= flag.flags
		} else if f.given(flag.name) && flag.fields&required != 0 {
			return cli.Usagef("--no-%s is a flag of perf record that sideband does not have: reports need that field",
				flag.name)
		}
	}
	if f.anyBranch {
		s.Branches = record.BranchAny
	}
	if f.given("branch-filter") {
		filter, err := parseBranches(f.branches)
		if err != nil {
			return err
		}
		s.Branches |= filter
	}
	if f.given("clockid") {
		clock, err := parseClock(f.clock)
		if err != nil {
			return err
		}
		s.Flags |= record.FlagUseClockID
		s.Clock = clock
	}
	return nil
}

func (f *Flags) chooseRate(job *capture.Job) (err error) {
	s := &job.Sampling
	s.NoSamples = f.on("no-samples")
	s.Unbuffered = f.on("no-buffering")
	switch {
	case f.given("freq") && f.given("count"):
		return capture.ErrTwoRates
	case f.given("count"):
		if s.Period, err = parseNumber(f.period); err != nil || s.Period == 0 {
			return cli.Usagef("-c %s: expected a number of events, 1 or more", f.period)
		}
	case word(f.frequency) == "max":
		if s.Frequency, err = capture.MaxFrequency(); err != nil {
			return fmt.Errorf("-F max: %w", err)
		}
		job.Notice(fmt.Sprintf("sampling at %d Hz, the limit of kernel.perf_event_max_sample_rate.", s.Frequency))
	case f.given("freq"):
		if s.Frequency, err = parseNumber(f.frequency); err != nil || s.Frequency == 0 {
			return cli.Usagef("-F %s: expected samples a second, 1 or more, or max", f.frequency)
		}
	}
	return nil
}

func (f *Flags) chooseDelay(job *capture.Job) error {
	text := word(f.delay)
	var err error
	switch {
	case !f.given("delay"):
	case text == "-1":
		job.Disabled = true
	case strings.Contains(text, "-"):
		job.Ranges, err = parseRanges(text)
	default:
		job.Delay, err = parseMilliseconds(text)
	}
	if err != nil {
		return cli.Usagef("-D %s: expected milliseconds, ranges of them such as 10-20,30-40, or -1", f.delay)
	}
	return nil
}

func (f *Flags) chooseDescribed(job *capture.Job) error {
	if !f.given("synth") {
		return nil
	}
	const all = recorder.ExistingTasks | recorder.ExistingMappings | recorder.ExistingCgroups
	kinds := map[string]recorder.Existing{
		"no": 0, "none": 0, "all": all, "task": recorder.ExistingTasks, "cgroup": recorder.ExistingCgroups,
		"mmap": recorder.ExistingTasks | recorder.ExistingMappings,
	}
	job.Undescribed = all
	for name := range strings.SplitSeq(f.synth, ",") {
		kind, known := kinds[word(name)]
		if !known {
			return cli.Usagef("--synth=%s: the kinds are task, mmap, cgroup, no and all", f.synth)
		}
		job.Undescribed &^= kind
	}
	return nil
}

func (f *Flags) chooseRings(job *capture.Job) error {
	if !f.given("mmap-pages") {
		return nil
	}
	pages, rounded, err := parsePages(f.pages)
	if err != nil {
		return err
	}
	job.RingPages = pages
	if rounded {
		job.Notice(fmt.Sprintf("a ring is a power of two pages. Using %d (%d KiB).", pages, pages*os.Getpagesize()>>10))
	}
	return nil
}
