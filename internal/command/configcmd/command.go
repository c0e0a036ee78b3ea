// Package configcmd is the config command.
package configcmd

import "github.com/spf13/cobra"

// New returns the command.
func New() *cobra.Command {
	return &cobra.Command{Use: "config", Hidden: true}
}
