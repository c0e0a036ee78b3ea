package command

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/pmu"
)

// completeEvents lets shells complete the names in every list of events to open.
func completeEvents(root *cobra.Command) {
	for _, cmd := range root.Commands() {
		if f := cmd.Flags().Lookup("event"); f != nil && f.Value.Type() != "string" {
			_ = cmd.RegisterFlagCompletionFunc(f.Name, eventNames) // fails only for an unknown flag
		}
	}
}

// eventNames completes the last name of a list such as "{cycles,ins".
func eventNames(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	start := strings.LastIndexAny(typed, ",{") + 1
	var names []string
	catalog := pmu.System()
	for kind := pmu.Hardware; kind <= pmu.Tracepoint; kind++ {
		entries, _ := catalog.List(kind) // what this user cannot list is not offered
		for _, e := range entries {
			for _, name := range []string{e.Name, e.Alias} {
				if name != "" && strings.HasPrefix(name, typed[start:]) {
					names = append(names, typed[:start]+name)
				}
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
