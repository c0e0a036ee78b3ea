// Package output writes the files that commands make from a recording.
package output

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/litter"
	"github.com/sideband-perf/sideband/internal/symbol/object"
)

// Stdout is the path that stands for standard output.
const Stdout = "-"

// Check refuses a path that cannot be written, or that holds a recording, such as the
// input. Call it before long work.
func Check(path string) error {
	if path == Stdout {
		return nil
	}
	info, err := os.Stat(path)
	switch {
	case path == "":
		return errors.New("-o needs the name of a file, or - for standard output")
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return cannotWrite(path, err)
	case info.IsDir():
		return cannotWrite(path, syscall.EISDIR)
	case !info.Mode().IsRegular():
		return nil
	case IsRecording(path):
		return fmt.Errorf("will not write over %s, which is a recording. Name another file to write", path)
	}
	f, forget, err := createBeside(resolve(path), 0o600)
	if err != nil {
		return cannotWrite(path, err)
	}
	defer forget()
	return errors.Join(f.Close(), os.Remove(f.Name()))
}

// IsRecording reports whether path is a regular file that begins as a recording does.
func IsRecording(path string) bool {
	f, _, err := object.OpenRegular(path)
	if err != nil {
		return false
	}
	defer f.Close()
	var magic [8]byte
	_, _ = io.ReadFull(f, magic[:]) // a shorter file matches nothing
	return string(magic[:]) == "PERFILE2" || string(magic[:]) == "2ELIFREP"
}

// Write gives path all that write produces, or else leaves it as it was. A pipe or a
// device is written directly.
func Write(cmd *cobra.Command, path string, write func(io.Writer) error) error {
	return writeFile(cmd, path, 0o666, write)
}

// WritePrivate is Write for contents that other users should not read, such as the kernel's addresses.
func WritePrivate(cmd *cobra.Command, path string, write func(io.Writer) error) error {
	return writeFile(cmd, path, 0o600, write)
}

func writeFile(cmd *cobra.Command, path string, perm os.FileMode, write func(io.Writer) error) error {
	if path == Stdout {
		return buffered(cmd.OutOrStdout(), write)
	}
	if err := Check(path); err != nil {
		return err
	}
	info, missing := os.Stat(path)
	if missing == nil && !info.Mode().IsRegular() {
		f, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NOCTTY, 0)
		if err != nil {
			return cannotWrite(path, err)
		}
		return cannotWrite(path, errors.Join(buffered(f, write), f.Close()))
	}
	target := resolve(path)
	f, forget, err := createBeside(target, perm)
	if err != nil {
		return cannotWrite(path, err)
	}
	defer forget()
	if missing == nil {
		err = f.Chmod(info.Mode().Perm())
	}
	if err = errors.Join(err, buffered(f, write), f.Close()); err == nil {
		err = os.Rename(f.Name(), target)
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return cannotWrite(path, err)
}

// resolve returns the file that path leads to, which need not exist.
func resolve(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// createBeside makes a temporary file in the folder of target, as [litter.Create] does.
func createBeside(target string, perm os.FileMode) (f *os.File, forget func(), err error) {
	dir, _ := filepath.Split(target)
	return litter.Create(fmt.Sprintf("%s.sideband-%x", dir, rand.Uint64()), perm)
}

func buffered(w io.Writer, write func(io.Writer) error) error {
	b := bufio.NewWriterSize(w, 64<<10)
	if err := write(b); err != nil {
		return err
	}
	return b.Flush()
}

// cannotWrite keeps the temporary name out of the message.
func cannotWrite(path string, err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return fmt.Errorf("cannot write %s: %w. Choose another place with -o", path, errno)
	}
	return err
}
