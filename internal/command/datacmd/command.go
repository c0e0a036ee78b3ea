// Package datacmd is the data command.
package datacmd

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/output"
	"github.com/sideband-perf/sideband/internal/command/reading"
	"github.com/sideband-perf/sideband/internal/sink/datajson"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

type options struct {
	reading reading.Flags
	path    string
}

// New returns the command.
func New() *cobra.Command {
	o := new(options)
	convert := &cobra.Command{
		Use:   "convert --to-json FILE [flags]",
		Short: "Write a recording as perf's JSON",
		Long: `Convert writes the header and every sample, with its stack, as one JSON document in
perf's layout. That says neither a sample's event nor its period: sideband script --json has both.`,
		Example:               `  sideband data convert -i perf.data --to-json perf.json`,
		DisableFlagsInUseLine: true,
		Args:                  cli.NoArgs,
		RunE:                  func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	o.reading.RegisterAs(convert, func(f *pflag.Flag) bool {
		if f.Name == "force" {
			f.Usage = "replace the output if it exists, and read a file that belongs to another user"
		}
		return slices.Contains([]string{"input", "force", "demangle", "symfs", "kallsyms", "vmlinux"}, f.Name)
	})
	convert.Flags().StringVar(&o.path, "to-json", "", "write this `file`, or - for standard output")
	cmd := &cobra.Command{Use: "data", Short: "Convert a recording to perf's JSON"}
	cli.Group(cmd, "", convert)
	return cmd
}

func (o *options) run(cmd *cobra.Command) (err error) {
	if o.path == "" {
		return cli.Usagef("name the output with --to-json FILE. For other formats: sideband convert")
	}
	if err := output.Check(o.path); err != nil {
		return err
	}
	if info, err := os.Stat(o.path); err == nil && info.Mode().IsRegular() && !o.reading.Input.Force {
		return fmt.Errorf("%s exists. To replace it, add --force", o.path)
	}
	o.reading.Configure(cmd)
	r, err := o.reading.Input.Open(cmd)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	request, err := o.reading.Request(cmd, r)
	if err != nil {
		return err
	}
	var samples int
	err = output.Write(cmd, o.path, func(w io.Writer) (err error) {
		samples, err = datajson.Write(w, r, request)
		return err
	})
	if err == nil && o.path != output.Stdout {
		_, _ = fmt.Fprintf(cmd.ErrOrStderr(), "[ sideband data convert: Wrote %s (%d samples) ]\n", safe.Text(o.path), samples)
	}
	return err
}
