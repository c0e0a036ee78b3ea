// Package recordcmd is the record command.
package recordcmd

import "github.com/spf13/cobra"

// New returns the command.
func New() *cobra.Command {
	return &cobra.Command{Use: "record", Hidden: true}
}
