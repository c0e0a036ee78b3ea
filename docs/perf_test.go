package docs

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/command"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/test/testenv"
)

var update = flag.Bool("update", false, "rewrite the tables of reference/perf.md")

// different lists the flags that take less than perf's do, or act otherwise. The
// page of each command says how.
var different = map[string]string{
	"annotate":        "disassembler-style objdump",
	"diff":            "sort compute",
	"inject":          "jit mmap2-buildids",
	"lock contention": "max-stack field",
	"probe":           "add line module range vars verbose",
	"record":          "event call-graph count cgroup verbose switch-output-event no-buildid-cache timestamp sample-identifier buildid-mmap buildid-all overwrite",
	"report":          "sort call-graph dsos symbols max-stack field-separator branch-stack branch-history verbose dump-raw-trace fields",
	"script":          "fields max-stack show-round-events dump-raw-trace",
	"stat":            "event cgroup for-each-cgroup control verbose bpf-counters bpf-prog json-output",
	"top":             "event sort call-graph children",
	"trace":           "event summary with-summary cgroup",
}

// idle lists the flags that only tune how perf works, and are taken without effect.
var idle = map[string]string{
	"record": "aio threads proc-map-timeout",
}

func spell(short, long string) string {
	switch {
	case short == "":
		return "`--" + long + "`"
	case long == "":
		return "`-" + short + "`"
	}
	return "`-" + short + ", --" + long + "`"
}

func flagTable(cmd *cobra.Command) string {
	rows := map[string][]string{}
	var theirs []*pflag.Flag
	for _, p := range cli.PerfFlags(cmd) {
		f := cmd.Flags().Lookup(p.Long)
		if p.Long == "" {
			f = cmd.Flags().ShorthandLookup(p.Short)
		} else if f == nil {
			f = cmd.Flags().Lookup("no-" + p.Long)
		}
		row := "Same"
		if f == nil {
			row = "Absent"
		} else if slices.Contains(strings.Fields(different[cli.PerfName(cmd)]), p.Long) {
			row = "Different"
		} else if slices.Contains(strings.Fields(idle[cli.PerfName(cmd)]), p.Long) {
			row = "No effect"
		}
		rows[row], theirs = append(rows[row], spell(p.Short, p.Long)), append(theirs, f)
	}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if !f.Hidden && !slices.Contains(theirs, f) {
			rows["Added"] = append(rows["Added"], spell(f.Shorthand, f.Name))
		}
	})
	table := fmt.Sprintf("\n### %s\n\n| | Flags |\n|---|---|\n", cli.PerfName(cmd))
	for _, row := range []string{"Same", "Different", "No effect", "Added", "Absent"} {
		if len(rows[row]) > 0 {
			table += fmt.Sprintf("| %s | %s |\n", row, strings.Join(rows[row], " "))
		}
	}
	return table
}

func TestFlagTablesAreCurrent(t *testing.T) {
	testenv.NeedHost(t)
	const marker = "<!-- go test ./docs -run FlagTables -update writes the rest. -->\n"
	page, err := os.ReadFile("reference/perf.md")
	if err != nil {
		t.Fatal(err)
	}
	intro, _, _ := strings.Cut(string(page), marker)
	want := intro + marker
	for _, cmd := range command.New("sideband").Commands() {
		if len(cli.PerfFlags(cmd)) > 0 {
			want += flagTable(cmd)
		}
		for _, sub := range cmd.Commands() {
			borrowed := sub.Name() == "record" || sub.Name() == "report" // Those have the flags of the command of that name.
			if len(cli.PerfFlags(sub)) > 0 && !borrowed {
				want += flagTable(sub)
			}
		}
	}
	if *update {
		if err := os.WriteFile("reference/perf.md", []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(want, string(page)); diff != "" {
		t.Errorf("run with -update (-want +got):\n%s", diff)
	}
}
