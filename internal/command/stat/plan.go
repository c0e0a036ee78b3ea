package stat

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/counting"
	"github.com/sideband-perf/sideband/internal/perfconfig"
	"github.com/sideband-perf/sideband/internal/target"
	"github.com/sideband-perf/sideband/internal/view/counts"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/pmu"
	"github.com/sideband-perf/sideband/record"
)

// A plan is what the flags and the configuration ask for, resolved once for all runs.
type plan struct {
	command []string
	target  *target.Target
	request counting.Request
	rules   counting.Rules
	format  counts.Options
}

func newPlan(cmd *cobra.Command, f *flags, command []string, notice func(string)) (*plan, error) {
	config := perfconfig.Load()
	for _, warning := range config.Warnings {
		notice(warning.Error())
	}
	p := &plan{command: command}
	if err := p.chooseTarget(f); err != nil {
		return nil, err
	}
	for _, text := range p.target.Notices {
		notice(text)
	}
	e := events{catalog: pmu.System(), cgroupNames: make(map[string]string)}
	if err := e.choose(f, p.target.WholeCPUs() && !p.rules.HideIdle); err != nil {
		return nil, err
	}
	e.shareConfigured(config, notice)
	e.applyToAll(f, notice)
	p.request.Specs, p.request.NoInherit = e.specs, f.noInherit
	p.request.Registry, p.request.RequireShared = f.attrMap, f.bpfCounters == shareRequire
	p.rules.CgroupNames, p.rules.NoScale, p.rules.NoMerge = e.cgroupNames, f.noScale, f.noMerge
	if err := p.choosePlaces(f.split()); err != nil {
		return nil, err
	}
	return p, p.chooseFormat(cmd, f, config)
}

func (p *plan) chooseTarget(f *flags) (err error) {
	choice, split := f.target, f.split()
	// A cgroup or a BPF program is counted on whole CPUs, so each stands for -a.
	if (f.hasCgroups() || len(f.programs) > 0) && len(choice.PIDs)+len(choice.TIDs) == 0 {
		choice.AllCPUs = true
	}
	if p.target, err = choice.Resolve(len(p.command) > 0); err != nil {
		return err
	}
	p.request.Targets = []perf.Target{p.target.Target}
	switch kind := p.target.Kind; {
	case f.hasCgroups() && !p.target.WholeCPUs():
		return cli.Usagef("a cgroup cannot be counted together with -p or -t")
	case split > result.PerThread && !p.target.WholeCPUs():
		return cli.Usagef("--%s needs -a or -C", splitFlag(split))
	case split == result.PerThread && (kind == target.Command || kind == target.CPUs):
		return cli.Usagef("--per-thread needs -p, -t or -a")
	case split == result.PerThread && kind == target.System:
		p.rules.HideIdle = true
		p.request.Targets, err = target.EveryProcess()
		return err
	}
	return p.findPrograms(f.programs)
}

func (p *plan) findPrograms(lists []string) error {
	for _, list := range lists {
		for name := range strings.SplitSeq(list, ",") {
			id, err := bpf.FindProgram(strings.TrimSpace(name))
			if err != nil {
				return err
			}
			if !slices.Contains(p.request.Programs, id) {
				p.request.Programs = append(p.request.Programs, id)
			}
		}
	}
	return nil
}

func (p *plan) choosePlaces(split result.Split) (err error) {
	if split == result.PerThread {
		var tids []int
		for _, t := range p.request.Targets {
			tids = append(tids, t.Threads.Slice()...)
		}
		p.rules.Places = counting.SplitThreads(tids)
		return nil
	}
	packages := slices.ContainsFunc(p.request.Specs, func(s record.Spec) bool { return s.PerPackage })
	p.rules.Places, err = counting.SplitCPUs(os.DirFS("/sys"), p.target.CPUs.Slice(), split, packages)
	return err
}

func (p *plan) chooseFormat(cmd *cobra.Command, f *flags, config *perfconfig.Config) (err error) {
	p.format = counts.Options{
		Separator: f.separator, Split: f.split(), Cgroups: f.hasCgroups(), Repeated: f.repeat > 1,
		Thousands: f.bigNum, Table: f.table, Clear: f.clear,
	}
	switch {
	case f.json:
		p.format.Format = counts.JSON
	case f.separator != "":
		p.format.Format = counts.CSV
	}
	if f.separator == `\t` {
		p.format.Separator = "\t"
	}
	if !cmd.Flags().Changed("big-num") {
		if p.format.Thousands, err = config.Bool("stat.big-num", localeGroupsDigits()); err != nil {
			return err
		}
	}
	bare := f.noCSVSummary
	if !cmd.Flags().Changed("no-csv-summary") {
		bare, err = config.Bool("stat.no-csv-summary", false)
	}
	p.format.Summary = f.summary && !bare
	return err
}

func localeGroupsDigits() bool {
	locale, _, _ := strings.Cut(cmp.Or(os.Getenv("LC_ALL"), os.Getenv("LC_NUMERIC"), os.Getenv("LANG"), "C"), ".")
	return locale != "C" && locale != "POSIX"
}

// subject names the target in perf's words.
func (p *plan) subject() string {
	if len(p.request.Programs) > 0 {
		return fmt.Sprintf("'BPF program(s) %s'", joinNumbers(p.request.Programs))
	}
	switch p.target.Kind {
	case target.Processes:
		return fmt.Sprintf("process id '%s'", joinNumbers(p.target.IDs))
	case target.Threads:
		return fmt.Sprintf("thread id '%s'", joinNumbers(p.target.IDs))
	case target.CPUs:
		return fmt.Sprintf("'CPU(s) %v'", p.target.CPUs)
	case target.System:
		return "'system wide'"
	default:
		return "'" + strings.Join(p.command, " ") + "'"
	}
}

func joinNumbers[N ~int | ~uint32](numbers []N) string {
	words := make([]string, len(numbers))
	for i, n := range numbers {
		words[i] = strconv.Itoa(int(n))
	}
	return strings.Join(words, ",")
}
