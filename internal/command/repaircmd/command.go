// Package repaircmd is the repair command.
package repaircmd

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/capture/repair"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/input"
	"github.com/sideband-perf/sideband/internal/command/litter"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/perfdata"
)

type options struct {
	input  input.Flags
	output string
}

// New returns the command.
func New() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "repair [flags] [file]",
		Short: "Turn a killed or cut-off recording into one that perf reads",
		Long: `Repair copies every complete record of a recording, sideband's or perf's, into a new,
finished file, and says what it kept, dropped and could not know. It only reads its input,
and replaces no file.

Sideband's own commands read unfinished recordings without this.`,
		Example: `  sideband repair && perf report -i perf.data.repaired
  sideband repair crashed.data -o whole.data`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 || len(args) == 1 && o.input.Path != "" {
				return cli.Usagef("repair reads one recording. Name the new file with -o")
			}
			if len(args) == 1 {
				o.input.Path = args[0]
			}
			return o.run(cmd)
		},
	}
	o.input.Register(cmd)
	cmd.Flags().StringVarP(&o.output, "output", "o", "", "write this new `file` (default: the input's name and .repaired)")
	cli.FlagsAnywhere(cmd)
	return cmd
}

func (o *options) run(cmd *cobra.Command) error {
	if o.output == "-" {
		return cli.Usagef("a repaired recording is a file, and cannot go to standard output. Name it with -o")
	}
	r, err := o.input.Open(cmd)
	if err != nil {
		return err
	}
	defer r.Close()
	source := o.input.Name(cmd)
	if source == input.Stdin {
		o.output = cmp.Or(o.output, "perf.data.repaired")
	} else {
		o.output = cmp.Or(o.output, filepath.Clean(source)+".repaired")
	}
	if r.Info().Directory && holds(source, o.output) {
		return fmt.Errorf("cannot write %s: its folder is the recording. Choose another place with -o", o.output)
	}
	progress := cli.ShowProgress(cmd, "Repairing "+source, r.Progress)
	result, err := write(o.output, r)
	progress.Stop()
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), safe.Lines(describe(o.output, result, r)))
	return err
}

// holds reports whether path would be among the files of a recording that is a directory.
func holds(recording, path string) bool {
	folder, err := os.Stat(recording)
	if err == nil && !folder.IsDir() {
		folder, _ = os.Stat(filepath.Dir(recording))
	}
	dir, _ := filepath.Split(path)
	parent, _ := os.Stat(dir + ".")
	return os.SameFile(folder, parent)
}

// write makes a file that did not exist, so no name or link can lead it to the input.
func write(path string, r *perfdata.Reader) (repair.Result, error) {
	f, forget, err := litter.Create(path, 0o600)
	defer forget()
	if errors.Is(err, fs.ErrExist) {
		return repair.Result{}, fmt.Errorf("%s exists, and repair replaces no file. Name a new one with -o", path)
	} else if err != nil {
		return repair.Result{}, fmt.Errorf("%w. Choose another place with -o", err)
	}
	result, err := repair.Copy(f, r)
	if err == nil {
		err = f.Sync() // the user may delete the input next
	}
	if err = errors.Join(err, f.Close()); err != nil {
		err = fmt.Errorf("%w. The input is unchanged, and there is no repaired file", err)
		return result, errors.Join(err, os.Remove(path))
	}
	return result, nil
}
