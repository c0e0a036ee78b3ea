// Sideband counts and profiles on Linux, with the commands, flags and files of perf.
package main

import (
	"os"
	"path/filepath"

	"github.com/sideband-perf/sideband/internal/command"
	"github.com/sideband-perf/sideband/internal/command/cli"
)

func main() {
	args := os.Args[1:]
	os.Exit(cli.Run(command.For(filepath.Base(os.Args[0]), args), args))
}
