package input

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestAdviceNamesTheRecorderThatFitsTheReader(t *testing.T) {
	command := func(name string, children ...*cobra.Command) *cobra.Command {
		cmd := &cobra.Command{Use: name}
		cmd.AddCommand(children...)
		return cmd
	}
	report, flame, latency, convert := command("report"), command("flame"), command("latency"), command("convert")
	command("sideband", command("record"), report, flame, command("sched", command("record"), latency), command("data", convert))
	for cmd, want := range map[*cobra.Command]string{
		report:  "sideband record -- COMMAND",
		flame:   "sideband flame -- COMMAND",
		latency: "sideband sched record -- COMMAND",
		convert: "sideband record -- COMMAND",
	} {
		if got := howToRecord(cmd); !strings.HasSuffix(got, want) {
			t.Errorf("%s: got %q, want %q", cmd.Name(), got, want)
		}
	}
}
