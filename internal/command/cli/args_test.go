package cli

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// run parses line for a command named report, and returns what it saw or said.
func run(line string) (string, int) {
	var out strings.Builder
	cmd := &cobra.Command{Use: "report"}
	f := cmd.Flags()
	children, verbose := f.Bool("children", true, ""), f.CountP("verbose", "v", "")
	graph, level, input := f.StringP("call-graph", "g", "", ""), f.IntP("level", "z", 0, ""), f.StringP("input", "i", "", "")
	noThing := f.Bool("no-thing", false, "")
	OptionalWord(cmd, "call-graph", "graph")
	OptionalValue(cmd, "level", "1")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		switch *input {
		case "status":
			return Status(7)
		case "fail":
			return errors.New("bad \x1b[2Jname")
		}
		_, err := fmt.Fprintf(&out, "%v %d g=%s z=%d i=%s %v %q", *children, *verbose, *graph, *level, *input, *noThing, args)
		return err
	}
	root := &cobra.Command{Use: "sideband"}
	root.AddCommand(cmd)
	root.SetErr(&out)
	status := Run(root, strings.Fields(line))
	return out.String(), status
}

func TestPerfSyntax(t *testing.T) {
	for line, want := range map[string]string{
		"report":                             `true 0 g= z=0 i= false []`,
		"report --no-children --verb -v":     `false 2 g= z=0 i= false []`,
		"report --no-child -vv --no-verbose": `false 0 g= z=0 i= false []`,
		"report -vz3 -g":                     `true 1 g=graph z=3 i= false []`,
		"report -z ls -l":                    `true 0 g= z=1 i= false ["ls" "-l"]`,
		"report -g folded -i -":              `true 0 g=folded z=0 i=- false []`,
		"report -g -ifile -- -x":             `true 0 g=graph z=0 i=file false ["-x"]`,
		"report --inp=a=b --no-thing":        `true 0 g= z=0 i=a=b true []`,
		"report --no-thing --thing":          `true 0 g= z=0 i= false []`,
	} {
		if got, status := run(line); got != want || status != 0 {
			t.Errorf("%s: got %s (status %d), want %s", line, got, status, want)
		}
	}
}

func TestFlagsAnywhere(t *testing.T) {
	root, cmd := &cobra.Command{Use: "sideband"}, &cobra.Command{Use: "annotate"}
	cmd.Flags().Bool("stdio", false, "")
	FlagsAnywhere(cmd)
	root.AddCommand(cmd)
	_, got, err := rewrite(root, strings.Fields("annotate a --stdio b -- -c"))
	if want := "annotate --stdio -- a b -c"; strings.Join(got, " ") != want || err != nil {
		t.Errorf("got %q, %v; want %s", got, err, want)
	}
}

func TestRefusals(t *testing.T) {
	for line, want := range map[string]string{
		"report --hierarchy":   "--hierarchy is a flag of perf report that sideband does not have",
		"report --no-demangle": "--demangle is a flag of perf report",
		"report -vb":           "-b (--branch-stack) is a flag of perf report",
		"report --in":          "--in is ambiguous",
		"report --lev":         "unknown flag --lev", // only perf's flags abbreviate
		"report -Z":            "unknown flag -Z",
		"report -\xff":         "unknown flag",
		"report -i":            "-i needs a value",
		"report --children=1":  "--children takes no value",
		"report --no-input":    "--input cannot be negated",
		"report -zx":           `invalid argument "x"`,
		"reprot -i x":          `unknown command "reprot". Did you mean report?`,
		"frobnicate":           `unknown command "frobnicate"`,
		"c2c record":           "c2c is a command of perf that sideband does not have",
	} {
		if got, status := run(line); !strings.Contains(got, want) || status != usageStatus {
			t.Errorf("%s: got %q (status %d), want %q", line, got, status, want)
		}
	}
}

func TestStatusAndMessage(t *testing.T) {
	if got, status := run("report -i status"); got != "" || status != 7 {
		t.Errorf("got %q, status %d; want nothing, status 7", got, status)
	}
	if got, status := run("report -i fail"); got != "sideband: bad \\x1b[2Jname\n" || status != 1 {
		t.Errorf("got %q, status %d", got, status)
	}
}
