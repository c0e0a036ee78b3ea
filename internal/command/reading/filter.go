package reading

import (
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/aggregate"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/safe"
	"github.com/sideband-perf/sideband/internal/stack"
	"github.com/sideband-perf/sideband/perf"
)

type filterFlags struct {
	comms, dsos, symbols string
	pids, tids, cpus     string
	hideUnresolved       bool
}

func (f *filterFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&f.comms, "comms", "c", "", "keep only these commands (a `list`, or file://PATH with one on each line)")
	flags.StringVarP(&f.dsos, "dsos", "d", "", "keep only these binaries and libraries (`list`)")
	flags.StringVarP(&f.symbols, "symbols", "S", "", "keep only these functions (`list`)")
	flags.StringVar(&f.pids, "pid", "", "keep only these processes (`list`)")
	flags.StringVar(&f.tids, "tid", "", "keep only these threads (`list`)")
	flags.StringVarP(&f.cpus, "cpu", "C", "", "keep only these CPUs (`list`)")
	flags.BoolVarP(&f.hideUnresolved, "hide-unresolved", "U", false, "keep only addresses that have a symbol")
}

// Filter returns the name of a flag that was given to leave samples out, if one was.
func Filter(cmd *cobra.Command) (name string, given bool) {
	for _, name := range []string{"comms", "dsos", "symbols", "pid", "tid", "cpu", "hide-unresolved", "time"} {
		if cmd.Flags().Changed(name) {
			return name, true
		}
	}
	return "", false
}

type filters struct {
	comms, dsos, symbols Names
	pids, tids           Names
	cpus                 *perf.CPUs
	hideUnresolved       bool
}

func (f *filterFlags) parse() (filters, error) {
	out := filters{hideUnresolved: f.hideUnresolved}
	for _, list := range []struct {
		text string
		into *Names
	}{{f.comms, &out.comms}, {f.dsos, &out.dsos}, {f.symbols, &out.symbols}, {f.pids, &out.pids}, {f.tids, &out.tids}} {
		var err error
		if *list.into, err = ParseNames(list.text); err != nil {
			return filters{}, err
		}
	}
	for _, ids := range []Names{out.pids, out.tids} {
		for id := range ids {
			if n, err := strconv.Atoi(id); err != nil || strconv.Itoa(n) != id {
				return filters{}, cli.Usagef("%q is not a process or thread id", id)
			}
		}
	}
	if f.cpus != "" {
		cpus, err := perf.ParseCPUs(f.cpus)
		if err != nil {
			return filters{}, cli.Usagef("%w", err)
		}
		out.cpus = &cpus
	}
	return out, nil
}

func (f *filters) needThreads() bool { return len(f.pids) > 0 || len(f.tids) > 0 }
func (f *filters) needSymbols() bool { return len(f.symbols) > 0 || f.hideUnresolved }

func (f *filters) keepContext(c *aggregate.Context) bool {
	thread := !f.needThreads() || f.pids.Keeps(strconv.Itoa(int(c.Thread.PID))) && f.tids.Keeps(strconv.Itoa(int(c.Thread.TID)))
	return thread && f.comms.Keeps(c.Comm)
}

func (f *filters) keepFrame(frame *stack.Frame) bool {
	if f.hideUnresolved && frame.Symbol == "" {
		return false
	}
	return f.dsos.Keeps(frame.Object, frame.Path) && (len(f.symbols) == 0 || f.symbols.Keeps(frame.Symbol, frame.Name()))
}

// Single returns the columns in which a filter leaves one value, and the comment
// lines that stand in for them.
func (p *Profile) Single(keys []aggregate.Key) (hidden []aggregate.Key, comments string) {
	f := &p.filters
	for _, key := range keys {
		names := map[aggregate.Key]Names{aggregate.Comm: f.comms, aggregate.Object: f.dsos, aggregate.Symbol: f.symbols}[key]
		if len(names) != 1 {
			continue
		}
		for name := range names {
			hidden, comments = append(hidden, key), comments+"# "+key.String()+": "+safe.Text(name)+"\n"
		}
	}
	if len(hidden) == len(keys) {
		return nil, ""
	}
	return hidden, comments
}
