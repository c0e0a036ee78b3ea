package cli

import (
	"strings"

	"github.com/spf13/cobra"
)

const buildIDDir = "--buildid-dir"

// BuildIDDir returns the folder that --buildid-dir names before the command, or "".
func BuildIDDir(cmd *cobra.Command) string { return cmd.Root().Annotations[buildIDDir] }

// takeLeading notes the flags that perf takes before its command, and returns the rest.
func takeLeading(root *cobra.Command, args []string) ([]string, error) {
	for len(args) > 0 {
		name, dir, attached := strings.Cut(args[0], "=")
		switch {
		case args[0] == "--no-pager": // scripts pass it, and there never is one
			args = args[1:]
			continue
		case name != buildIDDir:
			return args, nil
		case !attached && len(args) > 1:
			args = args[1:]
			dir = args[0]
		}
		if dir == "" {
			return nil, Usagef("%s needs a folder", buildIDDir)
		}
		root.Annotations = map[string]string{buildIDDir: dir}
		args = args[1:]
	}
	return args, nil
}
