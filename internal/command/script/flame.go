package script

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/flame"
)

// flameWords name the one script of perf's that has a command here.
var flameWords = [...]string{"report", "flamegraph"}

// flameGraph runs flame, with the options of perf's script and its name for the page.
func (o *options) flameGraph(cmd *cobra.Command, args []string) error {
	page := flame.New()
	page.SetOut(cmd.OutOrStdout())
	page.SetErr(cmd.ErrOrStderr())
	page.SetIn(cmd.InOrStdin())
	var refused error
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if page.Flags().Set(f.Name, f.Value.String()) != nil {
			refused = cli.Usagef("--%s does not go with report flamegraph", f.Name)
		}
	})
	if refused != nil {
		return refused
	}
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.Usage = func() {}
	input := flags.StringP("input", "i", o.reading.Input.Name(cmd), "")
	output := flags.StringP("output", "o", "flamegraph.html", "")
	format := flags.StringP("format", "f", "html", "")
	flags.Bool("allow-download", false, "") // The page needs nothing from the network.
	const takes = "report flamegraph takes -i, -o, --format html and --allow-download. For more: sideband flame --help"
	if err := flags.Parse(args); err != nil {
		return cli.Usagef("%w.\n"+takes, err)
	}
	if flags.NArg() > 0 || *format != "html" {
		return cli.Usagef(takes)
	}
	if err := page.ParseFlags([]string{"--input=" + *input, "--output=" + *output}); err != nil {
		return err
	}
	return page.RunE(page, nil)
}
