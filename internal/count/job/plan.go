package job

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/host/target"
	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/pmu"
	"github.com/sideband-perf/sideband/record"
)

// A Plan is a job whose events and target have been looked up. It holds nothing open.
type Plan struct {
	job     Job
	target  *target.Target
	request counting.Request
	rules   counting.Rules
	awaited string // the name or pin of a BPF program that the command is to load
}

// Plan looks up what the job names, and refuses what cannot be counted together.
func (j Job) Plan() (*Plan, error) {
	j.Observer = j.Observer.withDefaults()
	p := &Plan{
		job: j,
		request: counting.Request{
			NoInherit:     j.NoInherit,
			Registry:      j.Events.Registry,
			RequireShared: j.Events.RequireShared,
		},
		rules: counting.Rules{NoScale: j.NoScale, NoMerge: j.NoMerge},
	}
	if err := p.chooseTarget(); err != nil {
		return nil, err
	}
	for _, text := range p.target.Notices {
		j.Observer.Notice(text)
	}
	if err := p.chooseEvents(); err != nil {
		return nil, err
	}
	if err := p.choosePlaces(j.Split); err != nil {
		return nil, err
	}
	return p, nil
}

// Rules returns those by which the readings become rows.
func (p *Plan) Rules() counting.Rules { return p.rules }

func (p *Plan) hasCommand() bool { return len(p.job.Command.Args) > 0 }

func (p *Plan) chooseEvents() error {
	catalog := pmu.System().For(p.target.Programs(p.job.Command.Args)...)
	b := specBuilder{catalog: catalog, cgroupNames: make(map[string]string)}
	wholeCPUs := p.target.WholeCPUs() && p.job.Split != result.PerThread
	// The threads of a core are all in one row only in the totals of the machine, or of its pools.
	b.wholeCores = wholeCPUs && p.target.Kind == target.System && p.job.Split != result.PerCPU &&
		!p.job.Events.HasCgroups()
	if err := b.choose(p.job.Events, wholeCPUs); err != nil {
		return err
	}
	if p.job.Config != nil {
		b.shareConfigured(p.job.Config, p.job.Observer.Notice)
	}
	b.applyToAll(p.job.Events, p.job.Observer.Notice)
	for _, text := range b.notices {
		p.job.Observer.Notice(text)
	}
	p.request.Specs = b.specs
	p.rules.Metrics = b.metrics
	p.rules.CgroupNames = b.cgroupNames
	return nil
}

// SplitFlag returns the name of the flag that asks for a split.
func SplitFlag(split result.Split) string {
	return [...]string{
		result.Whole:      "",
		result.PerThread:  "per-thread",
		result.PerCPU:     "no-aggr",
		result.PerCore:    "per-core",
		result.PerDie:     "per-die",
		result.PerSocket:  "per-socket",
		result.PerNode:    "per-node",
		result.PerCache:   "per-cache",
		result.PerCluster: "per-cluster",
	}[split]
}

func (p *Plan) chooseTarget() (err error) {
	choice := p.job.Target
	split := p.job.Split
	hasCgroups := p.job.Events.HasCgroups()
	// A cgroup or a BPF program is counted on whole CPUs, so each stands for -a.
	if (hasCgroups || len(p.job.Programs) > 0) && !choice.NamesTasks() {
		choice.AllCPUs = true
	}
	if p.target, err = choice.Resolve(p.hasCommand()); err != nil {
		return err
	}
	p.request.Targets = []perf.Target{p.target.Target}
	switch kind := p.target.Kind; {
	case hasCgroups && !p.target.WholeCPUs():
		return usagef("a cgroup cannot be counted together with -p or -t")
	case split > result.PerThread && !p.target.WholeCPUs():
		return usagef("--%s needs -a or -C", SplitFlag(split))
	case split == result.PerThread && (kind == target.Command || kind == target.CPUs):
		return usagef("--per-thread needs -p, -t or -a")
	case split == result.PerThread && kind == target.System:
		p.rules.HideIdle = true
		p.request.Targets, err = target.EveryProcess()
		return err
	}
	return p.findPrograms(p.job.Programs)
}

func (p *Plan) findPrograms(lists []string) error {
	for _, list := range lists {
		for name := range strings.SplitSeq(list, ",") {
			name = strings.TrimSpace(name)
			id, err := bpf.FindProgram(name)
			if p.mayAwait(name, err) {
				p.awaited = name
				return nil
			}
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

func (p *Plan) choosePlaces(split result.Split) (err error) {
	if split == result.PerThread {
		var tids []int
		for _, t := range p.request.Targets {
			tids = append(tids, t.Threads.Slice()...)
		}
		p.rules.Places = counting.SplitThreads(tids)
		return nil
	}
	packages := slices.ContainsFunc(p.request.Specs, func(s record.Spec) bool { return s.PerPackage })
	sysfs := os.DirFS(sys.Sysfs())
	p.rules.Places, err = counting.SplitCPUsAt(sysfs, p.target.CPUs.Slice(), split, p.job.CacheLevel, packages)
	return err
}

// subject names the target in perf's words.
func (p *Plan) subject() string {
	if p.awaited != "" {
		return fmt.Sprintf("'BPF program(s) %s'", p.awaited)
	}
	if len(p.request.Programs) > 0 {
		return fmt.Sprintf("'BPF program(s) %s'", joinNumbers(p.request.Programs))
	}
	switch p.target.Kind {
	case target.Processes:
		if p.target.User != "" {
			return fmt.Sprintf("user '%s'", p.target.User)
		}
		return fmt.Sprintf("process id '%s'", joinNumbers(p.target.IDs))
	case target.Threads:
		return fmt.Sprintf("thread id '%s'", joinNumbers(p.target.IDs))
	case target.CPUs:
		return fmt.Sprintf("'CPU(s) %v'", p.target.CPUs)
	case target.System:
		return "'system wide'"
	default:
		return "'" + strings.Join(p.job.Command.Args, " ") + "'"
	}
}

func joinNumbers[N ~int | ~uint32](numbers []N) string {
	words := make([]string, len(numbers))
	for i, n := range numbers {
		words[i] = strconv.Itoa(int(n))
	}
	return strings.Join(words, ",")
}
