package cachecmd

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"

	"github.com/klauspost/compress/gzip"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/input"
	"github.com/sideband-perf/sideband/internal/command/output"
	"github.com/sideband-perf/sideband/internal/symbol/buildcache"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// NewArchive returns the command archive.
func NewArchive() *cobra.Command {
	in := input.Flags{Path: "perf.data"}
	cmd := &cobra.Command{
		Use:   "archive [flags] [file]",
		Short: "Pack the binaries of a recording, for reading it on another machine",
		Long: `Archive packs the binaries that a recording's samples hit, with their debug files and the
kernel's symbols, into FILE.tar.bz2. Unpacked into ~/.debug on another machine, they give
sideband and perf names, source lines and machine code.`,
		Example: `  sideband archive perf.data
  mkdir -p ~/.debug && tar xf perf.data.tar.bz2 -C ~/.debug    # on the other machine`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 || len(args) == 1 && args[0] == input.Stdin {
				return cli.Usagef("archive reads one recording, from a file")
			}
			if len(args) == 1 {
				in.Path = args[0]
			}
			return archive(cmd, in)
		},
	}
	cmd.Flags().BoolVarP(&in.Force, "force", "f", false, "read a recording that belongs to another user")
	cli.FlagsAnywhere(cmd)
	return cmd
}

func archive(cmd *cobra.Command, in input.Flags) error {
	survey, err := Survey(cmd, in, object.Options{})
	if err != nil {
		return err
	}
	defer survey.Close()
	entries := survey.Binaries(false)
	if len(entries) == 0 {
		return fmt.Errorf("none of the binaries of %s was found by a build id, so there is nothing to pack", in.Path)
	}
	path, write := filepath.Clean(in.Path)+".tar.bz2", writeBzip2
	if _, err := exec.LookPath("bzip2"); err != nil {
		path, write = filepath.Clean(in.Path)+".tar.gz", writeGzip
		cli.Noticef(cmd, "bzip2 is not installed. Compressing with gzip.")
	}
	if err := output.WritePrivate(cmd, path, func(w io.Writer) error { return write(w, entries) }); err != nil {
		return err
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s. Where you read the recording, run:\n\n"+
		"  mkdir -p ~/.debug && tar xf %s -C ~/.debug\n", safe.Text(path), safe.Word(filepath.Base(path)))
	return err
}

// writeBzip2 uses the program, as perf does: Go's library only reads that format.
func writeBzip2(dst io.Writer, entries []buildcache.Entry) error {
	bzip2 := exec.Command("bzip2", "-c")
	bzip2.Stdout = dst
	in, err := bzip2.StdinPipe()
	if err != nil {
		return err
	}
	if err := bzip2.Start(); err != nil {
		return err
	}
	err = errors.Join(buildcache.WriteTar(in, entries), in.Close())
	if failed := bzip2.Wait(); failed != nil { // A broken pipe is then only its result.
		return fmt.Errorf("bzip2: %w", failed)
	}
	return err
}

func writeGzip(dst io.Writer, entries []buildcache.Entry) error {
	w := gzip.NewWriter(dst)
	return errors.Join(buildcache.WriteTar(w, entries), w.Close())
}
