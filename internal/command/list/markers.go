package list

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/symbol/probe"
	"github.com/sideband-perf/sideband/internal/view/events"
	"github.com/sideband-perf/sideband/pmu"
)

// markers returns the USDT probes of each argument usdt:PATH, and the other arguments.
func markers(cmd *cobra.Command, args []string) (entries []pmu.Entry, others []string, err error) {
	for _, arg := range args {
		kind, name, _ := strings.Cut(strings.TrimSpace(arg), ":")
		if !strings.EqualFold(kind, "usdt") {
			others = append(others, arg)
			continue
		}
		if name = strings.TrimRight(name, ":*"); name == "" {
			return nil, nil, cli.Usagef("name a program or library: usdt:PATH")
		}
		path, err := probe.FindFile(name)
		if err != nil {
			return nil, nil, err
		}
		found, err := probe.Markers(path)
		if err != nil {
			return nil, nil, err
		}
		if len(found) == 0 {
			cli.Noticef(cmd, "%s has no USDT probes", path)
		}
		if strings.ContainsAny(name, ":,") {
			name = "'" + name + "'"
		}
		for _, m := range found {
			entry := pmu.Entry{Name: fmt.Sprintf("usdt:%s:%v", name, m), Kind: events.Marker}
			for i, as := range m.Types {
				entry.Terms += fmt.Sprintf(" arg%d:%s", i+1, as)
			}
			entry.Terms = strings.TrimSpace(entry.Terms)
			entries = append(entries, entry)
		}
	}
	return entries, others, nil
}
