package report

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/replay/hardware"
)

// NewMemory returns the command mem report: a report with --mem-mode and -n.
func NewMemory() *cobra.Command {
	o := new(options)
	cmd := newCommand(o)
	cmd.Short = "Show which memory accesses took the time"
	cmd.Long = "Report is sideband report with --mem-mode and -n: each sample weighs its latency."
	cmd.Example = `  sideband mem report --sort mem,tlb
  sideband mem report --sort sym,symbol_daddr`
	o.accesses = true
	o.table.Samples = true
	return cmd
}

func (o *options) registerSubjects(f *pflag.FlagSet) {
	f.BoolVar(&o.accesses, "mem-mode", false, "show memory accesses, weighed by their latency")
	f.BoolVarP(&o.branches, "branch-stack", "b", false, "count the branches that the samples hold, in place of the samples")
	f.BoolVar(&o.paths, "branch-history", false, "show the branches that led to each sample, in place of its callers")
}

// chooseSubject applies --mem-mode, -b or --branch-history, each of which has its own default keys.
func (s *settings) chooseSubject(cmd *cobra.Command) error {
	var flag, keys string
	switch {
	case s.accesses && (s.branches || s.paths), s.branches && s.paths:
		return errors.New("give only one of --mem-mode, --branch-stack and --branch-history")
	case s.accesses:
		s.subject = hardware.Accesses
		s.table.Latencies = true
		flag = "--mem-mode"
		keys = "local_weight,mem,sym,dso,symbol_daddr,dso_daddr,snoop,tlb,locked,blocked,local_ins_lat"
	case s.branches:
		s.subject = hardware.Branches
		flag = "--branch-stack"
		keys = "comm,dso_from,symbol_from,symbol_to,cycles"
	case s.paths:
		s.subject = hardware.Paths
		s.table.CallGraph.ByAddress = true
		flag = "--branch-history"
		keys = "srcline,sym,dso"
	default:
		return nil
	}
	// What a sample says of one access is not true of its callers, and a path has no callers.
	asked := s.children && cmd.Flags().Changed("children")
	s.children = asked && s.accesses
	switch {
	case asked && !s.accesses:
		return fmt.Errorf("%s shows no callers: leave out --children", flag)
	case s.reading.Weight != "":
		return fmt.Errorf("%s has its own weights: leave out --weight", flag)
	}
	if !cmd.Flags().Changed("sort") {
		s.sort = keys
	} else if more, extends := strings.CutPrefix(strings.TrimSpace(s.sort), "+"); extends {
		s.sort = keys + "," + more
	}
	return nil
}
