package command

import (
	"runtime"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/replay/syscalls"
	"github.com/sideband-perf/sideband/pmu"
)

// completeValues lets shells complete the values of flags, in cmd and the commands below it.
func completeValues(cmd *cobra.Command) {
	for _, name := range []string{"event", "call-graph", "profile-call-graph", "sort", "to"} {
		flag := cmd.Flags().Lookup(name)
		if flag == nil {
			continue
		}
		if complete := completerOf(cmd, flag); complete != nil {
			_ = cmd.RegisterFlagCompletionFunc(name, complete) // fails only for a flag that has one already
		}
	}
	for _, child := range cmd.Commands() {
		completeValues(child)
	}
}

// completerOf returns nil for a flag that takes no value, or one that only a recording can tell.
func completerOf(cmd *cobra.Command, flag *pflag.Flag) cobra.CompletionFunc {
	placeholder, _ := pflag.UnquoteUsage(flag)
	switch name, command := flag.Name, cli.PerfName(cmd); {
	case name == "event" && strings.HasPrefix(command, "trace"):
		return lastOfList(",!", callNames)
	case name == "event" && flag.Value.Type() != "string":
		return lastOfList(",{", eventNames)
	case name == "to":
		return lastOfList("", words("folded, pprof, firefox"))
	case name == "sort" && command == "bpf top":
		return lastOfList("", words("cpu, runs, time, misses"))
	case name == "sort" && command == "sched latency":
		return lastOfList(",", words("avg, max, switch, runtime, pid"))
	case name == "sort":
		return lastOfList(",+", func() []string { return strings.Split(aggregate.KeyNames(), ", ") })
	case placeholder == "method": // of recording stacks
		return lastOfList("", words("fp, dwarf, unwind"))
	case placeholder == "settings": // of showing them
		return lastOfList(",", words("graph, fractal, flat, folded, none, caller, callee, function, address, percent, period, count"))
	}
	return nil
}

// lastOfList completes what follows the last of the separators, as in "{cycles,ins".
func lastOfList(separators string, choices func() []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		start := strings.LastIndexAny(typed, separators) + 1
		var matches []string
		for _, choice := range choices() {
			if strings.HasPrefix(choice, typed[start:]) {
				matches = append(matches, typed[:start]+choice)
			}
		}
		return matches, cobra.ShellCompDirectiveNoFileComp
	}
}

func words(list string) func() []string {
	return func() []string { return strings.Split(list, ", ") }
}

func eventNames() []string {
	var names []string
	catalog := pmu.System()
	for kind := pmu.Hardware; kind <= pmu.Tracepoint; kind++ {
		entries, _ := catalog.List(kind) // what this user cannot list is not offered
		for _, e := range entries {
			names = append(names, e.Name)
			if e.Alias != "" {
				names = append(names, e.Alias)
			}
		}
	}
	return names
}

func callNames() []string {
	table, err := syscalls.NewTable(runtime.GOARCH)
	if err != nil {
		return nil
	}
	var names []string
	for _, call := range table.Specs {
		names = append(names, call.Name)
	}
	return names
}
