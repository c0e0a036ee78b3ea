// Package serve is the serve command.
package serve

import (
	"context"
	"errors"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/count/fleet"
	"github.com/sideband-perf/sideband/internal/count/server"
	"github.com/sideband-perf/sideband/internal/view/exposition"
	"github.com/sideband-perf/sideband/pmu"
	"github.com/sideband-perf/sideband/record"
)

const (
	defaultEvents  = "cpu-clock,context-switches,page-faults,cycles,instructions"
	defaultAddress = "127.0.0.1:9747"
	mostCgroups    = 65536
)

type flags struct {
	events, cgroups, addresses []string
	metrics, metricFiles       []string
	webConfig                  string
	fleet                      fleet.Options
	profile                    profileFlags
}

// New returns the command.
func New() *cobra.Command {
	f := new(flags)
	cmd := &cobra.Command{
		Use:   "serve [flags]",
		Short: "Serve counters to Prometheus, and profiles to pprof",
		Long: `Serve counts events for the machine and for cgroups, and serves them at /metrics with
the cost of each BPF program. Its counters are shared through BPF, so it takes none
away from someone who runs stat --bpf-counters. With --profile it also serves
/debug/pprof/profile?seconds=N. It runs until SIGINT or SIGTERM.`,
		Example: `  sideband serve --for-each-cgroup 'system.slice/[^/]+$'
  sideband serve -e cycles,instructions --web.listen-address :9747 --web.config.file web.yml
  sideband serve --profile --profile-cgroup system.slice/nginx.service`,
		DisableFlagsInUseLine: true,
		Args:                  cli.NoArgs,
		RunE:                  func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	set := cmd.Flags()
	set.StringArrayVarP(&f.events, "event", "e", nil, "count these `events` (default "+defaultEvents+")")
	set.StringArrayVarP(&f.metrics, "metrics", "M", nil, "also serve these `metrics` (see: sideband list metric)")
	set.StringArrayVar(&f.metricFiles, "metrics-file", nil, "take more metrics from this JSON `file`")
	set.StringArrayVar(&f.cgroups, "for-each-cgroup", nil,
		"count in each cgroup that matches these `patterns`: names or regular expressions")
	set.IntVar(&f.fleet.MaxCgroups, "max-cgroups", 500, "serve at most `n` cgroups")
	set.IntVar(&f.fleet.MaxPrograms, "max-programs", 500,
		"serve at most `n` BPF programs; 0 leaves the kernel's statistics off")
	set.StringVar(&f.fleet.Registry, "bpf-attr-map", "",
		"find shared counters in the map pinned at `path` (default perf's)")
	set.StringArrayVar(&f.addresses, "web.listen-address", nil,
		"listen on this `address`; may be repeated (default "+defaultAddress+")")
	set.StringVar(&f.webConfig, "web.config.file", "",
		"take TLS and authentication from this `file`, as Prometheus's exporters do")
	f.profile.register(set)
	return cmd
}

func (f *flags) run(cmd *cobra.Command) error {
	if err := f.check(cmd); err != nil {
		return err
	}
	notice := onceEach(cmd)
	profiler, err := f.profile.profiler(cmd.Flags(), notice)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.

	s, err := server.Listen(server.Options{Addresses: f.addresses, WebConfig: f.webConfig, Notice: notice})
	if wrong, ok := errors.AsType[*server.AddressError](err); ok {
		return cli.Usagef("--web.listen-address %v, such as %s", wrong, defaultAddress)
	}
	if err != nil {
		return err
	}
	defer s.Close()

	f.fleet.Notice = notice
	collector, err := fleet.Open(f.fleet)
	if err != nil {
		return err
	}
	debug.FreeOSMemory() // Loading BPF programs has read the kernel's types, which are no longer needed.
	go collector.ReleaseUnused(ctx)

	handlers := server.Handlers{Metrics: metricsHandler(collector, profiler)}
	if profiler != nil {
		handlers.Profile = profiler
	}
	err = s.Serve(ctx, handlers)
	return errors.Join(err, collector.Close())
}

// metricsHandler serves the counts and, if there is a profiler, the account of its profiles.
func metricsHandler(collector *fleet.Collector, profiler *profiler) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		var page exposition.Page
		page.AddScrape(collector.Collect())
		if profiler != nil {
			profiler.collect(&page)
		}
		w.Header().Set("Content-Type", exposition.ContentType)
		_ = page.Write(w) // It fails only if the client has gone.
	}
}

// check completes the options, and refuses what makes no sense.
func (f *flags) check(cmd *cobra.Command) (err error) {
	f.fleet.Cgroups = strings.Join(f.cgroups, ",")
	switch {
	case f.fleet.MaxCgroups < 1 || f.fleet.MaxCgroups > mostCgroups:
		return cli.Usagef("--max-cgroups takes 1 to %d", mostCgroups)
	case f.fleet.MaxPrograms < 0:
		return cli.Usagef("--max-programs takes 0 or more")
	case len(f.cgroups) > 0 && strings.Trim(f.fleet.Cgroups, ", \t") == "":
		return cli.Usagef("--for-each-cgroup names no cgroup")
	case cmd.Flags().Changed("web.config.file") && f.webConfig == "": // most likely an unset variable
		return cli.Usagef("--web.config.file names no file")
	}
	if len(f.addresses) == 0 {
		f.addresses = []string{defaultAddress}
	}
	if len(f.events) == 0 {
		f.events = []string{defaultEvents}
	}
	if f.fleet.Specs, err = parseEvents(f.events); err != nil {
		return err
	}
	return f.addMetrics()
}

func parseEvents(lists []string) ([]record.Spec, error) {
	specs, err := pmu.System().Parse(strings.Join(lists, ","))
	if err != nil {
		return nil, cli.Usagef("%w", err)
	}
	units := map[string][]string{} // by name; one event on several units is one series
	for i := range specs {
		spec := &specs[i]
		earlier := units[spec.Name]
		sameUnit := func(unit string) bool { return unit == spec.PMU || unit == "" || spec.PMU == "" }
		switch {
		case spec.Tool != record.ToolNone || spec.Snapshot:
			return nil, cli.Usagef("cannot serve %s: it is not a running count of the kernel's", spec.Name)
		case slices.ContainsFunc(earlier, sameUnit):
			return nil, cli.Usagef("%s is listed twice, and each series needs a name of its own", spec.Name)
		}
		units[spec.Name] = append(earlier, spec.PMU)
		counting.DropSampling(spec)
	}
	return specs, nil
}

// onceEach returns a function that prints a notice unless it has lately, so that a lasting fault does not fill the log.
func onceEach(cmd *cobra.Command) func(string) {
	const remembered = 1000
	var mu sync.Mutex
	told := map[string]bool{}
	return func(text string) {
		mu.Lock()
		defer mu.Unlock()
		if told[text] {
			return
		}
		if len(told) >= remembered {
			clear(told)
		}
		told[text] = true
		cli.Noticef(cmd, "%s", text)
	}
}
