// Package memcmd is the mem command.
package memcmd

import (
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/recordcmd"
	"github.com/sideband-perf/sideband/internal/command/report"
	"github.com/sideband-perf/sideband/internal/host/memevents"
	"github.com/sideband-perf/sideband/record"
)

// New returns the command.
func New() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mem",
		Short: "Show where loads and stores find their data, and how long they take",
		Example: `  sideband mem record -- ./app
  sideband mem report --sort mem,sym`,
	}
	cli.Group(cmd, "", newRecord(), report.NewMemory())
	return cmd
}

func newRecord() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "record [flags] [--] [command [args]]",
		Short: "Sample loads and stores, with their addresses and latencies",
		Long: `Record takes the flags of sideband record, adds -d and -W, and samples the CPU's
events for memory accesses unless -e names others.`,
	}
	types := cmd.Flags().StringP("type", "t", "load,store", "the `kinds` of access to sample")
	least := cmd.Flags().Uint("ldlat", 30, "sample only the loads that take more than this many `cycles`")
	return recordcmd.Preset(cmd, []string{"tid"}, func(job *capture.Job) error {
		job.Sampling.Fields |= record.SampleAddr | record.SampleDataSource | record.SampleWeightStruct
		job.DataMappings = true
		choice := memevents.Choice{Latency: *least, Narrowed: cmd.Flags().Changed("ldlat")}
		if err := parseTypes(*types, &choice); err != nil {
			return err
		}
		switch {
		case *least > math.MaxUint16:
			return cli.Usagef("--ldlat takes at most %d cycles", math.MaxUint16)
		case len(job.Events) > 0 && choice.Narrowed:
			return cli.Usagef("-e names the events itself: leave out --type and --ldlat")
		case len(job.Events) > 0:
			return nil
		}
		events, err := memevents.Find(choice)
		job.Events = []capture.EventList{{Text: events}}
		return err
	})
}

func parseTypes(list string, choice *memevents.Choice) error {
	for word := range strings.SplitSeq(strings.ToLower(list), ",") {
		switch strings.TrimSpace(word) {
		case "load":
			choice.Loads = true
		case "store":
			choice.Stores = true
		default:
			return cli.Usagef("--type takes load, store or both, not %q", word)
		}
	}
	choice.Narrowed = choice.Narrowed || choice.Loads != choice.Stores
	return nil
}
